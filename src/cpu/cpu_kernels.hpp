// The tuned CPU kernels; Backend has their contracts.
#pragma once

#include "src/backend/host_backend.hpp"
#include "src/backend/operators.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {

// The kernels that others are built from.
void copy(const View& out, const View& x);
void elementwise(const Formula& formula, const View& out, const View& x, const View& y);
// It rounds after each addition.
void plain_scatter(const Lines& out, const Lines& x, const IndexMap& map, bool accumulate);
void sparse_softmax(const Lines& out, const Lines& x, const CsrView& rows, bool logarithm);

// Of these only gemm and spmm take half types. The values of spmm may then be float32 already.
void gemm(const Matrices& out, const Matrices& a, const Matrices& b);
void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x,
          const Epilogue& epilogue = {});
void sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u, const Matrices& v);
void spgemm(const Matrices& out, const SparseProduct<CsrView>& product, const Matrices& u,
            const Matrices& w);

class CpuBackend final : public HostBackend {
 public:
  void copy(const View& out, const View& x) const override { cpu::copy(out, x); }
  void elementwise(const Formula& formula, const View& out, const View& x,
                   const View& y) const override {
    cpu::elementwise(formula, out, x, y);
  }
  void sum(const Lines&, const Lines&, double) const override;
  void gather(const Lines&, const Matrices&, const IndexMap&) const override;
  void scatter(const Lines&, const Lines&, const IndexMap&, bool) const override;
  void dropout(const Lines&, const Lines&, const Dropout&) const override;
  void softmax(const Lines&, const Lines&, const CsrView*, bool) const override;
  void layer_norm(const LayerNorm&, const Lines&) const override;
  void norm(const Lines&, const Lines&) const override;
  void topk(const Ranking&, const Lines&) const override;
  void optimizer_step(const OptimizerStep&) const override;
  void gemm(const Matrices&, const Matrices&, const Matrices&) const override;
  void spmm(const Matrices&, const CsrView&, const Matrices&, const Matrices&) const override;
  void sddmm(const Matrices&, const CsrView&, const Matrices&, const Matrices&) const override;
  void spmm_extreme(const Extremes&, const CsrView&, const Matrices&,
                    const Matrices&) const override;
  void spgemm(const Matrices&, const SparseProduct<CsrView>&, const Matrices&,
              const Matrices&) const override;
  void spmm_transposed(Device, const Operand&, const Transposition&, const View&,
                       const Operand&) const override;
  void spmm_backward(Device, const SpmmGradients&, const CsrView&, const Transposition&,
                     const View&, const View&, const View&) const override;
  bool attention(const Attention&) const override;
  std::unique_ptr<const FrozenOperator> frozen_operator(const MatrixView&) const override;
  bool freezes_half_types() const override { return true; }
  std::unique_ptr<KrylovOperator> krylov_operator(const MatrixView&) const override;
  std::unique_ptr<const LevelOperator> level_operator(const MatrixView&) const override;
  std::unique_ptr<VectorOps> vector_ops(const View&, const View&) const override;
};

inline void fill_with_zeros(const Matrices& out) {
  const View view = as_view(out);
  elementwise({Op::constant}, view, view, view);
}

}  // namespace spgrad::detail::cpu
