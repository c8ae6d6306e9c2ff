// What every solver asks of its matrix. On the host, solvers work in double precision whatever the
// dtype: that costs little, and a single-precision answer is then rounded only once.
#pragma once

#include <complex>
#include <optional>
#include <span>
#include <string>

#include "sparse/pattern/pattern.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// A vector in double precision on the host. A complex one has two parts for each element.
using Column = std::span<double>;
using ConstColumn = std::span<const double>;

constexpr DType wide_dtype(DType dtype) {
  return is_complex(dtype) ? DType::complex128 : DType::float64;
}

// The gap between 1 and the next number.
constexpr double epsilon_of(DType dtype) {
  return real_dtype(dtype) == DType::float32 ? 0x1p-23 : 0x1p-52;
}

template <class W>
W* elements(Column column) {
  return reinterpret_cast<W*>(column.data());
}
template <class W>
const W* elements(ConstColumn column) {
  return reinterpret_cast<const W*>(column.data());
}

// All of a contiguous host tensor of a wide dtype.
Column column_of(const Tensor& wide);

Tensor conjugated(const Tensor& x);
inline double conjugate(double x) { return x; }
inline std::complex<double> conjugate(std::complex<double> x) { return std::conj(x); }
// Within √2 of the modulus, and far quicker.
inline double magnitude(double x) { return std::abs(x); }
inline double magnitude(std::complex<double> x) { return std::abs(x.real()) + std::abs(x.imag()); }

// The Euclidean norm, which overflows only if it must.
double norm(ConstColumn column);
// ‖W x‖, where W holds a weight for each element.
double weighted_norm(ConstColumn x, ConstColumn weights);
// The place of the first NaN or infinity.
std::optional<std::int64_t> find_not_finite(ConstColumn column);
// Rounds x to the precision of a dtype.
void round_to(DType dtype, Column x);

struct MirrorCheck {
  std::optional<std::string> why_not_hermitian;
  bool is_exact;
};

// One matrix of a batch, with values that nobody else can change.
struct SquareMatrix {
  const Pattern& pattern;  // canonical
  Tensor values;           // [nnz], in the caller's dtype and on the caller's device
  Tensor wide_values;      // the same in double precision on the host
  std::string name;        // for errors

  std::int64_t size() const { return pattern.rows(); }
  DType dtype() const { return values.dtype(); }
  HostVector<double> new_column() const;

  // Calls visitor(pointer to the wide values): to double, or to std::complex<double>.
  template <class Visitor>
  auto visit(const Visitor& visitor) const {
    const ConstColumn entries = column_of(wide_values);
    return is_complex(dtype()) ? visitor(elements<std::complex<double>>(entries))
                               : visitor(elements<double>(entries));
  }

  // With 0 where none is stored.
  HostVector<std::complex<double>> diagonal() const;
  // A SolveError if one of these entries, or of all, is NaN or infinite.
  void check_finite(std::int64_t begin, std::int64_t end) const;
  void check_finite() const { check_finite(0, pattern.nnz()); }
  // Why it can't be positive definite, if its diagonal shows that. Otherwise this sets the scales
  // that bring the diagonal to 1.
  std::optional<std::string> why_not_positive_diagonal(HostVector<double>& scales) const;
  // Once rows and columns are on these scales, mirror entries may differ by what rounding in
  // `precision` does to a sum.
  MirrorCheck check_mirrors(ConstColumn scales, DType precision) const;
  // Both of those.
  std::optional<std::string> why_not_positive_definite(DType precision) const;
  // The second alone, in the matrix's precision and on the scales of its rows.
  std::optional<std::string> why_not_hermitian() const;

  // The largest magnitude in each row of A, or of Aᴴ.
  HostVector<double> row_sizes(bool adjoint) const;
};

}  // namespace spgrad::detail
