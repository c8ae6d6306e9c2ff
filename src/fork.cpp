#include "src/fork.hpp"

namespace spgrad::detail {
namespace {

constinit std::atomic<std::uint32_t> generation = 1;
[[maybe_unused]] const int counts_forks = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

void BuildMutex::lock() {
  const std::uint32_t own = generation;
  while (holder_.exchange(own) == own) holder_.wait(own);
}

void BuildMutex::unlock() {
  holder_ = 0;
  holder_.notify_all();
}

}  // namespace spgrad::detail
