// The Euclidean norm, and layer normalisation.
#include <cmath>
#include <spgrad/dense_ops.hpp>
#include <spgrad/factories.hpp>
#include <spgrad/functions.hpp>

#include "autograd/engine/recorder.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

// Along the last dimension, which stays with an extent of 1. Not for half types.
Tensor norm_of_lines(const Tensor& x) {
  const std::size_t last = x.shape().size() - 1;
  const DType dtype = real_dtype(x.dtype());
  Recorder op(x);
  op.save_input(0);
  op.save_output();
  const Tensor source = raw::contiguous(x);
  // A complex line has the norm of its parts.
  Lines lines = lines_along(view_of(source), last);
  lines.dtype = dtype;
  if (is_complex(x.dtype())) lines.length *= 2;
  const Tensor out = raw::allocate(resized(x.shape(), last, 1), {dtype, x.device()});
  backend_of(x).norm(lines_along(view_of(out), last), lines);
  return op.finish(out, [](Backward& pass) {
    // A norm that has overflowed, or is subnormal, would give a wrong direction.
    const Tensor result = pass.output();
    const Tensor scale = where(greater(result, 0x1p100), 0x1p-64,
                               where(less(result, 0x1p-100), 0x1p64, ones_like(result)));
    const Tensor at = pass.input(0) * scale.to(input_dtype(pass, 0));
    const Tensor length = norm_of_lines(at);
    const Tensor direction = at / where(length, length, 1).to(at.dtype());
    pass.set(0, where(length, pass.grad(), 0).to(at.dtype()) * direction);
  });
}

Tensor norm_along(const Tensor& x, int dim, bool keepdim) {
  check_not_integer(x.dtype());
  const Tensor lines = x.transpose(dim, -1).to(math_dtype(x.dtype()));
  const Tensor kept =
      norm_of_lines(lines).transpose(dim, -1).contiguous().to(real_dtype(x.dtype()));
  return keepdim ? kept : kept.squeeze(dim);
}

// Any of the last three may be null.
Tensor raw_layer_norm(const Tensor& x, double eps, const Tensor* inverse_deviations,
                      const Tensor* weight, const Tensor* bias) {
  const std::size_t last = x.shape().size() - 1;
  Tensor out = raw::allocate(x.shape(), options_of(x));
  if (x.numel() == 0) return out;
  const auto data = [](const Tensor* t) { return t != nullptr ? view_of(*t).data : nullptr; };
  backend_of(x).layer_norm(
      {lines_along(view_of(out), last), data(inverse_deviations), data(weight), data(bias), eps},
      lines_along(view_of(raw::contiguous(x)), last));
  return out;
}

// A layer norm without weight and bias, of no half type. Both results are recorded, so that rules
// that are made of them have derivatives of every order.
struct Standardised {
  Standardised(const Tensor& x, double eps)
      : inverse_deviation(raw::filled(resized(x.shape(), x.shape().size() - 1, 1), options_of(x))),
        values(raw_layer_norm(x, eps, &inverse_deviation, nullptr, nullptr)) {
    Recorder of_values(x);
    of_values.save_input(0);
    of_values.finish(values, [eps](Backward& pass) {
      pass.set(0, Standardised(pass.input(0), eps).pull_back(pass.grad()));
    });
    Recorder of_deviation(x);
    of_deviation.save_input(0);
    of_deviation.finish(inverse_deviation, [eps](Backward& pass) {
      const auto [inverse, y] = Standardised(pass.input(0), eps);
      pass.set(0, y * (pass.grad() * inverse * inverse / -y.shape().back()));
    });
  }

  // The gradient of x, given that of the values.
  Tensor pull_back(const Tensor& g) const {
    return (g - mean(g, -1, true) - values * mean(g * values, -1, true)) * inverse_deviation;
  }

  Tensor inverse_deviation;
  Tensor values;
};

void check_feature_vector(const char* name, const std::optional<Tensor>& vector, const Tensor& x) {
  if (!vector) return;
  check_alike(x, *vector);
  if (vector->shape() != Shape{x.shape().back()}) {
    fail<ShapeError>("the {} is {} for x {}; give it as [{}]", name, vector->shape(), x.shape(),
                     x.shape().back());
  }
}

}  // namespace

Tensor norm(const Tensor& x) {
  const OpScope scope("norm");
  return norm_along(x.reshape({x.numel()}), 0, false);
}

Tensor norm(const Tensor& x, int dim, bool keepdim) {
  const OpScope scope("norm");
  return norm_along(x, dim, keepdim);
}

Tensor layer_norm(const Tensor& x, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, double eps) {
  const OpScope scope("layer_norm");
  check_real_floating(x.dtype());
  if (x.shape().empty()) fail<ShapeError>("x has no dimensions; give it as [..., features]");
  check_feature_vector("weight", weight, x);
  check_feature_vector("bias", bias, x);
  if (!(eps >= 0 && std::isfinite(eps)))
    fail<Error>("eps is {}; give a finite one, 0 or more", eps);

  const Tensor absent = x.detach();
  Recorder op(x, weight.value_or(absent), bias.value_or(absent));
  const bool reads_x = op.needs(0) || op.needs(1);
  if (reads_x) op.save_input(0);
  if (weight && op.needs(0)) op.save_input(1);
  const Tensor scales = weight ? raw::contiguous(*weight) : absent;
  const Tensor shifts = bias ? raw::contiguous(*bias) : absent;
  const Tensor out =
      raw_layer_norm(x, eps, nullptr, weight ? &scales : nullptr, bias ? &shifts : nullptr);
  return op.finish(out, [eps, has_weight = weight.has_value()](Backward& pass) {
    const DType wide = math_dtype(input_dtype(pass, 0));
    const Tensor g = pass.grad().to(wide);
    if (pass.needs(2)) set_reduced(pass, 2, g);
    if (!pass.needs(0) && !pass.needs(1)) return;
    const Standardised standard(pass.input(0).to(wide), eps);
    if (pass.needs(1)) set_reduced(pass, 1, g * standard.values);
    if (pass.needs(0))
      set_reduced(pass, 0, standard.pull_back(has_weight ? g * pass.input(1).to(wide) : g));
  });
}

}  // namespace spgrad
