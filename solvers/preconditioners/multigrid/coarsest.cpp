#include "solvers/preconditioners/multigrid/coarsest.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace spgrad::detail::multigrid {
namespace {

// Gaussian elimination with complete pivoting, which builds L⁻¹ and U⁻¹ as it goes. A pivot is then
// l A u, for a row l of the one and a column u of the other, and A⁻¹ is the sum of u l / pivot.
template <class W>
class Biconjugation {
 public:
  // On the matrix scaled to masses of 1.
  Biconjugation(const CsrView& a, const W* values, ConstColumn masses)
      : n_(a.rows), scales_(n_), rest_(n_ * n_, W{}), left_(rest_), rows_(n_) {
    for (std::int64_t i = 0; i < n_; ++i) scales_[i] = masses[i] > 0 ? 1 / std::sqrt(masses[i]) : 0;
    for (std::int64_t row = 0; row < n_; ++row) {
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        rest_[row * n_ + a.columns[e]] = scales_[row] * values[e] * scales_[a.columns[e]];
      }
      left_[row * n_ + row] = 1;
    }
    right_ = left_;
    std::iota(rows_.begin(), rows_.end(), 0);
    cols_ = rows_;
  }

  // Adds to `inverse`, and returns the least quotient.
  double invert(W* inverse, double noise, bool is_definite) {
    double least = 1;
    while (!rows_.empty()) {
      const auto [row, col] = take_pivot(is_definite);
      const W pivot = rest_[row * n_ + col];
      const W* l = &left_[row * n_];
      const W* u = &right_[col * n_];
      const double mass = length(l) * length(u);
      const bool is_null = modulus(pivot) <= noise * mass;
      if (!is_null) {
        least = std::min(least, modulus(pivot) / mass);
        eliminate(row, col);
      }
      const W divisor = is_null ? mass : (is_definite ? modulus(pivot) : pivot);
      for (std::int64_t i = 0; i < n_; ++i) {
        subtract(inverse + i * n_, -u[i] / divisor, l);
      }
    }
    for (std::int64_t i = 0; i < n_ * n_; ++i) inverse[i] *= scales_[i / n_] * scales_[i % n_];
    return least;
  }

 private:
  double length(const W* x) const {
    double square = 0;
    for (std::int64_t i = 0; i < n_; ++i) square += std::norm(x[i]);
    return std::sqrt(square);
  }

  void subtract(W* y, W factor, const W* x) const {
    if (factor == W{}) return;
    for (std::int64_t i = 0; i < n_; ++i) y[i] -= factor * x[i];
  }

  std::pair<std::int64_t, std::int64_t> take_pivot(bool on_diagonal) {
    std::pair best(rows_[0], cols_[0]);
    double largest = 0;
    const auto consider = [&](std::int64_t row, std::int64_t col) {
      if (magnitude(rest_[row * n_ + col]) <= largest) return;
      largest = magnitude(rest_[row * n_ + col]);
      best = {row, col};
    };
    for (const std::int64_t row : rows_) {
      consider(row, on_diagonal ? row : cols_[0]);
      if (on_diagonal) continue;
      for (const std::int64_t col : cols_) consider(row, col);
    }
    std::erase(rows_, best.first);
    std::erase(cols_, best.second);
    return best;
  }

  void eliminate(std::int64_t row, std::int64_t col) {
    const W* pivot_row = &rest_[row * n_];
    for (const std::int64_t i : rows_) {
      const W factor = rest_[i * n_ + col] / pivot_row[col];
      subtract(&rest_[i * n_], factor, pivot_row);
      subtract(&left_[i * n_], factor, &left_[row * n_]);
    }
    for (const std::int64_t j : cols_) {
      subtract(&right_[j * n_], pivot_row[j] / pivot_row[col], &right_[col * n_]);
    }
  }

  std::int64_t n_;
  HostVector<double> scales_;
  HostVector<W> rest_, left_, right_;     // the Schur complement, L⁻¹, and U⁻¹ by columns
  HostVector<std::int64_t> rows_, cols_;  // that are left
};

}  // namespace

CoarsestInverse invert_coarsest(const LevelMatrix& a, ConstColumn masses, double noise,
                                bool is_definite) {
  const Tensor inverse = raw::filled({a.rows(), a.rows()}, options_of(a.values));
  const double least = a.visit([&]<class W>(const W* values) {
    return Biconjugation<W>(a.pattern->view(), values, masses)
        .invert(data_of<W>(inverse), noise, is_definite);
  });
  return {inverse, least};
}

}  // namespace spgrad::detail::multigrid
