#include "src/backend/batch.hpp"

#include <utility>

#include "src/core/strides.hpp"

namespace spgrad::detail {
namespace {

std::size_t batch_rank(const Operand& operand) {
  const bool is_vector = operand.form == Form::row || operand.form == Form::column;
  return operand.view.shape.size() - (is_vector ? 1 : 2);
}

Matrices first_item(const Operand& operand) {
  const View& view = operand.view;
  const std::size_t d = batch_rank(operand);
  Matrices item{view.data, view.dtype, 1, view.shape[d], 1, 0, view.strides[d], 1};
  if (operand.form == Form::matrix || operand.form == Form::transposed) {
    item.cols = view.shape[d + 1];
    item.col_stride = view.strides[d + 1];
  }
  return operand.form == Form::transposed || operand.form == Form::row ? item.transposed() : item;
}

// The stride of the batch dimension that is `from_end` before the matrix; 0 if it is broadcast.
std::int64_t batch_stride(const Operand& operand, std::size_t from_end) {
  const std::size_t rank = batch_rank(operand);
  if (from_end > rank || operand.view.shape[rank - from_end] == 1) return 0;
  return operand.view.strides[rank - from_end];
}

Loop batch_loop(const Operand& out, const Operand& a, const Operand& b) {
  const std::size_t rank = batch_rank(out);
  Loop loop;
  for (std::size_t from_end = rank; from_end > 0; --from_end) {
    loop.add({out.view.shape[rank - from_end],
              {batch_stride(out, from_end), batch_stride(a, from_end), batch_stride(b, from_end)}});
  }
  loop.simplify(1);
  return loop;
}

}  // namespace

Matrices as_matrix(const View& view, Form form) { return first_item({view, form}); }

bool takes_several_calls(const Operand& out, const Operand& a, const Operand& b) {
  return batch_rank(out) > 1 && batch_loop(out, a, b).rank > 1;
}

void for_each_batch(const Operand& out, const Operand& a, const Operand& b,
                    FunctionRef<void(const Matrices&, const Matrices&, const Matrices&)> kernel) {
  if (element_count(out.view.shape) == 0 || out.view.data == nullptr) return;
  const std::array<Matrices, 3> first = {first_item(out), first_item(a), first_item(b)};
  if (batch_rank(out) == 0) return kernel(first[0], first[1], first[2]);

  Loop loop = batch_loop(out, a, b);
  // The kernel gets the longest dimension, and the others are looped over here.
  Loop::Dim& inner = loop.dims[loop.rank - 1];
  for (std::size_t d = 0; d + 1 < loop.rank; ++d) {
    if (loop.dims[d].extent > inner.extent) std::swap(loop.dims[d], inner);
  }
  for (std::int64_t call = 0; call < loop.steps / inner.extent; ++call) {
    const auto offsets = loop.offsets(call, loop.rank - 1);
    std::array<Matrices, 3> items = first;
    for (std::size_t i = 0; i < items.size(); ++i) {
      items[i].data = advance(items[i].data, items[i].dtype, offsets[i]);
      items[i].batch = inner.extent;
      items[i].batch_stride = inner.strides[i];
    }
    kernel(items[0], items[1], items[2]);
  }
}

}  // namespace spgrad::detail
