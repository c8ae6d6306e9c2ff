#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace spgrad::detail::io {

enum class Content { gzip, zip, tar, npy, safetensors, json, pickle, text };

inline constexpr std::string_view npy_magic = "\x93NUMPY";

// How many of a file's first bytes tell its content: the header of a tar archive.
inline constexpr std::size_t telling_bytes = 512;

// What a file is, from its first bytes. Text is whatever is nothing else.
Content content_of(std::string_view start);

[[noreturn]] void reject_pickle();

// Rejects a file in another format, and lists ours. `evidence` is a clause, such as "it is HDF5".
[[noreturn]] void reject_format(std::int64_t line, std::string_view evidence,
                                std::string_view remedy = "convert it to one of those");

// Rejects a file whose first bytes show what else it is.
void reject_other_formats(std::string_view start);

}  // namespace spgrad::detail::io
