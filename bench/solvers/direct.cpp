// A step of an optimisation loop and a first solve, beside PARDISO's or Eigen's.
#include <fmt/format.h>

#include <memory>
#include <spgrad/spgrad.hpp>
#include <string>

#include "measurements.hpp"
#include "pardiso_choice.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"
#include "table.hpp"

namespace spgrad::bench {
namespace {

using peers::Algorithm;

// Each function runs once, checks its results and gives its seconds.
struct DirectPeer {
  std::string settings;
  std::function<double()> step;
  std::function<double()> first_solve;
};

DirectPeer pardiso_peer(const System& system, int threads, const Options& options) {
  const auto route =
      std::make_shared<PardisoRoute>(choose_pardiso(system, threads, options.tune_pardiso));
  const peers::PardisoSettings first =
      options.first_solve ? choose_first_solve(system, route->settings()) : route->settings();
  const bool differs = first.minimum_degree != route->settings().minimum_degree;
  return {describe(route->settings()) + (differs ? "; first by min-degree" : ""),
          [&system, route] { return time_pardiso_step(system, *route); },
          [&system, first] { return time_pardiso_first(system, first); }};
}

DirectPeer eigen_peer(const System& system) {
  for (const Algorithm algorithm : {Algorithm::llt, Algorithm::lu}) {
    if (algorithm == Algorithm::llt && !is_hermitian(system.a)) continue;
    const auto warm = eigen_route(system, {.algorithm = algorithm});
    if (!solves(system, warm().x)) continue;
    const auto checked = [&system](const std::function<Solution()>& route) {
      return [&system, route] {
        const Solution solution = route();
        check_solution(system, solution.x);
        return solution.seconds;
      };
    };
    return {algorithm == Algorithm::llt ? "LLT" : "LU", checked(warm),
            checked(eigen_route(system, {.algorithm = algorithm, .cold = true}))};
  }
  throw Unsuitable("Eigen can't solve it");
}

// Every call has new values, as in an optimisation loop.
double time_step(const System& system) {
  const Tensor values = system.a.values().clone().requires_grad_();
  const Tensor b = system.b.clone().requires_grad_();
  const CsrTensor a = system.a.with_values(values);
  const Stopwatch watch;
  const Tensor x = solve(a, b);
  const std::vector<Tensor> gradients = grad(x, {values, b}, system.grad_x);
  const double seconds = watch.seconds();
  check_with_gradients(system, x, gradients[0], gradients[1]);
  return seconds;
}

double time_first_solve(const System& system) {
  const CsrTensor& known = system.a;
  const CsrTensor a =
      csr(known.row_offsets(), known.col_indices(), known.values().clone(), known.shape());
  release_scratch();  // a first solve finds no memory waiting
  const Stopwatch watch;
  const Tensor x = solve(a, system.b);
  const double seconds = watch.seconds();
  check_solution(system, x);
  return seconds;
}

void print_direct_table(const std::vector<Source>& sources, const Options& options, int threads) {
  const std::string peer_name = options.pardiso ? "PARDISO" : "Eigen";
  const std::string on_threads = counted(threads, "thread");
  fmt::print("\n{:<24}{:>9}{:>14}{:>20}", on_threads, "unknowns", peer_name + " step",
             "spgrad step");
  if (options.first_solve) fmt::print("{:>14}{:>20}", peer_name + " first", "spgrad first");
  fmt::print("  {}'s settings\n", peer_name);

  std::vector<Ratio> steps;
  std::vector<Ratio> first_solves;
  print_rows(sources, [&](const Source& source) {
    const System system = load_system(source);
    const DirectPeer peer =
        options.pardiso ? pardiso_peer(system, threads, options) : eigen_peer(system);
    time_step(system);  // analyses the pattern
    time_step(system);  // leaves its memory for the next, as PARDISO's handle does

    std::string row = fmt::format("{:>9}", system.b.numel());
    const auto add_cells = [&](const std::function<double()>& theirs, double (*ours)(const System&),
                               std::vector<Ratio>& ratios) {
      const std::vector<double> seconds = median_seconds(
          {{threads, theirs}, {threads, [&] { return ours(system); }}}, options.direct_rounds());
      ratios.push_back({source.name, seconds[0] / seconds[1]});
      row += fmt::format("{:>14.3f}{:>12.3f} ({:5.2f})", 1e3 * seconds[0], 1e3 * seconds[1],
                         ratios.back().value);
    };
    add_cells(peer.step, time_step, steps);
    if (options.first_solve) add_cells(peer.first_solve, time_first_solve, first_solves);
    return row + "  " + peer.settings;
  });
  print_summary("step, " + on_threads, steps, Better::higher);
  print_summary("first solve, " + on_threads, first_solves, Better::higher);
}

}  // namespace

void compare_direct(const std::vector<Source>& sources, const Options& options) {
  fmt::print("Direct solves against {}, on\n",
             options.pardiso ? pardiso_name() : "Eigen's, which use one thread and no gradient");
  fmt::print("{}: median ms (the peer's time / spgrad's; higher is better)\n", cpu_name());
  for (const int threads : options.thread_counts()) print_direct_table(sources, options, threads);
}

}  // namespace spgrad::bench
