#pragma once

#include <string_view>

namespace spgrad::detail::io {

enum class Content { gzip, zip, npy, safetensors, pickle, text };

// What a file is, from its first bytes; 9 are enough. Text is whatever is nothing else.
Content content_of(std::string_view start);

[[noreturn]] void reject_pickle();

}  // namespace spgrad::detail::io
