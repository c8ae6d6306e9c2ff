// Elementwise ops. Complex gradients follow the conjugate convention: the gradient of y = a * b
// with respect to a is g * conj(b).
#include <spgrad/dense_ops.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

// Each of these checks its operands and gives the forward as a function, so that the op can save
// what it needs, which may be refused, before any work is done.
auto unary(Op op, const Tensor& x, const Scalar& constant = 0) {
  check_supports(op, x.dtype());
  return [formula = Formula{op, check_scalar(constant, x.dtype())}, &x] {
    return raw::evaluate(formula, x);
  };
}

auto binary(Op op, const Tensor& a, const Tensor& b) {
  check_alike(a, b);
  check_supports(op, a.dtype());
  return [op, shape = check_broadcast(a.shape(), b.shape()), &a, &b] {
    return raw::evaluate({op}, shape, a, b);
  };
}

Scalar conj(const Scalar& scalar) { return std::conj(scalar.to_complex()); }

void pass_through(Backward& pass) { pass.set(0, pass.grad()); }
void pass_negated(Backward& pass) { pass.set(0, -pass.grad()); }

// g where y > 0, else 0. Unlike a product with a mask, it lets no NaN through where y is 0.
Tensor relu_gradient(const Tensor& g, const Tensor& y) {
  Recorder op(g, y.detach());
  op.save_input(1);
  return op.finish(raw::evaluate({Op::relu_gradient}, g.shape(), g, y),
                   [](Backward& pass) { pass.set(0, relu_gradient(pass.grad(), pass.input(1))); });
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) {
  const OpScope scope("add");
  const auto forward = binary(Op::add, a, b);
  Recorder op(a, b);
  return op.finish(forward(), [](Backward& pass) {
    set_reduced(pass, 0, pass.grad());
    set_reduced(pass, 1, pass.grad());
  });
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  const OpScope scope("sub");
  const auto forward = binary(Op::subtract, a, b);
  Recorder op(a, b);
  return op.finish(forward(), [](Backward& pass) {
    set_reduced(pass, 0, pass.grad());
    if (pass.needs(1)) pass.set(1, -sum_to(pass.grad(), input_shape(pass, 1)));
  });
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  const OpScope scope("mul");
  const auto forward = binary(Op::multiply, a, b);
  Recorder op(a, b);
  if (op.needs(0)) op.save_input(1);
  if (op.needs(1)) op.save_input(0);
  return op.finish(forward(), [](Backward& pass) {
    if (pass.needs(0)) set_reduced(pass, 0, pass.grad() * conj(pass.input(1)));
    if (pass.needs(1)) set_reduced(pass, 1, pass.grad() * conj(pass.input(0)));
  });
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  const OpScope scope("div");
  const auto forward = binary(Op::divide, a, b);
  Recorder op(a, b);
  op.save_input(1);
  if (op.needs(1)) op.save_input(0);
  return op.finish(forward(), [](Backward& pass) {
    const Tensor divisor = pass.input(1);
    const Tensor scaled = pass.grad() / conj(divisor);
    set_reduced(pass, 0, scaled);
    if (pass.needs(1))
      pass.set(1, -sum_to(scaled * conj(pass.input(0) / divisor), input_shape(pass, 1)));
  });
}

Tensor operator+(const Tensor& a, Scalar b) {
  const OpScope scope("add");
  const auto forward = unary(Op::shift, a, b);
  return Recorder(a).finish(forward(), pass_through);
}

Tensor operator+(Scalar a, const Tensor& b) { return b + a; }

Tensor operator-(const Tensor& a, Scalar b) {
  const OpScope scope("sub");
  const auto forward = unary(Op::shift_down, a, b);
  return Recorder(a).finish(forward(), pass_through);
}

Tensor operator-(Scalar a, const Tensor& b) {
  const OpScope scope("sub");
  const auto forward = unary(Op::subtract_from, b, a);
  return Recorder(b).finish(forward(), pass_negated);
}

Tensor operator*(const Tensor& a, Scalar b) {
  const OpScope scope("mul");
  const auto forward = unary(Op::scale, a, b);
  return Recorder(a).finish(forward(), [b](Backward& pass) { pass.set(0, pass.grad() * conj(b)); });
}

Tensor operator*(Scalar a, const Tensor& b) { return b * a; }

Tensor operator/(const Tensor& a, Scalar b) {
  const OpScope scope("div");
  const auto forward = unary(Op::divide_by, a, b);
  return Recorder(a).finish(forward(), [b](Backward& pass) { pass.set(0, pass.grad() / conj(b)); });
}

Tensor operator/(Scalar a, const Tensor& b) {
  const OpScope scope("div");
  const auto forward = unary(Op::divide_into, b, a);
  Recorder op(b);
  op.save_input(0);
  return op.finish(forward(), [a](Backward& pass) {
    const Tensor divisor = pass.input(0);
    pass.set(0, -(pass.grad() * conj(a / divisor / divisor)));
  });
}

Tensor operator-(const Tensor& x) {
  const OpScope scope("neg");
  const auto forward = unary(Op::negate, x);
  return Recorder(x).finish(forward(), pass_negated);
}

Tensor relu(const Tensor& x) {
  const OpScope scope("relu");
  const auto forward = unary(Op::relu, x);
  Recorder op(x);
  op.save_output();
  return op.finish(forward(),
                   [](Backward& pass) { pass.set(0, relu_gradient(pass.grad(), pass.output())); });
}

Tensor conj(const Tensor& x) {
  if (!is_complex(x.dtype())) return unchanged(x);
  const OpScope scope("conj");
  const auto forward = unary(Op::conjugate, x);
  return Recorder(x).finish(forward(), [](Backward& pass) { pass.set(0, conj(pass.grad())); });
}

Tensor detail::scale_and_add(const Tensor& x, const Scalar& alpha, const Tensor& c,
                             const Scalar& beta) {
  Formula formula{Op::combine, check_scalar(alpha, x.dtype()), check_scalar(beta, x.dtype())};
  const bool reads_c = beta.to_complex() != 0.0;
  if (!reads_c) formula.op = Op::scale;
  Recorder op(x, c);
  const View& out = view_of(x);
  backend_of(x).elementwise(formula, out, out, reads_c ? broadcast(view_of(c), out.shape) : out);
  return op.finish(x.detach(), [alpha, beta, reads_c](Backward& pass) {
    const Tensor g = pass.grad();
    const auto times = [](const Tensor& t, const Scalar& s) {
      return s.to_complex() == 1.0 ? t : t * conj(s);
    };
    if (pass.needs(0)) pass.set(0, times(g, alpha));
    if (!pass.needs(1)) return;
    const Shape& c_shape = input_shape(pass, 1);
    pass.set(1, reads_c ? times(sum_to(g, c_shape), beta) : raw::filled(c_shape, options_of(g)));
  });
}

}  // namespace spgrad
