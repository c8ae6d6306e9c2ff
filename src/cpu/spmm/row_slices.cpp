#include "src/cpu/spmm/row_slices.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "src/core/parallel.hpp"
#include "src/core/scratch.hpp"
#include "src/cpu/spmm/row_windows.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t max_group_rows = 256;  // a row's number fits in a byte
constexpr std::int64_t max_piece = 128;

constexpr std::int64_t max_row_pieces = max_short_sum / 4;  // see Note [Long sums]

// The time that these take, in gathered entries.
constexpr std::int64_t stencil_step_work = 2;
constexpr std::int64_t slice_work = 8;
constexpr std::int64_t leftover_work = 2;

struct Piece {
  std::int64_t first_entry;
  std::int32_t length;
  std::uint8_t row;
};

// The longest first, and without empty rows.
HostVector<Piece> sorted_pieces(const CsrView& pattern, std::int64_t first, std::int64_t end) {
  const auto for_each_piece = [&](const auto& body) {
    for (std::int64_t row = first; row < end; ++row) {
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

template <class S>
bool RowSlices<S>::can_hold(const CsrView& pattern) {
  return longest_row(pattern) <= max_row_pieces * max_piece;
}

template <class S>
RowSlices<S>::RowSlices(const CsrView& pattern, const S* values, double max_bytes_per_entry)
    : groups_{Group{}} {
  values_.reserve(pattern.nnz);
  const bool is_narrow = pattern.cols <= UINT16_MAX + 1;
  is_narrow ? narrow_columns_.reserve(pattern.nnz) : wide_columns_.reserve(pattern.nnz);
  // Enough groups to balance threads, each with enough rows to sort.
  const std::int64_t target = std::clamp<std::int64_t>(pattern.nnz / 8, 4096, 32768);
  for (std::int64_t first = 0, end = 0; first < pattern.rows; first = end) {
    do {
      end = std::min(end + WindowSlice::max_height, pattern.rows);
    } while (end < pattern.rows && end - first < max_group_rows &&
             pattern.offsets[end] - pattern.offsets[first] < target);
    std::int64_t work = is_narrow ? add_gathered(pattern, values, narrow_columns_, end)
                                  : add_gathered(pattern, values, wide_columns_, end);
    if (kernels_.spmv_windows != nullptr && max_bytes_per_entry > 0) {
      work = replace_by_windows(pattern, values, end, work, max_bytes_per_entry);
    }
    const Group before = groups_.back();
    max_group_values_ = std::max(max_group_values_, std::ssize(values_) - before.first_value);
    groups_.push_back({end, before.work_before + work + (end - first), std::ssize(values_),
                       std::ssize(slices_), std::ssize(narrow_columns_) + std::ssize(wide_columns_),
                       std::ssize(leftover_rows_), std::ssize(window_slices_),
                       std::ssize(starts_)});
  }
  trim(groups_, values_, slices_, narrow_columns_, wide_columns_, leftover_rows_, window_slices_,
       starts_, picks_);
}

template <class S>
std::size_t RowSlices<S>::bytes() const {
  return bytes_of(groups_, values_, slices_, narrow_columns_, wide_columns_, leftover_rows_,
                  window_slices_, starts_, picks_);
}

template <class S>
template <class Column>
std::int64_t RowSlices<S>::add_gathered(const CsrView& pattern, const S* values,
                                        HostVector<Column>& columns, std::int64_t end) {
  constexpr std::int64_t height = RowSlice::height;
  const std::int64_t first = groups_.back().first_row;
  HostVector<Piece> pieces = sorted_pieces(pattern, first, end);
  const std::int64_t count = pattern.offsets[end] - pattern.offsets[first];
  const std::int64_t first_column = std::ssize(columns);
  columns.resize(first_column + count);
  values_.resize(values_.size() + count);
  Column* next_column = columns.data() + first_column;
  S* next_value = values_.data() + values_.size() - count;
  const auto take = [&](Piece& piece) {
    *next_column++ = static_cast<Column>(pattern.columns[piece.first_entry]);
    *next_value++ = values[piece.first_entry++];
    --piece.length;
  };

  std::int64_t work = 0;
  for (Piece* lanes = pieces.data(); pieces.data() + pieces.size() - lanes >= height;
       lanes += height) {
    RowSlice& slice = slices_.emplace_back();
    slice.length = lanes[height - 1].length;
    slice.is_stencil = is_stencil(pattern, lanes, slice.length);
    for (int lane = 0; lane < height; ++lane) slice.rows[lane] = lanes[lane].row;
    const std::int64_t length = slice.length;
    const std::int64_t column_lanes = slice.is_stencil ? 1 : height;
    for (int lane = 0; lane < height; ++lane) {
      const std::int64_t entry = lanes[lane].first_entry;
      for (std::int64_t step = 0; step < length; ++step) {
        next_value[step * height + lane] = values[entry + step];
      }
      for (std::int64_t step = 0; lane < column_lanes && step < length; ++step) {
        next_column[step * column_lanes + lane] =
            static_cast<Column>(pattern.columns[entry + step]);
      }
      lanes[lane].first_entry += length;
      lanes[lane].length -= slice.length;
    }
    next_column += length * column_lanes;
    next_value += length * height;
    work += slice.is_stencil ? stencil_step_work * (slice.length + 1)
                             : height * slice.length + slice_work;
  }
  // One from each piece in turn, so that an addition seldom waits for the one before it.
  while (std::erase_if(pieces, [](const Piece& piece) { return piece.length == 0; }),
         !pieces.empty()) {
    for (Piece& piece : pieces) {
      leftover_rows_.push_back(piece.row);
      take(piece);
    }
    work += leftover_work * std::ssize(pieces);
  }
  columns.resize(next_column - columns.data());
  return work;
}

template <class S>
std::int64_t RowSlices<S>::replace_by_windows(const CsrView& pattern, const S* values,
                                              std::int64_t end, std::int64_t work,
                                              double max_bytes_per_entry) {
  const Group& group = groups_.back();
  const auto entries = static_cast<double>(pattern.offsets[end] - pattern.offsets[group.first_row]);
  const auto step_bytes =
      static_cast<double>(kernels_.lanes * (sizeof(S) + 1) + sizeof(std::int32_t));
  const double step_cost = kernels_.window_step_cost;
  const double max_steps =
      std::min(static_cast<double>(work) / step_cost, entries * max_bytes_per_entry / step_bytes);
  WindowSteps steps;
  if (!plan_windows(steps, pattern, group.first_row, end, kernels_.lanes,
                    static_cast<std::int64_t>(max_steps))) {
    return work;
  }
  values_.resize(group.first_value);
  slices_.resize(group.first_slice);
  leftover_rows_.resize(group.first_leftover);
  narrow_columns_.resize(narrow_columns_.empty() ? 0 : group.first_column);
  wide_columns_.resize(wide_columns_.empty() ? 0 : group.first_column);

  values_.resize(group.first_value + steps.picks.size());
  std::array<std::int64_t, max_group_rows> next{};  // each row's entry
  std::copy(pattern.offsets + group.first_row, pattern.offsets + end, next.begin());
  S* out = values_.data() + group.first_value;
  const std::int8_t* picks = steps.picks.data();
  const S zero{};
  for (const WindowSlice& slice : steps.slices) {
    const std::int64_t count = slice.steps * kernels_.lanes;
    for (std::int64_t lane = 0; lane < kernels_.lanes; ++lane) {
      const S* value = values + next[slice.rows[lane]];
      for (std::int64_t at = lane; at < count; at += kernels_.lanes) {
        out[at] = *(picks[at] < 0 ? &zero : value);
        value += picks[at] < 0 ? 0 : 1;
      }
      next[slice.rows[lane]] = value - values;
    }
    out += count;
    picks += count;
  }
  window_slices_.insert(window_slices_.end(), steps.slices.begin(), steps.slices.end());
  starts_.insert(starts_.end(), steps.starts.begin(), steps.starts.end());
  picks_.insert(picks_.end(), steps.picks.begin(), steps.picks.end());
  return static_cast<std::int64_t>(static_cast<double>(steps.starts.size()) * step_cost);
}

template <class S>
void RowSlices<S>::multiply(const Group* group, const T* x, T* totals, T* scratch) const {
  const Group& at = group[0];
  const Group& next = group[1];
  const S* values = values_.data() + at.first_value;
  const auto range = [](const auto& array, std::int64_t begin, std::int64_t end) {
    return std::span(array.data() + begin, array.data() + end);
  };
  if (next.first_step > at.first_step) {
    return kernels_.spmv_windows(
        totals,
        {range(window_slices_, at.first_window_slice, next.first_window_slice),
         starts_.data() + at.first_step, picks_.data() + at.first_step * kernels_.lanes},
        values, dtype_of<S>(), x);
  }
  const bool is_narrow = wide_columns_.empty();
  kernels_.spmv(totals,
                {range(slices_, at.first_slice, next.first_slice),
                 range(leftover_rows_, at.first_leftover, next.first_leftover),
                 is_narrow ? narrow_columns_.data() + at.first_column : nullptr,
                 is_narrow ? nullptr : wide_columns_.data() + at.first_column},
                widened(values, next.first_value - at.first_value, scratch), x);
}

template <class S>
void RowSlices<S>::spmv(const T* x, FunctionRef<void(const Result&)> receive) const {
  const std::int64_t work = groups_.back().work_before;
  const int threads = threads_for(static_cast<double>(work));
  const int pieces = pieces_for(static_cast<double>(work), threads);
  const auto group_at = [&](std::int64_t share) {
    const std::int64_t before = share_begin(work, share, std::int64_t{threads} * pieces);
    return &*std::ranges::lower_bound(groups_, before, {}, &Group::work_before);
  };
  const std::int64_t scratch_size = is_half_v<S> ? round_up(max_group_values_, 16) : 0;
  const Scratch scratch(scratch_size * threads, sizeof(T));
  parallel_balanced(threads, pieces, [&](int thread, int part) {
    alignas(64) std::array<T, max_group_rows> totals;
    for (const Group *at = group_at(part), *end = group_at(part + 1); at != end; ++at) {
      const std::int64_t rows = at[1].first_row - at->first_row;
      std::fill_n(totals.data(), round_up(rows, WindowSlice::max_height), T{});
      multiply(at, x, totals.data(), scratch.data<T>() + thread * scratch_size);
      receive({at - groups_.data(), at->first_row, rows, totals.data()});
    }
  });
}

template class RowSlices<float>;
template class RowSlices<double>;
template class RowSlices<Float16>;
template class RowSlices<BFloat16>;

}  // namespace spgrad::detail::cpu
