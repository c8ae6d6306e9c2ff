#include "src/cpu/spmm/row_grouping.hpp"

#include <algorithm>
#include <bit>

namespace spgrad::detail::cpu {
namespace {

// With fewer, the loops of their masks are mispredicted for more than they save.
constexpr int min_shared_columns = 10;

template <class Set>
void flip(Set& set, std::size_t member) {
  set[member / 64] ^= std::uint64_t{1} << member % 64;
}

template <class Set>
bool has(const Set& set, std::size_t member) {
  return (set[member / 64] >> member % 64 & 1) != 0;
}

}  // namespace

RowGrouping::RowGrouping(const CsrView& pattern)
    : columns_(pattern.columns), holders_(pattern.cols, PieceSet{}) {}

// A free piece scores for each column of `piece` that it has, unless one of `scored` has it too.
void RowGrouping::add_scores(Scores& scores, const RowPiece& piece, const PieceSet& free,
                             const PieceSet& scored) const {
  for (const std::int32_t column : columns_of(piece)) {
    const PieceSet& holders = holders_[column];
    static_assert(std::tuple_size_v<PieceSet> == 2);
    if (((holders[0] & scored[0]) | (holders[1] & scored[1])) != 0) continue;
    for (std::size_t word = 0; word < holders.size(); ++word) {
      for (std::uint64_t rest = holders[word] & free[word]; rest != 0; rest &= rest - 1) {
        ++scores[word * 64 + std::countr_zero(rest)];
      }
    }
  }
}

void RowGrouping::group(std::span<const RowPiece> pieces, AddTile add_tile) {
  std::array<RowPiece, RowPartition::max_rows> loners{};
  std::size_t loner_count = 0;
  PieceSet free{};
  for (std::size_t p = 0; p < pieces.size(); ++p) {
    if (pieces[p].length < min_shared_columns) {
      loners[loner_count++] = pieces[p];
      continue;
    }
    flip(free, p);
    for (const std::int32_t column : columns_of(pieces[p])) flip(holders_[column], p);
  }

  for (std::size_t seed = 0; seed < pieces.size(); ++seed) {
    if (!has(free, seed)) continue;
    std::array<RowPiece, Tile::height> tile{pieces[seed]};
    std::size_t height = 1;
    Scores scores{};
    PieceSet scored{};
    flip(free, seed);
    for (std::size_t last = seed; height < tile.size();) {
      add_scores(scores, pieces[last], free, scored);
      flip(scored, last);
      // By the share of its columns that a piece has in common, or long rows would always win.
      double best = 0;
      for (std::size_t p = seed + 1; p < pieces.size(); ++p) {
        if (scores[p] < min_shared_columns || !has(free, p)) continue;
        const double merit = scores[p] / static_cast<double>(pieces[p].length + tile[0].length);
        if (merit > best) std::tie(best, last) = std::pair(merit, p);
      }
      if (best == 0) break;
      flip(free, last);
      tile[height++] = pieces[last];
    }
    if (height == 1) {
      loners[loner_count++] = tile[0];
    } else {
      add_tile({tile.data(), height}, true);
    }
  }
  for (const RowPiece& piece : pieces) {
    for (const std::int32_t column : columns_of(piece)) holders_[column] = {};
  }
  group_by_length({loners.data(), loner_count}, add_tile);
}

void RowGrouping::group_by_length(std::span<const RowPiece> pieces, AddTile add_tile) {
  std::array<RowPiece, RowPartition::max_rows> sorted{};
  const std::span rest(sorted.begin(), std::ranges::copy(pieces, sorted.begin()).out);
  std::ranges::sort(rest, {}, [](const RowPiece& p) { return std::pair(p.length, p.row); });
  for (std::size_t first = 0; first < rest.size(); first += Tile::height) {
    add_tile(rest.subspan(first, std::min<std::size_t>(Tile::height, rest.size() - first)), false);
  }
}

}  // namespace spgrad::detail::cpu
