#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad::detail::io {

// Which of a file's tensors to load: `wanted`, or without that the only one. Otherwise it rejects,
// and lists the names nearest to the wanted one.
std::string choose_name(std::vector<std::string> names, std::optional<std::string_view> wanted);

// Like `excerpt`, with room for the long names of a model's layers.
std::string quoted_name(std::string_view name);

}  // namespace spgrad::detail::io
