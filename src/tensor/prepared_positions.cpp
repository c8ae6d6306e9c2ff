#include "src/tensor/prepared_positions.hpp"

#include <algorithm>
#include <functional>

#include "src/core/strides.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

void scatter_along(const Tensor& target, int dim, const Tensor& source, const IndexMap& map,
                   bool accumulate) {
  if (source.numel() == 0) return;
  const std::size_t d = target.shape().size() + dim;
  backend_of(target).scatter(lines_along(view_of(target), d),
                             lines_along(view_of(raw::contiguous(source)), d), map, accumulate);
}

}  // namespace

PreparedPositions::PreparedPositions(std::span<const std::int64_t> positions, std::int64_t range) {
  const bool ascends =
      std::ranges::adjacent_find(positions, std::greater_equal()) == positions.end();
  map_ = IndexMap::from(positions, range, ascends);
}

std::int64_t PreparedPositions::size() const { return map_->size(); }

Tensor PreparedPositions::gather(const Tensor& x, int dim) const {
  return raw::gather(x, x.shape().size() + dim, *map_);
}

void PreparedPositions::write(const Tensor& target, int dim, const Tensor& source) const {
  scatter_along(target, dim, source, *map_, false);
}

void PreparedPositions::add(const Tensor& target, int dim, const Tensor& source) const {
  scatter_along(target, dim, source, *map_, true);
}

std::byte* bytes_of(const Tensor& tensor) { return view_of(tensor).data; }

}  // namespace spgrad::detail
