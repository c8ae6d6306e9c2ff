// Numbers in the spellings that programs write, whatever the locale: beyond those of
// std::from_chars, a leading '+' and Fortran's exponents (1.5D-2, 1.5Q-2 and 1.5-102).
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace spgrad::detail::io {

// Each rejects a word that is no number, at `line`, and is empty for one that it can't hold.

// Rounds to nearest, so a tiny number becomes 0. Takes "inf" and "nan".
std::optional<double> parse_real(std::string_view word, std::int64_t line);
// Exact, in any notation: "12", "12.0" and "1.2e1" are the same.
std::optional<std::int64_t> parse_integer(std::string_view word, std::int64_t line);

}  // namespace spgrad::detail::io
