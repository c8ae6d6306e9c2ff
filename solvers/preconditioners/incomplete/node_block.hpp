// The small dense matrix that couples two nodes of a mesh, with the arithmetic of a number.
#pragma once

#include <array>
#include <cmath>
#include <utility>

namespace spgrad::detail {

template <int Size>
struct NodeBlock {
  std::array<std::array<double, Size>, Size> at;  // by rows

  // The block whose element (i, j) is element(i, j).
  template <class Element>
  static NodeBlock of(const Element& element) {
    NodeBlock result;
    for (int i = 0; i < Size; ++i) {
      for (int j = 0; j < Size; ++j) result.at[i][j] = element(i, j);
    }
    return result;
  }

  NodeBlock& operator-=(const NodeBlock& other) {
    return *this = of([&](int i, int j) { return at[i][j] - other.at[i][j]; });
  }

  friend NodeBlock operator*(const NodeBlock& a, const NodeBlock& b) {
    return of([&](int i, int j) {
      double sum = a.at[i][0] * b.at[0][j];
      for (int k = 1; k < Size; ++k) sum += a.at[i][k] * b.at[k][j];
      return sum;
    });
  }

  friend NodeBlock conjugate(const NodeBlock& a) {
    return of([&](int i, int j) { return a.at[j][i]; });
  }

  // The mean of the diagonal, as the size of a pivot.
  friend double magnitude(const NodeBlock& a) {
    double trace = 0;
    for (int i = 0; i < Size; ++i) trace += a.at[i][i];
    return std::abs(trace) / Size;
  }

  // The mean over the rows of their sums of squares.
  friend double squared(const NodeBlock& a) {
    double sum = 0;
    for (const auto& row : a.at) {
      for (const double element : row) sum += element * element;
    }
    return sum / Size;
  }

  // Of a symmetric block, by Gauss-Jordan elimination. It is NaN unless every pivot is above
  // `least`.
  friend NodeBlock inverse_of(NodeBlock a, double least = 0) {
    for (int k = 0; k < Size; ++k) {
      const double scale = a.at[k][k] > least ? 1 / a.at[k][k] : NAN;
      a.at[k][k] = 1;
      for (double& element : a.at[k]) element *= scale;
      for (int i = 0; i < Size; ++i) {
        if (i == k) continue;
        const double multiplier = std::exchange(a.at[i][k], 0);
        for (int j = 0; j < Size; ++j) a.at[i][j] -= multiplier * a.at[k][j];
      }
    }
    return of([&](int i, int j) { return (a.at[i][j] + a.at[j][i]) / 2; });
  }
};

}  // namespace spgrad::detail
