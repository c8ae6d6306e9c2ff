// Where indices enter the library. Everything after this trusts a pattern.
#include <algorithm>
#include <span>

#include "autograd/ops/matmul.hpp"
#include "autograd/ops/ops.hpp"
#include "sparse/ops/parts.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/index_list.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

struct Compressed {
  Pattern::Offsets offsets;
  Pattern::Coordinates columns;
};

Compressed read_compressed(const Indices& row_offsets, const Indices& cols, const Shape& size) {
  check_size(size);
  const IndexList offset_list(row_offsets, "row_offsets");
  const IndexList column_list(cols, "cols");
  if (offset_list.size() != size[0] + 1) {
    fail<ShapeError>("there are {} row offsets for {} rows; give one more than the rows",
                     offset_list.size(), size[0]);
  }
  auto offsets = offset_list.checked<std::int64_t>(0, column_list.size() + 1);
  if (offsets[0] != 0) fail<IndexError>("row_offsets[0] is {}; start at 0", offsets[0]);
  const auto fall = std::is_sorted_until(offsets.begin(), offsets.end());
  if (fall != offsets.end()) {
    fail<IndexError>("row_offsets[{}] is {}, after {}; offsets must not decrease",
                     fall - offsets.begin(), *fall, fall[-1]);
  }
  if (offsets.back() != column_list.size()) {
    fail<IndexError>("row_offsets[{}] is {}; end at the number of entries, {}", size[0],
                     offsets.back(), column_list.size());
  }
  return {std::move(offsets), column_list.checked<std::int32_t>(0, size[1])};
}

// Whether the columns fail to rise only where a row starts. Counting both vectorises, whereas a
// loop over each row mispredicts its end.
bool columns_rise(std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns) {
  std::int64_t falls = 0;
  for (std::size_t e = 1; e < columns.size(); ++e) falls += columns[e] <= columns[e - 1] ? 1 : 0;
  for (std::size_t r = 1; r < offsets.size() && offsets[r] < std::ssize(columns); ++r) {
    const std::int64_t e = offsets[r];
    if (e > 0) falls -= int{e != offsets[r - 1]} & int{columns[e] <= columns[e - 1]};
  }
  return falls == 0;
}

void check_columns_rise(std::span<const std::int64_t> offsets,
                        std::span<const std::int32_t> columns) {
  if (columns_rise(offsets, columns)) return;
  for (std::int64_t r = 0; r + 1 < std::ssize(offsets); ++r) {
    for (std::int64_t e = offsets[r] + 1; e < offsets[r + 1]; ++e) {
      if (columns[e] > columns[e - 1]) continue;
      fail<IndexError>(
          "cols[{}] is {}, after {} in row {}, but columns must rise within a row; use "
          "csr_from_unsorted to sort them and sum duplicates",
          e, columns[e], columns[e - 1], r);
    }
  }
}

// The positions that are nonzero in any item of a contiguous host tensor.
template <class T>
Pattern::Ptr find_nonzeros(const Tensor& host, std::int64_t rows, std::int64_t cols) {
  const T* elements = reinterpret_cast<const T*>(view_of(host).data);
  const std::int64_t count = host.numel();
  Pattern::Coordinates row_indices;
  Pattern::Coordinates columns;
  for (std::int64_t r = 0; r < rows && count > 0; ++r) {
    for (std::int64_t c = 0; c < cols; ++c) {
      bool stored = false;
      for (std::int64_t at = r * cols + c; at < count && !stored; at += rows * cols) {
        const auto value = convert<Complex128>(elements[at]);
        stored = value.re != 0 || value.im != 0;
      }
      if (!stored) continue;
      row_indices.push_back(static_cast<std::int32_t>(r));
      columns.push_back(static_cast<std::int32_t>(c));
    }
  }
  return Pattern::listed(rows, cols, std::move(row_indices), std::move(columns));
}

SparseParts sparsify(SparseLayout layout, const Tensor& dense) {
  const Shape& shape = dense.shape();
  if (shape.size() < 2) {
    fail<ShapeError>("shape {} is not a matrix; reshape it to [batch..., rows, columns]", shape);
  }
  const Shape size = subshape(shape, shape.size() - 2, shape.size());
  check_size(size);
  const Tensor host = raw::contiguous(raw::on_device(dense, Device::cpu()));
  const Pattern::Ptr pattern = visit_dtype(
      dense.dtype(), [&]<class T>(T) { return find_nonzeros<T>(host, size[0], size[1]); });
  const Tensor flat = dense.reshape(join(batch_of(shape), {size[0] * size[1]}));
  return make_parts(layout, *pattern, gather(flat, entry_dim(flat), pattern->dense_map()));
}

}  // namespace

CsrTensor csr(Indices row_offsets, Indices cols, const Tensor& values, const Shape& size) {
  const OpScope scope("csr");
  auto [offsets, columns] = read_compressed(row_offsets, cols, size);
  check_columns_rise(offsets, columns);
  const auto pattern =
      Pattern::compressed(size[0], size[1], std::move(offsets), std::move(columns));
  return from_parts<CsrTensor>(make_parts(SparseLayout::csr, *pattern, values));
}

CsrTensor csr_from_unsorted(Indices row_offsets, Indices cols, const Tensor& values,
                            const Shape& size) {
  const OpScope scope("csr_from_unsorted");
  auto [offsets, columns] = read_compressed(row_offsets, cols, size);
  const auto pattern =
      Pattern::listed(size[0], size[1], expand_offsets(offsets), std::move(columns));
  return from_parts<CooTensor>(make_parts(SparseLayout::coo, *pattern, values)).to_csr();
}

CooTensor coo(Indices rows, Indices cols, const Tensor& values, const Shape& size) {
  const OpScope scope("coo");
  check_size(size);
  const IndexList row_list(rows, "rows");
  const IndexList column_list(cols, "cols");
  if (row_list.size() != column_list.size()) {
    fail<ShapeError>("there are {} rows and {} columns; give one of each for every entry",
                     row_list.size(), column_list.size());
  }
  auto row_indices = row_list.checked<std::int32_t>(0, size[0]);
  const auto pattern = Pattern::listed(size[0], size[1], std::move(row_indices),
                                       column_list.checked<std::int32_t>(0, size[1]));
  return from_parts<CooTensor>(make_parts(SparseLayout::coo, *pattern, values));
}

CsrTensor to_csr(const Tensor& dense) {
  const OpScope scope("to_csr");
  return from_parts<CsrTensor>(sparsify(SparseLayout::csr, dense));
}

CooTensor to_coo(const Tensor& dense) {
  const OpScope scope("to_coo");
  return from_parts<CooTensor>(sparsify(SparseLayout::coo, dense));
}

}  // namespace spgrad
