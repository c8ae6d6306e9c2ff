// How a StateDict lies in a safetensors file; see "State files" in docs/files.md. Released files
// hold these spellings, so they never change.
#pragma once

#include <zlib.h>

#include <fmt/format.h>

#include <span>
#include <spgrad/layout.hpp>
#include <string>
#include <string_view>

namespace spgrad::detail::io::state_layout {

// Every key that is ours in a file's metadata starts so.
constexpr std::string_view key_prefix = "spgrad.";

constexpr std::string_view version_key = "spgrad.version";
constexpr int version = 1;

// The header opens with this, and then the checksum of all of the header that follows that.
constexpr std::string_view checksum_key = "spgrad.checksum";
constexpr std::string_view header_opening = R"({"__metadata__":{"spgrad.checksum":")";
constexpr std::size_t checksum_digits = 8;

// Each of these is followed by an array's name.
constexpr std::string_view array_checksum_key = "spgrad.crc32.";
constexpr std::string_view complex_key = "spgrad.complex.";

// Followed by a sparse tensor's name. The value is "rows,columns".
constexpr std::string_view size_key(SparseLayout layout) {
  return layout == SparseLayout::csr ? "spgrad.csr." : "spgrad.coo.";
}

struct SparseArrays {
  SparseArrays(const std::string& name, SparseLayout layout)
      : rows(name + (layout == SparseLayout::csr ? ":row_offsets" : ":row_indices")),
        cols(name + ":col_indices"),
        values(name + ":values") {}

  std::string rows, cols, values;
};

inline std::string checksum(std::span<const char> bytes) {
  return fmt::format("{:08x}",
                     crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace spgrad::detail::io::state_layout
