// u @ v at the entries of a pattern.
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/row_blocks.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail::cpu {
namespace {

template <class T>
void sddmm_rows(const Matrices& out, const CsrView& pattern, const Matrices& u, const Matrices& v) {
  const SparseKernels<T>& kernels = sparse_kernels<T>();
  const RowBlocks& blocks = RowBlocks::of(pattern);
  const std::uint8_t* entry_rows = blocks.entry_rows(pattern);
  const auto cost = static_cast<double>(2 + ceil_div(u.cols, kernels.lanes));
  blocks.partition().for_each_block(out.batch, cost, [&](std::int64_t item, std::int64_t index) {
    const RowBlock block = blocks.block(pattern, index);
    const std::int64_t first = block.offsets[0];
    kernels.sddmm(&out.at<T>(item, 0, 0) + first,
                  {block.entries(), entry_rows + first, pattern.columns + first},
                  {&u.at<T>(item, block.first_row, 0), u.row_stride},
                  {&v.at<T>(item, 0, 0), v.row_stride}, u.cols);
  });
}

}  // namespace

void sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u, const Matrices& v) {
  if (pattern.nnz == 0) return;
  if (u.cols == 0) return fill_with_zeros(out);
  // Each entry is a dot product of two rows, which have to be contiguous.
  const Staged rows_of_u(u, u.dtype, !u.has_contiguous_rows());
  const Staged rows_of_v(v.transposed(), v.dtype, !v.transposed().has_contiguous_rows());
  visit_dtype_where<is_full_width>(out.dtype, [&]<class T>(T) {
    sddmm_rows<T>(out, pattern, rows_of_u.load(), rows_of_v.load());
  });
}

}  // namespace spgrad::detail::cpu
