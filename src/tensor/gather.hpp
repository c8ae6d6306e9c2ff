#pragma once

#include <spgrad/device.hpp>

#include "src/core/index_map.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail {

// out[j] = x[map[j]] along `dim`, for a contiguous `out`. Its cost follows `out`, not `x`.
void gather_into(Device device, const View& out, const View& x, std::size_t dim,
                 const IndexMap& map);

}  // namespace spgrad::detail
