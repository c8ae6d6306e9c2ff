#include "src/cpu/spmm/row_slices.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "src/core/parallel.hpp"
#include "src/cpu/spmm/long_sums.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t max_window_rows = 256;  // a row's number fits in a byte
constexpr std::int64_t max_piece = 128;

// A row of more pieces than this stays out of the slices; see Note [Long sums].
constexpr std::int64_t max_row_pieces = max_short_sum / 4;

bool is_too_long(const CsrView& pattern, std::int64_t row) {
  return pattern.offsets[row + 1] - pattern.offsets[row] > max_row_pieces * max_piece;
}

struct Piece {
  std::int64_t first_entry;
  std::int32_t length;
  std::uint8_t row;
};

// The longest first, and without empty rows.
HostVector<Piece> sorted_pieces(const CsrView& pattern, std::int64_t first, std::int64_t end) {
  const auto for_each_piece = [&](const auto& body) {
    for (std::int64_t row = first; row < end; ++row) {
      if (is_too_long(pattern, row)) continue;
      std::int64_t entry = pattern.offsets[row];
      for (std::int64_t left = ceil_div(pattern.offsets[row + 1] - entry, max_piece); left > 0;
           --left) {
        std::int64_t length = pattern.offsets[row + 1] - entry;
        if (left > 1) length /= left;
        body(Piece{entry, static_cast<std::int32_t>(length),
                   static_cast<std::uint8_t>(row - first)});
        entry += length;
      }
    }
  };
  std::array<std::int64_t, max_piece + 1> places{};
  for_each_piece([&](const Piece& piece) { ++places[max_piece - piece.length + 1]; });
  std::partial_sum(places.begin(), places.end(), places.begin());
  HostVector<Piece> pieces(places.back());
  for_each_piece([&](const Piece& piece) { pieces[places[max_piece - piece.length]++] = piece; });
  return pieces;
}

bool is_stencil(const CsrView& pattern, const Piece* lanes, std::int64_t length) {
  const std::int32_t* first = pattern.columns + lanes[0].first_entry;
  for (int lane = 1; lane < RowSlice::height; ++lane) {
    const auto follows = [&](std::int32_t base, std::int32_t column) {
      return column - lane == base;
    };
    if (lanes[lane].row != lanes[0].row + lane ||
        !std::equal(first, first + length, pattern.columns + lanes[lane].first_entry, follows)) {
      return false;
    }
  }
  return true;
}

}  // namespace

template <class T>
RowSlices<T>::RowSlices(const CsrView& pattern, const T* values)
    : pattern_(pattern), source_values_(values), windows_{Window{}}, values_(pattern.nnz) {
  for (std::int64_t row = 0; row < pattern.rows; ++row) {
    if (is_too_long(pattern, row)) long_rows_.push_back(row);
  }
  const bool is_narrow = pattern.cols <= UINT16_MAX + 1;
  narrow_columns_.resize(is_narrow ? pattern.nnz : 0);
  wide_columns_.resize(is_narrow ? 0 : pattern.nnz);
  // Enough windows to balance threads.
  const std::int64_t target = std::clamp<std::int64_t>(pattern.nnz / 16, 4096, 16384);
  for (std::int64_t first = 0, end = 0; first < pattern.rows; first = end) {
    do {
      end = std::min(end + RowSlice::height, pattern.rows);
    } while (end < pattern.rows && end - first < max_window_rows &&
             pattern.offsets[end] - pattern.offsets[first] < target);
    if (is_narrow) {
      add_window(pattern, values, narrow_columns_.data(), end);
    } else {
      add_window(pattern, values, wide_columns_.data(), end);
    }
  }
}

template <class T>
template <class Column>
void RowSlices<T>::add_window(const CsrView& pattern, const T* values, Column* columns,
                              std::int64_t end) {
  constexpr std::int64_t height = RowSlice::height;
  HostVector<Piece> pieces = sorted_pieces(pattern, windows_.back().first_row, end);
  std::int64_t entry = windows_.back().first_entry;
  const auto take = [&](Piece& piece) {
    columns[entry] = static_cast<Column>(pattern.columns[piece.first_entry]);
    values_[entry++] = values[piece.first_entry++];
    --piece.length;
  };

  for (Piece* lanes = pieces.data(); pieces.data() + pieces.size() - lanes >= height;
       lanes += height) {
    RowSlice& slice = slices_.emplace_back();
    slice.length = lanes[height - 1].length;
    slice.is_stencil = is_stencil(pattern, lanes, slice.length);
    for (int lane = 0; lane < height; ++lane) slice.rows[lane] = lanes[lane].row;
    for (std::int32_t step = 0; step < slice.length; ++step) std::for_each_n(lanes, height, take);
  }
  // One from each piece in turn, so that an addition seldom waits for the one before it.
  while (std::erase_if(pieces, [](const Piece& piece) { return piece.length == 0; }),
         !pieces.empty()) {
    for (Piece& piece : pieces) {
      leftover_rows_.push_back(piece.row);
      take(piece);
    }
  }
  windows_.push_back({end, std::ssize(slices_), entry, std::ssize(leftover_rows_)});
}

template <class T>
void RowSlices<T>::spmv(const T* x, FunctionRef<void(const Result&)> receive) const {
  const MicroKernels<T>& kernels = micro_kernels<T>();
  const std::int64_t work = windows_.back().work_before();
  const int threads = threads_for(static_cast<double>(work));
  const int pieces = pieces_for(static_cast<double>(work), threads);
  const auto window_at = [&](std::int64_t share) {
    const std::int64_t before = share_begin(work, share, std::int64_t{threads} * pieces);
    return std::partition_point(windows_.begin(), windows_.end(),
                                [&](const Window& w) { return w.work_before() < before; });
  };
  parallel_balanced(threads, pieces, [&](int /*thread*/, int part) {
    alignas(64) std::array<T, max_window_rows> totals;
    for (auto at = window_at(part), end = window_at(part + 1); at != end; ++at) {
      const std::int64_t rows = at[1].first_row - at->first_row;
      std::fill_n(totals.data(), rows, T{});
      const SliceRun run{{slices_.data() + at->first_slice, slices_.data() + at[1].first_slice},
                         {leftover_rows_.data() + at->first_leftover,
                          leftover_rows_.data() + at[1].first_leftover},
                         wide_columns_.empty() ? narrow_columns_.data() + at->first_entry : nullptr,
                         wide_columns_.empty() ? nullptr : wide_columns_.data() + at->first_entry};
      kernels.spmv(totals.data(), run, values_.data() + at->first_entry, x);
      for (auto row = std::ranges::lower_bound(long_rows_, at->first_row);
           row != long_rows_.end() && *row < at[1].first_row; ++row) {
        spmm_long_row<T>(&totals[*row - at->first_row], pattern_.offsets[*row],
                         pattern_.offsets[*row + 1], pattern_.columns, source_values_, {x, 1}, 1);
      }
      receive({at - windows_.begin(), at->first_row, rows, totals.data()});
    }
  });
}

template class RowSlices<float>;
template class RowSlices<double>;

}  // namespace spgrad::detail::cpu
