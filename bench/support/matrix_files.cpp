#include "matrix_files.hpp"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <set>
#include <spgrad/io.hpp>
#include <stdexcept>
#include <string_view>

namespace spgrad::bench {

namespace fs = std::filesystem;

namespace {

std::string without_suffix(const fs::path& file, std::initializer_list<std::string_view> suffixes) {
  std::string name = file.filename().string();
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const std::string_view suffix : suffixes) {
    if (name.size() <= suffix.size()) continue;
    const std::size_t stem = name.size() - suffix.size();
    if (std::ranges::equal(name.substr(stem), suffix, {}, lower)) return name.substr(0, stem);
  }
  return name;
}

std::string archive_name(const fs::path& file) {
  return without_suffix(file, {".tar", ".tar.gz", ".tgz"});
}

bool names_an_archive(const fs::path& file) { return archive_name(file) != file.filename(); }

}  // namespace

bool names_a_matrix(const fs::path& file) { return matrix_name(file) != file.filename(); }

std::string matrix_name(const fs::path& file) {
  return names_an_archive(file) ? archive_name(file) : without_suffix(file, {".mtx", ".mtx.gz"});
}

std::vector<fs::path> matrix_files(const fs::path& file_or_folder) {
  const std::string given = file_or_folder.string();
  if (!fs::exists(file_or_folder)) {
    throw std::runtime_error(given + " is not a file or a folder; see --help");
  }
  if (!fs::is_directory(file_or_folder)) return {file_or_folder};

  std::vector<fs::path> files;
  std::set<std::string> unpacked;
  for (const auto& entry : fs::directory_iterator(file_or_folder)) {
    if (!names_a_matrix(entry.path()) || entry.is_directory()) continue;
    files.push_back(entry.path());
    if (!names_an_archive(entry.path())) unpacked.insert(matrix_name(entry.path()));
  }
  std::erase_if(files, [&](const fs::path& file) {
    return names_an_archive(file) &&
           (unpacked.contains(matrix_name(file)) || tensor_names(file).empty());
  });
  if (files.empty()) {
    throw std::runtime_error(given + " holds no .mtx or .mtx.gz file, and no tar archive of one");
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace spgrad::bench
