#pragma once

#include <spgrad/sparse.hpp>

#include "io/streams/atomic_file.hpp"

namespace spgrad::detail::io {

// What scipy.sparse.save_npz writes, compressed. The values are [nnz], contiguous, on the host.
void write_npz(AtomicFile& file, const SparseParts& matrix);

}  // namespace spgrad::detail::io
