#pragma once

#include <cstdint>
#include <span>

#include "src/core/host_memory.hpp"
#include "src/core/view.hpp"
#include "src/cpu/simd/sparse_kernels.hpp"

namespace spgrad::detail::cpu {

// The steps that take a group of rows through windows of x; see Note [Windows].
struct WindowSteps {
  HostVector<WindowSlice> slices;
  HostVector<std::int32_t> starts;
  HostVector<std::int8_t> picks;
};

// Plans the rows [first, end), which are at most 256, in slices of `lanes`. They stay in their own
// order or are sorted by length, whichever costs less. Returns false if both take over `max_steps`.
bool plan_windows(WindowSteps& steps, const CsrView& pattern, std::int64_t first, std::int64_t end,
                  std::int64_t lanes, std::int64_t max_steps);

}  // namespace spgrad::detail::cpu
