#pragma once

#include "src/core/index_map.hpp"
#include "src/cpu/spmm/long_sums.hpp"
#include "src/cpu/spmm/product.hpp"
#include "src/cpu/spmm/row_blocks.hpp"

namespace spgrad::detail::cpu {

// The places of a map in 32 bits, or null if they don't fit.
inline const std::uint32_t* narrow_places(const IndexMap& order) {
  const std::uint32_t* narrow = nullptr;
  order.visit([&]<class Place>(const Place* places) {
    if constexpr (std::is_same_v<Place, std::uint32_t>) narrow = places;
  });
  return narrow;
}

// A pattern and its values. Values of a half type, or in another order, are
// brought into shape a block at a time, so their copy never leaves the cache.
template <class T>
class CsrFormat final : public BlockFormat<T> {
 public:
  // Each item's values are contiguous. `order` is null, or has each entry's place among them; they
  // are then of no half type.
  CsrFormat(Format format, const CsrView& pattern, const Matrices& values, const IndexMap* order)
      : pattern_(pattern),
        blocks_(RowBlocks::of(pattern)),
        tiles_(format == Format::tiles && kernels_.placed_tiles != nullptr ? &blocks_.tiles(pattern)
                                                                           : nullptr),
        values_(values),
        order_(order) {}

  const RowPartition& partition() const override { return blocks_.partition(); }
  std::int64_t scratch_size() const override {
    return order_ != nullptr || is_half(values_.dtype) ? partition().max_entries() : 0;
  }

  void multiply(const BlockProduct<T>& p) const override {
    const RowBlock block = blocks_.block(pattern_, p.block);
    if (const std::uint32_t* places = places_for_kernel(p)) {
      return kernels_.spmm_permuted(p.y, block, {&values_.at<T>(p.item, 0, 0), places}, p.x,
                                    p.width, p.traffic);
    }
    const T* values = values_of(p.item, block, p.scratch);
    if (tiles_ != nullptr && !blocks_.has_long_rows(p.block)) {
      return kernels_.placed_tiles(p.y, tiles_->of_block(p.block), tiles_->entries(block, values),
                                   p.x, p.width, p.traffic);
    }
    row_kernel(p.block)(p.y, block, values, p.x, p.width, p.traffic);
  }

  // For the block, or any part of it.
  auto row_kernel(std::int64_t block) const {
    return has_wider_total_v<T> && blocks_.has_long_rows(block) ? spmm_any_rows<T> : kernels_.spmm;
  }

  const T* values_of(std::int64_t item, const RowBlock& block, T* scratch) const {
    const std::int64_t first = block.offsets[0];
    const std::int64_t count = block.entries();
    if constexpr (std::is_same_v<T, float>) {
      if (values_.dtype == DType::float16) {
        return widened(&values_.at<Float16>(item, 0, 0) + first, count, scratch);
      }
      if (values_.dtype == DType::bfloat16) {
        return widened(&values_.at<BFloat16>(item, 0, 0) + first, count, scratch);
      }
    }
    const T* values = &values_.at<T>(item, 0, 0);
    if (order_ == nullptr) return values + first;
    order_->visit([&](const auto* places) {
#pragma GCC unroll 8
      for (std::int64_t e = 0; e < count; ++e) scratch[e] = values[places[first + e]];
    });
    return scratch;
  }

 private:
  // Null unless the kernel fetches permuted values itself.
  const std::uint32_t* places_for_kernel(const BlockProduct<T>& p) const {
    const bool fetches = order_ != nullptr && kernels_.spmm_permuted != nullptr &&
                         tiles_ == nullptr && !blocks_.has_long_rows(p.block) && p.width > 1 &&
                         p.width * std::int64_t{sizeof(T)} <= max_permuted_row_bytes;
    return fetches ? narrow_places(*order_) : nullptr;
  }

  const SparseKernels<T>& kernels_ = sparse_kernels<T>();
  const CsrView& pattern_;
  const RowBlocks& blocks_;
  const PlacedTiles* tiles_;
  const Matrices& values_;
  const IndexMap* order_;
};

// Runs a product that has entries and results, by rows or tiles. See CsrFormat for its values.
void run_strategy(const Strategy& strategy, const SpmmProblem& problem,
                  const IndexMap* order = nullptr);

}  // namespace spgrad::detail::cpu
