// An iteration of conjugate gradients, beside Eigen's.
#include <fmt/format.h>

#include <memory>
#include <spgrad/spgrad.hpp>
#include <string>

#include "measurements.hpp"
#include "peer_routes.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"
#include "table.hpp"

namespace spgrad::bench {
namespace {

constexpr double cg_tolerance = 1e-8;

std::function<Solution()> eigen_cg(const System& system, int threads) {
  return eigen_route(
      system, {.algorithm = peers::Algorithm::cg, .threads = threads, .tolerance = cg_tolerance});
}

Solution spgrad_cg(const System& system) {
  const auto report = std::make_shared<SolveReport>();
  const Stopwatch watch;
  const Tensor x = solve(system.a, system.b,
                         {.method = Method::cg, .tolerance = cg_tolerance, .report = report});
  const double seconds = watch.seconds();
  return {x, report->forward.iterations, seconds};
}

}  // namespace

void compare_cg(const std::vector<Source>& sources, const Options& options) {
  const std::vector<int> threads = options.thread_counts();
  fmt::print("CG with Jacobi to a residual of {}: a whole solve's time over its iterations, on\n",
             cg_tolerance);
  fmt::print("{}: median us (Eigen's time / spgrad's; higher is better)\n\n", cpu_name());
  fmt::print("{:<24}{:>9}{:>12}{:>12}", "matrix", "unknowns", "Eigen its", "spgrad its");
  for (const int count : threads) {
    fmt::print("{:>14}{:>19}", fmt::format("Eigen, {} thr", count),
               fmt::format("spgrad, {} thr", count));
  }
  fmt::print("\n");

  std::vector<std::vector<Ratio>> ratios(threads.size());
  print_rows(sources, [&](const Source& source) {
    const System system = load_system(source);
    if (!is_hermitian(system.a)) throw Unsuitable("not Hermitian");
    if (!solves(system, eigen_cg(system, 1)().x, slack * cg_tolerance)) {
      throw Unsuitable("Eigen can't solve it");
    }
    const auto our_route = [&] { return spgrad_cg(system); };
    our_route();  // warms the pattern
    std::int64_t eigen_iterations = 0;
    std::int64_t our_iterations = 0;
    std::vector<Runner> runners;
    for (const int count : threads) {
      runners.push_back(
          checked_runner(system, count, eigen_cg(system, count), cg_tolerance, eigen_iterations));
      runners.push_back(checked_runner(system, count, our_route, cg_tolerance, our_iterations));
    }
    const std::vector<double> seconds = median_seconds(
        runners, options.rounds ? Rounds{*options.rounds, *options.rounds} : Rounds{});

    std::string row =
        fmt::format("{:>9}{:>12}{:>12}", system.b.numel(), eigen_iterations, our_iterations);
    for (std::size_t i = 0; i < threads.size(); ++i) {
      const double eigen = seconds[2 * i] / static_cast<double>(eigen_iterations);
      const double ours = seconds[2 * i + 1] / static_cast<double>(our_iterations);
      ratios[i].push_back({source.name, eigen / ours});
      row += fmt::format("{:>14.2f}{:>11.2f} ({:5.2f})", 1e6 * eigen, 1e6 * ours, eigen / ours);
    }
    return row;
  });
  for (std::size_t i = 0; i < threads.size(); ++i) {
    print_summary(fmt::format("{} thr", threads[i]), ratios[i], Better::higher);
  }
}

}  // namespace spgrad::bench
