// Kernels that normalise or search the rows of a sparse matrix: softmax, and a product's extremes.
#include <algorithm>
#include <array>

#include "src/backend/per_line.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/dense/in_math_type.hpp"
#include "src/cpu/spmm/row_blocks.hpp"

namespace spgrad::detail::cpu {
namespace {

// Rows [first, last) of one item, whose entries start at `out` and `x`. Short rows would leave
// vectors half empty, so the exponential is taken across all of them at once.
template <class T>
void softmax_rows(T* out, const T* x, const CsrView& pattern, std::int64_t first, std::int64_t last,
                  bool logarithm) {
  const std::int64_t* offsets = pattern.offsets;
  const auto for_each_row = [&](auto body) {
    for (std::int64_t r = first; r < last; ++r) {
      const std::int64_t start = offsets[r] - offsets[first];
      body(out + start, x + start, offsets[r + 1] - offsets[r]);
    }
  };
  const VectorFunction<T> exp = micro_kernels<T>().function(Op::exp);
  if (exp == nullptr) {
    return for_each_row(
        [&](T* y, const T* in, std::int64_t length) { softmax_line(y, in, length, logarithm); });
  }
  const auto shift = [](T* y, const T* in, std::int64_t length, T lower) {
    const T top = largest(in, length);
    for (std::int64_t j = 0; j < length; ++j) y[j] = in[j] - top - lower;
  };
  for_each_row([&](T* y, const T* in, std::int64_t length) { shift(y, in, length, 0); });
  exp(out, out, offsets[last] - offsets[first]);
  for_each_row([&](T* y, const T* in, std::int64_t length) {
    double total = 0;
    for (std::int64_t j = 0; j < length; ++j) total += y[j];
    if (logarithm) return shift(y, in, length, static_cast<T>(std::log(total)));
    for (std::int64_t j = 0; j < length; ++j) y[j] /= static_cast<T>(total);
  });
}

// Calls body(item, first row, end row) for every block of every item, in parallel.
void for_each_block(const CsrView& pattern, std::int64_t items, double cost_per_entry,
                    FunctionRef<void(std::int64_t, std::int64_t, std::int64_t)> body) {
  if (items == 0 || pattern.rows == 0) return;
  const RowPartition& blocks = RowBlocks::of(pattern).partition();
  blocks.for_each_block(items, cost_per_entry, [&](std::int64_t item, std::int64_t block) {
    body(item, blocks.first_row(block), blocks.first_row(block + 1));
  });
}

// A strip of columns at a time, so that x is read along its rows.
template <class T>
void extreme_row(const Extremes& out, const CsrView& pattern, const Matrices& values,
                 const Matrices& x, std::int64_t item, std::int64_t row) {
  constexpr std::int64_t strip = 64;
  std::array<Math<T>, strip> best;
  std::array<std::int64_t, strip> winner;
  const std::int64_t first = pattern.offsets[row];
  for (std::int64_t left = 0; left < x.cols; left += strip) {
    const std::int64_t width = std::min(strip, x.cols - left);
    std::fill_n(best.begin(), width, Math<T>{});
    std::fill_n(winner.begin(), width, -1);
    for (std::int64_t e = first; e < pattern.offsets[row + 1]; ++e) {
      const Math<T> value = widen(values.at<T>(item, 0, e));
      const T* in = &x.at<T>(item, pattern.columns[e], left);
      for (std::int64_t c = 0; c < width; ++c) {
        const Math<T> term = value * widen(in[c * x.col_stride]);
        const bool wins = e == first || math::beats(term, best[c], out.minimum);
        best[c] = wins ? term : best[c];
        winner[c] = wins ? e : winner[c];
      }
    }
    for (std::int64_t c = 0; c < width; ++c) {
      out.values.at<T>(item, row, left + c) = narrow<T>(best[c]);
      out.entries.at<Int64>(item, row, left + c) = {winner[c]};
    }
  }
}

}  // namespace

void sparse_softmax(const Lines& out, const Lines& x, const CsrView& rows, bool logarithm) {
  constexpr double cost_per_entry = 6;
  visit_dtype_where<is_real_floating>(x.dtype, [&]<class S>(S) {
    for_each_block(
        rows, x.outer, cost_per_entry, [&](std::int64_t o, std::int64_t first, std::int64_t last) {
          const std::int64_t start = rows.offsets[first];
          in_math_type(
              &out.at<S>(o, start, 0), &x.at<S>(o, start, 0), rows.offsets[last] - start,
              [&](auto* y, const auto* in) { softmax_rows(y, in, rows, first, last, logarithm); });
        });
  });
}

void CpuBackend::spmm_extreme(const Extremes& out, const CsrView& pattern, const Matrices& values,
                              const Matrices& x) const {
  visit_dtype_where<is_ordered>(x.dtype, [&]<class T>(T) {
    for_each_block(pattern, x.batch, 2 * static_cast<double>(x.cols),
                   [&](std::int64_t item, std::int64_t first, std::int64_t last) {
                     for (std::int64_t row = first; row < last; ++row)
                       extreme_row<T>(out, pattern, values, x, item, row);
                   });
  });
}

}  // namespace spgrad::detail::cpu
