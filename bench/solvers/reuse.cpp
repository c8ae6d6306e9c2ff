// What more a factorisation gives once it is made: blocks of solves, and logdet's derivatives.
#include <fmt/format.h>

#include <optional>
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

constexpr std::int64_t block_width = 100;
constexpr double derivative_tolerance = 1e-6;  // the accuracy that a direct answer promises

// The same matrix, with b of shape [n, block_width].
System with_block(System system) {
  system.b =
      matmul(system.a, randn({system.b.numel(), block_width}, 3, {.dtype = system.a.dtype()}));
  return system;
}

double time_solve(const System& system, const Factorization& factors) {
  const Stopwatch watch;
  const Tensor x = factors.solve(system.b);
  const double seconds = watch.seconds();
  check_solution(system, x);
  return seconds;
}

double time_factorize(const System& system) {
  const CsrTensor a = system.a.with_values(system.a.values().clone());
  const Stopwatch watch;
  const Factorization factors = factorize(a);
  const double seconds = watch.seconds();
  check_solution(system, factors.solve(system.b));
  return seconds;
}

// Every call factorises new values before its timing starts, so that it finds nothing cached.
double time_logdet_gradient(const CsrTensor& a) {
  const Tensor values = a.values().clone().requires_grad_();
  const Tensor output = logdet(a.with_values(values));
  const Stopwatch watch;
  const Tensor gradient = grad(output, {values})[0];
  const double seconds = watch.seconds();

  // The gradient is A⁻¹ on the pattern, which is all that the diagonal of A A⁻¹ = I reads.
  const Tensor one = ones({a.shape()[0]}, {.dtype = a.dtype()});
  const Tensor diagonal = matmul(a.with_values(a.values() * conj(gradient)), one);
  if (!is_close(diagonal, one, derivative_tolerance)) {
    throw WrongResult("the gradient of logdet is wrong");
  }
  poison(gradient);
  return seconds;
}

// The direction is V = D A + A D for a random diagonal D. The product, -A⁻¹ V A⁻¹, is then
// -(A⁻¹ D + D A⁻¹), so the gradient gives every entry to check against.
double time_hessian_product(const CsrTensor& a) {
  const CooTensor entries = a.to_coo();
  const Tensor d = randn({a.shape()[0]}, 4, {.dtype = DType::float64}).to(a.dtype());
  const Tensor weights =
      index_select(d, 0, entries.row_indices()) + index_select(d, 0, entries.col_indices());
  const Tensor direction = weights * a.values();
  const Tensor values = a.values().clone().requires_grad_();
  const Tensor gradient = grad(logdet(a.with_values(values)), {values}, {.create_graph = true})[0];
  const Stopwatch watch;
  const Tensor product = grad(gradient, {values}, direction)[0];
  const double seconds = watch.seconds();

  if (!is_close(product, -weights * gradient.detach(), derivative_tolerance)) {
    throw WrongResult("the Hessian-vector product of logdet is wrong");
  }
  poison(product);
  return seconds;
}

struct ReuseRatios {
  std::vector<Ratio> block;
  std::vector<Ratio> pardiso_block;
  std::vector<Ratio> gradient;
  std::vector<Ratio> hessian;
};

class ReuseRow {
 public:
  ReuseRow(const Source& source, const Options& options, int threads)
      : name_(source.name), options_(options), threads_(threads), system_(load_system(source)) {}

  std::string measure(ReuseRatios& ratios) {
    text_ = fmt::format("{:>9}", system_.b.numel());
    if (add_solves(ratios) == Method::cholesky) add_derivatives(ratios);
    return text_;
  }

 private:
  void add_time(double seconds) { text_ += fmt::format("{:>11.3f}", 1e3 * seconds); }

  void add_ratio(double seconds, double unit, std::vector<Ratio>& ratios) {
    ratios.push_back({name_, seconds / unit});
    text_ += fmt::format("{:>11.3f} ({:6.2f})", 1e3 * seconds, seconds / unit);
  }

