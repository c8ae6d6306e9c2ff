// spgrad-bench-memory: the peak memory of forward and backward through a large matrix.
#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <exception>
#include <functional>
#include <numeric>
#include <spgrad/spgrad.hpp>
#include <string_view>
#include <vector>

#include "machine.hpp"
#include "random.hpp"
#include "stopwatch.hpp"

namespace spgrad::bench {
namespace {

constexpr std::int32_t size = 1'000'000;
constexpr std::int32_t row_length = 10;
constexpr std::int32_t nnz = size * row_length;
constexpr std::int64_t width = 8;

struct Entry {
  std::int32_t row;
  std::int32_t col;
  float value;
};

// A function of the entry's place in row-major order, so that the check needs no copy of the
// matrix. A row has one column in each of `row_length` equal bands.
Entry entry_at(std::int32_t place) {
  constexpr std::int32_t band = size / row_length;
  Random random(place);
  return {place / row_length, place % row_length * band + random.below(band),
          static_cast<float>(random.value())};
}

// In both builders, the index arrays die on return.
CsrTensor build_csr() {
  std::vector<std::int32_t> row_offsets(size + 1);
  for (std::int32_t row = 0; row <= size; ++row) row_offsets[row] = row * row_length;
  std::vector<std::int32_t> cols(nnz);
  Tensor values = empty({nnz});
  values.write<float>([&](std::span<float> elements) {
    for (std::int32_t i = 0; i < nnz; ++i) {
      const Entry entry = entry_at(i);
      cols[i] = entry.col;
      elements[i] = entry.value;
    }
  });
  return csr(row_offsets, cols, values, {size, size});
}

CooTensor build_coo() {
  std::vector<std::int32_t> rows = Random(1).permutation(nnz);  // places, until overwritten
  std::vector<std::int32_t> cols(nnz);
  Tensor values = empty({nnz});
  values.write<float>([&](std::span<float> elements) {
    for (std::int32_t i = 0; i < nnz; ++i) {
      const Entry entry = entry_at(rows[i]);
      rows[i] = entry.row;
      cols[i] = entry.col;
      elements[i] = entry.value;
    }
  });
  return coo(rows, cols, values, {size, size});
}

bool product_is_right(const Tensor& x, const Tensor& y) {
  const auto operand = x.data<float>();
  const auto product = y.data<float>();
  for (std::int32_t row = 0; row < size; row += 997) {
    for (std::int64_t j = 0; j < width; ++j) {
      double sum = 0;
      for (std::int32_t k = 0; k < row_length; ++k) {
        const Entry entry = entry_at(row * row_length + k);
        sum += double{entry.value} * operand[entry.col * width + j];
      }
      const bool close = std::abs(sum - product[row * width + j]) < 1e-4;
      if (!close) return false;
    }
  }
  return true;
}

double dot(const Tensor& a, const Tensor& b) {
  const auto u = a.data<float>();
  const auto v = b.data<float>();
  return std::inner_product(u.begin(), u.end(), v.begin(), 0.0, std::plus<>(),
                            std::multiplies<double>());
}

// y is linear in each input, so <input, its gradient> = <y, grad_y>. These sums are in the
// thousands, and a single wrong term moves one by about 1.
bool gradient_is_right(const Tensor& input, const Tensor& y, const Tensor& grad_y) {
  return std::abs(dot(input, input.grad().value()) - dot(y, grad_y)) < 0.05;
}

void print_stage(std::string_view stage, const Stopwatch& watch) {
  fmt::print("{:<15} {:6.3f} s, peak so far {:4.0f} MB\n", stage, watch.seconds(),
             peak_megabytes());
}

template <Sparse S>
bool run(S (*build)()) {
  fmt::print("{0} x {0}, {1} entries, n = {2}, float32, threads: {3}\n", size, nnz, width,
             num_threads());
  Stopwatch watch;
  S a = build().requires_grad_();
  Tensor x = randn({size, width}, 1).requires_grad_();
  const Tensor grad_y = randn({size, width}, 2);
  print_stage("inputs", watch);

  bool right = true;
  for (const std::string_view step : {"first", "second"}) {  // only the first builds plans
    a.zero_grad();
    x.zero_grad();
    watch = {};
    const Tensor y = matmul(a, x);
    print_stage(fmt::format("{} forward", step), watch);
    watch = {};
    y.backward(grad_y);
    print_stage(fmt::format("{} backward", step), watch);
    right = right && product_is_right(x, y) && gradient_is_right(x, y, grad_y) &&
            gradient_is_right(a.values(), y, grad_y);
  }
  fmt::print("results: {}\npeak RSS: {:.0f} MB\n", right ? "correct" : "WRONG", peak_megabytes());
  return right;
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  try {
    const std::string_view layout = argc == 2 ? argv[1] : "";
    if (layout == "csr") return run(build_csr) ? 0 : 1;
    if (layout == "coo") return run(build_coo) ? 0 : 1;
    fmt::print(stderr, "usage: spgrad-bench-memory csr|coo\n");
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "spgrad-bench-memory: %s\n", error.what()));
  }
  return 2;
}
