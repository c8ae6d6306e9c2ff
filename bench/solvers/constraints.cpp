// What solve_constrained adds to a step, over a solve of the free unknowns that was set up by hand.
#include <fmt/format.h>

#include <numeric>
#include <spgrad/spgrad.hpp>
#include <string>

#include "measurements.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"
#include "system.hpp"
#include "table.hpp"

namespace spgrad::bench {
namespace {

constexpr std::int64_t unknowns_for_each_fixed = 100;

std::vector<std::int64_t> counting(std::int64_t begin, std::int64_t end) {
  std::vector<std::int64_t> indices(end - begin);
  std::iota(indices.begin(), indices.end(), begin);
  return indices;
}

// New values, a solve, and the gradients of the matrix and of b.
template <class Solve>
double time_step(const System& system, const Tensor& expected, const Solve& solve_with) {
  const Tensor values = system.a.values().clone().requires_grad_();
  const Tensor b = system.b.detach().requires_grad_();
  const Stopwatch watch;
  const Tensor x = solve_with(system.a.with_values(values), b);
  grad(x, {values, b}, system.grad_x);
  const double seconds = watch.seconds();
  if (!is_close(x.detach(), expected, 1e-6)) throw WrongResult("the solution is wrong");
  return seconds;
}

}  // namespace

void measure_constraints(const std::vector<Source>& sources, const Options& options) {
  fmt::print("A step with the first 1% of the unknowns fixed, on {}:\n", cpu_name());
  fmt::print("median ms (its time / that of solving for the free ones alone; lower is better)\n\n");
  print_pairs(sources, options, Better::lower, [&](const Source& source, const TimePair& time) {
    const System whole = load_system(source);
    const std::int64_t n = whole.b.numel();
    const auto fixed = counting(0, n / unknowns_for_each_fixed);
    const auto free = counting(std::ssize(fixed), n);
    const System reduced(submatrix(whole.a, free, free));
    const Tensor solution = [&] {
      try {
        return solve(whole.a, whole.b);
      } catch (const SolveError&) {
        throw Unsuitable("singular");
      }
    }();
    const Tensor reduced_solution = solve(reduced.a, reduced.b);
    const Tensor given = solution.slice(0, 0, std::ssize(fixed));
    const auto plain = [](const CsrTensor& a, const Tensor& b) { return solve(a, b); };
    const auto constrained = [&](const CsrTensor& a, const Tensor& b) {
      return solve_constrained(a, b, fixed, given);
    };
    time_step(whole, solution, constrained);  // warms the partition
    return time(
        n, [&] { return time_step(reduced, reduced_solution, plain); },
        [&] { return time_step(whole, solution, constrained); });
  });
}

}  // namespace spgrad::bench
