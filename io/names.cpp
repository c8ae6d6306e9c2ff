#include "io/names.hpp"

#include <algorithm>
#include <cstddef>

namespace spgrad::detail::io {
namespace {

// Names go astray at one end: a wrapper adds "module.", and pruning adds "_orig".
std::ptrdiff_t likeness(std::string_view a, std::string_view b) {
  const auto head = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first;
  const auto tail = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first;
  return (head - a.begin()) + (tail - a.rbegin());
}

}  // namespace

void reject_name(std::vector<std::string> names, std::string_view wanted) {
  std::stable_sort(names.begin(), names.end(), [&](const std::string& a, const std::string& b) {
    return likeness(a, wanted) > likeness(b, wanted);
  });
  reject(whole_file, "it has no tensor {}; name one of {}", quoted_name(wanted), some_of(names));
}

std::string quoted_name(std::string_view name) {
  constexpr std::size_t longest = 200;
  return excerpt(name, longest);
}

std::string some_of(const std::vector<std::string>& names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 5);
  std::string list;
  for (std::size_t i = 0; i < shown; ++i) list += (i == 0 ? "" : ", ") + quoted_name(names[i]);
  if (shown == names.size()) return list;
  return fmt::format("{} and {} more that tensor_names lists", list, names.size() - shown);
}

}  // namespace spgrad::detail::io
