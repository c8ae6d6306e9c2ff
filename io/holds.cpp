#include "io/holds.hpp"

#include <string>

#include "io/elements.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/numeric.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

bool is_int64(double value) {
  return value == std::trunc(value) && value >= -0x1p63 && value < 0x1p63;
}

template <class T>
bool holds_element(DType dtype, T element) {
  const auto [re, im] = convert<Complex128>(element);
  if (im != 0 && !is_complex(dtype)) return false;
  if (!is_integer(dtype)) return holds(dtype, re) && holds(dtype, im);
  return (is_integer_v<T> || is_int64(re)) && holds(dtype, convert<Int64>(element).value);
}

template <class T>
std::string shown(T element) {
  if constexpr (is_integer_v<T>) {
    return fmt::format("{}", element.value);
  } else if constexpr (is_complex_v<T>) {
    return fmt::format("{}{:+}i", element.re, element.im);
  } else {
    return fmt::format("{}", widen(element));
  }
}

}  // namespace

Tensor convert_if_held(const Tensor& values, DType dtype) {
  if (values.dtype() == dtype) return values;
  visit_dtype(values.dtype(), [&]<class T>(T) {
    const T* elements = elements_of<T>(values);
    for (std::int64_t i = 0, count = values.numel(); i < count; ++i) {
      if (holds_element(dtype, elements[i])) continue;
      reject(whole_file, "{} can't hold the value {} of element {}; ask for {}", name(dtype),
             shown(elements[i]), i, name(values.dtype()));
    }
  });
  return raw::copy(values, dtype);
}

}  // namespace spgrad::detail::io
