// Reading a tensor: its properties, and its elements as the caller's C++ type. A value may be
// rounded, but one that the type can't hold is an error.
#include <cmath>
#include <utility>

#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

template <class T>
T* elements_of(const Tensor& host) {
  return reinterpret_cast<T*>(view_of(host).data);
}

// Truncated, and with an unsigned number's bits from 2⁶³ up. Nothing if it is out of range.
template <class From>
std::optional<std::int64_t> as_integer(From element, const ReadType& type) {
  if constexpr (is_integer_v<From>) {
    const std::int64_t value = element.value;
    if (value < 0 && !type.is_signed) return std::nullopt;
    if (type.digits < 63 && (value < 0 ? ~value : value) >> type.digits != 0) return std::nullopt;
    return value;
  } else {
    const double value = std::trunc(convert<double>(element));
    const double end = std::ldexp(1.0, type.digits);
    if (!(value >= (type.is_signed ? -end : 0) && value < end)) return std::nullopt;
    return value < 0 ? static_cast<std::int64_t>(value)
                     : static_cast<std::int64_t>(static_cast<std::uint64_t>(value));
  }
}

Tensor read_integers(const Tensor& host, const ReadType& type) {
  const auto digits = static_cast<int>(8 * element_size(host.dtype()) - 1);
  if (is_integer(host.dtype()) && type.is_signed && type.digits >= digits) {
    return raw::as_dtype(host, type.dtype);
  }
  const Tensor wide = raw::allocate(host.shape(), {DType::int64});
  visit_dtype_where<is_ordered>(host.dtype(), [&]<class From>(From) {
    for (std::int64_t i = 0, count = host.numel(); i < count; ++i) {
      const From element = elements_of<From>(host)[i];
      const auto value = as_integer(element, type);
      if (!value) {
        fail<DTypeError>(
            "element {} is {}, which {} integer of {} bits can't hold; read it as a wider type", i,
            is_integer_v<From> ? fmt::to_string(convert<Int64>(element).value)
                               : fmt::to_string(convert<double>(element)),
            type.is_signed ? "a signed" : "an unsigned", type.digits + (type.is_signed ? 1 : 0));
      }
      elements_of<std::int64_t>(wide)[i] = *value;
    }
  });
  return raw::as_dtype(wide, type.dtype);
}

Complex128 element_at(const Tensor& host, std::int64_t i) {
  return visit_dtype(host.dtype(),
                     [&]<class T>(T) { return convert<Complex128>(elements_of<T>(host)[i]); });
}

Tensor read_floats(const Tensor& host, DType dtype) {
  Tensor result = raw::as_dtype(host, dtype);
  if (dtype == host.dtype() || dtype == total_dtype(dtype)) return result;
  visit_dtype_where<is_floating>(dtype, [&]<class T>(T) {
    for (std::int64_t i = 0, count = host.numel(); i < count; ++i) {
      const auto read = convert<Complex128>(elements_of<T>(result)[i]);
      if (!std::isinf(read.re) && !std::isinf(read.im)) continue;
      const Complex128 held = element_at(host, i);
      for (const auto& [part, original] : {std::pair(read.re, held.re), {read.im, held.im}}) {
        if (!std::isinf(part) || std::isinf(original)) continue;
        fail<DTypeError>("element {} holds {}, which overflows {}; read it as a wider type", i,
                         original, dtype);
      }
    }
  });
  return result;
}

}  // namespace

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

Tensor Tensor::host_copy(const char* op, const ReadType& type, bool one_element) const {
  const OpScope scope(op);
  if (one_element && numel() != 1) {
    fail<ShapeError>("shape {} has {} elements, not one; use to_vector", shape(), numel());
  }
  check_convertible(dtype(), type.dtype);
  const Tensor host = raw::contiguous(raw::on_device(*this, Device::cpu()));
  return is_integer(type.dtype) ? read_integers(host, type) : read_floats(host, type.dtype);
}

}  // namespace spgrad
