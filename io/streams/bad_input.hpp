#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include "src/core/fail.hpp"

namespace spgrad::detail::io {

// What every stage of a reader or writer throws. The stages know neither the op nor the path, and
// some run on worker threads; about_file adds both and makes it a FileError.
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
  throw BadInput(line, fmt::vformat(text_of(format), fmt::make_format_args(args...)));
}

// A piece of a file made fit for a message: in quotes, and in printable ASCII. `longest` counts
// what is printed, as an escaped byte takes four characters.
std::string excerpt(std::string_view text, std::size_t longest = 40);

// Throws a MemoryError for a `task` such as "read a tar archive".
[[noreturn]] void out_of_memory(std::string_view task);

// errno, in words.
std::string system_reason();

// Not std::tolower, which follows the locale.
constexpr char lower_case(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }

// Whether `word` is the lower-case `keyword` in any case.
bool spells(std::string_view word, std::string_view keyword);

FileError file_error(const std::filesystem::path& path, const BadInput& bad);

// Runs `work`. What it rejects becomes a FileError, and any lack of memory a MemoryError.
template <class Work>
auto about_file(const std::filesystem::path& path, const Work& work) {
  try {
    return work();
  } catch (const BadInput& bad) {
    throw file_error(path, bad);
  } catch (const std::bad_alloc&) {
    out_of_memory("work on the file");
  }
}

}  // namespace spgrad::detail::io
