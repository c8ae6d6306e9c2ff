#include "src/cpu/spmm/packed_tiles.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "src/cpu/spmm/row_grouping.hpp"

namespace spgrad::detail::cpu {
namespace {

// So that a block's results transpose into whole cache lines.
constexpr std::int64_t row_group = 16;
// See Note [Long sums].
constexpr std::int64_t max_bands = max_short_sum / 4;

// Larger than those of CSR, which gives each row more partners and each band's x more readers.
std::int64_t entries_per_block(const CsrView& pattern) {
  return std::clamp<std::int64_t>(pattern.nnz / 8, 1024, 65536);
}

// Cuts the rows of one block into bands.
class BandCutter {
 public:
  BandCutter(const CsrView& pattern, std::int64_t first_row, std::int64_t rows, std::int64_t width)
      : columns_(pattern.columns),
        ends_(pattern.offsets + first_row + 1),
        rows_(rows),
        width_(width) {
    std::copy_n(pattern.offsets + first_row, rows, next_.begin());
  }

  bool is_done() const { return band_ > 0 && std::equal(ends_, ends_ + rows_, next_.begin()); }
  std::int64_t first_column() const { return band_ * width_; }

  // The first band has every row, so that it writes all of y.
  std::span<const RowPiece> next_band() {
    std::size_t count = 0;
    for (std::int32_t r = 0; r < rows_; ++r) {
      const std::int64_t begin = next_[r];
      next_[r] = std::min(begin + max_short_sum, ends_[r]);
      if (width_ > 0) {
        next_[r] =
            std::lower_bound(columns_ + begin, columns_ + next_[r], first_column() + width_) -
            columns_;
      }
      if (band_ > 0 && next_[r] == begin) continue;
      pieces_[count++] = {static_cast<std::uint8_t>(r), static_cast<std::int32_t>(next_[r] - begin),
                          begin};
    }
    ++band_;
    return {pieces_.data(), count};
  }

