// What surrounds every call into the library: the GIL, signals, threads and streams.
#pragma once

#include <nanobind/stl/pair.h>

#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "bindings/python/native/arrays.hpp"
#include "src/core/function_ref.hpp"

namespace spgrad::python {

// Where the host framework wants a call to run: on how many of its threads, where 0 leaves that to
// the library, and on which CUDA stream.
using Launch = std::pair<int, std::uintptr_t>;

void run_released(const char* op, Launch launch, Device device, detail::FunctionRef<void()> work);

// Returns work(), run without the GIL and unrecorded. `op` names its errors. Python's signal
// handlers run meanwhile, and an exception from one ends it.
template <class Work>
auto call(const char* op, Launch launch, Device device, const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  run_released(op, launch, device, [&] { result.emplace(work()); });
  return std::move(result).value();
}

// The same on the CPU, with the library's own threads.
template <class Work>
auto call(const char* op, const Work& work) {
  return call(op, {}, Device::cpu(), work);
}

using Kernel = detail::FunctionRef<std::vector<Tensor>(const std::vector<Tensor>&)>;

// Returns the arrays of work(tensors), for the borrowed operands, on the first one's device.
std::vector<Array> call_on(const char* op, Launch launch, const Operands& operands, Kernel work);

// Runs `work` with the GIL, from any thread.
void with_gil(detail::FunctionRef<void()> work);

}  // namespace spgrad::python
