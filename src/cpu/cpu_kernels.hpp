// The tuned CPU kernels; Backend has their contracts.
#pragma once

#include "src/backend/backend.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {

void copy(const View& out, const View& x);
void elementwise(const Formula& formula, const View& out, const View& x, const View& y);
void sum(const Lines& out, const Lines& x, double divisor);
void gather(const Lines& out, const Matrices& x, const IndexMap& map);
// The first rounds after each addition. The second widens where that would matter.
void scatter(const Lines& out, const Lines& x, const IndexMap& map, bool accumulate);
void scatter_add(const Lines& out, const Lines& x, const IndexMap& map);

void dropout(const Lines& out, const Lines& x, const Dropout& dropout);
void softmax(const Lines& out, const Lines& x, const CsrView* rows, bool logarithm);
void argmax(const Lines& out, const Lines& x);
void spmm_extreme(const Extremes& out, const CsrView& pattern, const Matrices& values,
                  const Matrices& x);

// Of the products only spmm takes half types, and its values may then be float32 already.
void gemm(const Matrices& out, const Matrices& a, const Matrices& b);
void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x,
          const Epilogue& epilogue = {});
void sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u, const Matrices& v);
void spgemm(const Matrices& out, const SparseProduct<CsrView>& product, const Matrices& u,
            const Matrices& w);

std::unique_ptr<const FrozenOperator> packed_frozen_operator(const MatrixView& a);
std::unique_ptr<KrylovOperator> packed_krylov_operator(const MatrixView& a);
std::unique_ptr<VectorOps> fused_vector_ops(const View& spare, const View& scalar);

inline void fill_with_zeros(const Matrices& out) {
  const View view = as_view(out);
  elementwise({Op::constant}, view, view, view);
}

}  // namespace spgrad::detail::cpu
