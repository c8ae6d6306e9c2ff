#include "matrix_files.hpp"

#include <algorithm>
#include <stdexcept>
#include <string_view>

namespace spgrad::bench {

namespace fs = std::filesystem;

std::string matrix_name(const fs::path& file) {
  std::string name = file.filename().string();
  for (const std::string_view suffix : {".mtx", ".mtx.gz"}) {
    if (name.size() > suffix.size() && name.ends_with(suffix)) {
      return name.substr(0, name.size() - suffix.size());
    }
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
    const bool has_suffix = matrix_name(entry.path()) != entry.path().filename();
    if (has_suffix && !entry.is_directory()) files.push_back(entry.path());
  }
  if (files.empty()) throw std::runtime_error(given + " holds no .mtx or .mtx.gz file");
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace spgrad::bench
