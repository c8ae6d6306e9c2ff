// A tensor's properties, and its state as a leaf.
#include "autograd/engine/node.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad {

using namespace detail;

const Shape& Tensor::shape() const { return impl_->view.shape; }
const Shape& Tensor::strides() const { return impl_->view.strides; }
std::int64_t Tensor::numel() const { return element_count(impl_->view.shape); }
DType Tensor::dtype() const { return impl_->view.dtype; }
Device Tensor::device() const { return impl_->storage->device(); }
bool Tensor::is_contiguous() const { return detail::is_contiguous(impl_->view); }
bool Tensor::is_inference() const { return impl_->storage->is_inference(); }
bool Tensor::requires_grad() const { return impl_->requires_grad; }

std::optional<std::uint64_t> Tensor::version() const {
  return is_inference() ? std::nullopt : std::optional(impl_->storage->version());
}

const void* Tensor::checked_data(DType wanted) const {
  const OpScope scope("data");
  check_element_type(dtype(), wanted);
  if (device() != Device::cpu()) {
    fail<DeviceError>("the tensor is on {}; move it to the cpu first", device());
  }
  if (!is_contiguous()) {
    fail<ShapeError>("shape {} with strides {} is not contiguous; call contiguous() first", shape(),
                     strides());
  }
  return impl_->view.data;
}

Tensor Tensor::requires_grad_(bool required) {
  const OpScope scope("requires_grad_");
  if (required == impl_->requires_grad) return *this;
  if (is_inference()) {
    fail<AutogradError>("this is an inference tensor; clone it outside InferenceMode first");
  }
  if (is_integer(dtype())) {
    fail<DTypeError>("{} has no gradients; convert it to a floating dtype first", dtype());
  }
  if (impl_->node == nullptr) {
    impl_->node = Node::make();
    impl_->node->is_leaf = true;
    impl_->node->leaf = impl_;
  } else if (!impl_->node->is_leaf) {
    fail<AutogradError>("this is the result of {}, not a leaf; use detach()", impl_->node->name);
  }
  impl_->requires_grad = required;
  return *this;
}

std::optional<Tensor> Tensor::grad() const {
  const LeafLock lock;
  return impl_->grad.sum;
}

void Tensor::zero_grad() {
  LeafGradient dropped;  // freed after the lock is released
  const LeafLock lock;
  std::swap(dropped, impl_->grad);
}

}  // namespace spgrad
