#include "src/cpu/staged.hpp"

#include "src/cpu/cpu_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

// A batch that repeats one item is staged once.
std::int64_t distinct_items(const Matrices& matrices) {
  return matrices.is_shared() ? 1 : matrices.batch;
}

View distinct_view(Matrices matrices) {
  matrices.batch = distinct_items(matrices);
  return as_view(matrices);
}

}  // namespace

Staged::Staged(const Matrices& like, DType dtype, bool needed)
    : original_(like),
      staged_(like),
      memory_(needed ? distinct_items(like) * like.rows * like.cols : 0, element_size(dtype)) {
  if (!needed) return;
  const std::int64_t batch_stride = like.is_shared() ? 0 : like.rows * like.cols;
  staged_ = {memory_.data(), dtype, like.batch, like.rows, like.cols, batch_stride, like.cols, 1};
}

const Matrices& Staged::load() const {
  if (memory_.data() != nullptr) copy(distinct_view(staged_), distinct_view(original_));
  return staged_;
}

void Staged::store() const {
  if (memory_.data() != nullptr) copy(distinct_view(original_), distinct_view(staged_));
}

}  // namespace spgrad::detail::cpu
