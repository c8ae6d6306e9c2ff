#include "io/streams/content.hpp"

#include <array>

#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {
namespace {

using namespace std::string_view_literals;

// The first character of JSON text; '{' if there are only blanks so far.
char json_opening(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos ? text[first] : '{';
}

// It has no magic, only a 64-bit length and a JSON object.
bool is_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(5, 3) == "\0\0\0"sv &&
         json_opening(start.substr(8)) == '{';
}

bool is_json(std::string_view start) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (start.starts_with(byte_order_mark)) start.remove_prefix(byte_order_mark.size());
  return start.find('{') != std::string_view::npos && json_opening(start) == '{';
}

// The oldest tar format has no magic. It is told by its checksum: six octal digits, NUL, blank.
bool is_tar(std::string_view start) {
  constexpr std::size_t checksum_offset = 148, magic_offset = 257;
  if (start.size() < magic_offset) return false;
  const std::string_view magic = start.substr(magic_offset);
  if (magic.starts_with("ustar\0"sv) || magic.starts_with("ustar  \0"sv)) return true;
  const std::string_view checksum = start.substr(checksum_offset, 8);
  return checksum.find_first_not_of("01234567") == 6 && checksum.ends_with("\0 "sv);
}

struct OtherFormat {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
};

// What matrices are often shipped in, and what a failed download leaves.
constexpr std::array<OtherFormat, 9> other_formats{
    {{"BZh", "bzip2 data", "unpack it first"},
     {"\xfd\x37zXZ\0"sv, "xz data", "unpack it first"},
     {"\x28\xb5\x2f\xfd", "Zstandard data", "unpack it first"},
     {"MATLAB ", "a MATLAB file", "convert it to one of those"},
     {"\x89HDF", "an HDF5 file", "convert it to one of those"},
     {"GGUF", "a GGUF file", "convert it to one of those"},
     {"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with git lfs pull"},
     {"<!DOCTYPE html", "a web page", "download the file itself"},
     {"<!doctype html", "a web page", "download the file itself"}}};

}  // namespace

Content content_of(std::string_view start) {
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) return Content::zip;
  // Before the short magics below, which the low bytes of its length may well spell.
  if (is_safetensors(start)) return Content::safetensors;
  if (start.starts_with(npy_magic)) return Content::npy;
  if (start.starts_with("\x1f\x8b")) return Content::gzip;
  if (is_tar(start)) return Content::tar;
  if (is_json(start)) return Content::json;
  const bool is_pickle = start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  return is_pickle ? Content::pickle : Content::text;
}

void reject_pickle() {
  reject(whole_file,
         "it is a Python pickle, as torch.save writes, which can run code and is never loaded; in "
         "Python, save it again with safetensors.torch.save_file, numpy.save or "
         "scipy.sparse.save_npz");
}

void reject_format(std::int64_t line, std::string_view evidence, std::string_view remedy) {
  reject(line,
         "{}, so it is in no format that spgrad reads: Matrix Market (also in gzip or tar), NumPy "
         ".npy, NumPy or SciPy .npz, or safetensors (also by its index); {}",
         evidence, remedy);
}

void reject_other_formats(std::string_view start) {
  for (const auto& [magic, name, remedy] : other_formats) {
    if (start.starts_with(magic)) reject_format(whole_file, fmt::format("it is {}", name), remedy);
  }
}

}  // namespace spgrad::detail::io
