// Whole solves by CG with incomplete Cholesky, beside Jacobi and Eigen's incomplete Cholesky.
#include <fmt/format.h>

#include <array>
#include <memory>
#include <spgrad/spgrad.hpp>

#include "measurements.hpp"
#include "peer_routes.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"
#include "table.hpp"

namespace spgrad::bench {
namespace {

constexpr double incomplete_tolerance = 1e-8;

std::function<Solution()> preconditioned_cg(const System& system, Preconditioner preconditioner) {
  return [&system, preconditioner]() -> Solution {
    const SolveOptions options{.method = Method::cg,
                               .tolerance = incomplete_tolerance,
                               .preconditioner = preconditioner,
                               .report = std::make_shared<SolveReport>()};
    const Stopwatch watch;
    const Tensor x = solve(system.a, system.b, options);
    return {x, options.report->forward.iterations, watch.seconds()};
  };
}

struct Lead {
  std::vector<Ratio> over_jacobi, over_eigen;
};

std::string race_preconditioners(const Source& source, int threads, Rounds rounds, Lead& lead) {
  const System system = load_system(source);
  if (!is_hermitian(system.a)) throw Unsuitable("not Hermitian");
  const std::array routes{preconditioned_cg(system, Preconditioner::incomplete),
                          preconditioned_cg(system, Preconditioner::jacobi),
                          eigen_route(system, {.algorithm = peers::Algorithm::incomplete_cg,
                                               .threads = threads,
                                               .tolerance = incomplete_tolerance})};
  try {
    routes[1]();  // which also warms the pattern
  } catch (const SolveError&) {
    throw Unsuitable("CG with Jacobi can't solve it");
  }
  if (!solves(system, routes[2]().x, slack * incomplete_tolerance)) {
    throw Unsuitable("Eigen can't solve it");
  }

  std::array<std::int64_t, 3> iterations{};
  std::vector<Runner> runners;
  for (std::size_t i = 0; i < routes.size(); ++i) {
    runners.push_back(
        checked_runner(system, threads, routes[i], incomplete_tolerance, iterations[i]));
  }
  const std::vector<double> seconds = median_seconds(runners, rounds);
  lead.over_jacobi.push_back({source.name, seconds[1] / seconds[0]});
  lead.over_eigen.push_back({source.name, seconds[2] / seconds[0]});
  std::string row =
      fmt::format("{:>9}{:>8}{:>12.2f}", system.b.numel(), iterations[0], 1e3 * seconds[0]);
  for (const int i : {1, 2}) {
    row += fmt::format("{:>8}{:>10.2f} ({:5.2f})", iterations[i], 1e3 * seconds[i],
                       seconds[i] / seconds[0]);
  }
  return row;
}

}  // namespace

void compare_incomplete(const std::vector<Source>& sources, const Options& options) {
  fmt::print("CG to a residual of {}, with its preconditioner's set-up, on {}:\n",
             incomplete_tolerance, cpu_name());
  fmt::print("iterations and median ms (that time / incomplete's; higher is better)\n");
  for (const int threads : options.thread_counts()) {
    const std::string on_threads = fmt::format("{} thread{}", threads, threads == 1 ? "" : "s");
    fmt::print("\n{:<24}{:>9}{:>20}{:>26}{:>26}\n", on_threads, "unknowns", "incomplete", "Jacobi",
               "Eigen's incomplete");
    Lead lead;
    print_rows(sources, [&](const Source& source) {
      return race_preconditioners(source, threads, options.direct_rounds(), lead);
    });
    print_summary("Jacobi, " + on_threads, lead.over_jacobi, Better::higher);
    print_summary("Eigen, " + on_threads, lead.over_eigen, Better::higher);
  }
}

}  // namespace spgrad::bench
