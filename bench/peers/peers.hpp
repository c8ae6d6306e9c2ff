// The code that spgrad is compared with, compiled for the machine that builds it.
//
// Note [Native code stays apart]. A linker keeps one copy of each inline function, so a copy built
// with -march=native could end up serving spgrad. The peers are therefore a shared library of their
// own, which exports the functions below and nothing else.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#define SPGRAD_PEERS_API __attribute__((visibility("default")))

namespace spgrad::bench::peers {

struct Pattern {
  std::int32_t rows;
  std::int32_t cols;
  const std::int32_t* row_offsets;
  const std::int32_t* col_indices;
};

// How both dense matrices of a product are stored, without gaps. A width of 1 is a vector.
struct DenseFormat {
  std::int32_t width;
  bool column_major = false;
};

// y = a @ x
template <class T>
using Product = std::function<void(const T* x, T* y)>;

// Runs a library's analysis step. The pattern and the values must outlive the product.
template <class T>
using Prepare = Product<T> (*)(const Pattern& a, const T* values, DenseFormat format);

// One of a library's ways to hold the matrix.
struct Method {
  std::string_view name;  // empty if it is the only one
  Prepare<float> prepare_float32;
  Prepare<double> prepare_float64;
};

// y = a @ x and grad_x = aᵀ @ grad_y, on row-major matrices that have `width` columns.
template <class T>
struct BothProducts {
  Pattern a;
  const T* values;
  std::int32_t width;
  const T* x;
  T* y;
  const T* grad_y;
  T* grad_x;
};

// One of a library's ways to do both for a pattern that it sees once. A call keeps nothing.
struct OnceMethod {
  std::string_view name;
  void (*run_float32)(const BothProducts<float>& products);
  void (*run_float64)(const BothProducts<double>& products);
};

// A dense library multiplies the zeros too. It takes layers alone, whose operands are column-major.
enum class Kind { sparse, dense };

struct Library {
  std::string_view name;
  std::string version;
  void (*set_threads)(int count);
  Kind kind;
  std::vector<Method> methods;
  std::string mkl_kernels{};  // the set that MKL has loaded, for a peer that runs on it
  std::vector<OnceMethod> once_methods{};
};

Library eigen_library();
Library mkl_library();
Library dense_library();

// The libraries that this build found.
SPGRAD_PEERS_API const std::vector<Library>& libraries();

// For every library, and for the loops below.
SPGRAD_PEERS_API void set_threads(int count);

// ---- What the libraries lack, as threaded loops

// Eigen's own threshold, in multiply-adds or copied elements.
constexpr std::int64_t worth_threads = 20000;

// Copies [outer, inner, width] to [inner, outer, width].
template <class T>
SPGRAD_PEERS_API void swap_leading(const T* from, T* to, std::int64_t outer, std::int64_t inner,
                                   std::int64_t width);

// The gradient of a's values, from grad_y [batch, rows, width] and x [batch, cols, width].
template <class T>
SPGRAD_PEERS_API void values_gradient(const Pattern& a, const T* grad_y, const T* x,
                                      std::int64_t batch, std::int64_t width, T* grad_values);

}  // namespace spgrad::bench::peers
