// A tensor's state as a leaf of the graph.
#include "autograd/engine/node.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad {

using namespace detail;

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
