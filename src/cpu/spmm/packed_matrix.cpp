#include "src/cpu/spmm/packed_matrix.hpp"

#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/row_blocks.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail::cpu {
namespace {

template <class T>
void multiply_vector(const RowSlices<T>& slices, const Matrices& out, const Matrices& x,
                     const Epilogue& epilogue) {
  const MicroKernels<T>& kernels = micro_kernels<T>();
  const Staged result(out, dtype_of<T>(), is_half(out.dtype));
  const Matrices& y = result.matrices();
  const Staged column(x, dtype_of<T>(), is_half(x.dtype) || !x.transposed().has_contiguous_rows());
  slices.multiply(reinterpret_cast<const T*>(column.load().data), [&](const auto& part) {
    if (epilogue) kernels.finish({part.totals, 1}, part.rows, 1, epilogue.from<T>(part.first_row));
    kernels.copy({&y.at<T>(0, part.first_row, 0), 0, y.row_stride}, {part.totals, 0, 1}, 1,
                 part.rows);
  });
  result.store();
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
  if (out.batch * out.cols == 1) {
    if (float_slices_) return multiply_vector(*float_slices_, out, x, epilogue);
    if (double_slices_) return multiply_vector(*double_slices_, out, x, epilogue);
  }
  Matrices values = values_;
  values.batch = out.batch;
  spmm(out, pattern_, values, x, epilogue);
}

}  // namespace spgrad::detail::cpu
