#include "io/numpy/npz_archive.hpp"

#include <algorithm>
#include <string_view>

#include "io/names.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/content.hpp"

namespace spgrad::detail::io {
namespace {

constexpr std::string_view suffix = ".npy";

std::string member_of(const std::string& name) { return name + std::string(suffix); }

}  // namespace

NpzArchive::NpzArchive(const InputFile& file, const FileLimits& limits)
    : zip_(file, limits), limits_(limits) {
  const std::vector<std::string> members = zip_.names();
  for (const std::string& member : members) {
    if (member.ends_with("/data.pkl")) reject_pickle();  // what torch.save writes
    if (member.ends_with(suffix)) names_.push_back(member.substr(0, member.size() - suffix.size()));
  }
  if (names_.empty() && !members.empty()) {
    reject_format(whole_file, "it is a zip archive without NumPy arrays", "unpack it first");
  }
  std::sort(names_.begin(), names_.end());
}

bool NpzArchive::has(const std::string& name) const { return zip_.has(member_of(name)); }

template <class T>
T NpzArchive::read_member(const std::string& name, T (*reader)(Stream&, const FileLimits&),
                          const FileLimits& limits) {
  return within("array", name, [&] { return reader(*zip_.open(member_of(name)), limits); });
}

std::vector<Tensor> NpzArchive::read(const std::vector<std::string>& names) {
  std::vector<Tensor> arrays;
  arrays.reserve(names.size());
  for (const std::string& name : names) {
    arrays.push_back(read_member(name, read_npy, limits_).elements);
  }
  return arrays;
}

NpyArray NpzArchive::part(const std::string& name) {
  return read_member(name, read_npy, {.header_bytes = limits_.header_bytes});
}

std::string NpzArchive::word(const std::string& name) {
  return read_member(name, read_npy_word, limits_);
}

}  // namespace spgrad::detail::io
