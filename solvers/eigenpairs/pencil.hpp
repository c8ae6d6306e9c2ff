// The problem a v = λ mass v, checked and brought to one form: A y = μ M y, where
// A = D a D / unit and M = D mass D, so that v = D y and λ = unit μ. M has a unit diagonal, and is
// left out if it has nothing else. A's entries are at most about 1, so nothing overflows.
#pragma once

#include <memory>
#include <optional>
#include <spgrad/sparse.hpp>

#include "solvers/direct/numeric/multifrontal.hpp"
#include "solvers/eigenpairs/vector_block.hpp"
#include "src/backend/operators.hpp"

namespace spgrad::detail::spectral {

// What A's entries tell of its eigenvalues. A row's size is the sum of its magnitudes.
struct RowSizes {
  double least, median, largest;    // of the rows that aren't zero
  double lower_bound, upper_bound;  // Gershgorin's; infinite if there is an M
  double least_diagonal, largest_diagonal;
  double at_least_diagonal;  // the size of that row
};

// A row that is this much larger than others, as a penalty is, says nothing of their eigenvalues.
inline constexpr double penalty_ratio = 0x1p20;

enum class Definite { yes, no };

template <class W>
class Pencil {
 public:
  // A SolveError unless both are finite and Hermitian, and the mass is positive definite.
  Pencil(const SquareMatrix& a, const std::optional<SquareMatrix>& mass);

  // Turns the largest eigenvalues into the smallest.
  void negate();

  std::int64_t size() const { return pattern_->rows(); }
  const Pattern& pattern() const { return *pattern_; }
  bool has_mass() const { return !mass_.empty(); }
  double unit() const { return unit_; }
  double scale(std::int64_t row) const { return scales_[row]; }  // of D
  const RowSizes& row_sizes() const { return row_sizes_; }

  VectorBlock<W> times_matrix(const VectorBlock<W>& y) const {
    return y.multiplied_by(pattern_->view(), matrix_.data());
  }
  // A in the format that the CPU multiplies fastest. It may refer to this pencil.
  std::shared_ptr<const FrozenOperator> packed_matrix() const;
  // Returns use(M y), without copying y if M is the identity.
  template <class Use>
  auto with_mass_times(const VectorBlock<W>& y, const Use& use) const {
    return has_mass() ? use(y.multiplied_by(pattern_->view(), mass_.data())) : use(y);
  }
  // Vᴴ M y.
  SmallMatrix<W> inner_products(typename VectorBlock<W>::Span v, const VectorBlock<W>& y) const {
    return with_mass_times(y, [&](const VectorBlock<W>& my) { return my.inner_products(v); });
  }
  // The real part of xᴴ M y, column by column.
  PerColumn<W> dots(const VectorBlock<W>& x, const VectorBlock<W>& y) const {
    return with_mass_times(y, [&](const VectorBlock<W>& my) { return my.dots(x); });
  }
  // A y − μ M y.
  VectorBlock<W> residuals(const VectorBlock<W>& y, const PerColumn<W>& values) const;
  // A bound on |y|ᵀ (|A| + |μ| |M|) |y|, which times ε is how far rounding can move μ.
  PerColumn<W> sensitivities(const VectorBlock<W>& y, const PerColumn<W>& values) const;
  // Σ |r|² / (the size of A's row + `least`), so that a large row may have a large residual.
  PerColumn<W> weighted_squares(const VectorBlock<W>& r, const PerColumn<W>& least) const;

  // The entries of A − shift M.
  HostVector<W> shifted(double shift) const;
  // The analysis that every factorisation shares. A MemoryError if factors would not fit.
  std::shared_ptr<const Analysis> analysis() const;
  // Cholesky's or LDL factors of these entries. Null if they are singular, or not as definite.
  std::unique_ptr<const Multifrontal<W>> factorise(const HostVector<W>& entries,
                                                   Definite definite) const;

 private:
  void take_entries(CsrTensor matrix, const std::optional<CsrTensor>& mass);
  void scale_entries();
  void check_mass_is_definite() const;
  void measure_rows();

  Pattern::Ptr pattern_;  // of both, with all of the diagonal
  HostVector<W> matrix_, mass_;
  HostVector<std::int64_t> diagonal_;  // the entry in each row
  HostVector<double> scales_;
  double unit_ = 1;
  RowSizes row_sizes_{};
};

}  // namespace spgrad::detail::spectral
