#include "src/cpu/spmm/placed_tiles.hpp"

#include <algorithm>

#include "src/cpu/spmm/tile_builder.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr double cycles_per_entry = 4;
constexpr int min_saving = 3;

// Calls body(first row, height) for each tile of the rows [begin, end). A tile ends early where
// three rows follow that look alike, so that the tiles stay in step with a mesh's nodes.
template <class Body>
void for_each_tile(const CsrView& pattern, std::int64_t begin, std::int64_t end, const Body& body) {
  const std::int64_t* offsets = pattern.offsets;
  for (std::int64_t row = begin; row < end; ++row) {
    if (offsets[row + 1] - offsets[row] > max_short_sum) return;
  }
  const auto starts_node = [&](std::int64_t row) {
    if (row + Tile::height > end) return false;
    const std::int64_t length = offsets[row + 1] - offsets[row];
    const std::int32_t* columns = pattern.columns + offsets[row];
    return length > 0 && offsets[row + 2] - offsets[row + 1] == length &&
           offsets[row + 3] - offsets[row + 2] == length && columns[0] == columns[length] &&
           columns[0] == columns[2 * length];
  };
  for (std::int64_t row = begin, height = 0; row < end; row += height) {
    height = std::min<std::int64_t>(Tile::height, end - row);
    if (!starts_node(row)) height = starts_node(row + 1) ? 1 : starts_node(row + 2) ? 2 : height;
    body(row, height);
  }
}

// How many columns all the pieces begin with, if those are enough to repay a loop.
int common_columns(const CsrView& pattern, std::span<const RowPiece> pieces) {
  const std::int32_t* first = pattern.columns + pieces[0].first_entry;
  const std::int32_t* end = first + std::ranges::min(pieces, {}, &RowPiece::length).length;
  for (const RowPiece& piece : pieces.subspan(1)) {
    const std::int32_t* other = pattern.columns + piece.first_entry;
    if (!std::equal(first, end, other)) end = std::mismatch(first, end, other).first;
  }
  const auto common = static_cast<int>(end - first);
  return 2 * common >= pieces[0].length ? common : 0;
}

}  // namespace

PlacedTiles::PlacedTiles(const CsrView& pattern, const RowPartition& partition)
    : first_tile_(partition.size() + 1, 0), places_(pattern.nnz) {
  for (std::int64_t block = 0; block < partition.size(); ++block) {
    first_tile_[block + 1] = first_tile_[block];
    for_each_tile(pattern, partition.first_row(block), partition.first_row(block + 1),
                  [&](std::int64_t, std::int64_t) { ++first_tile_[block + 1]; });
  }
  tiles_.resize(first_tile_.back());

  const auto build = [&](std::int64_t /*pass*/, std::int64_t first, std::int64_t last) {
    TileBuilder builder(pattern);
    for (std::int64_t block = first; block < last; ++block) {
      const std::int64_t top = partition.first_row(block);
      Tile* tile = tiles_.data() + first_tile_[block];
      std::uint16_t* places = places_.data() + pattern.offsets[top];
      const auto add_tile = [&](std::int64_t row, std::int64_t height) {
        std::array<RowPiece, Tile::height> pieces{};
        for (std::int64_t r = 0; r < height; ++r) {
          const std::int64_t* at = pattern.offsets + row + r;
          pieces[r] = {static_cast<std::uint8_t>(row + r - top),
                       static_cast<std::int32_t>(at[1] - at[0]), at[0]};
        }
        const std::span<const RowPiece> rows(pieces.data(), height);
        *tile++ = builder.build(rows, common_columns(pattern, rows), min_saving, places);
      };
      for_each_tile(pattern, top, partition.first_row(block + 1), add_tile);
    }
  };
  const int threads = threads_for(cycles_per_entry * static_cast<double>(pattern.nnz));
  parallel(threads, [&](int part) { partition.for_each_run(1, part, threads, build); });
}

}  // namespace spgrad::detail::cpu
