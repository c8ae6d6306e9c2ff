// The dense matrices that a large problem is projected to.
#pragma once

#include <cstdint>

#include "src/core/host_memory.hpp"

namespace spgrad::detail::spectral {

// Stored by rows, and zero at first.
template <class W>
class SmallMatrix {
 public:
  SmallMatrix() = default;
  SmallMatrix(std::int64_t rows, std::int64_t cols)
      : rows_(rows), cols_(cols), elements_(rows * cols, W{}) {}

  static SmallMatrix identity(std::int64_t size) {
    SmallMatrix result(size, size);
    for (std::int64_t i = 0; i < size; ++i) result(i, i) = 1;
    return result;
  }

  std::int64_t rows() const { return rows_; }
  std::int64_t cols() const { return cols_; }
  W& operator()(std::int64_t row, std::int64_t col) { return elements_[row * cols_ + col]; }
  const W& operator()(std::int64_t row, std::int64_t col) const {
    return elements_[row * cols_ + col];
  }
  HostVector<W>& elements() { return elements_; }
  const HostVector<W>& elements() const { return elements_; }

  // Adds a b to the rows from `top` on.
  void add_product(const SmallMatrix& a, const SmallMatrix& b, std::int64_t top = 0) {
    for (std::int64_t i = 0; i < a.rows_; ++i) {
      for (std::int64_t k = 0; k < a.cols_; ++k) {
        for (std::int64_t j = 0; j < b.cols_; ++j) (*this)(top + i, j) += a(i, k) * b(k, j);
      }
    }
  }
  friend SmallMatrix operator*(const SmallMatrix& a, const SmallMatrix& b) {
    SmallMatrix result(a.rows_, b.cols_);
    result.add_product(a, b);
    return result;
  }

 private:
  std::int64_t rows_ = 0, cols_ = 0;
  HostVector<W> elements_;
};

// Replaces a Hermitian matrix by its eigenvectors, as columns, and returns its eigenvalues.
template <class W>
HostVector<double> diagonalise(SmallMatrix<W>& matrix);

}  // namespace spgrad::detail::spectral
