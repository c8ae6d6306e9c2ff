#include "sparse/io/mtx_symmetry.hpp"

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include "sparse/io/bad_input.hpp"
#include "src/host_memory.hpp"

namespace spgrad::detail::io {
namespace {

// An array lists its lower triangle by columns; a skew-symmetric one, without the diagonal.
void index_lower_triangle(const MtxHeader& header, HostVector<std::int32_t>& rows,
                          HostVector<std::int32_t>& cols) {
  const std::int32_t skipped = header.symmetry == Symmetry::skew_symmetric ? 1 : 0;
  for (std::int32_t col = 0; col < header.cols; ++col) {
    for (std::int32_t row = col + skipped; row < header.rows; ++row) {
      rows.push_back(row);
      cols.push_back(col);
    }
  }
}

// Mirroring a file that holds both triangles would double it, and not mirroring would be a guess.
void reject_mirrored_pairs(std::span<const std::int32_t> rows, std::span<const std::int32_t> cols,
                           const EntryLines& lines) {
  const auto position = [](std::int64_t row, std::int64_t col) { return row << 32 | col; };
  const auto is_above = [&](std::size_t i) { return rows[i] < cols[i]; };
  std::size_t first = 0;
  while (first < rows.size() && rows[first] == cols[first]) ++first;

  // The entries across the diagonal from the first one off it; a usual file has none.
  HostVector<std::pair<std::int64_t, std::size_t>> across;
  for (std::size_t i = first; i < rows.size(); ++i) {
    if (rows[i] != cols[i] && is_above(i) != is_above(first)) {
      across.emplace_back(position(rows[i], cols[i]), i);
    }
  }
  if (across.empty()) return;
  std::sort(across.begin(), across.end());

  for (std::size_t i = first; i < rows.size(); ++i) {
    const std::int64_t image = position(cols[i], rows[i]);
    const auto found =
        std::lower_bound(across.begin(), across.end(), std::pair(image, std::size_t{0}));
    if (found == across.end() || found->first != image) continue;
    const auto [earlier, later] = std::minmax(i, found->second);
    reject(lines.line_of(later),
           "the entry ({}, {}) is the mirror image of the one on line {}, so the file holds both "
           "triangles; write 'general' in the banner, or keep one triangle",
           rows[later] + 1, cols[later] + 1, lines.line_of(earlier));
  }
}

template <class V>
void check_value(const MtxEntries<V>& entries, std::size_t i, Symmetry symmetry, DType dtype) {
  const V value = entries.values[i];
  const bool on_diagonal = entries.rows[i] == entries.cols[i];
  if (symmetry == Symmetry::hermitian && on_diagonal && std::imag(value) != 0) {
    reject(entries.lines.line_of(i),
           "the diagonal of a hermitian matrix is real, but this entry is not; correct it, or "
           "write 'symmetric' in the banner");
  }
  if (symmetry != Symmetry::skew_symmetric) return;
  if (on_diagonal && value != V{}) {
    reject(entries.lines.line_of(i),
           "the diagonal of a skew-symmetric matrix is zero, but this entry is not; remove it, or "
           "correct the banner's symmetry");
  }
  if constexpr (std::is_integral_v<V>) {
    const V lowest = dtype == DType::int32 ? std::numeric_limits<std::int32_t>::min()
                                           : std::numeric_limits<std::int64_t>::min();
    if (value == lowest) {
      reject(entries.lines.line_of(i), "{} can't hold the mirror image of {}; ask for float64",
             name(dtype), value);
    }
  }
}

template <class V>
V mirror_image(V value, Symmetry symmetry) {
  if constexpr (!std::is_arithmetic_v<V>) {
    if (symmetry == Symmetry::hermitian) return std::conj(value);
  }
  return symmetry == Symmetry::skew_symmetric ? -value : value;
}

}  // namespace

template <class V>
void expand_symmetry(MtxEntries<V>& entries, const MtxHeader& header, DType dtype) {
  auto& [rows, cols, values, lines] = entries;
  if (header.format == Format::array) index_lower_triangle(header, rows, cols);
  reject_mirrored_pairs(rows, cols, lines);

  const std::size_t stored = values.size();
  for (std::size_t i = 0; i < stored; ++i) {
    check_value(entries, i, header.symmetry, dtype);
    if (rows[i] == cols[i]) continue;
    rows.push_back(cols[i]);
    cols.push_back(rows[i]);
    values.push_back(mirror_image(values[i], header.symmetry));
  }
}

template void expand_symmetry(MtxEntries<std::int64_t>&, const MtxHeader&, DType);
template void expand_symmetry(MtxEntries<double>&, const MtxHeader&, DType);
template void expand_symmetry(MtxEntries<std::complex<double>>&, const MtxHeader&, DType);

}  // namespace spgrad::detail::io
