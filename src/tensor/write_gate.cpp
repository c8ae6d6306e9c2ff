#include "src/tensor/write_gate.hpp"

#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad {

using namespace detail;

namespace {

void check_untracked(const Tensor& tensor, const char* role) {
  if (thread_mode == Mode::grad && impl_of(tensor).requires_grad) {
    fail<AutogradError>(
        "{} requires grad, and in-place ops are never recorded; use the out-of-place op, or write "
        "under NoGrad",
        role);
  }
}

// The operand as the kernel reads it.
View read_broadcast(Write& write, const Tensor& target, const Tensor& operand) {
  return broadcast(view_of(write.read(operand)), target.shape());
}

void check_operand(const Tensor& target, const Tensor& operand) {
  check_alike(target, operand);
  check_broadcasts_to(operand.shape(), target.shape());
}

void update(const Tensor& target, Op op, const Scalar& constant) {
  const Formula formula{op, check_scalar(constant, target.dtype())};
  const Write write(target);
  backend_of(target).elementwise(formula, view_of(target), view_of(target), view_of(target));
  write.done();
}

}  // namespace

Write::Write(const Tensor& target) : target_(target), addresses_(addresses_of(view_of(target))) {
  const Storage& storage = *impl_of(target).storage;
  if (storage.is_inference() && thread_mode != Mode::inference) {
    fail<AutogradError>(
        "the target is an inference tensor; write to it under InferenceMode, or clone it first");
  }
  check_untracked(target, "the target");
  if (storage.kind() == Storage::Kind::borrowed_read_only) {
    fail<AutogradError>("the target is borrowed from const memory; clone it first");
  }
  if (overlaps_itself(view_of(target))) {
    fail<AutogradError>(
        "the target is expanded: with shape {} and strides {}, elements share memory; clone it "
        "first",
        target.shape(), target.strides());
  }
}

const Tensor& Write::read(const Tensor& operand) {
  check_untracked(operand, "an operand");
  if (!addresses_.overlap(addresses_of(view_of(operand)))) return operand;
  return copies_[copies_[0] ? 1 : 0].emplace(raw::copy(operand, operand.dtype()));
}

Tensor& Tensor::fill_(Scalar value) {
  const OpScope scope("fill_");
  update(*this, Op::constant, value);
  return *this;
}

Tensor& Tensor::mul_(Scalar factor) {
  const OpScope scope("mul_");
  update(*this, Op::scale, factor);
  return *this;
}

Tensor& Tensor::copy_(const Tensor& source) {
  const OpScope scope("copy_");
  check_operand(*this, source);
  Write gate(*this);
  backend_of(*this).copy(impl_->view, read_broadcast(gate, *this, source));
  gate.done();
  return *this;
}

Tensor& Tensor::add_(const Tensor& other, Scalar alpha) {
  const OpScope scope("add_");
  check_operand(*this, other);
  const Formula formula{Op::combine, check_scalar(1, dtype()), check_scalar(alpha, dtype())};
  Write gate(*this);
  backend_of(*this).elementwise(formula, impl_->view, impl_->view,
                                read_broadcast(gate, *this, other));
  gate.done();
  return *this;
}

void Tensor::write_bytes(DType asked, const std::function<void(void*)>& edit) {
  const OpScope scope("write");
  check_element_type(dtype(), asked);
  const Write gate(*this);
  const auto run_edit = [&](const Tensor& host) {
    const OpScope users = OpScope::suspended();
    edit(view_of(host).data);
  };
  if (device() == Device::cpu() && is_contiguous()) {
    const Tensor backup = raw::copy(*this, asked);
    try {
      run_edit(*this);
    } catch (...) {
      backend_of(*this).copy(impl_->view, view_of(backup));
      throw;
    }
  } else {
    const Tensor host = raw::contiguous(raw::on_device(*this, Device::cpu()));
    run_edit(host);
    backend_of(*this).copy(impl_->view, view_of(raw::on_device(host, device())));
  }
  gate.done();
}

}  // namespace spgrad
