#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace spgrad::bench {

// Whether the name ends in .mtx or .mtx.gz, in either case.
bool names_a_matrix(const std::filesystem::path& file);

// The file's name without .mtx or .mtx.gz.
std::string matrix_name(const std::filesystem::path& file);

// The file itself, or a folder's .mtx and .mtx.gz files in order. Throws if there are none.
std::vector<std::filesystem::path> matrix_files(const std::filesystem::path& file_or_folder);

}  // namespace spgrad::bench
