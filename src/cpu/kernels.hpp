// The tuned CPU kernels; Backend has their contracts.
#pragma once

#include "src/backend.hpp"

namespace spgrad::detail::cpu {

void copy(const View& out, const View& x);
void elementwise(const Formula& formula, const View& out, const View& x, const View& y);
void sum(const Lines& out, const Lines& x, double divisor);
void gather(const Lines& out, const Lines& x, const IndexMap& map);
// Rounds after each addition, so the back end widens half types where positions repeat.
void scatter(const Lines& out, const Lines& x, const IndexMap& map, bool accumulate);

// The products take no half types: the back end widens those first.
void gemm(const Matrices& out, const Matrices& a, const Matrices& b);
void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x);
void sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u, const Matrices& v);

inline void fill_with_zeros(const Matrices& out) {
  const View view = as_view(out);
  elementwise({Op::constant}, view, view, view);
}

// visit_dtype for the products.
template <class Visitor>
void visit_math_dtype(DType dtype, const Visitor& visitor) {
  visit_dtype(dtype, [&]<class T>(T element) {
    if constexpr (!is_half_v<T>) visitor(element);
  });
}

}  // namespace spgrad::detail::cpu
