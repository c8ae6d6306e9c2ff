#include "matrix_files.hpp"

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <string_view>

namespace spgrad::bench {

namespace fs = std::filesystem;

bool names_a_matrix(const fs::path& file) { return matrix_name(file) != file.filename(); }

std::string matrix_name(const fs::path& file) {
  std::string name = file.filename().string();
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const std::string_view suffix : {".mtx", ".mtx.gz"}) {
    if (name.size() <= suffix.size()) continue;
    const std::size_t stem = name.size() - suffix.size();
    if (std::ranges::equal(name.substr(stem), suffix, {}, lower)) return name.substr(0, stem);
  }
  return name;
}

std::vector<fs::path> matrix_files(const fs::path& file_or_folder) {
  const std::string given = file_or_folder.string();
  if (!fs::exists(file_or_folder)) {
    throw std::runtime_error(given + " is not a file or a folder; see --help");
  }
  if (!fs::is_directory(file_or_folder)) return {file_or_folder};

  std::vector<fs::path> files;
  for (const auto& entry : fs::directory_iterator(file_or_folder)) {
    if (names_a_matrix(entry.path()) && !entry.is_directory()) files.push_back(entry.path());
  }
  if (files.empty()) throw std::runtime_error(given + " holds no .mtx or .mtx.gz file");
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace spgrad::bench
