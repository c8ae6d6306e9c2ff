// Scaled dot-product attention over the positions of a pattern. As in FlashAttention (Dao et al.,
// 2022), the weights aren't saved: the backward pass computes them again.
#include "src/backend/attention.hpp"

#include <cmath>
#include <spgrad/products.hpp>
#include <spgrad/sparse_ops.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "sparse/ops/sparse_dense.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// Returns the shape of the result.
Shape check_attention(const SparseParts& pattern, const Tensor& q, const Tensor& k,
                      const Tensor& v) {
  check_alike(q, k);
  check_alike(q, v);
  check_same_device(pattern.values, q);
  check_real_floating(q.dtype());
  const std::int64_t rows = pattern.pattern->rows();
  const std::int64_t cols = pattern.pattern->cols();
  const auto has_rows = [](const Tensor& x, std::int64_t count) {
    return x.shape().size() >= 2 && x.shape().end()[-2] == count;
  };
  if (!has_rows(q, rows) || !has_rows(k, cols) || !has_rows(v, cols) ||
      q.shape().back() != k.shape().back()) {
    fail<ShapeError>(
        "q is {}, k is {} and v is {} for a pattern of size {}; make them [..., {}, d], "
        "[..., {}, d] and [..., {}, e]",
        q.shape(), k.shape(), v.shape(), Shape{rows, cols}, rows, cols, cols);
  }
  Shape batch = batch_of(pattern.shape);
  for (const Tensor& x : {q, k, v}) batch = check_broadcast(batch, batch_of(x.shape()));
  return join(batch, {rows, v.shape().back()});
}

// 1 / √d. With d = 0 every score is 0, and any finite factor will do.
double score_scale(const Tensor& q) {
  return 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(q.shape().back(), 1)));
}

Tensor attention_weights(const Pattern& pattern, const Tensor& q, const Tensor& k) {
  const Tensor scores = sddmm_values(pattern, q, k) * score_scale(q);
  return softmax(make_parts(SparseLayout::csr, pattern, scores)).values;
}

// Unrecorded, and in float32 for a half type.
Tensor attention_forward(const Pattern& pattern, const Shape& batch, const Tensor& queries,
                         const Tensor& keys, const Tensor& values) {
  const DType wide = math_dtype(queries.dtype());
  const Tensor q = raw::as_dtype(queries, wide);
  const Tensor k = raw::as_dtype(keys, wide);
  const Tensor v = raw::as_dtype(values, wide);
  const Shape shape = join(batch, {pattern.rows(), v.shape().back()});
  const Tensor out = raw::allocate(shape, options_of(q));
  if (out.numel() == 0 || out.device() == Device::meta()) return out;

  const Attention problem{view_of(out), pattern.view(), view_of(q),
                          view_of(k),   view_of(v),     score_scale(q)};
  if (!backend_of(q).attention(problem)) {
    const Tensor weights = attention_weights(pattern, q.detach(), k.detach());
    run_spmm(out.device(), {view_of(out), Form::matrix}, pattern, view_of(weights), false,
             {view_of(v), Form::matrix});
  }
  return out;
}

void attention_backward(Backward& pass, const Pattern& pattern) {
  const DType wide = math_dtype(input_dtype(pass, 0));
  const Tensor g = pass.grad().to(wide);
  const Tensor q = pass.input(0).to(wide);
  const Tensor k = pass.input(1).to(wide);
  const Tensor weights = attention_weights(pattern, q, k);
  if (pass.needs(2)) set_reduced(pass, 2, spmm(pattern, weights, g, {.transposed = true}));
  if (!pass.needs(0) && !pass.needs(1)) return;

  const Tensor of_weights = sddmm_values(pattern, g, pass.input(2).to(wide));
  const Tensor of_scores = softmax_gradient(pattern, weights, of_weights) * score_scale(q);
  if (pass.needs(0)) set_reduced(pass, 0, spmm(pattern, of_scores, k));
  if (pass.needs(1)) set_reduced(pass, 1, spmm(pattern, of_scores, q, {.transposed = true}));
}

// For a canonical pattern. The forward pass is the same in every mode, so its bits are too.
Tensor attend(const Pattern& pattern, const Shape& batch, const Tensor& q, const Tensor& k,
              const Tensor& v) {
  Recorder op(q, k, v);
  op.save_input(0);
  op.save_input(1);
  if (op.needs(0) || op.needs(1)) op.save_input(2);
  return op.finish(
      raw::as_dtype(attention_forward(pattern, batch, q, k, v), q.dtype()),
      [pattern = pattern.share()](Backward& pass) { attention_backward(pass, *pattern); });
}

}  // namespace

Tensor attention(const SparseParts& pattern, const Tensor& q, const Tensor& k, const Tensor& v) {
  const OpScope scope("attention");
  const Shape shape = check_attention(pattern, q, k, v);

  // Of a hypersparse pattern's operands, only the rows that take part are converted or copied.
  const Pattern& merged = pattern.pattern->canonical();
  const Pattern::Compact* rows = merged.compact_rows();
  const Pattern& shorter = rows != nullptr ? *rows->pattern : merged;
  const Pattern::Compact* cols = shorter.compact_columns();
  const auto used = [](const Tensor& x, const Pattern::Compact* compact) {
    return compact != nullptr ? gather(x, x.shape().size() - 2, *compact->used) : x;
  };
  const Tensor out = attend(cols != nullptr ? *cols->pattern : shorter, batch_of(shape),
                            used(q, rows), used(k, cols), used(v, cols));
  return rows != nullptr ? scatter_add(out, shape.size() - 2, *rows->used) : out;
}

}  // namespace spgrad::detail
