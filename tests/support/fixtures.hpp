// The inputs of tests, and the settings that they run under.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <vector>

namespace spgrad {
std::ostream& operator<<(std::ostream& out, Mode mode);
}

namespace spgrad::test {

using Tensors = std::vector<Tensor>;

inline constexpr std::array all_dtypes{DType::float16, DType::bfloat16,  DType::float32,
                                       DType::float64, DType::complex64, DType::complex128,
                                       DType::int32,   DType::int64};
inline constexpr std::array all_modes{Mode::grad, Mode::no_grad, Mode::inference};
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double inf = std::numeric_limits<double>::infinity();

inline Shape joined(Shape batch, const Shape& tail) {
  for (const std::int64_t extent : tail) batch.push_back(extent);
  return batch;
}

// ---- Settings

/// The device under test: the CPU, unless the executable has chosen another.
Device test_device();
/// To be called before any test, from a `BOOST_TEST_GLOBAL_FIXTURE`.
void set_test_device(Device device);
inline Options float64() { return {DType::float64, test_device()}; }

/// Enters a mode that is chosen at run time.
class ScopedMode {
 public:
  explicit ScopedMode(Mode mode);

 private:
  std::optional<NoGrad> no_grad_;
  std::optional<InferenceMode> inference_;
};

/// Puts back the thread count and the allocation limit when it ends.
class RestoreRuntime {
 public:
  RestoreRuntime() = default;
  RestoreRuntime(const RestoreRuntime&) = delete;
  RestoreRuntime& operator=(const RestoreRuntime&) = delete;
  ~RestoreRuntime();

 private:
  int threads_ = num_threads();
  std::size_t limit_ = allocation_limit();
};

// ---- Literal tensors, on the device under test

/// float64.
Tensor reals(const std::vector<double>& values);
Tensor reals(const std::vector<double>& values, const Shape& shape);
/// float64, and requires grad.
Tensor leaf(const std::vector<double>& values);
Tensor leaf(const std::vector<double>& values, const Shape& shape);
/// int64.
Tensor integers(const std::vector<std::int64_t>& values);
/// [[a, _, b], [_, c, _]] for the values [..., 3]: the matrix of most worked examples.
CsrTensor example_csr(const Tensor& values);
CooTensor example_coo(const Tensor& values);

// ---- Random tensors

/// SplitMix64. Unlike the distributions of <random>, it draws the same with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// In [0, bound).
  std::int64_t below(std::int64_t bound);
  bool one_in(std::int64_t n) { return below(n) == 0; }

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[static_cast<std::size_t>(below(std::ssize(choices)))];
  }

  /// Elements of either sign: 1 to 9 for integers, else 0.5 to 2. None is near the pole of a
  /// division or the kink of relu.
  Tensor tensor(const Shape& shape, Options options);

 private:
  double number(bool whole);

  std::uint64_t state_;
};

// ---- Awkward strides

enum class Strides {
  contiguous,
  transposed,  ///< Column-major.
  stepped,     ///< A gap after every element.
  padded,      ///< A gap after every row, and a start that is not aligned.
  negative,    ///< Backwards through borrowed memory. Off the CPU it falls back on `stepped`.
};
inline constexpr std::array all_strides{Strides::contiguous, Strides::transposed, Strides::stepped,
                                        Strides::padded, Strides::negative};
std::ostream& operator<<(std::ostream& out, Strides strides);

/// Copies tensors into awkward layouts. It owns the memory that they borrow, so it outlives them.
class Restrider {
 public:
  /// The same elements, outside any graph. Gaps hold NaN (or a large integer), to expose a stray
  /// read.
  Tensor copy(const Tensor& source, Strides strides);

 private:
  std::vector<Tensor> lent_;
};

}  // namespace spgrad::test
