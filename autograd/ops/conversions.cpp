// Copies of a tensor: to new memory, another dtype or another device.
#include <spgrad/dense_ops.hpp>

#include "autograd/engine/recorder.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

// Complex to real keeps the real part, which is also the gradient of real to complex.
Tensor cast(const Tensor& x, DType dtype) {
  Recorder op(x);
  return op.finish(raw::copy(x, dtype), [](Backward& pass) {
    const Tensor g = pass.grad();
    const DType original = input_dtype(pass, 0);
    pass.set(0, g.dtype() == original ? g : cast(g, original));
  });
}

View imaginary_parts(View view) {
  view.dtype = real_dtype(view.dtype);
  view.data = advance(view.data, view.dtype, 1);
  for (std::int64_t& stride : view.strides) stride *= 2;
  return view;
}

// i * x. Unlike a product, it leaves the real part 0 where x is infinite.
Tensor as_imaginary(const Tensor& x, DType complex) {
  Recorder op(x);
  const Tensor out = raw::filled(x.shape(), {complex, x.device()});
  backend_of(x).copy(imaginary_parts(view_of(out)), view_of(x));
  return op.finish(out, [](Backward& pass) { pass.set(0, imag(pass.grad())); });
}

}  // namespace

Tensor Tensor::to(Device target) const {
  if (target == device()) return unchanged(*this);
  const OpScope scope("to");
  Recorder op(*this);
  return op.finish(raw::on_device(*this, target), [original = device()](Backward& pass) {
    pass.set(0, pass.grad().to(original));
  });
}

Tensor Tensor::to(DType target) const {
  if (target == dtype()) return unchanged(*this);
  const OpScope scope("to");
  check_convertible(dtype(), target);
  return cast(*this, target);
}

Tensor Tensor::clone() const {
  const OpScope scope("clone");
  return cast(*this, dtype());
}

Tensor Tensor::contiguous() const {
  const OpScope scope("contiguous");
  return is_contiguous() ? unchanged(*this) : clone();
}

Tensor Tensor::detach() const { return raw::alias(*this, impl_->view); }

Tensor real(const Tensor& x) {
  const OpScope scope("real");
  return is_complex(x.dtype()) ? cast(x, real_dtype(x.dtype())) : unchanged(x);
}

Tensor imag(const Tensor& x) {
  const OpScope scope("imag");
  Recorder op(x);
  if (!is_complex(x.dtype())) {
    return op.finish(raw::filled(x.shape(), options_of(x)),
                     [](Backward& pass) { pass.set(0, imag(pass.grad())); });
  }
  const Tensor parts = raw::alias(x, imaginary_parts(view_of(x)));
  return op.finish(raw::copy(parts, parts.dtype()), [](Backward& pass) {
    pass.set(0, as_imaginary(pass.grad(), input_dtype(pass, 0)));
  });
}

}  // namespace spgrad
