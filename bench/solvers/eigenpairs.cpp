// The smallest eigenpairs. eigsh.py reads this table, and sets it beside SciPy's times.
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

constexpr std::int64_t pair_count = 10;

void check_pairs(const CsrTensor& a, const Eigenpairs& pairs) {
  const Tensor v = pairs.vectors.detach();
  const Tensor residuals = matmul(a.detach(), v) - v * pairs.values.detach().to(a.dtype());
  const double row_size = max(sum(a.with_values(abs(a.values().detach())), -1)).item<double>();
  if (!(max(norm(residuals, 0)).item<double>() <= residual_limit * row_size) ||
      !is_close(matmul(conj(v).transpose(), v), eye(pair_count, {a.dtype()}), 1e-12)) {
    throw WrongResult("an eigenpair is wrong");
  }
}

// Notes the sum of the eigenvalues, which shows whether one is missing.
double time_pairs(const CsrTensor& a, double& total) {
  const Stopwatch watch;
  const Eigenpairs pairs = eigsh(a, pair_count);
  const double seconds = watch.seconds();
  check_pairs(a, pairs);
  total = sum(pairs.values).item<double>();
  return seconds;
}

}  // namespace

void measure_eigsh(const std::vector<Source>& sources, const Options& options) {
  const std::vector<int> threads = options.thread_counts();
  fmt::print("The {} smallest eigenpairs, on a new pattern and on a known one, on\n", pair_count);
  fmt::print("{}: median ms\n\n", cpu_name());
  fmt::print("{:<24}{:>9}{:>24}", "matrix", "unknowns", "sum of the values");
  for (const int count : threads) {
    fmt::print("{:>14}{:>14}", fmt::format("new, {} thr", count),
               fmt::format("known, {} thr", count));
  }
  fmt::print("\n");

  print_rows(sources, [&](const Source& source) {
    const CsrTensor a = source.load();
    const std::int64_t n = a.shape()[0];
    if (n != a.shape()[1] || !is_hermitian(a)) throw Unsuitable("not Hermitian");
    if (n < pair_count) throw Unsuitable("too small");
    double total = 0;
    const auto on_new_pattern = [&] {
      return time_pairs(csr(a.row_offsets(), a.col_indices(), a.values(), a.shape()), total);
    };
    time_pairs(a, total);  // makes the pattern known
    std::vector<Runner> runners;
    for (const int count : threads) {
      runners.push_back({count, on_new_pattern});
      runners.push_back({count, [&] { return time_pairs(a, total); }});
    }
    const std::vector<double> medians = median_seconds(runners, options.direct_rounds());
    std::string row = fmt::format("{:>9}{:>24.15e}", n, total);
    for (const double seconds : medians) row += fmt::format("{:>14.3f}", 1e3 * seconds);
    return row;
  });
}

}  // namespace spgrad::bench
