#include <Eigen/Core>
#include <Eigen/SparseCore>

#include "peers.hpp"

namespace spgrad::bench::peers {
namespace {

// Row-major is the sparse storage whose products Eigen threads.
template <class T>
using Csr = Eigen::SparseMatrix<T, Eigen::RowMajor, std::int32_t>;

template <class T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class T>
Eigen::Map<const Csr<T>> csr(const Pattern& a, const T* values) {
  return {a.rows, a.cols, a.row_offsets[a.rows], a.row_offsets, a.col_indices, values};
}

template <class T, class Dense>
Product<T> product(const Pattern& a, const T* values, std::int32_t width) {
  return [a, values, width](const T* x, T* y) {
    const auto sparse = csr(a, values);
    Eigen::Map<Dense>(y, a.rows, width).noalias() =
        sparse * Eigen::Map<const Dense>(x, a.cols, width);
  };
}

template <class T>
Product<T> prepare(const Pattern& a, const T* values, DenseFormat format) {
  if (format.width == 1) return product<T, Eigen::VectorX<T>>(a, values, 1);
  if (format.column_major) return product<T, Eigen::MatrixX<T>>(a, values, format.width);
  return product<T, RowMajor<T>>(a, values, format.width);
}

// A transposed view is multiplied on one thread, and a copy on all.
enum class Transpose { view, copy };

template <class T, Transpose How>
void once(const BothProducts<T>& p) {
  const auto a = csr(p.a, p.values);
  Eigen::Map<RowMajor<T>>(p.y, a.rows(), p.width).noalias() =
      a * Eigen::Map<const RowMajor<T>>(p.x, a.cols(), p.width);
  const Eigen::Map<const RowMajor<T>> grad_y(p.grad_y, a.rows(), p.width);
  Eigen::Map<RowMajor<T>> grad_x(p.grad_x, a.cols(), p.width);
  if constexpr (How == Transpose::copy) {
    const Csr<T> transpose = a.transpose();
    grad_x.noalias() = transpose * grad_y;
  } else {
    grad_x.noalias() = a.transpose() * grad_y;
  }
}

std::string version() {
  return std::to_string(EIGEN_WORLD_VERSION) + '.' + std::to_string(EIGEN_MAJOR_VERSION) + '.' +
         std::to_string(EIGEN_MINOR_VERSION);
}

}  // namespace

Library eigen_library() {
  return {"eigen",
          version(),
          Eigen::setNbThreads,
          Kind::sparse,
          {{"", prepare<float>, prepare<double>}},
          {},
          {{"transposed-op", once<float, Transpose::view>, once<double, Transpose::view>},
           {"transposed-copy", once<float, Transpose::copy>, once<double, Transpose::copy>}}};
}

// It is here for Eigen's dot product, which is faster than GCC's code for a SIMD reduction.
template <class T>
void values_gradient(const Pattern& a, const T* grad_y, const T* x, std::int64_t batch,
                     std::int64_t width, T* grad_values) {
  using Row = Eigen::Map<const Eigen::VectorX<T>>;
  const bool threaded = a.row_offsets[a.rows] * batch * width > worth_threads;
  const int chunk = 1 + a.rows / (8 * Eigen::nbThreads());
  for (std::int64_t item = 0; item < batch; ++item) {
#pragma omp parallel for schedule(dynamic, chunk) if (threaded)
    for (std::int32_t row = 0; row < a.rows; ++row) {
      const Row u(grad_y + (item * a.rows + row) * width, width);
      for (std::int32_t entry = a.row_offsets[row]; entry < a.row_offsets[row + 1]; ++entry) {
        const T term = u.dot(Row(x + (item * a.cols + a.col_indices[entry]) * width, width));
        grad_values[entry] = item == 0 ? term : grad_values[entry] + term;
      }
    }
  }
}

template void values_gradient(const Pattern&, const float*, const float*, std::int64_t,
                              std::int64_t, float*);
template void values_gradient(const Pattern&, const double*, const double*, std::int64_t,
                              std::int64_t, double*);

}  // namespace spgrad::bench::peers
