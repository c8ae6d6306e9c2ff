// spgrad-bench-memory: how time and memory grow with a matrix's entries.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "loops.hpp"
#include "support/machine.hpp"
#include "support/program.hpp"
#include "support/random.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

constexpr const char* usage = R"(Usage: spgrad-bench-memory csr|coo [ENTRIES]
       spgrad-bench-memory checkpointed|plain [STEPS]
       spgrad-bench-memory temporaries [MEGABYTES]

With csr or coo, it prints the time and the peak resident memory of building a matrix, multiplying
by it, taking both gradients and converting it. The matrix is square and float32, with ten entries
in a row; coo has them in random order. ENTRIES is 1e7 by default.

With checkpointed or plain, it prints the same for the gradient through STEPS implicit time steps,
500 by default, each with a new matrix of 10,000 unknowns.

With temporaries, it prints the time and the page faults of a chain of elementwise ops and of its
gradient, on tensors from 0.25 MiB up to MEGABYTES, 256 by default.

Every result is checked.
)";

constexpr std::int32_t row_length = 10;
constexpr std::int64_t width = 8;

struct Entry {
  std::int32_t row;
  std::int32_t col;
  float value;
};

// A square matrix whose entries are a function of their places in row-major order, so that the
// check needs no copy of it. A row has one column in each of `row_length` equal bands.
struct Recipe {
  std::int32_t size;

  std::int32_t nnz() const { return size * row_length; }

  Entry at(std::int32_t place) const {
    const std::int32_t band = size / row_length;
    Random random(place);
    return {place / row_length, place % row_length * band + random.below(band),
            static_cast<float>(random.value())};
  }
};

// What a user would hand to the constructor.
struct Arrays {
  std::vector<std::int32_t> rows;  // offsets for CSR
  std::vector<std::int32_t> cols;
  Tensor values;
};

template <Sparse S>
constexpr bool is_coo = std::is_same_v<S, CooTensor>;

template <Sparse S>
Arrays arrays_for(Recipe recipe) {
  Arrays arrays{{}, std::vector<std::int32_t>(recipe.nnz()), empty({recipe.nnz()})};
  if (is_coo<S>) {
    arrays.rows = Random(1).permutation(recipe.nnz());  // places, until overwritten
  } else {
    arrays.rows.resize(recipe.size + 1);
    for (std::int32_t row = 0; row <= recipe.size; ++row) arrays.rows[row] = row * row_length;
  }
  arrays.values.write<float>([&](std::span<float> values) {
    for (std::int32_t i = 0; i < recipe.nnz(); ++i) {
      const Entry entry = recipe.at(is_coo<S> ? arrays.rows[i] : i);
      if (is_coo<S>) arrays.rows[i] = entry.row;
      arrays.cols[i] = entry.col;
      values[i] = entry.value;
    }
  });
  return arrays;
}

template <Sparse S>
S build(Recipe recipe, const Arrays& arrays) {
  if constexpr (is_coo<S>) {
    return coo(arrays.rows, arrays.cols, arrays.values, {recipe.size, recipe.size});
  } else {
    return csr(arrays.rows, arrays.cols, arrays.values, {recipe.size, recipe.size});
  }
}

bool product_is_right(Recipe recipe, const Tensor& x, const Tensor& y) {
  const auto operand = x.data<float>();
  const auto product = y.data<float>();
  for (std::int32_t row = 0; row < recipe.size; row += 1 + recipe.size / 1000) {
    for (std::int64_t j = 0; j < width; ++j) {
      double sum = 0;
      for (std::int32_t k = 0; k < row_length; ++k) {
        const Entry entry = recipe.at(row * row_length + k);
        sum += double{entry.value} * operand[entry.col * width + j];
      }
      const bool close = std::abs(sum - product[row * width + j]) < 1e-4;
      if (!close) return false;
    }
  }
  return true;
}

double dot_in_double(const Tensor& a, const Tensor& b) {
  const auto u = a.data<float>();
  const auto v = b.data<float>();
  return std::inner_product(u.begin(), u.end(), v.begin(), 0.0, std::plus<>(),
                            std::multiplies<double>());
}

// y is linear in each input, so <input, its gradient> = <y, grad_y>. Rounding moves these sums by
// thousandths, and a single wrong term moves one by about 1.
bool gradient_is_right(const Tensor& input, const Tensor& y, const Tensor& grad_y) {
  return std::abs(dot_in_double(input, input.grad().value()) - dot_in_double(y, grad_y)) < 0.05;
}

