// Errors and their wording, as in the core, whose own helpers aren't exported.
#pragma once

#include <fmt/format.h>

#include <spgrad/error.hpp>
#include <sstream>
#include <string>

#include "autograd/engine/collective.hpp"

namespace spgrad::mpi::detail {

// For a Shape, a DType or a Device.
template <class T>
std::string text(const T& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

// "op: " followed by the text, which is worded as "what is wrong; what to do".
template <class... Args>
std::string message(fmt::format_string<const Args&...> format, const Args&... args) {
  return std::string(spgrad::detail::current_op()) + ": " + fmt::format(format, args...);
}

template <class E, class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) {
  throw E(message<Args...>(format, args...));
}

}  // namespace spgrad::mpi::detail
