// CSR × dense: chooses a strategy and runs it.
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/csr_format.hpp"
#include "src/cpu/spmm/last_strategy.hpp"

namespace spgrad::detail::cpu {
namespace {

void run_tiny(const SpmmProblem& p) {
  last_strategy = {"rows", "tiny"};
  visit_dtype_where<is_full_width>(p.out.dtype, [&]<class T>(T) {
    const RowBlock all{0, p.pattern.rows, p.pattern.offsets, p.pattern.columns, p.pattern.nnz - 1};
    sparse_kernels<T>().spmm({&p.out.at<T>(0, 0, 0), p.out.row_stride}, all,
                             &p.values.at<T>(0, 0, 0), {&p.x.at<T>(0, 0, 0), p.x.row_stride},
                             p.x.cols, {});
  });
}

void choose_and_run(const SpmmProblem& given) {
  const auto& [out, pattern, values, x, epilogue] = given;
  if (pattern.nnz == 0) {
    last_strategy = {"no entries"};
    fill_with_zeros(out);
    return run_epilogue(cpu_backend(), out, epilogue);
  }
  if (is_tiny(given)) return run_tiny(given);

  const Staged entries(values, values.dtype, !values.has_contiguous_rows());
  const SpmmProblem problem{out, pattern, entries.load(), x, epilogue};
  const SpmmTraits traits = traits_of(RowBlocks::of(pattern).statistics(), out.dtype);
  run_strategy(choose_strategy(problem, traits), problem);
}

}  // namespace

void run_strategy(const Strategy& strategy, const SpmmProblem& problem, const IndexMap* order) {
  visit_dtype_where<is_full_width>(math_dtype(problem.out.dtype), [&]<class T>(T) {
    run_product(strategy, problem,
                CsrFormat<T>(strategy.format, problem.pattern, problem.values, order));
  });
}

void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x,
          const Epilogue& epilogue) {
  if (out.batch == 0 || out.rows == 0 || out.cols == 0) return;
  with_operands_widened({out, pattern, values, x, epilogue}, choose_and_run);
}

}  // namespace spgrad::detail::cpu