// Prints a line of the table for each stage.
class Meter {
 public:
  explicit Meter(Recipe recipe) : entries_(recipe.nnz()) {
    fmt::print("{:<15} {:>9} {:>9} {:>9} {:>12}\n", "stage", "seconds", "ns/entry", "peak MB",
               "bytes/entry");
  }

  template <class Work>
  auto stage(std::string_view name, Work work) {
    forget_peak();
    const Stopwatch watch;
    auto result = work();
    const double seconds = watch.seconds();
    const double peak = peak_megabytes();
    fmt::print("{:<15} {:9.4f} {:9.2f} {:9.0f} {:12.1f}\n", name, seconds, 1e9 * seconds / entries_,
               peak, 1e6 * peak / entries_);
    peak_ = std::max(peak_, peak);
    return result;
  }

  double peak() const { return peak_; }

 private:
  double entries_;
  double peak_ = 0;
};

template <Sparse S>
bool train(Recipe recipe, Meter& meter) {
  S a = [&] {
    const Arrays arrays = arrays_for<S>(recipe);  // the indices die on return
    return meter.stage("build", [&] { return build<S>(recipe, arrays); }).requires_grad_();
  }();
  Tensor x = randn({recipe.size, width}, 1).requires_grad_();
  const Tensor grad_y = randn({recipe.size, width}, 2);

  bool right = true;
  for (const std::string_view step : {"first", "second"}) {  // only the first builds plans
    a.zero_grad();
    x.zero_grad();
    const Tensor y = meter.stage(fmt::format("{} forward", step), [&] { return matmul(a, x); });
    meter.stage(fmt::format("{} backward", step), [&] {
      y.backward(grad_y);
      return x.grad();
    });
    right = right && product_is_right(recipe, x, y) && gradient_is_right(x, y, grad_y) &&
            gradient_is_right(a.values(), y, grad_y);
  }
  return right;
}

// On a matrix of its own, as a product would have left its sort cached.
template <Sparse S>
bool convert(Recipe recipe, Meter& meter) {
  const S a = build<S>(recipe, arrays_for<S>(recipe));
  const auto converted = meter.stage(is_coo<S> ? "convert to csr" : "convert to coo", [&] {
    if constexpr (is_coo<S>) {
      return a.to_csr();
    } else {
      return a.to_coo();
    }
  });
  const Tensor x = randn({recipe.size, width}, 1);
  return product_is_right(recipe, x, matmul(converted, x));
}

template <Sparse S>
void measure(Recipe recipe) {
  fmt::print("{0} x {0}, {1} entries, n = {2}, float32, threads: {3}\n", recipe.size, recipe.nnz(),
             width, num_threads());
  Meter meter(recipe);
  const bool trained = train<S>(recipe, meter);
  const bool right = convert<S>(recipe, meter) && trained;
  fmt::print("results: {}\npeak RSS: {:.0f} MB\n", right ? "correct" : "WRONG", meter.peak());
  if (!right) throw WrongResult("a result is wrong");
}

// The second argument, which is `what` in errors.
double size_in(const Arguments& arguments, std::string_view what, double usual, double least,
               double most) {
  if (arguments.size() < 2) return usual;
  char* end = nullptr;
  const double size = std::strtod(arguments[1].c_str(), &end);
  const bool usable = *end == '\0' && size >= least && size <= most;
  if (!usable) {
    throw std::invalid_argument(fmt::format("the {} must be a number from {:g} to {:g}, not '{}'",
                                            what, least, most, arguments[1]));
  }
  return size;
}

void run(Arguments arguments) {
  const std::string name = arguments.size() == 1 || arguments.size() == 2 ? arguments[0] : "";
  if (name == "csr" || name == "coo") {
    const double entries = size_in(arguments, "entries", 1e7, 100, 2e9);
    const Recipe recipe{static_cast<std::int32_t>(entries / row_length)};
    return name == "csr" ? measure<CsrTensor>(recipe) : measure<CooTensor>(recipe);
  }
  if (name == "checkpointed" || name == "plain") {
    const auto steps = static_cast<int>(size_in(arguments, "steps", 500, 1, 1e5));
    return measure_time_steps(steps, name == "checkpointed");
  }
  if (name == "temporaries") return measure_temporaries(size_in(arguments, "size", 256, 1, 4096));
  throw std::invalid_argument(
      "name csr or coo, checkpointed or plain, or temporaries, and at most a size; see --help");
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-memory", usage, argc, argv, run);
}
