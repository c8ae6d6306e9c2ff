#include "src/cpu/spmm/tile_builder.hpp"

#include <algorithm>
#include <functional>

namespace spgrad::detail::cpu {

namespace {

// A row is in four masks, which the other two rows tell apart.
constexpr unsigned list_index(unsigned mask, int row) {
  return row == 0 ? mask >> 1 : row == 1 ? (mask & 1) | (mask >> 1 & 2) : mask & 3;
}

}  // namespace

TileBuilder::TileBuilder(const CsrView& pattern)
    : columns_(pattern.columns), masks_(pattern.cols, 0), lists_(stride * 4 * Tile::height) {}

template <int row>
void TileBuilder::sort_by_mask(std::span<const std::int32_t> columns, int place, Lists& lists) {
  const std::uint8_t* masks = masks_.data();
  std::uint16_t* memory = lists_.data() + stride * 4 * row;
  // The four counts share a register, where adding to one doesn't wait for a store.
  std::uint64_t counts = 0;
  for (const std::int32_t column : columns) {
    const unsigned index = list_index(masks[column], row);
    memory[index * stride + (counts >> 16 * index & UINT16_MAX)] =
        static_cast<std::uint16_t>(place++);
    counts += std::uint64_t{1} << 16 * index;
  }
  for (unsigned mask = 0; mask < Tile::masks; ++mask) {
    if ((mask >> row & 1) == 0) continue;
    const unsigned index = list_index(mask, row);
    lists[row][mask] = {memory + index * stride,
                        static_cast<int>(counts >> 16 * index & UINT16_MAX)};
  }
}

Tile TileBuilder::build(std::span<const RowPiece> pieces, int common, int min_saving,
                        std::uint16_t*& places) {
  constexpr int height = Tile::height;
  Tile tile{.common = static_cast<std::uint16_t>(common), .is_even = true};
  tile.rows.fill(pieces[0].row);
  std::array<std::span<const std::int32_t>, height> rest{};
  std::array<int, height> first_place{};
  for (int r = 0, before = 0; r < std::ssize(pieces); before += pieces[r++].length) {
    tile.rows[r] = pieces[r].row;
    rest[r] = std::span(columns_ + pieces[r].first_entry, pieces[r].length).subspan(common);
    first_place[r] = before + common;
  }
  if (rest[0].empty() && rest[1].empty() && rest[2].empty()) return tile;

  // Marking the columns takes no branches, where merging the rows would mispredict most of its own.
  std::uint8_t* masks = masks_.data();
  for (const std::int32_t column : rest[0]) masks[column] = 1;
  for (const std::int32_t column : rest[1]) masks[column] |= 2;
  for (const std::int32_t column : rest[2]) masks[column] |= 4;
  Lists lists;
  sort_by_mask<0>(rest[0], first_place[0], lists);
  sort_by_mask<1>(rest[1], first_place[1], lists);
  sort_by_mask<2>(rest[2], first_place[2], lists);
  for (const auto columns : rest) {
    for (const std::int32_t column : columns) masks[column] = 0;
  }

  for (const unsigned mask : {3U, 5U, 6U, 7U}) {
    const int count = lists[(mask & 1) != 0 ? 0 : 1][mask].count;
    const int saving = mask == 7 ? 2 * count : count;
    if (saving >= min_saving) tile.steps[mask] = static_cast<std::uint16_t>(count);
    for (int r = 0; r < height && count > tile.steps[mask]; ++r) {
      if ((mask >> r & 1) == 0) continue;
      List& unshared = lists[r][1 << r];
      std::copy_n(lists[r][mask].places, count, unshared.places + unshared.count);
      unshared.count += count;
    }
  }
  const int turns = std::min({lists[0][1].count, lists[1][2].count, lists[2][4].count});
  tile.steps[0] = static_cast<std::uint16_t>(turns);
  for (int r = 0; r < height; ++r) {
    tile.steps[1 << r] = static_cast<std::uint16_t>(lists[r][1 << r].count - turns);
  }
  tile.is_even = std::all_of(tile.steps.begin() + 1, tile.steps.end(), std::logical_not());

  std::uint16_t* out = places;
  const auto interleave = [&](int count, auto&... from) {
    for (int k = 0; k < count; ++k) ((*out++ = *from.places++), ...);
  };
  interleave(turns, lists[0][1], lists[1][2], lists[2][4]);
  interleave(tile.steps[1], lists[0][1]);
  interleave(tile.steps[2], lists[1][2]);
  interleave(tile.steps[3], lists[0][3], lists[1][3]);
  interleave(tile.steps[4], lists[2][4]);
  interleave(tile.steps[5], lists[0][5], lists[2][5]);
  interleave(tile.steps[6], lists[1][6], lists[2][6]);
  interleave(tile.steps[7], lists[0][7], lists[1][7], lists[2][7]);
  places = out;
  return tile;
}

}  // namespace spgrad::detail::cpu
