#pragma once

#include <spgrad/state_dict.hpp>

#include "io/streams/atomic_file.hpp"

namespace spgrad::detail::io {

// It holds a host copy of at most one tensor at a time.
void write_state(AtomicFile& file, const StateDict& state);

}  // namespace spgrad::detail::io
