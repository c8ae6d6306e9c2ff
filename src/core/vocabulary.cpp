// The compiled parts of the small public types: names, text and half-precision conversion.
#include <ostream>

#include "src/core/fail.hpp"
#include "src/core/format.hpp"
#include "src/core/numeric.hpp"

namespace spgrad {

Float16::Float16(float value) : bits(detail::narrow<Float16>(value).bits) {}
Float16::operator float() const { return detail::widen(*this); }
BFloat16::BFloat16(float value) : bits(detail::narrow<BFloat16>(value).bits) {}
BFloat16::operator float() const { return detail::widen(*this); }

std::string_view name(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return "float16";
    case DType::bfloat16:
      return "bfloat16";
    case DType::float32:
      return "float32";
    case DType::float64:
      return "float64";
    case DType::complex64:
      return "complex64";
    case DType::complex128:
      return "complex128";
    case DType::int32:
      return "int32";
    case DType::int64:
      return "int64";
  }
  return "unknown";
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name(dtype); }
std::ostream& operator<<(std::ostream& out, Device device) {
  return out << detail::to_text(device);
}
std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  return out << detail::to_text(shape);
}

namespace detail {

void refuse_dtype(DType dtype) {
  fail<DTypeError>("there is no kernel for the dtype {}; convert to another", dtype);
}

std::string to_text(DType dtype) { return std::string(name(dtype)); }

std::string to_text(Device device) {
  if (device.kind() == Device::Kind::cuda) return fmt::format("cuda:{}", device.index());
  return device == Device::cpu() ? "cpu" : "meta";
}

std::string to_text(const Shape& shape) {
  std::string text = "[";
  for (std::size_t i = 0; i < shape.size(); ++i) {
    text += fmt::format("{}{}", i > 0 ? ", " : "", shape[i]);
  }
  return text + "]";
}

std::string error_message(fmt::string_view format, fmt::format_args args) {
  return fmt::format("{}: {}", OpScope::name(), fmt::vformat(format, args));
}

}  // namespace detail
}  // namespace spgrad
