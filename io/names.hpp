#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {

// Rejects a name that is none of `names`, and lists the nearest of those.
[[noreturn]] void reject_name(std::vector<std::string> names, std::string_view wanted);

// Like `excerpt`, with room for the long names of a model's layers.
std::string quoted_name(std::string_view name);

// The keys of a map from names, in its order.
template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& [name, value] : map) names.push_back(name);
  return names;
}

// The first few names, quoted, and how many are left.
std::string some_of(const std::vector<std::string>& names);

// Runs `work`, and adds to what it rejects the part of the file that it was in, such as an array.
template <class Work>
auto within(std::string_view kind, std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const BadInput& bad) {
    reject(bad.line, "in the {} {}, {}", kind, quoted_name(name), bad.what());
  }
}

}  // namespace spgrad::detail::io
