// Running a function in a process of its own, which leaves no memory behind.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <type_traits>

namespace spgrad::bench {

// Forks, runs `work` there, and copies the child's `result` to the parent's. What it throws is
// thrown here. The caller must not have started any thread, as the child gets none of them.
void run_in_child(const std::function<void()>& work, std::span<std::byte> result);

template <class Work>
auto in_child(const Work& work) {
  decltype(work()) result{};
  static_assert(std::is_trivially_copyable_v<decltype(result)>);
  run_in_child([&] { result = work(); }, std::as_writable_bytes(std::span(&result, 1)));
  return result;
}

}  // namespace spgrad::bench
