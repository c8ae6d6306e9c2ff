#pragma once

#include <string>
#include <string_view>

namespace spgrad::bench::reports {

// Throws unless the file could be written. Leaves it as it was, as the run may yet fail.
void check_writable(const std::string& path);

void write_file(const std::string& path, std::string_view content);

// Whether or not it exists yet.
bool same_file(const std::string& a, const std::string& b);

}  // namespace spgrad::bench::reports
