// Writes Matrix Market text, always as `general`, with the fewest digits that read back the same.
#pragma once

#include <spgrad/sparse.hpp>

#include "io/streams/text_sink.hpp"

namespace spgrad::detail::io {

// Both take contiguous host tensors.

// An `array`. A 1-D tensor is one column.
void write_mtx(TextSink& out, const Tensor& dense);
// A `coordinate` file, in the entries' order. The values are [nnz].
void write_mtx(TextSink& out, const SparseParts& matrix);

}  // namespace spgrad::detail::io
