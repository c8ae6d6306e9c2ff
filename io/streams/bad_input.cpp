#include "io/streams/bad_input.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "src/core/fail.hpp"

namespace spgrad::detail::io {

std::string excerpt(std::string_view text, std::size_t longest) {
  std::string shown;
  for (const char c : text) {
    const std::string spelling = c >= ' ' && c <= '~'
                                     ? std::string(1, c)
                                     : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    if (shown.size() + spelling.size() > longest) return fmt::format("'{}...'", shown);
    shown += spelling;
  }
  return fmt::format("'{}'", shown);
}

void out_of_memory(std::string_view task) {
  fail<MemoryError>("no memory is left to {}; free some and try again", task);
}

std::string system_reason() { return std::generic_category().message(errno); }

bool spells(std::string_view word, std::string_view keyword) {
  return std::ranges::equal(word, keyword, {}, lower_case);
}

FileError file_error(const std::filesystem::path& path, const BadInput& bad) {
  const std::string line = bad.line == whole_file ? "" : fmt::format(", line {}", bad.line);
  return FileError(fmt::format("{}: '{}'{}: {}", OpScope::name(), path.string(), line, bad.what()));
}

}  // namespace spgrad::detail::io
