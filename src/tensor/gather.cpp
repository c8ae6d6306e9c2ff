#include "src/tensor/gather.hpp"

#include "src/backend/temporary.hpp"
#include "src/core/strides.hpp"

namespace spgrad::detail {

void gather_into(Device device, const View& out, const View& x, std::size_t dim,
                 const IndexMap& map) {
  const Backend& backend = backend_for(device);
  const Lines lines = lines_along(out, dim);
  if (is_contiguous(x)) return backend.gather(lines, lines_along(x, dim).as_matrices(), map);

  // Where much of x is read, putting it in order first is quicker than strided reads.
  const Shape shape{lines.outer, x.shape[dim], lines.inner};
  const auto strides = map.size() < x.shape[dim] ? reshaped_strides(x, shape) : std::nullopt;
  if (!strides) {
    const Temporary ordered(x, x.dtype, device);
    return backend.gather(lines, lines_along(ordered.view(), dim).as_matrices(), map);
  }
  backend.gather(
      lines,
      {x.data, x.dtype, shape[0], shape[1], shape[2], (*strides)[0], (*strides)[1], (*strides)[2]},
      map);
}

}  // namespace spgrad::detail
