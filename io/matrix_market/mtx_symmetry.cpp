#include "io/matrix_market/mtx_symmetry.hpp"

#include <algorithm>
#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "io/elements.hpp"
#include "io/streams/bad_input.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

// Every mirrored pair, and about a tenth of the other entries, so that only those need sorting. An
// entry and its image hash to neighbouring bits, of a table that is small enough for the cache.
HostVector<std::int64_t> possible_pairs(const Pattern::Coordinates& rows,
                                        const Pattern::Coordinates& cols) {
  const auto bits = static_cast<int>(std::bit_width(8 * rows.size()));
  const auto bit_of = [&](std::uint64_t row, std::uint64_t col) {
    const std::uint64_t place = std::max(row, col) << 32 | std::min(row, col);
    return (place * 0x9e3779b97f4a7c15 >> (64 - bits)) ^ (row < col ? 1 : 0);  // Fibonacci hashing
  };
  HostVector<bool> seen(std::size_t{1} << bits, false);
  for (std::size_t i = 0; i < rows.size(); ++i) seen[bit_of(rows[i], cols[i])] = true;
  HostVector<std::int64_t> found;
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    if (seen[bit_of(rows[i], cols[i]) ^ 1]) found.push_back(i);
  }
  return found;
}

// Mirroring a file that holds both triangles would double it, and not mirroring would be a guess.
void reject_mirrored_pairs(const MtxBody& body) {
  const auto& [shape, rows, cols, values] = body.entries;
  const HostVector<std::int64_t> suspects = possible_pairs(rows, cols);
  Pattern::Coordinates lower_rows, lower_cols;
  for (const std::int64_t i : suspects) {
    lower_rows.push_back(std::max(rows[i], cols[i]));
    lower_cols.push_back(std::min(rows[i], cols[i]));
  }
  const SortedEntries sorted = sort_entries(shape[0], shape[1], lower_rows, lower_cols);
  std::int64_t earlier = 0;
  std::int64_t later = std::ssize(rows);
  for (std::int64_t k = 1; k < std::ssize(sorted.repeats); ++k) {
    const std::int64_t previous = suspects[(*sorted.order)[k - 1]],
                       i = suspects[(*sorted.order)[k]];
    if (sorted.repeats[k] == 0 || rows[i] == rows[previous] || i > later) continue;
    earlier = previous;
    later = i;
  }
  if (later == std::ssize(rows)) return;
  reject(body.lines.line_of(later),
         "the entry ({}, {}) is the mirror image of the one on line {}, so the file holds both "
         "triangles; write 'general' in the banner, or keep one triangle",
         rows[later] + 1, cols[later] + 1, body.lines.line_of(earlier));
}

// The values of a file's entries, under its symmetry.
template <class V>
class Mirror {
 public:
  Mirror(const MtxBody& body, Symmetry symmetry, DType dtype)
      : values_(elements_of<V>(body.entries.values)),
        lines_(body.lines),
        symmetry_(symmetry),
        dtype_(dtype) {}

  V value(std::size_t entry) const { return values_[entry]; }

  void check_diagonal(std::size_t entry) const {
    if (symmetry_ == Symmetry::hermitian && std::imag(value(entry)) != 0) {
      reject(lines_.line_of(entry),
             "the diagonal of a hermitian matrix is real, but this entry is not; correct it, or "
             "write 'symmetric' in the banner");
    }
    if (symmetry_ == Symmetry::skew_symmetric && value(entry) != V{}) {
      reject(lines_.line_of(entry),
             "the diagonal of a skew-symmetric matrix is zero, but this entry is not; remove it, "
             "or correct the banner's symmetry");
    }
  }

  V image(std::size_t entry) const {
    if constexpr (!std::is_arithmetic_v<V>) {
      if (symmetry_ == Symmetry::hermitian) return std::conj(value(entry));
    }
    if (symmetry_ != Symmetry::skew_symmetric) return value(entry);
    if constexpr (std::is_integral_v<V>) {
      if (value(entry) == (dtype_ == DType::int32 ? INT32_MIN : INT64_MIN)) {
        reject(lines_.line_of(entry), "{} can't hold the mirror image of {}; ask for float64",
               name(dtype_), value(entry));
      }
    }
    return -value(entry);
  }

 private:
  const V* values_;
  const EntryLines& lines_;
  Symmetry symmetry_;
  DType dtype_;
};

// An array lists its lower triangle by columns; a skew-symmetric one, without the diagonal.
template <class V>
Tensor expand_array(const MtxHeader& header, const Mirror<V> mirror) {
  const std::int64_t size = header.rows;
  Tensor dense = raw::allocate({size, size}, {dtype_of<V>()});
  V* const elements = elements_of<V>(dense);
  std::size_t entry = 0;
  for (std::int64_t col = 0; col < size; ++col) {
    V& diagonal = elements[col * size + col];
    diagonal = V{};
    if (header.symmetry != Symmetry::skew_symmetric) {
      mirror.check_diagonal(entry);
      diagonal = mirror.value(entry++);
    }
    for (std::int64_t row = col + 1; row < size; ++row, ++entry) {
      elements[row * size + col] = mirror.value(entry);
      elements[col * size + row] = mirror.image(entry);
    }
  }
  return dense;
}

template <class V>
Entries expand_coordinates(const MtxBody& body, const Mirror<V> mirror) {
  const auto& [shape, rows, cols, values] = body.entries;
  const std::size_t stored = rows.size();
  std::size_t above = 0;
  std::size_t below = 0;
  for (std::size_t i = 0; i < stored; ++i) {
    above += rows[i] < cols[i] ? 1 : 0;
    below += rows[i] > cols[i] ? 1 : 0;
  }
  if (above > 0 && below > 0) reject_mirrored_pairs(body);

  const std::size_t nnz = stored + above + below;
  Entries all{shape, Pattern::Coordinates(nnz), Pattern::Coordinates(nnz),
              raw::allocate({static_cast<std::int64_t>(nnz)}, {dtype_of<V>()})};
  V* const all_values = elements_of<V>(all.values);
  std::copy_n(rows.data(), stored, all.rows.data());
  std::copy_n(cols.data(), stored, all.cols.data());
  std::copy_n(elements_of<V>(values), stored, all_values);
  for (std::size_t i = 0, next = stored; i < stored; ++i) {
    if (rows[i] == cols[i]) {
      mirror.check_diagonal(i);
      continue;
    }
    all.rows[next] = cols[i];
    all.cols[next] = rows[i];
    all_values[next++] = mirror.image(i);
  }
  return all;
}

}  // namespace

template <class V>
Stored expand_symmetry(const MtxBody& body, const MtxHeader& header, DType dtype) {
  const Mirror<V> mirror(body, header.symmetry, dtype);
  if (header.format == Format::array) return expand_array(header, mirror);
  return expand_coordinates(body, mirror);
}

template Stored expand_symmetry<std::int64_t>(const MtxBody&, const MtxHeader&, DType);
template Stored expand_symmetry<double>(const MtxBody&, const MtxHeader&, DType);
template Stored expand_symmetry<std::complex<double>>(const MtxBody&, const MtxHeader&, DType);

}  // namespace spgrad::detail::io
