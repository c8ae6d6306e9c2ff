#include "src/cpu/packed_matrix.hpp"

#include "src/cpu/kernels.hpp"
#include "src/cpu/row_blocks.hpp"
#include "src/cpu/scratch.hpp"

namespace spgrad::detail::cpu {
namespace {

template <class T>
void multiply_vector(const RowSlices<T>& slices, const Matrices& out, const Matrices& x,
                     const Epilogue& epilogue) {
  const MicroKernels<T>& kernels = micro_kernels<T>();
  const Staged column(x, x.dtype, !x.transposed().has_contiguous_rows());
  slices.multiply(reinterpret_cast<const T*>(column.load().data), [&](const auto& part) {
    if (epilogue) kernels.finish({part.totals, 1}, part.rows, 1, epilogue.from<T>(part.first_row));
    kernels.copy({&out.at<T>(0, part.first_row, 0), 0, out.row_stride}, {part.totals, 0, 1}, 1,
                 part.rows);
  });
}

}  // namespace

PackedMatrix::PackedMatrix(const CsrView& pattern, const Matrices& values)
    : pattern_(pattern), values_(values) {
  RowBlocks::of(pattern);  // now, so that no request waits for it
  if (pattern.nnz == 0) return;
  if (values.dtype == DType::float32) float_slices_.emplace(pattern, &values.at<float>(0, 0, 0));
  if (values.dtype == DType::float64) double_slices_.emplace(pattern, &values.at<double>(0, 0, 0));
}

void PackedMatrix::multiply(const Matrices& out, const Matrices& x,
                            const Epilogue& epilogue) const {
  const Staged wide_out(out, values_.dtype, is_half(out.dtype));
  const Staged wide_x(x, values_.dtype, is_half(x.dtype));
  const Matrices& y = wide_out.matrices();
  const bool is_vector = out.batch * out.cols == 1;
  if (is_vector && float_slices_) {
    multiply_vector(*float_slices_, y, wide_x.load(), epilogue);
  } else if (is_vector && double_slices_) {
    multiply_vector(*double_slices_, y, wide_x.load(), epilogue);
  } else {
    Matrices values = values_;
    values.batch = out.batch;
    spmm(y, pattern_, values, wide_x.load(), epilogue);
  }
  wide_out.store();
}

}  // namespace spgrad::detail::cpu
