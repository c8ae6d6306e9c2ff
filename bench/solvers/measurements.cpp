#include "measurements.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <memory>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

#include "support/machine.hpp"
#include "support/program.hpp"
#include "support/stopwatch.hpp"
#include "support/turns.hpp"

namespace spgrad::bench {
namespace {

using peers::Algorithm;

constexpr double default_tolerance = 1e-10;  // what `solve` reaches when it is given none
constexpr double cg_tolerance = 1e-8;
// A check rounds in its own way, and Eigen's CG stops on a recurrence that drifts from the truth.
constexpr double slack = 2;

// Thrown for a matrix that a measurement doesn't apply to.
struct Unsuitable : std::runtime_error {
  using runtime_error::runtime_error;
};

System load_system(const Source& source) {
  const CsrTensor a = source.load();
  if (a.shape()[0] != a.shape()[1]) throw Unsuitable("not square");
  // A graph's matrix is seldom invertible, and its factors can take hours.
  if (sum(abs(a.values() - 1)).item<double>() == 0) throw Unsuitable("a pattern without values");
  return System(a);
}

// `row` gives the text that follows a matrix's name.
void print_rows(const std::vector<Source>& sources,
                const std::function<std::string(const std::string&, const System&)>& row) {
  bool any = false;
  for (const Source& source : sources) {
    naming_errors(source.name, [&] {
      try {
        fmt::print("{:<24}{}\n", source.name, row(source.name, load_system(source)));
        any = true;
      } catch (const Unsuitable& reason) {
        fmt::print("{:<24}skipped: {}\n", source.name, reason.what());
      }
    });
    std::fflush(stdout);
  }
  if (!any) throw std::runtime_error("no matrix was suitable; see --help");
  fmt::print("\n");
}

// ---- Direct solves

Algorithm direct_algorithm(const System& system) {
  for (const Algorithm algorithm : {Algorithm::llt, Algorithm::lu}) {
    if (algorithm == Algorithm::llt && !is_hermitian(system.a)) continue;
    const Solution solution = eigen_route(system, {.algorithm = algorithm})();
    if (solves(system, solution.x, default_tolerance)) return algorithm;
  }
  throw Unsuitable("Eigen can't solve it");
}

Runner eigen_direct(const System& system, Algorithm algorithm, bool cold) {
  return {1, [&system, route = eigen_route(system, {.algorithm = algorithm, .cold = cold})] {
            const Solution solution = route();
            check_solution(system, solution.x, slack * default_tolerance);
            return solution.seconds;
          }};
}

// Every call has new values, as in an optimisation loop.
double time_with_gradients(const System& system, bool cold) {
  const CsrTensor& known = system.a;
  const Tensor values = known.values().clone().requires_grad_();
  const Tensor b = system.b.clone().requires_grad_();
  const CsrTensor a = cold ? csr(known.row_offsets(), known.col_indices(), values, known.shape())
                           : known.with_values(values);
  const Stopwatch watch;
  const Tensor x = solve(a, b);
  const std::vector<Tensor> gradients = grad(x, {values, b}, system.grad_x);
  const double seconds = watch.seconds();
  check_with_gradients(system, x, gradients[0], gradients[1], slack * default_tolerance);
  return seconds;
}

// ---- Conjugate gradients

std::function<Solution()> eigen_cg(const System& system, int threads) {
  return eigen_route(system,
                     {.algorithm = Algorithm::cg, .threads = threads, .tolerance = cg_tolerance});
}

Solution spgrad_cg(const System& system) {
  const auto report = std::make_shared<SolveReport>();
  const Stopwatch watch;
  const Tensor x = solve(system.a, system.b,
                         {.method = Method::cg, .tolerance = cg_tolerance, .report = report});
  const double seconds = watch.seconds();
  return {x, report->forward.iterations, seconds};
}

// Notes the iterations, which are the same in every call.
Runner cg_runner(const System& system, int threads, const std::function<Solution()>& route,
                 std::int64_t& iterations) {
  return {threads, [&system, route, &iterations] {
            const Solution solution = route();
            check_solution(system, solution.x, slack * cg_tolerance);
            iterations = solution.iterations;
            return solution.seconds;
          }};
}

// ---- Memory

void print_stage(std::string_view stage, double seconds, const SolveStats& stats) {
  fmt::print("{:<9}{:8.3f} s, {} iterations, residual {:.1e}\n", stage, seconds, stats.iterations,
             stats.residual);
}

}  // namespace

void compare_direct(const std::vector<Source>& sources) {
  fmt::print("A direct solve with both gradients, against Eigen's solve alone, on one thread of\n");
  fmt::print("{}: median ms (spgrad's time / Eigen's; lower is better)\n\n", cpu_name());
  fmt::print("{:<24}{:>9}{:>5}{:>12}{:>19}{:>12}{:>19}\n", "matrix", "unknowns", "", "Eigen cold",
             "spgrad cold", "Eigen warm", "spgrad warm");
  std::vector<Ratio> cold;
  std::vector<Ratio> warm;
  print_rows(sources, [&](const std::string& name, const System& system) {
    const Algorithm algorithm = direct_algorithm(system);
    time_with_gradients(system, false);  // warms the pattern
    const std::vector<double> seconds =
        median_seconds({eigen_direct(system, algorithm, true),
                        {1, [&] { return time_with_gradients(system, true); }},
                        eigen_direct(system, algorithm, false),
                        {1, [&] { return time_with_gradients(system, false); }}});
    const auto cells = [&](double eigen, double ours, std::vector<Ratio>& ratios) {
      ratios.push_back({name, ours / eigen});
      return fmt::format("{:>12.3f}{:>11.3f} ({:5.2f})", 1e3 * eigen, 1e3 * ours, ours / eigen);
    };
    return fmt::format("{:>9}{:>5}{}{}", system.b.numel(),
                       algorithm == Algorithm::llt ? "LLT" : "LU",
                       cells(seconds[0], seconds[1], cold), cells(seconds[2], seconds[3], warm));
  });
  print_summary("cold", cold, Better::lower);
  print_summary("warm", warm, Better::lower);
}

void compare_cg(const std::vector<Source>& sources) {
  std::vector<int> threads{1};
  if (num_threads() > 1) threads.push_back(num_threads());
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
  print_rows(sources, [&](const std::string& name, const System& system) {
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
      runners.push_back(cg_runner(system, count, eigen_cg(system, count), eigen_iterations));
      runners.push_back(cg_runner(system, count, our_route, our_iterations));
    }
    const std::vector<double> seconds = median_seconds(runners);

    std::string row =
        fmt::format("{:>9}{:>12}{:>12}", system.b.numel(), eigen_iterations, our_iterations);
    for (std::size_t i = 0; i < threads.size(); ++i) {
      const double eigen = seconds[2 * i] / static_cast<double>(eigen_iterations);
      const double ours = seconds[2 * i + 1] / static_cast<double>(our_iterations);
      ratios[i].push_back({name, eigen / ours});
      row += fmt::format("{:>14.2f}{:>11.2f} ({:5.2f})", 1e6 * eigen, 1e6 * ours, eigen / ours);
    }
    return row;
  });
  for (std::size_t i = 0; i < threads.size(); ++i) {
    print_summary(fmt::format("{} thr", threads[i]), ratios[i], Better::higher);
  }
}

void measure_memory(const Source& source, Method method) {
  const System system = load_system(source);
  fmt::print("{}: {} unknowns, {} entries, {}, threads: {}\n", source.name, system.b.numel(),
             system.a.nnz(), name(system.a.dtype()), num_threads());
  fmt::print("peak RSS before solving: {:.0f} MB\n", peak_megabytes());
  const Tensor values = system.a.values().detach().requires_grad_();
  const Tensor b = system.b.detach().requires_grad_();
  const auto report = std::make_shared<SolveReport>();

  Stopwatch watch;
  const Tensor x = solve(system.a.with_values(values), b, {.method = method, .report = report});
  print_stage("forward", watch.seconds(), report->forward);
  watch = {};
  const std::vector<Tensor> gradients = grad(x, {values, b}, system.grad_x);
  print_stage("backward", watch.seconds(), report->adjoint.value());

  const double peak = peak_megabytes();  // before the check's own arrays
  check_with_gradients(system, x, gradients[0], gradients[1], slack * default_tolerance);
  fmt::print("results: correct\npeak RSS: {:.0f} MB\n", peak);
}

}  // namespace spgrad::bench
