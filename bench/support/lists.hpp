#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

namespace spgrad::bench {

// Keeps a short list free of repeats, in the order of first appearance.
template <class T>
void add_once(std::vector<T>& list, const std::type_identity_t<T>& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

}  // namespace spgrad::bench
