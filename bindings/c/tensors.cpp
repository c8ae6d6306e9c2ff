#include <spgrad/dlpack.hpp>
#include <spgrad/factories.hpp>

#include "bindings/c/dlpack_versioned.hpp"
#include "bindings/c/handles.hpp"

using namespace spgrad;
using namespace spgrad::detail;
using namespace spgrad::detail::capi;

namespace {

template <class Managed>
spgrad_status take(const char* function, Managed* managed, spgrad_tensor** out) {
  return create(function, out, [&] { return dlpack::take(function, managed); });
}

template <class Managed>
spgrad_status lend(const char* function, const spgrad_tensor* tensor, Managed** out) {
  return guarded(function, [&] {
    required(out, "out");
    *out = dlpack::lend<Managed>(function, tensor_of(tensor));
  });
}

}  // namespace

spgrad_status spgrad_tensor_empty(spgrad_dtype dtype, int32_t ndim, const int64_t* shape,
                                  int32_t device, spgrad_tensor** out) {
  return create(__func__, out, [&] {
    return empty(to_shape(ndim, shape, "the tensor"), {to_dtype(dtype), to_device(device)});
  });
}

spgrad_status spgrad_tensor_copy(const spgrad_view* source, int32_t device, spgrad_tensor** out) {
  return create(__func__, out, [&] {
    const Tensor original = input(source, "source");
    const Device target = to_device(device);
    return original.device() == target ? original.clone() : original.to(target).contiguous();
  });
}

spgrad_status spgrad_tensor_view(const spgrad_tensor* tensor, spgrad_view* out) {
  return guarded(__func__, [&] {
    const Tensor& held = tensor_of(tensor);
    const View& view = view_of(held);
    *required(out, "out") = {
        view.data,          from_dtype(view.dtype), static_cast<std::int32_t>(view.shape.size()),
        view.shape.begin(), view.strides.begin(),   from_device(held.device())};
  });
}

void spgrad_tensor_free(spgrad_tensor* tensor) { delete tensor; }

spgrad_status spgrad_tensor_from_dlpack(DLManagedTensor* managed, spgrad_tensor** out) {
  return take(__func__, managed, out);
}

spgrad_status spgrad_tensor_from_dlpack_versioned(DLManagedTensorVersioned* managed,
                                                  spgrad_tensor** out) {
  return take(__func__, managed, out);
}

spgrad_status spgrad_tensor_to_dlpack(const spgrad_tensor* tensor, DLManagedTensor** out) {
  return lend(__func__, tensor, out);
}

spgrad_status spgrad_tensor_to_dlpack_versioned(const spgrad_tensor* tensor,
                                                DLManagedTensorVersioned** out) {
  return lend(__func__, tensor, out);
}
