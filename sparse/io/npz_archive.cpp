#include "sparse/io/npz_archive.hpp"

#include <algorithm>
#include <string_view>

#include "sparse/io/bad_input.hpp"
#include "sparse/io/content.hpp"
#include "sparse/io/names.hpp"
#include "sparse/io/npy.hpp"

namespace spgrad::detail::io {
namespace {

constexpr std::string_view suffix = ".npy";

std::string member_of(const std::string& name) { return name + std::string(suffix); }

}  // namespace

NpzArchive::NpzArchive(const ByteSource& file, const FileLimits& limits)
    : zip_(file, limits), limits_(limits) {
  const std::vector<std::string> members = zip_.names();
  for (const std::string& member : members) {
    if (member.ends_with("/data.pkl")) reject_pickle();  // what torch.save writes
    if (member.ends_with(suffix)) names_.push_back(member.substr(0, member.size() - suffix.size()));
  }
  if (names_.empty() && !members.empty()) {
    reject(whole_file, "it is a zip archive without NumPy arrays; unpack it first");
  }
  std::sort(names_.begin(), names_.end());
}

bool NpzArchive::has(const std::string& name) const { return zip_.has(member_of(name)); }

template <class T>
T NpzArchive::read(const std::string& name, T (*reader)(Stream&, const FileLimits&),
                   const FileLimits& limits) {
  try {
    return reader(*zip_.open(member_of(name)), limits);
  } catch (const BadInput& bad) {
    reject(whole_file, "in the array {}, {}", quoted_name(name), bad.what());
  }
}

Tensor NpzArchive::array(const std::string& name) { return read(name, read_npy, limits_); }

Tensor NpzArchive::part(const std::string& name) {
  return read(name, read_npy, {.header_bytes = limits_.header_bytes});
}

std::string NpzArchive::word(const std::string& name) { return read(name, read_npy_word, limits_); }

}  // namespace spgrad::detail::io
