#include "bindings/c/arguments.hpp"

#include <algorithm>
#include <span>
#include <spgrad/factories.hpp>
#include <utility>

#include "src/core/format.hpp"
#include "src/core/strides.hpp"

namespace spgrad::detail::capi {
namespace {

constexpr Meanings<DType> dtypes = {
    {SPGRAD_FLOAT32, DType::float32},     {SPGRAD_FLOAT64, DType::float64},
    {SPGRAD_FLOAT16, DType::float16},     {SPGRAD_BFLOAT16, DType::bfloat16},
    {SPGRAD_COMPLEX64, DType::complex64}, {SPGRAD_COMPLEX128, DType::complex128},
    {SPGRAD_INT32, DType::int32},         {SPGRAD_INT64, DType::int64}};

// No struct will grow to this, so a larger size is one that was never set.
constexpr std::size_t max_struct_size = 4096;

View to_view(const spgrad_view* view, const char* name) {
  const DType dtype = to_dtype(required(view, name)->dtype);
  const Shape shape = to_shape(view->ndim, view->shape, name);
  if (view->data == nullptr && std::find(shape.begin(), shape.end(), 0) == shape.end()) {
    fail<Error>("the data of {} is null, but shape {} has elements; pass their address", name,
                shape);
  }
  if (view->strides == nullptr) return checked_view(view->data, dtype, shape, nullptr);
  const Shape strides = to_shape(view->ndim, view->strides, name);
  return checked_view(view->data, dtype, shape, &strides);
}

}  // namespace

DType to_dtype(spgrad_dtype dtype) { return look_up(dtypes, dtype, "spgrad_dtype"); }

std::optional<DType> to_file_dtype(spgrad_dtype dtype) {
  if (dtype == SPGRAD_AS_STORED) return {};
  return to_dtype(dtype);
}

spgrad_dtype from_dtype(DType dtype) {
  return static_cast<spgrad_dtype>(
      std::ranges::find(dtypes, dtype, &Meanings<DType>::value_type::second)->first);
}

Device to_device(std::int32_t device) {
  if (device < 0) {
    fail<Error>("the device is {}; use 0 for the CPU, or 1 + i for CUDA device i", device);
  }
  return device == 0 ? Device::cpu() : Device::cuda(device - 1);
}

std::int32_t from_device(Device device) { return device == Device::cpu() ? 0 : device.index() + 1; }

Shape to_shape(std::int32_t ndim, const std::int64_t* extents, const char* name) {
  const auto rank = static_cast<std::size_t>(ndim);
  if (rank > max_rank) fail<Error>("the ndim of {} is {}; use 0 to {}", name, ndim, max_rank);
  if (rank > 0 && extents == nullptr) {
    fail<Error>("the shape of {} is null; give its {} extents", name, ndim);
  }
  return std::span(extents, rank);
}

ScopedTensor scoped_input(const spgrad_view* view, const char* name) {
  View checked = to_view(view, name);
  return {std::move(checked), to_device(view->device), Storage::Kind::borrowed_read_only};
}

ScopedTensor scoped_output(const spgrad_view* view, const char* name) {
  View checked = to_view(view, name);
  if (view->strides != nullptr && overlaps_itself(checked)) {
    fail<Error>("with shape {} and strides {}, elements of {} share memory; give each its own",
                checked.shape, checked.strides, name);
  }
  return {std::move(checked), to_device(view->device), Storage::Kind::borrowed};
}

Tensor input(const spgrad_view* view, const char* name) {
  const View checked = to_view(view, name);
  const Options options{checked.dtype, to_device(view->device)};
  return adopt(OpScope::name(), {checked.data, options, checked.shape, checked.strides, true});
}

void Output::check_fits(const Tensor& result) const {
  const Tensor& target = target_.get();
  if (target.device() != result.device()) {
    fail<DeviceError>("{} is on {}; put it on {}", name_, target.device(), result.device());
  }
  if (target.dtype() != result.dtype()) {
    fail<DTypeError>("{} is {}; make it {}", name_, target.dtype(), result.dtype());
  }
  if (target.shape() != result.shape()) {
    fail<ShapeError>("{} has shape {}; give it {}", name_, target.shape(), result.shape());
  }
}

void Output::write(const Tensor& result) const {
  check_fits(result);
  Tensor(target_.get()).copy_(result);
}

void check_struct_size(std::size_t given, std::size_t known, const char* name) {
  if (given < known || given > max_struct_size) {
    fail<Error>("{}->struct_size is {}; set it to the struct's sizeof, {} in this version", name,
                given, known);
  }
}

void check_rest_is_zero(const void* options, std::size_t given, std::size_t known) {
  const auto* bytes = static_cast<const unsigned char*>(options);
  if (std::any_of(bytes + known, bytes + given, [](unsigned char byte) { return byte != 0; })) {
    fail<Error>("an option is set that version {}.{} lacks; leave it 0, or use a newer library",
                SPGRAD_VERSION_MAJOR, SPGRAD_VERSION_MINOR);
  }
}

}  // namespace spgrad::detail::capi