  // Without PARDISO, there is only spgrad to say that a matrix is singular.
  Factorization factorize_or_skip() const {
    try {
      return factorize(system_.a);
    } catch (const SolveError& error) {
      if (options_.pardiso) throw;
      throw Unsuitable(error.what());
    }
  }

  // Gives the method that spgrad chose.
  Method add_solves(ReuseRatios& ratios) {
    std::optional<PardisoRoute> route;
    if (options_.pardiso) route = choose_pardiso(system_, threads_, options_.tune_pardiso);
    const Factorization factors = factorize_or_skip();
    const System block = with_block(system_);
    time_solve(system_, factors);  // the first may do work that later ones keep
    std::vector<Runner> runners{{threads_, [&] { return time_solve(system_, factors); }},
                                {threads_, [&] { return time_solve(block, factors); }}};
    if (route) add_pardiso_runners(*route, block, runners);

    const std::vector<double> seconds = median_seconds(runners, options_.direct_rounds());
    add_time(seconds[0]);
    add_ratio(seconds[1], seconds[0], ratios.block);
    if (route) {
      add_time(seconds[2]);
      add_ratio(seconds[3], seconds[2], ratios.pardiso_block);
    }
    return factors.method();
  }

  void add_pardiso_runners(PardisoRoute& route, const System& block,
                           std::vector<Runner>& runners) const {
    runners.push_back({threads_, [this, &route] {
                         const double seconds = route.solve();
                         check_solution(system_, route.x());
                         return seconds;
                       }});
    const Tensor rows = block.b.transpose(0, 1).contiguous();
    runners.push_back({threads_, [&route, &block, rows, x = rows.clone()] {
                         const double seconds = route.solve_rows(rows, x);
                         check_solution(block, x.transpose(0, 1));
                         return seconds;
                       }});
  }

  void add_derivatives(ReuseRatios& ratios) {
    std::vector<Runner> runners{{threads_, [&] { return time_factorize(system_); }},
                                {threads_, [&] { return time_logdet_gradient(system_.a); }}};
    if (options_.hessian) {
      runners.push_back({threads_, [&] { return time_hessian_product(system_.a); }});
    }
    const std::vector<double> seconds = median_seconds(runners, options_.direct_rounds());
    add_time(seconds[0]);
    add_ratio(seconds[1], seconds[0], ratios.gradient);
    if (options_.hessian) add_ratio(seconds[2], seconds[0], ratios.hessian);
  }

  std::string name_;
  Options options_;
  int threads_;
  System system_;
  std::string text_;
};

void print_reuse_table(const std::vector<Source>& sources, const Options& options, int threads) {
  const std::string on_threads = counted(threads, "thread");
  fmt::print("\n{:<24}{:>9}{:>11}{:>20}", on_threads, "unknowns", "spgrad 1", "spgrad 100");
  if (options.pardiso) fmt::print("{:>11}{:>20}", "PARDISO 1", "PARDISO 100");
  fmt::print("{:>11}{:>20}", "factorize", "logdet gradient");
  if (options.hessian) fmt::print("{:>20}", "Hessian product");
  fmt::print("\n");

  ReuseRatios ratios;
  print_rows(sources, [&](const Source& source) {
    return ReuseRow(source, options, threads).measure(ratios);
  });
  print_summary("spgrad's 100 solves, " + on_threads, ratios.block, Better::lower);
  print_summary("PARDISO's 100 solves, " + on_threads, ratios.pardiso_block, Better::lower);
  print_summary("logdet gradient, " + on_threads, ratios.gradient, Better::lower);
  print_summary("Hessian product, " + on_threads, ratios.hessian, Better::lower);
}

}  // namespace

void measure_reuse(const std::vector<Source>& sources, const Options& options) {
  fmt::print("100 right-hand sides over one, and logdet's derivatives over a factorisation, on\n");
  fmt::print("{}: median ms (ratio; lower is better)\n", cpu_name());
  if (options.pardiso) fmt::print("The peer is {}.\n", pardiso_name());
  for (const int threads : options.thread_counts()) print_reuse_table(sources, options, threads);
}

}  // namespace spgrad::bench
