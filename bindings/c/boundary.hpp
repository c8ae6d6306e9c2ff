// Where exceptions become statuses. Every function of the C API that can fail is one `guarded`.
#pragma once

#include <spgrad/spgrad.h>

#include "src/core/fail.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad::detail::capi {

// The status of the exception being handled, whose message it records without allocating.
spgrad_status record_failure() noexcept;

template <class Body>
spgrad_status guarded(const char* function, const Body& body) noexcept {
  const OpScope scope(function);
  // Whatever a C++ caller's mode, handles get normal memory, which backward can read later.
  const ForcedMode mode(Mode::no_grad);
  try {
    body();
    return SPGRAD_OK;
  } catch (...) {
    return record_failure();
  }
}

}  // namespace spgrad::detail::capi
