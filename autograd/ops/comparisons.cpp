// Comparing elements, and choosing between them.
#include <cmath>
#include <spgrad/comparisons.hpp>
#include <spgrad/dense_ops.hpp>

#include "autograd/engine/recorder.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

Tensor constant_like(const Tensor& x, const Scalar& value) {
  return raw::filled({}, options_of(x), check_scalar(value, x.dtype()));
}

Shape check_operands(Op op, const Tensor& x, const Tensor& y) {
  check_alike(x, y);
  check_supports(op, x.dtype());
  return check_broadcast(x.shape(), y.shape());
}

Tensor compare(Op op, const Tensor& x, const Tensor& y) {
  return raw::evaluate({op}, check_operands(op, x, y), x, y);
}

// Op::keep_where or Op::keep_unless, for a mask of x's dtype. Unlike a product with the mask, it
// lets no infinity or NaN through where x isn't kept.
Tensor keep(Op which, const Tensor& x, const Tensor& mask, const Number& otherwise = {}) {
  const Shape shape = check_broadcast(x.shape(), mask.shape());
  Recorder op(x, mask.detach());
  op.save_input(1);
  return op.finish(raw::evaluate({which, otherwise}, shape, x, mask), [which](Backward& pass) {
    set_reduced(pass, 0, keep(which, pass.grad(), pass.input(1)));
  });
}

// The mask in x's dtype. A plain conversion could round an element to 0.
Tensor mask_for(const Tensor& x, const Tensor& mask) {
  check_same_device(mask, x);
  if (mask.dtype() == x.dtype()) return mask;
  if (math_dtype(mask.dtype()) == x.dtype()) return raw::copy(mask, x.dtype());
  const Tensor zeros = raw::copy(raw::evaluate({Op::is_zero}, mask), x.dtype());
  return raw::evaluate({Op::is_zero}, zeros);
}

Tensor extreme_of_two(Op which, const Tensor& x, const Tensor& y) {
  const Shape shape = check_operands(which, x, y);
  Recorder op(x, y);
  op.save_input(0);
  op.save_input(1);
  return op.finish(raw::evaluate({which}, shape, x, y), [which](Backward& pass) {
    const Tensor share = pass.grad() * (1 - equal(pass.input(0), pass.input(1)) / 2);
    for (const std::size_t input : {0U, 1U}) {
      if (!pass.needs(input)) continue;
      const Tensor own = pass.input(input);
      const Tensor other = pass.input(1 - input);
      const Tensor loses = which == Op::maximum ? less(own, other) : less(other, own);
      set_reduced(pass, input, keep(Op::keep_unless, share, loses));
    }
  });
}

// The limit, or else the dtype's own on that side.
Number check_limit(const std::optional<Scalar>& limit, DType dtype, bool is_low) {
  if (!limit) {
    const std::int64_t highest = dtype == DType::int32 ? INT32_MAX : INT64_MAX;
    return {{is_low ? -HUGE_VAL : HUGE_VAL, 0}, is_low ? -highest - 1 : highest};
  }
  const Number number = check_scalar(*limit, dtype);
  if (std::isnan(number.value.re)) fail<Error>("a limit is NaN; pass {{}} for no limit");
  return number;
}

}  // namespace

Tensor less(const Tensor& x, const Tensor& y) {
  const OpScope scope("less");
  return compare(Op::less, x, y);
}

Tensor less(const Tensor& x, Scalar y) {
  const OpScope scope("less");
  return less(x, constant_like(x, y));
}

Tensor greater(const Tensor& x, const Tensor& y) {
  const OpScope scope("greater");
  return raw::evaluate({Op::less}, check_operands(Op::less, x, y), y, x);
}

Tensor greater(const Tensor& x, Scalar y) {
  const OpScope scope("greater");
  return greater(x, constant_like(x, y));
}

Tensor equal(const Tensor& x, const Tensor& y) {
  const OpScope scope("equal");
  return compare(Op::equal, x, y);
}

Tensor equal(const Tensor& x, Scalar y) {
  const OpScope scope("equal");
  return equal(x, constant_like(x, y));
}

Tensor where(const Tensor& mask, const Tensor& x, const Tensor& y) {
  const OpScope scope("where");
  check_alike(x, y);
  check_broadcast(mask.shape(), check_broadcast(x.shape(), y.shape()));
  if (is_half(x.dtype())) {  // once is quicker than in each of the three passes below
    return where(mask, x.to(DType::float32), y.to(DType::float32)).to(x.dtype());
  }
  const Tensor picks = mask_for(x, mask);
  // Adding -0 changes no number, not even a zero's sign.
  const Number nothing{{-0.0, -0.0}};
  return keep(Op::keep_where, x, picks, nothing) + keep(Op::keep_unless, y, picks, nothing);
}

Tensor where(const Tensor& mask, const Tensor& x, Scalar y) {
  const OpScope scope("where");
  const Number otherwise = check_scalar(y, x.dtype());
  return keep(Op::keep_where, x, mask_for(x, mask), otherwise);
}

Tensor where(const Tensor& mask, Scalar x, const Tensor& y) {
  const OpScope scope("where");
  const Number otherwise = check_scalar(x, y.dtype());
  return keep(Op::keep_unless, y, mask_for(y, mask), otherwise);
}

Tensor maximum(const Tensor& x, const Tensor& y) {
  const OpScope scope("maximum");
  return extreme_of_two(Op::maximum, x, y);
}

Tensor maximum(const Tensor& x, Scalar y) {
  const OpScope scope("maximum");
  return maximum(x, constant_like(x, y));
}

Tensor minimum(const Tensor& x, const Tensor& y) {
  const OpScope scope("minimum");
  return extreme_of_two(Op::minimum, x, y);
}

Tensor minimum(const Tensor& x, Scalar y) {
  const OpScope scope("minimum");
  return minimum(x, constant_like(x, y));
}

Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high) {
  const OpScope scope("clamp");
  check_supports(Op::clamp, x.dtype());
  const Formula formula{Op::clamp, check_limit(low, x.dtype(), true),
                        check_limit(high, x.dtype(), false)};
  if (is_integer(x.dtype()) ? formula.p.integer > formula.q.integer
                            : formula.p.value.re > formula.q.value.re) {
    fail<Error>("the low limit {} is above the high one, {}; swap them", formula.p.value.re,
                formula.q.value.re);
  }
  Recorder op(x);
  op.save_input(0);
  return op.finish(raw::evaluate(formula, x), [formula](Backward& pass) {
    const Tensor at = pass.input(0);
    pass.set(0, keep(Op::keep_where, pass.grad(), equal(raw::evaluate(formula, at), at)));
  });
}

}  // namespace spgrad
