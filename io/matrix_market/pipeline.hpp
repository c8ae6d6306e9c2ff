#pragma once

#include "src/core/function_ref.hpp"

namespace spgrad::detail::io {

// Takes items through three stages, on up to `threads` threads. An item stays on one thread, and so
// in its cache; each stage is given that thread's number, to find the item by.
//   take:   one thread at a time; false when no item is left
//   work:   all threads at once
//   commit: one at a time, in the order of taking, and also for an item whose work threw
// It throws what a serial loop would: the first exception of the earliest item that has one, except
// that a commit's comes before that of its work. No stage may be parallel itself.
void run_pipeline(int threads, FunctionRef<bool(int)> take, FunctionRef<void(int)> work,
                  FunctionRef<void(int)> commit);

}  // namespace spgrad::detail::io
