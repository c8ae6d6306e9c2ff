// A tensor's properties.
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/tensor_impl.hpp"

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

}  // namespace spgrad
