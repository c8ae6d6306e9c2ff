#include "io/matrix_market/row_filter.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <cstddef>
#include <utility>

#include "io/elements.hpp"
#include "io/matrix_market/mtx_symmetry.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

// It guards against accidents, such as a stale copy of a file, and not against an adversary.
template <class T>
void add_to_checksum(std::uint64_t& checksum, T item) {
  using Words = std::array<std::uint64_t, sizeof(T) / sizeof(std::uint64_t)>;
  for (const std::uint64_t word : std::bit_cast<Words>(item)) {
    checksum = (std::rotl(checksum, 29) ^ word) * 0x9e3779b97f4a7c15;
  }
}

template <class V>
Tensor tensor_of_values(const HostVector<V>& values) {
  Tensor copy = raw::allocate({std::ssize(values)}, {dtype_of<V>()});
  std::ranges::copy(values, elements_of<V>(copy));
  return copy;
}

// Drops the other rows, and numbers these from 0.
template <class V>
Entries only_rows(Entries entries, RowRange wanted) {
  auto& [shape, rows, cols, values] = entries;
  V* const elements = elements_of<V>(values);
  std::int64_t kept = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!wanted.has(rows[i])) continue;
    rows[kept] = static_cast<std::int32_t>(rows[i] - wanted.begin);
    cols[kept] = cols[i];
    elements[kept++] = elements[i];
  }
  shape[0] = wanted.size();
  rows.resize(kept);
  cols.resize(kept);
  trim(rows, cols);
  if (kept < values.numel()) {
    const Tensor fewer = raw::allocate({kept}, {dtype_of<V>()});
    std::copy_n(elements, kept, elements_of<V>(fewer));
    values = fewer;
  }
  return entries;
}

}  // namespace

template <class V>
RowFilter<V>::RowFilter(const MtxHeader& header, RowRange wanted)
    : header_(header), wanted_(wanted), in_array_{top_of_column(0), 0} {}

template <class V>
void RowFilter<V>::add(const BlockEntries<V>& block) {
  const bool is_array = header_.format == Format::array;
  const bool has_images = header_.symmetry != Symmetry::general;
  for (std::size_t i = 0; i < block.count; ++i) {
    const Position at = is_array ? next_in_array() : Position{block.rows[i], block.cols[i]};
    const V value = block.values[i];
    add_to_checksum(checksum_, at);
    add_to_checksum(checksum_, value);
    const bool is_wanted = wanted_.has(at.row) || (has_images && wanted_.has(at.col));
    if (!is_wanted || (is_array && value == V{})) continue;
    if (has_images) lines_.start_run(rows_.size(), block.lines.line_of(i));
    rows_.push_back(at.row);
    cols_.push_back(at.col);
    values_.push_back(value);
  }
}

template <class V>
Entries RowFilter<V>::finish(DType dtype) && {
  MtxBody body{{{header_.rows, header_.cols},
                std::move(rows_),
                std::move(cols_),
                tensor_of_values(std::exchange(values_, {}))},
               std::move(lines_)};
  if (header_.symmetry != Symmetry::general) {
    MtxHeader listed = header_;
    listed.format = Format::coordinate;
    body.entries = std::get<Entries>(expand_symmetry<V>(body, listed, dtype));
  }
  return only_rows<V>(std::move(body.entries), wanted_);
}

// An array lists its columns in turn; under a symmetry, only their parts in the lower triangle.
template <class V>
std::int32_t RowFilter<V>::top_of_column(std::int32_t col) const {
  if (header_.symmetry == Symmetry::general) return 0;
  return header_.symmetry == Symmetry::skew_symmetric ? col + 1 : col;
}

template <class V>
auto RowFilter<V>::next_in_array() -> Position {
  if (in_array_.row == header_.rows) in_array_.row = top_of_column(++in_array_.col);
  return {in_array_.row++, in_array_.col};
}

template class RowFilter<std::int64_t>;
template class RowFilter<double>;
template class RowFilter<std::complex<double>>;

}  // namespace spgrad::detail::io
