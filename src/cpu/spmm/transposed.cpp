// Products with the transpose, whose values are read where they lie.
#include "src/backend/batch.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/csr_format.hpp"
#include "src/cpu/spmm/fused_backward.hpp"

namespace spgrad::detail::cpu {
namespace {

SpmmTraits traits_of(const SpmmProblem& problem) {
  return cpu::traits_of(RowBlocks::of(problem.pattern).statistics(), problem.out.dtype);
}

}  // namespace

void CpuBackend::spmm_transposed(Device device, const Operand& out, const Transposition& transposed,
                                 const View& values, const Operand& x) const {
  const Operand entries{values, Form::row};
  const auto permute_and_multiply = [&] {
    Backend::spmm_transposed(device, out, transposed, values, x);
  };
  if (transposed.pattern.nnz == 0 || is_half(values.dtype) ||
      takes_several_calls(out, entries, x)) {
    return permute_and_multiply();
  }
  for_each_batch(out, entries, x, [&](auto&& y, auto&& a, auto&& dense) {
    const Epilogue none;
    const SpmmProblem problem{y, transposed.pattern, a, dense, none};
    if (is_tiny(problem)) return permute_and_multiply();
    const Strategy strategy = choose_strategy(problem, traits_of(problem));
    if (rereads_values(strategy, problem)) return permute_and_multiply();
    run_strategy(strategy, problem, &transposed.order);
  });
}

void CpuBackend::spmm_backward(Device device, const SpmmGradients& out, const CsrView& pattern,
                               const Transposition& transposed, const View& values, const View& x,
                               const View& g) const {
  const Matrices dx = as_matrix(out.x, Form::matrix);
  const Matrices entries = as_matrix(values, Form::row);
  const Matrices dy = as_matrix(g, Form::matrix);
  const Matrices input = as_matrix(x, Form::matrix);
  const Epilogue none;
  const SpmmProblem problem{dx, transposed.pattern, entries, dy, none};
  if (pattern.nnz > 0 && input.cols > 0 && input.has_contiguous_rows() && !is_tiny(problem)) {
    const SpmmTraits traits = traits_of(problem);
    if (can_fuse(problem, traits) &&
        fusing_pays(choose_strategy(problem, traits), problem, traits)) {
      return run_fused_backward(problem, traits, transposed.order, input,
                                as_matrix(out.values, Form::row));
    }
  }
  Backend::spmm_backward(device, out, pattern, transposed, values, x, g);
}

}  // namespace spgrad::detail::cpu
