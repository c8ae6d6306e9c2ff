// Takahashi's recurrence. Z = A⁻¹ satisfies Z L = L⁻ᴴ, whose lower triangle is a diagonal. So a
// column of Z on L's pattern follows from the columns after it, on L's pattern too.
#include <algorithm>

#include "solvers/direct/factors.hpp"

namespace spgrad::detail {
namespace {

using Lower = CholeskyFactors::Lower;

template <class W>
void invert_column(W* z, const Lower& lower, std::int64_t col) {
  const W* l = elements<W>(lower.values);
  const std::int64_t top = lower.starts[col];
  const std::int64_t end = lower.starts[col + 1];
  std::fill(z + top, z + end, W{});

  // z[below] = Z[below, below] @ l[below], from that block's lower triangle.
  for (std::int64_t k = top + 1; k < end; ++k) {
    const std::int32_t* row = lower.rows + lower.starts[lower.rows[k]];
    const std::int32_t* last = lower.rows + lower.starts[lower.rows[k] + 1];
    const W factor = l[k];
    W total = z[row - lower.rows] * factor;
    for (std::int64_t i = k + 1; i < end; ++i) {
      // That column has every row that this one has, and most often no other.
      if (*++row != lower.rows[i]) row = std::lower_bound(row, last, lower.rows[i]);
      const W element = z[row - lower.rows];
      z[i] += element * factor;
      total += conjugate(element) * l[i];
    }
    z[k] += total;
  }

  const double inverse = 1 / std::real(l[top]);
  double diagonal = inverse;
  for (std::int64_t k = top + 1; k < end; ++k) {
    z[k] *= -inverse;
    diagonal -= std::real(conjugate(z[k]) * l[k]);
  }
  z[top] = diagonal * inverse;
}

template <class W>
W element_of(const W* z, const Lower& lower, std::int32_t row, std::int32_t col) {
  if (row < col) return conjugate(element_of(z, lower, col, row));
  const std::int32_t* rows = lower.rows;
  return z[std::lower_bound(rows + lower.starts[col], rows + lower.starts[col + 1], row) - rows];
}

}  // namespace

void selected_inverse(Column out, const SquareMatrix& matrix, const CholeskyFactors& factors) {
  const Lower lower = factors.lower();
  const CsrView a = matrix.pattern.view();
  matrix.visit([&]<class W>(const W* /*values*/) {
    HostVector<W> z(lower.starts[a.rows]);
    for (std::int64_t col = a.rows; col-- > 0;) invert_column(z.data(), lower, col);
    for (std::int64_t row = 0; row < a.rows; ++row) {
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        elements<W>(out)[e] =
            element_of(z.data(), lower, lower.place[row], lower.place[a.columns[e]]);
      }
    }
  });
}

}  // namespace spgrad::detail
