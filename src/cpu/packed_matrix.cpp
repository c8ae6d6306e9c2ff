#include "src/cpu/packed_matrix.hpp"

#include "src/cpu/kernels.hpp"
#include "src/cpu/row_blocks.hpp"
#include "src/cpu/scratch.hpp"

namespace spgrad::detail::cpu {

PackedMatrix::PackedMatrix(const CsrView& pattern, const Matrices& values)
    : pattern_(pattern), values_(values) {
  RowBlocks::of(pattern);  // now, so that no request waits for it
  // Slices copy x, which would outweigh the product where few of its elements are read.
  if (pattern.nnz == 0 || pattern.cols > pattern.nnz) return;
  if (values.dtype == DType::float32) float_slices_.emplace(pattern, &values.at<float>(0, 0, 0));
  if (values.dtype == DType::float64) double_slices_.emplace(pattern, &values.at<double>(0, 0, 0));
}

void PackedMatrix::multiply(const Matrices& out, const Matrices& x,
                            const Epilogue& epilogue) const {
  if (out.batch * out.cols == 1) {
    if (float_slices_) return float_slices_->multiply(out, x, epilogue);
    if (double_slices_) return double_slices_->multiply(out, x, epilogue);
  }
  const Staged wide_out(out, values_.dtype, is_half(out.dtype));
  const Staged wide_x(x, values_.dtype, is_half(x.dtype));
  Matrices values = values_;
  values.batch = out.batch;
  spmm(wide_out.matrices(), pattern_, values, wide_x.load(), epilogue);
  wide_out.store();
}

}  // namespace spgrad::detail::cpu
