// Lets fmt print the vocabulary types.
#pragma once

#include <fmt/format.h>

#include <spgrad/device.hpp>
#include <spgrad/dtype.hpp>
#include <spgrad/shape.hpp>
#include <string>

namespace spgrad::detail {

std::string to_text(DType dtype);
std::string to_text(Device device);
std::string to_text(const Shape& shape);

struct TextFormatter {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }

  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    // Not format_to, whose symbol in a GCC-built fmt 9 is not the one that Clang 14 looks for.
    auto out = context.out();
    for (const char c : to_text(value)) *out++ = c;
    return out;
  }
};

}  // namespace spgrad::detail

template <>
struct fmt::formatter<spgrad::DType> : spgrad::detail::TextFormatter {};
template <>
struct fmt::formatter<spgrad::Device> : spgrad::detail::TextFormatter {};
template <>
struct fmt::formatter<spgrad::Shape> : spgrad::detail::TextFormatter {};
