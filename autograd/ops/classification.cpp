// From scores to probabilities, losses and predictions.
#include <spgrad/dense_ops.hpp>
#include <spgrad/functions.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/index_list.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

Tensor normalise(const Tensor& x, int dim, bool logarithm) {
  check_real_floating(x.dtype());
  const std::size_t last = x.shape().size() - 1;
  if (resolve_dim(dim, x.shape().size()) != last) {
    return normalise(x.transpose(dim, -1), -1, logarithm).transpose(dim, -1).contiguous();
  }
  Recorder op(x);
  op.save_output();
  const Tensor out = raw::allocate(x.shape(), options_of(x));
  backend_of(x).softmax(lines_along(view_of(out), last),
                        lines_along(view_of(raw::contiguous(x)), last), nullptr, logarithm);
  return op.finish(out, [logarithm](Backward& pass) {
    const DType wide = math_dtype(input_dtype(pass, 0));
    const Tensor g = pass.grad().to(wide);
    const Tensor y = pass.output().to(wide);
    set_reduced(pass, 0,
                logarithm ? g - exp(y) * sum(g, -1, true) : y * (g - sum(g * y, -1, true)));
  });
}

}  // namespace

Tensor softmax(const Tensor& x, int dim) {
  const OpScope scope("softmax");
  return normalise(x, dim, false);
}

Tensor log_softmax(const Tensor& x, int dim) {
  const OpScope scope("log_softmax");
  return normalise(x, dim, true);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  const OpScope scope("cross_entropy");
  check_real_floating(logits.dtype());
  const Shape& shape = logits.shape();
  if (shape.empty() || labels.shape() != without_dim(shape, shape.size() - 1)) {
    fail<ShapeError>("the logits are {} and the labels {}; give [..., classes] and [...]", shape,
                     labels.shape());
  }
  check_index_tensor(labels, logits.device());
  const std::int64_t classes = shape.back();
  const auto chosen = IndexList(labels.reshape({labels.numel()}), "labels", logits.device())
                          .checked<std::int64_t>(0, classes);
  const auto places = IndexMap::of(labels.numel(), logits.numel(), true,
                                   [&](std::int64_t row) { return row * classes + chosen[row]; });
  const Tensor logs = log_softmax(logits.to(math_dtype(logits.dtype()))).reshape({logits.numel()});
  return (0 - mean(gather(logs, 0, *places))).to(logits.dtype());
}

Tensor argmax(const Tensor& x, int dim) {
  const OpScope scope("argmax");
  check_not_complex(x.dtype());
  const std::size_t d = resolve_dim(dim, x.shape().size());
  if (x.shape()[d] == 0) {
    fail<ShapeError>("dimension {} of {} is empty, so it has no maximum; use another", dim,
                     x.shape());
  }
  const Tensor source = raw::contiguous(x);
  const Lines lines = lines_along(view_of(source), d);
  Tensor out = raw::allocate(without_dim(x.shape(), d), {DType::int64, x.device()});
  backend_of(x).argmax({view_of(out).data, DType::int64, lines.outer, 1, lines.inner}, lines);
  return out;
}

}  // namespace spgrad
