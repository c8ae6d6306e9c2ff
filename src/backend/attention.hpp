#pragma once

#include "src/core/view.hpp"

namespace spgrad::detail {

// out = softmax(scale × q kᵀ, over each row's entries) v, in float32 or float64. An empty row gives
// zeros. The operands' batches broadcast to that of `out`, which is contiguous.
struct Attention {
  const View& out;  // [..., rows, e]
  CsrView pattern;
  const View& q;  // [..., rows, d]
  const View& k;  // [..., cols, d]
  const View& v;  // [..., cols, e]
  double scale;
};

}  // namespace spgrad::detail
