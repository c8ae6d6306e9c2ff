// Names and figures as text that no reader takes for anything else.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace spgrad::bench {

// Spells as \uXXXX what a terminal would obey, what XML forbids, and what reorders or breaks a
// line. Malformed UTF-8 becomes U+FFFD; the functions below take none.
std::string printable(std::string_view text);

// For the content or a quoted attribute of HTML or SVG.
std::string markup(std::string_view text);

// Quoted, and after an apostrophe if a spreadsheet would evaluate it.
std::string csv_text(std::string_view text);

std::size_t count_characters(std::string_view text);
// Cuts the middle out of a longer text, as the names of a family differ at either end.
std::string shortened(std::string_view text, std::size_t characters);

// Three significant digits and a unit, such as "12.3 us".
std::string duration(double seconds);
// Such as "1 case" and "2 cases".
std::string counted(std::size_t count, std::string_view noun);

}  // namespace spgrad::bench
