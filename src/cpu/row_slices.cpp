#include "src/cpu/row_slices.hpp"

#include <algorithm>
#include <array>

#include "src/cpu/kernels.hpp"
#include "src/cpu/scratch.hpp"
#include "src/parallel.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t max_window_rows = 248;  // a row's number, and one more, fit in a byte
constexpr std::int64_t max_piece = 128;

struct Piece {
  std::int64_t first_entry, length;
  std::uint8_t row;
};

}  // namespace

template <class T>
RowSlices<T>::RowSlices(const CsrView& pattern, const T* values) : cols_(pattern.cols) {
  // Enough windows to balance threads.
  const std::int64_t target = std::clamp<std::int64_t>(pattern.nnz / 32, 2048, 16384);
  windows_.push_back({0, 0, 0});
  for (std::int64_t first = 0, end = 0; first < pattern.rows; first = end) {
    do {
      end = std::min(end + RowSlice::height, pattern.rows);
    } while (end < pattern.rows && end - first < max_window_rows &&
             pattern.offsets[end] - pattern.offsets[first] < target);
    add_window(pattern, values, first, end);
  }
  values_.shrink_to_fit();
  narrow_columns_.shrink_to_fit();
  wide_columns_.shrink_to_fit();
}

template <class T>
void RowSlices<T>::add_window(const CsrView& pattern, const T* values, std::int64_t first,
                              std::int64_t end) {
  HostVector<Piece> pieces;
  for (std::int64_t row = first; row < end; ++row) {
    const std::int64_t length = pattern.offsets[row + 1] - pattern.offsets[row];
    const std::int64_t count = ceil_div(length, max_piece);
    for (std::int64_t piece = 0; piece < count; ++piece) {
      const std::int64_t begin = share_begin(length, piece, count);
      pieces.push_back({pattern.offsets[row] + begin, share_begin(length, piece + 1, count) - begin,
                        static_cast<std::uint8_t>(row - first)});
    }
  }
  std::stable_sort(pieces.begin(), pieces.end(),
                   [](const Piece& a, const Piece& b) { return a.length > b.length; });
  pieces.resize(round_up(std::ssize(pieces), RowSlice::height), {0, 0, max_window_rows});

  for (auto lanes = pieces.begin(); lanes != pieces.end(); lanes += RowSlice::height) {
    RowSlice& slice = slices_.emplace_back();
    slice.length = static_cast<std::int32_t>(lanes->length);
    for (int lane = 0; lane < RowSlice::height; ++lane) slice.rows[lane] = lanes[lane].row;
    for (std::int64_t step = 0; step < slice.length; ++step) {
      for (int lane = 0; lane < RowSlice::height; ++lane) {
        const bool is_real = step < lanes[lane].length;
        const std::int64_t entry = lanes[lane].first_entry + step;
        const std::int64_t column = is_real ? pattern.columns[entry] : cols_;
        values_.push_back(is_real ? values[entry] : T{});
        if (cols_ <= UINT16_MAX) {
          narrow_columns_.push_back(static_cast<std::uint16_t>(column));
        } else {
          wide_columns_.push_back(static_cast<std::uint32_t>(column));
        }
      }
    }
  }
  windows_.push_back({end, std::ssize(slices_), std::ssize(values_)});
}

template <class T>
std::int64_t RowSlices<T>::work_before(const Window& window) const {
  return window.first_entry + 2 * window.first_row;
}

template <class T>
void RowSlices<T>::multiply(const Matrices& out, const Matrices& x,
                            const Epilogue& epilogue) const {
  const MicroKernels<T>& kernels = micro_kernels<T>();
  const Scratch padded(cols_ + 1, sizeof(T));
  T* column = padded.data<T>();
  if (is_half(x.dtype)) {
    copy(as_view({padded.data(), DType::float32, 1, cols_, 1, 0, 1, 1}), as_view(x));
  } else {
    kernels.copy({column, 0, 1}, {reinterpret_cast<const T*>(x.data), 0, x.row_stride}, 1, cols_);
  }
  column[cols_] = 0;
  const Staged wide_out(out, dtype_of<T>(), is_half(out.dtype));
  const Matrices& y = wide_out.matrices();

  const std::int64_t work = work_before(windows_.back());
  const int threads = threads_for(static_cast<double>(work));
  const int pieces = pieces_for(static_cast<double>(work), threads);
  parallel_balanced(threads, pieces, [&](int /*thread*/, int part) {
    const auto window_at = [&](std::int64_t share) {
      const std::int64_t before = share_begin(work, share, std::int64_t{threads} * pieces);
      return std::partition_point(windows_.begin(), windows_.end(),
                                  [&](const Window& w) { return work_before(w) < before; });
    };
    for (auto window = window_at(part), end = window_at(part + 1); window != end; ++window) {
      const std::int64_t rows = window[1].first_row - window->first_row;
      const std::int64_t entry = window->first_entry;
      const bool is_narrow = cols_ <= UINT16_MAX;
      std::array<T, max_window_rows + 1> totals{};
      kernels.multiply_slices(
          totals.data(),
          {slices_.data() + window->first_slice, window[1].first_slice - window->first_slice,
           is_narrow ? narrow_columns_.data() + entry : nullptr,
           is_narrow ? nullptr : wide_columns_.data() + entry},
          values_.data() + entry, column);
      if (epilogue)
        kernels.finish({totals.data(), 1}, rows, 1, epilogue.from<T>(window->first_row));
      kernels.copy({&y.at<T>(0, window->first_row, 0), 0, y.row_stride}, {totals.data(), 0, 1}, 1,
                   rows);
    }
  });
  wide_out.store();
}

template class RowSlices<float>;
template class RowSlices<double>;

}  // namespace spgrad::detail::cpu
