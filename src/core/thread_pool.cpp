#include "src/core/thread_pool.hpp"

#include <hwy/cache_control.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace spgrad::detail {
namespace {

// The main thread's, as a request thread may be pinned to one core.
std::optional<cpu_set_t> process_affinity() {
  cpu_set_t cores;
  if (sched_getaffinity(getpid(), sizeof cores, &cores) != 0) return std::nullopt;
  return cores;
}

// A count that one thread raises and another waits for.
class Signal {
 public:
  std::uint32_t count() const { return count_; }

  void raise() {
    ++count_;
    if (has_sleeper_) count_.notify_one();
  }

  void wait_past(std::uint32_t seen) {
    // Waking a sleeper takes tens of microseconds, and in a loop of ops the next job comes sooner.
    constexpr std::chrono::microseconds spin_time(300);
    constexpr int polls_between_yields = 128;
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
      for (int poll = 0; poll < polls_between_yields; ++poll) {
        if (count_ != seen) return;
        hwy::Pause();
      }
      std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    has_sleeper_ = true;
    count_.wait(seen);
    has_sleeper_ = false;
  }

 private:
  std::atomic<std::uint32_t> count_ = 0;
  std::atomic<bool> has_sleeper_ = false;
};

class Job {
 public:
  // The parts before `first_spare` are each meant for one thread.
  Job(FunctionRef<void(int)> body, int parts, int first_spare)
      : body_(body), parts_(parts), next_spare_(first_spare), failed_part_(parts) {
    std::fegetenv(&rounding_);
  }

  // The caller's rounding and flushing of subnormals, on which the bits depend.
  void adopt_rounding() const { std::fesetenv(&rounding_); }

  // Runs one part, and then spare ones while there are any.
  void work_from(int part) noexcept {
    for (; part < parts_; part = next_spare_ < parts_ ? next_spare_++ : parts_) {
      try {
        body_(part);
      } catch (...) {
        const std::lock_guard lock(failure_mutex_);
        if (part < failed_part_) failure_ = std::current_exception();
        failed_part_ = std::min(failed_part_, part);
      }
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  FunctionRef<void(int)> body_;
  int parts_;
  std::atomic<int> next_spare_;
  std::fenv_t rounding_{};
  std::mutex failure_mutex_;
  int failed_part_;
  std::exception_ptr failure_;
};

// A caller hires it, offers it one job, and dismisses it. Its thread runs until the process ends.
class alignas(64) Worker {
 public:
  Worker* next_hired = nullptr;

  // Fails if another caller has it, or if the system won't give it a thread.
  bool hire() noexcept {
    if (is_hired_.exchange(true, std::memory_order_acquire)) return false;
    is_started_ = is_started_ || start();
    if (is_started_) return true;
    is_hired_.store(false, std::memory_order_release);
    return false;
  }

  void offer(Job& job, int part) {
    part_ = part;
    awaited_ = finishes_.count();
    offer_ = &job;
    offers_.raise();
  }

  // A worker that is slow to wake holds nobody up: the caller does its part instead.
  void take_back_if_untouched() {
    if (Job* job = offer_.exchange(nullptr)) {
      awaited_.reset();
      job->work_from(part_);
    }
  }

  void dismiss() {
    if (awaited_) finishes_.wait_past(*awaited_);
    is_hired_.store(false, std::memory_order_release);
  }

 private:
  bool start() noexcept {
    pthread_t thread{};
    const auto main = [](void* self) -> void* { static_cast<Worker*>(self)->serve(); };
    if (pthread_create(&thread, nullptr, main, this) != 0) return false;
    if (const auto cores = process_affinity())
      pthread_setaffinity_np(thread, sizeof *cores, &*cores);
    pthread_setname_np(thread, "spgrad");
    pthread_detach(thread);
    return true;
  }

  [[noreturn]] void serve() {
    for (;;) {
      const std::uint32_t seen = offers_.count();
      if (Job* job = offer_.exchange(nullptr)) {
        job->adopt_rounding();
        job->work_from(part_);
        finishes_.raise();
      }
      offers_.wait_past(seen);
    }
  }

  std::atomic<Job*> offer_ = nullptr;  // whoever takes it from here runs the part
  int part_ = 0;
  Signal offers_, finishes_;
  std::optional<std::uint32_t> awaited_;
  std::atomic<bool> is_hired_ = false;
  bool is_started_ = false;
};

struct Pool {
  std::array<Worker, 511> workers{};
  std::atomic<int> callers = 0;
};

constinit Pool pool;
// The child has none of the threads, and starts its own.
[[maybe_unused]] const int restarts_pool =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&pool); });

}  // namespace

int allowed_cores() {
  const auto cores = process_affinity();
  return cores ? CPU_COUNT(&*cores) : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

void run_on_pool(int parts, int cores, FunctionRef<void(int)> body) {
  // Always in the same order, so that a worker gets the part that its cache may still hold.
  const int spare_cores = std::min<int>(cores - ++pool.callers, pool.workers.size());
  Worker* crew = nullptr;
  int hired = 0;
  for (int index = 0; index < spare_cores && hired + 1 < parts; ++index) {
    Worker& worker = pool.workers[index];
    if (!worker.hire()) continue;
    worker.next_hired = std::exchange(crew, &worker);
    ++hired;
  }

  Job job(body, parts, hired + 1);
  for (Worker* worker = crew; worker != nullptr; worker = worker->next_hired) {
    worker->offer(job, hired--);
  }
  job.work_from(0);
  for (Worker* worker = crew; worker != nullptr; worker = worker->next_hired) {
    worker->take_back_if_untouched();
  }
  while (crew != nullptr) std::exchange(crew, crew->next_hired)->dismiss();
  --pool.callers;
  job.rethrow_failure();
}

}  // namespace spgrad::detail
