#include "bindings/python/native/call.hpp"

#include <dlfcn.h>
#include <nanobind/stl/filesystem.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <exception>
#include <spgrad/cuda.hpp>
#include <spgrad/modes.hpp>
#include <spgrad/runtime.hpp>

#include "bindings/python/native/module.hpp"
#include "bindings/python/native/settings.hpp"
#include "src/backend/streams.hpp"
#include "src/core/fail.hpp"
#include "src/core/interrupt.hpp"
#include "src/core/openmp_team.hpp"

namespace spgrad::python {
namespace {

constinit std::atomic<detail::GompParallel> host_openmp = nullptr;

// Where the innermost call keeps what a signal handler has raised.
constinit thread_local std::exception_ptr* raised_by_handler = nullptr;
constinit thread_local bool is_in_handler = false;

// Before Python 3.14, a daemon thread that asks for the GIL during shutdown is unwound by force,
// which aborts the process at the first noexcept frame. Like later versions, this parks it instead.
template <class Take>
auto take_gil(const Take& take) {
  try {
    return take();
  } catch (...) {
    for (;;) pause();
  }
}

bool signal_handler_raised() {
  if (gettid() != getpid()) return false;  // Python runs its handlers on the main thread
  with_gil([] {
    is_in_handler = true;
    if (PyErr_CheckSignals() != 0) *raised_by_handler = std::make_exception_ptr(nb::python_error());
    is_in_handler = false;
  });
  return *raised_by_handler != nullptr;
}

void run_in_scopes(const char* op, Launch launch, Device device, detail::FunctionRef<void()> work) {
  const auto [threads, stream] = launch;
  const detail::OpScope scope(op);
  // The interrupted call may hold a lock that this one would wait for.
  if (is_in_handler) {
    detail::fail<Error>("a signal handler has interrupted another op; call this after it returns");
  }
  const NoGrad no_grad;
  const detail::InterruptScope interrupts(signal_handler_raised);
  std::optional<detail::OpenMpTeam> team;
  if (threads > 0) team.emplace(host_openmp.load(std::memory_order_relaxed), threads);
  const detail::UnorderedStream on_stream(std::bit_cast<CUstream_st*>(stream), device);
  work();
}

// The lookup also searches what `library` depends on, so it finds the very runtime that it uses.
bool share_openmp_with(const std::filesystem::path& library) {
  void* loaded = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (loaded == nullptr) return false;
  host_openmp = reinterpret_cast<detail::GompParallel>(dlsym(loaded, "GOMP_parallel"));
  return host_openmp != nullptr;
}

void cap_threads(nb::handle count) {
  const detail::OpScope scope("set_num_threads");
  const auto most = std::numeric_limits<int>::max();
  set_num_threads(static_cast<int>(integer_of("the count", count, 1, most)));
}

void cap_allocations(nb::handle bytes) {
  const detail::OpScope scope("set_allocation_limit");
  set_allocation_limit(static_cast<std::size_t>(integer_of("the limit", bytes, 0)));
}

}  // namespace

void run_released(const char* op, Launch launch, Device device, detail::FunctionRef<void()> work) {
  std::exception_ptr raised;
  std::exception_ptr failure;
  std::exception_ptr* const outer = std::exchange(raised_by_handler, &raised);
  PyThreadState* const state = PyEval_SaveThread();
  try {
    run_in_scopes(op, launch, device, work);
  } catch (...) {
    failure = std::current_exception();
  }
  take_gil([&] { PyEval_RestoreThread(state); });
  raised_by_handler = outer;
  if (raised) std::rethrow_exception(raised);
  if (failure) std::rethrow_exception(failure);
}

std::vector<Array> call_on(const char* op, Launch launch, const Operands& operands, Kernel work) {
  const detail::OpScope scope(op);
  return call(op, launch, device_of(operands.at(0)),
              [&] { return arrays_of(work(borrowed(operands)), launch.second); });
}

void with_gil(detail::FunctionRef<void()> work) {
  const PyGILState_STATE state = take_gil(PyGILState_Ensure);
  std::exception_ptr failure;
  try {
    const auto scope = detail::OpScope::suspended();
    work();
  } catch (...) {
    failure = std::current_exception();
    if (!failure) {  // not a C++ exception, so the forced unwinding of a daemon thread
      for (;;) pause();
    }
  }
  PyGILState_Release(state);
  if (failure) std::rethrow_exception(failure);
}

void bind_runtime(nb::module_& module) {
  module.def("set_num_threads", &cap_threads, nb::arg("count").none());
  module.def("num_threads", &num_threads);
  module.def("set_allocation_limit", &cap_allocations, nb::arg("limit").none());
  module.def("allocation_limit", &allocation_limit);
  module.def("release_scratch",
             [] { return call("release_scratch", [] { return release_scratch(); }); });
  module.def("cuda_available", &cuda_available);
  module.def("share_openmp_with", &share_openmp_with, nb::arg("library"));
}

}  // namespace spgrad::python
