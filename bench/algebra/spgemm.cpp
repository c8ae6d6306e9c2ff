// Times sparse × sparse against Eigen's. See `usage`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <limits>
#include <span>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "eigen_spgemm.hpp"
#include "support/machine.hpp"
#include "support/matrix_files.hpp"
#include "support/program.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"
#include "support/turns.hpp"

namespace spgrad::bench {
namespace {

namespace fs = std::filesystem;

constexpr const char* usage = R"(Usage: spgrad-bench-spgemm FILE_OR_FOLDER...

Times A x A in float64 against Eigen, on the pattern of each square Matrix Market file, with random
values. A cold product has a new pattern, so its time includes the symbolic step; a warm one reuses
that step. Eigen's product has one thread. Every timed result is checked.
)";

// One of spgrad's columns in the table.
struct Variant {
  bool cold;
  int threads;

  std::string name() const { return fmt::format("{}, {} thr", cold ? "cold" : "warm", threads); }
};

struct Row {
  std::string matrix;
  std::int64_t product_nnz;
  double eigen_seconds;
  std::vector<double> seconds;  // for each variant

  double ratio(std::size_t variant) const { return eigen_seconds / seconds[variant]; }
};

// The operands are positive, so nothing cancels and each entry has a small relative error.
template <class Offset>
void check(std::span<const Offset> row_offsets, std::span<const std::int32_t> cols,
           std::span<const double> values, const peers::SparseMatrix& expected) {
  const peers::Pattern& pattern = expected.pattern;
  const std::size_t nnz = pattern.row_offsets[pattern.rows];
  const auto close = [](double x, double y) { return std::abs(x - y) <= 1e-12 * y; };
  if (!std::ranges::equal(row_offsets, std::span(pattern.row_offsets, pattern.rows + 1)) ||
      !std::ranges::equal(cols, std::span(pattern.col_indices, nnz)) ||
      !std::ranges::equal(values, std::span(expected.values, nnz), close)) {
    throw WrongResult("a product differs from Eigen's first");
  }
}

// These two time one product. Checking and freeing it are left out.

double time_eigen(const peers::SparseMatrix& a, const peers::SparseMatrix& expected) {
  const Stopwatch watch;
  const peers::SparseMatrix product = peers::eigen_square(a);
  const double seconds = watch.seconds();
  const peers::Pattern& pattern = product.pattern;
  const std::size_t nnz = pattern.row_offsets[pattern.rows];
  check(std::span(pattern.row_offsets, pattern.rows + 1), {pattern.col_indices, nnz},
        {product.values, nnz}, expected);
  return seconds;
}

double time_spgrad(const CsrTensor& a, const peers::SparseMatrix& expected) {
  const Stopwatch watch;
  const CsrTensor product = matmul(a, a);
  const double seconds = watch.seconds();
  Tensor values = product.values();
  check(product.row_offsets(), product.col_indices(), values.data<double>(), expected);
  values.fill_(std::numeric_limits<double>::quiet_NaN());  // the next product may get this memory
  return seconds;
}

Row race(const std::string& name, const CsrTensor& matrix, const std::vector<Variant>& variants) {
  const Tensor values = rand({matrix.nnz()}, 1, {.dtype = DType::float64}) + 0.5;
  const CsrTensor a = matrix.with_values(values);
  const std::int64_t product_nnz = matmul(a, a).nnz();  // also warms a's pattern
  if (std::max(a.nnz(), product_nnz) > std::numeric_limits<std::int32_t>::max()) {
    throw std::runtime_error("too many entries for Eigen's 32-bit offsets");
  }
  const auto n = static_cast<std::int32_t>(a.shape()[0]);
  const std::vector<std::int32_t> offsets(a.row_offsets().begin(), a.row_offsets().end());
  const peers::SparseMatrix eigen_a{
      {n, n, offsets.data(), a.col_indices().data()}, values.data<double>().data(), nullptr};
  const peers::SparseMatrix expected = peers::eigen_square(eigen_a);

  std::vector<Runner> runners{{1, [&] { return time_eigen(eigen_a, expected); }}};
  for (const Variant& variant : variants) {
    const auto time = [&, cold = variant.cold] {
      return time_spgrad(cold ? csr(a.row_offsets(), a.col_indices(), values, a.shape()) : a,
                         expected);
    };
    runners.push_back({variant.threads, time});
  }
  const std::vector<double> seconds = median_seconds(runners);
  return {name, product_nnz, seconds[0], {seconds.begin() + 1, seconds.end()}};
}

std::vector<fs::path> list_files(const Arguments& arguments) {
  std::vector<fs::path> files;
  for (const std::string& argument : arguments) {
    const std::vector<fs::path> found = matrix_files(argument);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

void print_header(const std::vector<Variant>& variants) {
  fmt::print("A x A in float64 on {}: median ms (Eigen's time / spgrad's)\n\n", cpu_name());
  fmt::print("{:<16}{:>12}{:>11}", "matrix", "product nnz", "Eigen");
  for (const Variant& variant : variants) fmt::print("{:>19}", variant.name());
  fmt::print("\n");
}

void print_row(const Row& row) {
  fmt::print("{:<16}{:>12}{:>11.3f}", row.matrix, row.product_nnz, 1000 * row.eigen_seconds);
  for (std::size_t i = 0; i < row.seconds.size(); ++i) {
    fmt::print("{:>11.3f} ({:5.2f})", 1000 * row.seconds[i], row.ratio(i));
  }
  fmt::print("\n");
  std::fflush(stdout);
}

void print_summaries(const std::vector<Row>& rows, const std::vector<Variant>& variants) {
  fmt::print("\n");
  for (std::size_t i = 0; i < variants.size(); ++i) {
    std::vector<Ratio> ratios;
    ratios.reserve(rows.size());
    for (const Row& row : rows) ratios.push_back({row.matrix, row.ratio(i)});
    print_summary(variants[i].name(), ratios, Better::higher);
  }
}

void run(Arguments arguments) {
  std::vector<Variant> variants{{.cold = true, .threads = 1}, {.cold = false, .threads = 1}};
  if (const int all = num_threads(); all > 1) {
    variants.push_back({.cold = true, .threads = all});
    variants.push_back({.cold = false, .threads = all});
  }

  const InferenceMode inference;
  std::vector<Row> rows;
  for (const fs::path& file : list_files(arguments)) {
    const CsrTensor matrix = load_csr(file);
    if (matrix.shape()[0] != matrix.shape()[1]) continue;
    if (rows.empty()) print_header(variants);
    naming_errors(file.string(),
                  [&] { rows.push_back(race(printable(matrix_name(file)), matrix, variants)); });
    print_row(rows.back());
  }
  if (rows.empty()) throw std::runtime_error("no square matrix was given; see --help");
  print_summaries(rows, variants);
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-spgemm", usage, argc, argv, run);
}
