// What an iterative method gains from taking several right-hand sides together.
#include <fmt/format.h>

#include <spgrad/spgrad.hpp>
#include <string>

#include "measurements.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"
#include "system.hpp"
#include "table.hpp"

namespace spgrad::bench {
namespace {

constexpr std::int64_t side_count = 8;
constexpr double block_tolerance = 1e-8;

double time_columns(const System& system, const Factorization& prepared, std::int64_t at_once) {
  std::vector<Tensor> parts;
  const Stopwatch watch;
  for (std::int64_t j = 0; j < side_count; j += at_once) {
    parts.push_back(prepared.solve(system.b.slice(1, j, j + at_once)));
  }
  const double seconds = watch.seconds();
  check_solution(system, cat(parts, 1), slack * block_tolerance);
  return seconds;
}

}  // namespace

void measure_blocks(const std::vector<Source>& sources, const Options& options) {
  fmt::print("{} right-hand sides by CG, or else BiCGSTAB, with Jacobi, on {}:\n", side_count,
             cpu_name());
  fmt::print("median ms (the time one by one / the time together; higher is better)\n\n");
  print_pairs(sources, options, Better::higher, [&](const Source& source, const TimePair& time) {
    System system = load_system(source);
    const std::int64_t n = system.b.numel();
    system.b = matmul(system.a, randn({n, side_count}, 3, {system.a.dtype()}));
    const Method method = is_hermitian(system.a) ? Method::cg : Method::bicgstab;
    try {
      const Factorization prepared =
          factorize(system.a, {.method = method, .tolerance = block_tolerance});
      return time(
          n, [&] { return time_columns(system, prepared, 1); },
          [&] { return time_columns(system, prepared, side_count); });
    } catch (const SolveError&) {
      throw Unsuitable("the method can't solve it");
    }
  });
}

}  // namespace spgrad::bench
