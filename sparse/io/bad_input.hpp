#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace spgrad::detail::io {

// What every stage of a reader throws. The stages know neither the op nor the path, and some run
// on worker threads; load.cpp adds both and makes it a FileError.
struct BadInput : std::runtime_error {
  BadInput(std::int64_t at_line, const std::string& what) : runtime_error(what), line(at_line) {}

  std::int64_t line;  // from 1, or whole_file
};

inline constexpr std::int64_t whole_file = 0;

// Throws BadInput, worded as "what is wrong; what to do".
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void reject(std::int64_t line,
                                                   fmt::format_string<const Args&...> format,
                                                   const Args&... args) {
  throw BadInput(line, fmt::vformat(format, fmt::make_format_args(args...)));
}

// A piece of a file made fit for a message: in quotes, short, and printable ASCII.
std::string excerpt(std::string_view text);

}  // namespace spgrad::detail::io
