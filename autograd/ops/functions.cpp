// Elementwise functions. For an analytic f, the gradient of y = f(x) is g * conj(f'(x)).
#include <numbers>
#include <spgrad/dense_ops.hpp>
#include <spgrad/functions.hpp>

#include "autograd/engine/recorder.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

enum class Reads { input, output };

// An op whose gradient is chain(g, the saved tensor).
template <class Chain>
Tensor function(Op code, const Tensor& x, Reads reads, Chain chain, const Scalar& constant = 0) {
  check_supports(code, x.dtype());
  const Formula formula{code, check_scalar(constant, x.dtype())};
  Recorder op(x);
  reads == Reads::input ? op.save_input(0) : op.save_output();
  return op.finish(raw::evaluate(formula, x), [reads, chain](Backward& pass) {
    pass.set(0, chain(pass.grad(), reads == Reads::input ? pass.input(0) : pass.output()));
  });
}

Tensor normal_density(const Tensor& x) {
  return exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

// Further out, an activation's curvature is 0 in every dtype, and an overflow would make it NaN.
Tensor within_curvature(const Tensor& x) { return clamp(x.to(math_dtype(x.dtype())), -800, 800); }

Tensor gelu_slope(const Tensor& x) {
  return function(Op::gelu_slope, x, Reads::input, [](const Tensor& g, const Tensor& at) {
    const Tensor near = within_curvature(at);
    return g * (normal_density(near) * (2 - near * near)).to(at.dtype());
  });
}

// sigmoid(x) * (1 - sigmoid(x)), without cancellation.
Tensor sigmoid_slope(const Tensor& x) { return sigmoid(x) * sigmoid(-x); }

Tensor silu_slope(const Tensor& x) {
  return function(Op::silu_slope, x, Reads::input, [](const Tensor& g, const Tensor& at) {
    const Tensor near = within_curvature(at);
    return g * (sigmoid_slope(near) * (2 - near * tanh(near / 2))).to(at.dtype());
  });
}

// x where `sign` is positive, else slope * x.
Tensor leak(const Tensor& x, const Tensor& sign, double slope) {
  const Formula formula{Op::leak, check_scalar(slope, x.dtype())};
  Recorder op(x, sign.detach());
  op.save_input(1);
  return op.finish(raw::evaluate(formula, x.shape(), x, sign), [slope](Backward& pass) {
    pass.set(0, leak(pass.grad(), pass.input(1), slope));
  });
}

// The common exponents have exact, vectorised forms.
Tensor raw_power(const Tensor& x, const Scalar& exponent) {
  const std::complex<double> p = exponent.to_complex();
  const Number one = check_scalar(1, x.dtype());
  if (p == 0.0) return raw::filled(x.shape(), options_of(x), one);
  if (p == 1.0) return raw::copy(x, x.dtype());
  if (p == 2.0) return raw::evaluate({Op::multiply}, x);
  if (p == -1.0) return raw::evaluate({Op::divide_into, one}, x);
  return raw::evaluate({Op::power, check_scalar(exponent, x.dtype())}, x);
}

}  // namespace

Tensor exp(const Tensor& x) {
  const OpScope scope("exp");
  return function(Op::exp, x, Reads::output,
                  [](const Tensor& g, const Tensor& y) { return g * conj(y); });
}

Tensor log(const Tensor& x) {
  const OpScope scope("log");
  return function(Op::log, x, Reads::input,
                  [](const Tensor& g, const Tensor& at) { return g / conj(at); });
}

Tensor log1p(const Tensor& x) {
  const OpScope scope("log1p");
  return function(Op::log1p, x, Reads::input,
                  [](const Tensor& g, const Tensor& at) { return g / conj(at + 1); });
}

Tensor sqrt(const Tensor& x) {
  const OpScope scope("sqrt");
  return function(Op::sqrt, x, Reads::output,
                  [](const Tensor& g, const Tensor& y) { return g / conj(y * 2); });
}

Tensor pow(const Tensor& x, Scalar exponent) {
  const OpScope scope("pow");
  check_supports(Op::power, x.dtype());
  check_scalar(exponent, x.dtype());
  const std::complex<double> p = exponent.to_complex();
  Recorder op(x);
  if (p != 0.0) op.save_input(0);
  return op.finish(raw_power(x, exponent), [p](Backward& pass) {
    const Tensor g = pass.grad();
    pass.set(0, p == 0.0 ? raw::filled(g.shape(), options_of(g))
                         : g * conj(pow(pass.input(0), p - 1.0) * p));
  });
}

Tensor sin(const Tensor& x) {
  const OpScope scope("sin");
  return function(Op::sin, x, Reads::input,
                  [](const Tensor& g, const Tensor& at) { return g * conj(cos(at)); });
}

Tensor cos(const Tensor& x) {
  const OpScope scope("cos");
  return function(Op::cos, x, Reads::input,
                  [](const Tensor& g, const Tensor& at) { return -g * conj(sin(at)); });
}

Tensor tanh(const Tensor& x) {
  const OpScope scope("tanh");
  return function(Op::tanh, x, Reads::output,
                  [](const Tensor& g, const Tensor& y) { return g * conj(1 - y * y); });
}

Tensor sigmoid(const Tensor& x) {
  const OpScope scope("sigmoid");
  return function(Op::sigmoid, x, Reads::output,
                  [](const Tensor& g, const Tensor& y) { return g * conj(y * (1 - y)); });
}

Tensor abs(const Tensor& x) {
  const OpScope scope("abs");
  const auto chain = [](const Tensor& g, const Tensor& at) {
    if (!is_complex(at.dtype())) return g * raw::evaluate({Op::sign}, at);
    // The direction of a complex number has a derivative of its own. At 0 it is 0 / 1.
    return g * (at / (abs(at).to(at.dtype()) + raw::evaluate({Op::is_zero}, at)));
  };
  return real(function(Op::magnitude, x, Reads::input, chain));
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  const OpScope scope("leaky_relu");
  check_supports(Op::leak, x.dtype());
  return leak(x, x, negative_slope);
}

Tensor gelu(const Tensor& x) {
  const OpScope scope("gelu");
  return function(Op::gelu, x, Reads::input,
                  [](const Tensor& g, const Tensor& at) { return g * gelu_slope(at); });
}

Tensor silu(const Tensor& x) {
  const OpScope scope("silu");
  return function(Op::silu, x, Reads::input,
                  [](const Tensor& g, const Tensor& at) { return g * silu_slope(at); });
}

Tensor softplus(const Tensor& x) {
  const OpScope scope("softplus");
  return function(Op::softplus, x, Reads::input,
                  [](const Tensor& g, const Tensor& at) { return g * sigmoid(at); });
}

Tensor dropout(const Tensor& x, double p, std::uint64_t seed) {
  const OpScope scope("dropout");
  check_not_integer(x.dtype());
  if (!(p >= 0 && p <= 1)) fail<Error>("the probability is {}; give one from 0 to 1", p);
  Recorder op(x);
  const Tensor out = raw::allocate(x.shape(), options_of(x));
  const auto flat = [&](const Tensor& t) {
    return Lines{view_of(t).data, x.dtype(), 1, x.numel(), 1};
  };
  backend_of(x).dropout(flat(out), flat(raw::contiguous(x)), Dropout(p, seed));
  // The seed gives the mask again, so nothing is saved.
  return op.finish(out, [p, seed](Backward& pass) { pass.set(0, dropout(pass.grad(), p, seed)); });
}

}  // namespace spgrad
