#include "io/names.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace spgrad::detail::io {
namespace {

// Names go astray at one end: a wrapper adds "module.", and pruning adds "_orig".
std::ptrdiff_t likeness(std::string_view a, std::string_view b) {
  const auto head = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first;
  const auto tail = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first;
  return (head - a.begin()) + (tail - a.rbegin());
}

}  // namespace

std::string choose_name(std::vector<std::string> names, std::optional<std::string_view> wanted) {
  if (names.empty()) reject(whole_file, "it holds no tensors; check that it is the right file");
  if (!wanted) {
    if (names.size() == 1) return names.front();
    reject(whole_file, "it holds {} tensors; name one of {}", names.size(), some_of(names));
  }
  if (std::ranges::find(names, *wanted) == names.end()) reject_name(std::move(names), *wanted);
  return std::string(*wanted);
}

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
