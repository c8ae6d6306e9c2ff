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

bool ends_in(const fs::path& file, std::initializer_list<std::string_view> suffixes) {
  return without_suffix(file, suffixes) != file.filename();
}

bool holds_tensors(const fs::path& file) {
  return ends_in(file, {".npz", ".safetensors", ".safetensors.gz"});
}

}  // namespace

bool names_tensors(const fs::path& file) {
  return holds_tensors(file) || ends_in(file, {".safetensors.index.json"});
}

bool names_a_matrix(const fs::path& file) { return matrix_name(file) != file.filename(); }

std::string matrix_name(const fs::path& file) {
  return names_an_archive(file) ? archive_name(file) : without_suffix(file, {".mtx", ".mtx.gz"});
}

std::vector<fs::path> matrix_files(const fs::path& file_or_folder, Formats formats) {
  const std::string given = file_or_folder.string();
  if (!fs::exists(file_or_folder)) {
    throw std::runtime_error(given + " is not a file or a folder; see --help");
  }
  if (!fs::is_directory(file_or_folder)) return {file_or_folder};

  const bool tensors = formats == Formats::also_tensors;
  std::vector<fs::path> files;
  std::set<std::string> unpacked;
  for (const auto& entry : fs::directory_iterator(file_or_folder)) {
    const bool wanted = names_a_matrix(entry.path()) || (tensors && holds_tensors(entry.path()));
    if (!wanted || entry.is_directory()) continue;
    files.push_back(entry.path());
    if (!names_an_archive(entry.path())) unpacked.insert(matrix_name(entry.path()));
  }
  std::erase_if(files, [&](const fs::path& file) {
    return names_an_archive(file) &&
           (unpacked.contains(matrix_name(file)) || tensor_names(file).empty());
  });
  if (files.empty()) {
    throw std::runtime_error(given + " holds no .mtx or .mtx.gz file, and no tar archive of one" +
                             (tensors ? ", nor an .npz or .safetensors file" : ""));
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace spgrad::bench
