// The forms that a run can be given in.
#pragma once

#include <string>

#include "run.hpp"

namespace spgrad::bench::reports {

// A row for each case.
std::string csv_table(const Run& run);

// Needs no other file, and holds no script.
std::string html_page(const Run& run);

// For a terminal.
std::string summary_text(const Run& run);
std::string comparison_text(const Run& earlier, const Run& later);

}  // namespace spgrad::bench::reports
