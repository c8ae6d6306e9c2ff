#include "sparse/io/bad_input.hpp"

#include <cstddef>

namespace spgrad::detail::io {

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 40;
  std::string shown = "'";
  for (const char c : text.substr(0, longest)) {
    if (c >= ' ' && c <= '~') {
      shown += c;
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return shown + (text.size() > longest ? "...'" : "'");
}

}  // namespace spgrad::detail::io
