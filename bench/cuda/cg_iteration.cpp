// spgrad-bench-cg: see docs/benchmark.md.
#include <fmt/format.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

#include "solvers/sources.hpp"
#include "support/program.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"
#include "support/turns.hpp"

namespace spgrad::bench {
namespace {

constexpr std::string_view usage = R"(Usage: spgrad-bench-cg cuda|cpu SYSTEM...

Times an iteration of CG with Jacobi's preconditioner, in float64, beside a product of the same
matrix and one vector. The systems are those of spgrad-bench-solvers, such as poisson2d:1000, and
must be positive definite.
)";

constexpr double most_products = 2;

// Solves with one tolerance, and keeps the count of iterations.
class TimedSolve {
 public:
  TimedSolve(const CsrTensor& a, const Tensor& b, double tolerance)
      : a_(a),
        b_(b),
        tolerance_(tolerance),
        solver_(factorize(a, {.method = Method::cg, .tolerance = tolerance})) {}

  double operator()() const {
    const Stopwatch watch;
    const Tensor x = solver_.solve(b_, report_);
    synchronize(b_.device());
    const double seconds = watch.seconds();
    const double residual = (norm(b_ - matmul(a_, x)) / norm(b_)).item<double>();
    if (!(residual <= 2 * tolerance_)) {
      throw WrongResult(fmt::format("the residual is {:.1e}, not {:.0e}", residual, tolerance_));
    }
    return seconds;
  }

  std::int64_t iterations() const { return report_->forward.iterations; }

 private:
  CsrTensor a_;
  Tensor b_;
  double tolerance_;
  Factorization solver_;
  std::shared_ptr<SolveReport> report_ = std::make_shared<SolveReport>();
};

// Many are queued before each wait, as in a solve.
double time_product(const FrozenMatrix& a, const Tensor& x, Tensor y) {
  constexpr int calls = 100;
  synchronize(x.device());
  const Stopwatch watch;
  for (int call = 0; call < calls; ++call) matmul_out(y, a, x);
  synchronize(x.device());
  return watch.seconds() / calls;
}

// Gives the line for the list of targets.
std::string measure(const Source& source, Device device) {
  const CsrTensor a = source.load().to(device);
  const Tensor b = randn({a.shape()[0]}, 1, {a.dtype(), device});
  const Tensor y = b.clone();
  const FrozenMatrix frozen = freeze(a);  // the form that a solve multiplies by

  // Their difference leaves out what every solve costs: the copies, and the host's own checks.
  const TimedSolve brief(a, b, 1e-1);
  const TimedSolve whole(a, b, 1e-8);
  const int threads = num_threads();
  const auto seconds = median_seconds(
      {{threads, brief}, {threads, whole}, {threads, [&] { return time_product(frozen, b, y); }}},
      {.fewest = 5, .most = 9});
  const std::int64_t more = whole.iterations() - brief.iterations();
  if (more <= 0) throw std::invalid_argument("the system is too easy to time an iteration on");
  const double iteration = (seconds[1] - seconds[0]) / static_cast<double>(more);
  const double ratio = iteration / seconds[2];

  fmt::print("{}: {} unknowns, {} entries\n", source.name, a.shape()[0], a.nnz());
  fmt::print("  {} iterations take {}, and {} take {}\n", brief.iterations(), duration(seconds[0]),
             whole.iterations(), duration(seconds[1]));
  fmt::print("  an iteration takes {:.1f} us, and a product {:.1f} us\n", 1e6 * iteration,
             1e6 * seconds[2]);
  std::fflush(stdout);
  const char* verdict = ratio < most_products ? "met" : "missed";
  return fmt::format("  a CG iteration under {}x its SpMV: {}; {:.2f}x {}\n", most_products,
                     ratio > 0 ? verdict : "lost in the noise", ratio, source.name);
}

void run(Arguments arguments) {
  if (arguments.size() < 2 || (arguments[0] != "cuda" && arguments[0] != "cpu")) {
    throw std::invalid_argument("give cuda or cpu, and then a system; see --help");
  }
  const Device device = arguments[0] == "cuda" ? Device::cuda() : Device::cpu();
  synchronize(device);  // says why, if there is no GPU
  const InferenceMode inference;
  std::string targets;
  for (const Source& source : list_sources({arguments.begin() + 1, arguments.end()})) {
    naming_errors(source.name, [&] { targets += measure(source, device); });
  }
  fmt::print("\nTargets\n{}", targets);
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-cg", usage, argc, argv, run);
}
