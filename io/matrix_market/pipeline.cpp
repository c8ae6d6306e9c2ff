#include "io/matrix_market/pipeline.hpp"

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>

#include "src/core/parallel.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad::detail::io {
namespace {

std::exception_ptr failure_of(FunctionRef<void()> stage) {
  try {
    stage();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

// A thread waits only for one that holds an item, and so is running. That is why it doesn't matter
// how many of the threads start, or when.
void run_pipeline(int threads, FunctionRef<bool(int)> take, FunctionRef<void(int)> work,
                  FunctionRef<void(int)> commit) {
  std::mutex taking, committing;
  std::condition_variable turn_passed;
  std::int64_t tickets = 0;  // guarded by `taking`
  std::int64_t turn = 0;     // by `committing`, as is the next
  std::exception_ptr first_failure;
  std::atomic<bool> stopped = false;

  const Mode callers_mode = thread_mode;  // a stage may make tensors
  parallel(threads, [&](int thread) {
    const ForcedMode mode(callers_mode);
    for (std::unique_lock take_lock(taking); !stopped; take_lock.lock()) {
      const std::int64_t ticket = tickets++;
      bool has_item = false;
      std::exception_ptr failure = failure_of([&] { has_item = take(thread); });
      if (!has_item) stopped = true;
      take_lock.unlock();

      if (has_item) failure = failure_of([&] { work(thread); });

      std::unique_lock commit_lock(committing);
      turn_passed.wait(commit_lock, [&] { return turn == ticket; });
      if (!first_failure && has_item) first_failure = failure_of([&] { commit(thread); });
      if (!first_failure) first_failure = failure;
      if (first_failure) stopped = true;
      ++turn;
      commit_lock.unlock();
      turn_passed.notify_all();
    }
  });
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace spgrad::detail::io
