// With one or two columns, both products take one pass over a tall matrix: each row gathers from x,
// and at once scatters to the result. The long vector A x is never stored, nor gathered from.
#include "solvers/least_squares/gram_product.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "src/core/parallel.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::least_squares {
namespace {

// Each band of rows adds into a result of its own, so the bits don't depend on the threads. It has
// enough entries for that result to cost little.
constexpr std::int64_t most_bands = 16;
constexpr std::int64_t band_entries_a_column = 8;
constexpr std::int64_t least_band_entries = 1 << 16;

template <class W, std::int64_t width>
void add_band(W* out, const CsrView& a, const W* values, const W* x, std::int64_t begin,
              std::int64_t end) {
  for (std::int64_t row = begin; row < end; ++row) {
    const std::int64_t first = a.offsets[row];
    const std::int64_t last = a.offsets[row + 1];
    std::array<W, width> sums{};
    for (std::int64_t e = first; e < last; ++e) {
      const W* from = x + a.columns[e] * width;
      for (std::int64_t j = 0; j < width; ++j) sums[j] += plain_product(values[e], from[j]);
    }
    for (std::int64_t e = first; e < last; ++e) {
      W* to = out + a.columns[e] * width;
      const W factor = conjugate(values[e]);
      for (std::int64_t j = 0; j < width; ++j) to[j] += plain_product(factor, sums[j]);
    }
  }
}

}  // namespace

Tensor gram_product(const HostMatrix& a, const HostMatrix& adjoint, const Tensor& x) {
  const CsrView rows = a.pattern.view();
  const std::int64_t width = x.shape()[1];
  if (width > 2 || rows.rows < rows.cols) return adjoint.times(a.times(x));

  const std::int64_t band_entries = std::max(band_entries_a_column * rows.cols, least_band_entries);
  const auto bands = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
      std::clamp<std::int64_t>(rows.nnz / band_entries, 1, most_bands)));
  const auto first_row = [&](std::int64_t band) {
    return std::lower_bound(rows.offsets, rows.offsets + rows.rows,
                            share_begin(rows.nnz, band, bands)) -
           rows.offsets;
  };
  std::vector<Tensor> parts;
  parts.reserve(bands);
  while (std::ssize(parts) < bands) parts.push_back(raw::allocate(x.shape(), options_of(x)));
  with_element_type(x, [&]<class W>(W /*tag*/) {
    const auto kernel = width == 1 ? add_band<W, 1> : add_band<W, 2>;
    const auto run = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t band = begin; band < end; ++band) {
        std::ranges::fill(column_of(parts[band]), 0.0);
        kernel(block_of<W>(parts[band]).data, rows, elements<W>(column_of(a.values)),
               block_of<W>(x).data, first_row(band), first_row(band + 1));
      }
    };
    parallel_for(bands, 4 * static_cast<double>(rows.nnz) / static_cast<double>(bands), run);
  });
  for (std::int64_t band = 1; band < bands; ++band) axpby(1, parts[band], 1, parts[0]);
  return parts[0];
}

}  // namespace spgrad::detail::least_squares
