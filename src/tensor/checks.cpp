#include "src/tensor/checks.hpp"

#include <utility>

#include "src/core/strides.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

void check_same_device(const Tensor& a, const Tensor& b) {
  if (options_of(a).device != options_of(b).device) {
    fail<DeviceError>("the operands are on {} and {}; move one to the other's device", a.device(),
                      b.device());
  }
}

void check_alike(const Tensor& a, const Tensor& b) {
  if (view_of(a).dtype != view_of(b).dtype) {
    fail<DTypeError>("the operands are {} and {}; convert one to the other's dtype", a.dtype(),
                     b.dtype());
  }
  check_same_device(a, b);
}

void check_not_integer(DType dtype) {
  if (is_integer(dtype)) {
    fail<DTypeError>("{} can't hold the result exactly; use a floating dtype", dtype);
  }
}

void check_not_complex(DType dtype) {
  if (is_complex(dtype)) {
    fail<DTypeError>("it is not defined for {}; take the real or imaginary part first", dtype);
  }
}

void check_real_floating(DType dtype) {
  check_not_integer(dtype);
  check_not_complex(dtype);
}

void check_supports(Op op, DType dtype) {
  if (!supports(op, true, false)) check_not_integer(dtype);
  if (!supports(op, false, true)) check_not_complex(dtype);
}

void check_convertible(DType from, DType to) {
  if (is_complex(from) && !is_complex(to)) {
    fail<DTypeError>("{} to {} would drop the imaginary parts; take the real part first", from, to);
  }
}

void check_element_type(DType dtype, DType asked) {
  if (dtype != asked) {
    fail<DTypeError>("the tensor is {}, not {}; ask for its own element type", dtype, asked);
  }
}

void check_index_tensor(const Tensor& index, Device device) {
  if (!is_integer(index.dtype()))
    fail<DTypeError>("an index tensor is {}; use int32 or int64", index.dtype());
  if (index.device() != Device::cpu() && index.device() != device) {
    fail<DeviceError>(
        "an index tensor is on {} and the target on {}; move it to the target's device",
        index.device(), device);
  }
}

Shape check_broadcast(const Shape& a, const Shape& b) {
  std::optional<Shape> shape = broadcast_shapes(a, b);
  if (!shape) {
    fail<ShapeError>(
        "shapes {} and {} don't broadcast; counted from the end, extents must be equal or 1", a, b);
  }
  return *std::move(shape);
}

void check_broadcasts_to(const Shape& from, const Shape& to) {
  if (!broadcasts_to(from, to)) {
    fail<ShapeError>(
        "shape {} doesn't broadcast to {}; counted from the end, its extents must match or be 1",
        from, to);
  }
}

Number check_scalar(const Scalar& scalar, DType dtype) {
  const std::complex<double> value = scalar.to_complex();
  if (value.imag() != 0 && !is_complex(dtype)) {
    fail<DTypeError>("{} can't hold the scalar {}{:+}i; use a complex dtype", dtype, value.real(),
                     value.imag());
  }
  const std::optional<std::int64_t> integer = scalar.to_integer();
  const bool fits = integer && (dtype == DType::int64 || std::in_range<std::int32_t>(*integer));
  if (is_integer(dtype) && !fits) {
    fail<DTypeError>("{} can't hold the scalar {}; use a dtype that can", dtype, value.real());
  }
  return {{value.real(), value.imag()}, integer.value_or(0)};
}

}  // namespace spgrad::detail