 private:
  const std::int32_t* columns_;
  const std::int64_t* ends_;
  std::int64_t rows_, width_;
  std::int64_t band_ = 0;
  std::array<std::int64_t, RowPartition::max_rows> next_{};
  std::array<RowPiece, RowPartition::max_rows> pieces_{};
};

}  // namespace

template <class S>
bool PackedTiles<S>::can_hold(const CsrView& pattern) {
  return sparse_kernels<T>().packed_tiles != nullptr &&
         longest_row(pattern) <= max_bands * max_short_sum;
}

template <class S>
PackedTiles<S>::PackedTiles(const CsrView& pattern, const S* values, TileLayout layout)
    : partition_(pattern, entries_per_block(pattern), row_group),
      is_narrow_(layout.band_width > 0 && layout.band_width <= UINT8_MAX + 1) {
  std::optional<RowGrouping> grouping;
  if (layout.shares_loads) grouping.emplace(pattern);
  // In a layer every mask has a loop anyway.
  const int min_saving = layout.band_width > 0 ? 0 : 4;
  TileBuilder builder(pattern);
  HostVector<std::uint16_t> places(Tile::height * max_short_sum);
  values_.reserve(pattern.nnz + 1);
  const auto start_band = [&](std::int64_t first_column) {
    bands_.push_back({first_column, std::ssize(tiles_),
                      std::ssize(narrow_columns_) + std::ssize(wide_columns_),
                      std::ssize(values_)});
  };
  for (std::int64_t block = 0; block < partition_.size(); ++block) {
    first_band_.push_back(std::ssize(bands_));
    BandCutter cutter(pattern, partition_.first_row(block), partition_.rows(block),
                      layout.band_width);
    for (bool adds = false; !cutter.is_done(); adds = true) {
      start_band(cutter.first_column());
      const auto add = [&](std::span<const RowPiece> pieces, bool share_columns) {
        std::uint16_t* end = places.data();
        Tile tile = builder.build(pieces, 0, share_columns ? min_saving : INT_MAX, end);
        tile.adds = adds;
        add_tile(pattern, values, tile, pieces, places.data());
      };
      if (grouping) {
        grouping->group(cutter.next_band(), add);
      } else {
        RowGrouping::group_by_length(cutter.next_band(), add);
      }
      max_band_entries_ =
          std::max(max_band_entries_, std::ssize(values_) - bands_.back().first_entry);
    }
  }
  first_band_.push_back(std::ssize(bands_));
  start_band(0);
  values_.push_back(S{});  // see PackedEntries
  if (!is_narrow_) wide_columns_.resize(wide_columns_.size() + prefetch_distance, 0);
  trim(first_band_, bands_, tiles_, narrow_columns_, wide_columns_);
}

template <class S>
void PackedTiles<S>::add_tile(const CsrView& pattern, const S* values, const Tile& tile,
                              std::span<const RowPiece> pieces, const std::uint16_t* places) {
  std::array<std::int64_t, Tile::height> origins{};  // of each row's places among the entries
  for (std::int64_t r = 0, before = 0; r < std::ssize(pieces); before += pieces[r++].length) {
    origins[r] = pieces[r].first_entry - before;
  }
  tiles_.push_back(tile);
  for_each_load(tile, [&](unsigned mask) {
    const std::int64_t column =
        pattern.columns[origins[std::countr_zero(mask)] + *places] - bands_.back().first_column;
    if (is_narrow_) {
      narrow_columns_.push_back(static_cast<std::uint8_t>(column));
    } else {
      wide_columns_.push_back(static_cast<std::uint32_t>(column));
    }
    for (; mask != 0; mask &= mask - 1) {
      values_.push_back(values[origins[std::countr_zero(mask)] + *places++]);
    }
  });
}

template <class S>
std::size_t PackedTiles<S>::bytes() const {
  return bytes_of(first_band_, bands_, tiles_, narrow_columns_, wide_columns_, values_);
}

template <class S>
void PackedTiles<S>::multiply(const BlockProduct<T>& product) const {
  const Band* band = bands_.data() + first_band_[product.block];
  const Band* end = bands_.data() + first_band_[product.block + 1];
  // A later band reads y back.
  Traffic traffic = product.traffic;
  traffic.stream_y = traffic.stream_y && end - band == 1;
  for (; band != end; ++band) {
    const T* values = widened(values_.data() + band->first_entry,
                              band[1].first_entry - band->first_entry, product.scratch);
    const std::span tiles(tiles_.data() + band->first_tile, tiles_.data() + band[1].first_tile);
    const Rows<const T> x{product.x[band->first_column], product.x.stride};
    if (is_narrow_) {
      kernels_.narrow_tiles(product.y, tiles, {narrow_columns_.data() + band->first_load, values},
                            x, product.width, traffic);
    } else {
      kernels_.packed_tiles(product.y, tiles, {wide_columns_.data() + band->first_load, values}, x,
                            product.width, traffic);
    }
  }
}

// Calls body(row, column, value).
template <class S>
template <class Body>
void PackedTiles<S>::for_each_entry(std::int64_t block, const Body& body) const {
  for (std::int64_t b = first_band_[block]; b < first_band_[block + 1]; ++b) {
    Band at = bands_[b];
    for (std::int64_t t = at.first_tile; t < bands_[b + 1].first_tile; ++t) {
      for_each_load(tiles_[t], [&](unsigned mask) {
        const std::int64_t load = at.first_load++;
        const std::int64_t column = is_narrow_ ? narrow_columns_[load] : wide_columns_[load];
        for (; mask != 0; mask &= mask - 1) {
          body(partition_.first_row(block) + tiles_[t].rows[std::countr_zero(mask)],
               at.first_column + column, values_[at.first_entry++]);
        }
      });
    }
  }
}

template <class S>
void PackedTiles<S>::unpack(std::int64_t* offsets, std::int32_t* columns, S* values) const {
  struct Entry {
    std::int64_t row, column;
    S value;
  };
  HostVector<Entry> entries;
  std::int64_t done = 0;
  for (std::int64_t block = 0; block < partition_.size(); ++block) {
    entries.clear();
    for_each_entry(block, [&](std::int64_t row, std::int64_t column, S value) {
      entries.push_back({row, column, value});
    });
    std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.row, e.column); });
    auto entry = entries.begin();
    for (auto row = partition_.first_row(block); row < partition_.first_row(block + 1); ++row) {
      offsets[row] = done;
      for (; entry != entries.end() && entry->row == row; ++entry) {
        columns[done] = static_cast<std::int32_t>(entry->column);
        values[done++] = entry->value;
      }
    }
  }
  offsets[partition_.first_row(partition_.size())] = done;
}

template class PackedTiles<float>;
template class PackedTiles<double>;
template class PackedTiles<Float16>;
template class PackedTiles<BFloat16>;

}  // namespace spgrad::detail::cpu
