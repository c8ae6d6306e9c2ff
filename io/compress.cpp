#include "io/compress.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "io/elements.hpp"
#include "io/streams/bad_input.hpp"
#include "sparse/ops/parts.hpp"
#include "src/core/numeric.hpp"
#include "src/core/parallel.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

using Coordinates = Pattern::Coordinates;
using Offsets = Pattern::Offsets;

constexpr double cycles_per_entry = 10;

// Entries grouped by row: CSR, once each row is sorted and free of duplicates.
struct Rows {
  Offsets offsets;
  Coordinates cols;
  Tensor values;

  std::int64_t count() const { return std::ssize(offsets) - 1; }
};

// For entries whose rows come in order.
Rows adopt_rows(Entries entries) {
  Offsets offsets(entries.shape[0] + 1, 0);
  // Marks where each row ends, as counting would wait on one counter. An empty row ends where the
  // one before it does.
  for (std::int64_t e = 0; e < std::ssize(entries.rows); ++e) offsets[entries.rows[e] + 1] = e + 1;
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin(), std::ranges::max);
  return {std::move(offsets), std::move(entries.cols), entries.values};
}

// Moves each of the entries from `begin` up to `end` to the cursor of its row, which it advances.
template <class T>
void distribute(const Entries& entries, std::int64_t begin, std::int64_t end, std::int64_t* cursors,
                Rows& out) {
  const T* const given = elements_of<T>(entries.values);
  T* const values = elements_of<T>(out.values);
  for (std::int64_t e = begin; e < end; ++e) {
    const std::int64_t place = cursors[entries.rows[e]]++;
    out.cols[place] = entries.cols[e];
    values[place] = given[e];
  }
}

// A stable counting sort. Each thread moves one share of the entries, with its own cursor in each
// row. Threads are added only while there are fewer cursors than entries.
Rows group_by_row(Entries entries) {
  const std::int64_t height = entries.shape[0];
  const std::int64_t nnz = std::ssize(entries.rows);
  const int worth = threads_for(cycles_per_entry * static_cast<double>(nnz));
  const auto parts = static_cast<int>(std::clamp<std::int64_t>(nnz / height, 1, worth));
  const auto start_of = [&](int part) { return share_begin(nnz, part, parts); };

  std::vector<Offsets> cursors(parts);  // that of row r is at r + 1
  parallel(parts, [&](int part) {
    Offsets counts(height + 1, 0);
    for (std::int64_t e = start_of(part), end = start_of(part + 1); e < end; ++e) {
      ++counts[entries.rows[e] + 1];
    }
    cursors[part] = std::move(counts);
  });
  for (std::int64_t row = 0, start = 0; row < height; ++row) {
    for (Offsets& counts : cursors) start += std::exchange(counts[row + 1], start);
  }

  Rows grouped{{}, Coordinates(nnz), raw::allocate({nnz}, {entries.values.dtype()})};
  parallel(parts, [&](int part) {
    visit_dtype(entries.values.dtype(), [&]<class T>(T) {
      distribute<T>(entries, start_of(part), start_of(part + 1), &cursors[part][1], grouped);
    });
  });
  grouped.offsets = std::move(cursors.back());  // which have stopped at the ends of the rows
  return grouped;
}

// Sorts the columns of one row at a time, and tells where each came from. Stable.
class ColumnSorter {
 public:
  std::span<const std::int64_t> sort(std::span<std::int32_t> cols) {
    const std::size_t size = cols.size();
    sources_.resize(size);
    given_.assign(cols.begin(), cols.end());
    if (size <= short_row) {
      // Counting has no branch to mispredict, and takes whole vectors.
      std::fill(sources_.begin(), sources_.end(), unset);
      for (std::size_t i = 0; i < size; ++i) {
        std::size_t place = count_below(given_[i]);
        while (sources_[place] != unset) ++place;  // past its duplicates
        sources_[place] = static_cast<std::int64_t>(i);
      }
    } else {
      std::iota(sources_.begin(), sources_.end(), 0);
      std::stable_sort(sources_.begin(), sources_.end(),
                       [&](std::int64_t a, std::int64_t b) { return given_[a] < given_[b]; });
    }
    for (std::size_t i = 0; i < size; ++i) cols[i] = given_[sources_[i]];
    return sources_;
  }

 private:
  static constexpr std::size_t short_row = 256;
  static constexpr std::int64_t unset = -1;

  std::int32_t count_below(std::int32_t col) const {
    std::int32_t count = 0;
    for (const std::int32_t other : given_) count += other < col ? 1 : 0;
    return count;
  }

  Coordinates given_;
  HostVector<std::int64_t> sources_;
};

// Sorts the rows from `first` up to `last`. Returns how many entries repeat the one before them.
template <class T>
std::int64_t sort_rows(Rows& rows, std::int64_t first, std::int64_t last) {
  T* const values = elements_of<T>(rows.values);
  ColumnSorter sorter;
  HostVector<T> given;
  std::int64_t duplicates = 0;
  for (std::int64_t row = first; row < last; ++row) {
    const std::int64_t begin = rows.offsets[row];
    const std::span cols(rows.cols.data() + begin, rows.cols.data() + rows.offsets[row + 1]);
    if (std::adjacent_find(cols.begin(), cols.end(), std::greater_equal()) == cols.end()) continue;
    given.assign(values + begin, values + rows.offsets[row + 1]);
    T* next = values + begin;
    for (const std::int64_t source : sorter.sort(cols)) *next++ = given[source];
    for (std::size_t i = 1; i < cols.size(); ++i) duplicates += cols[i] == cols[i - 1] ? 1 : 0;
  }
  return duplicates;
}

// Each adds `term` to `total`, and is false if that overflows.
template <class T>
bool add_to(T& total, T term) {
  const bool was_finite = std::isfinite(total) && std::isfinite(term);
  total += term;
  return std::isfinite(total) || !was_finite;
}

template <class T>
bool add_to(Wrapping<T>& total, Wrapping<T> term) {
  return !__builtin_add_overflow(total.value, term.value, &total.value);
}

template <class T>
bool add_to(Complex<T>& total, Complex<T> term) {
  return add_to(total.re, term.re) && add_to(total.im, term.im);
}

template <class T>
bool rounds_to_infinity(double total, T rounded) {
  return std::isfinite(total) && !std::isfinite(widen(rounded));
}

// False if the sum overflows. Floating types are summed in double, so a long sum doesn't stall.
template <class T>
bool sum_into(T& result, std::span<const T> terms) {
  result = terms.front();
  if (terms.size() == 1) return true;
  auto total = convert<Total<T>>(result);
  for (const T term : terms.subspan(1)) {
    if (!add_to(total, convert<Total<T>>(term))) return false;
  }
  result = convert<T>(total);
  if constexpr (is_complex_v<T>) {
    return !rounds_to_infinity(total.re, result.re) && !rounds_to_infinity(total.im, result.im);
  } else if constexpr (is_integer_v<T>) {
    return true;
  } else {
    return !rounds_to_infinity(total, result);
  }
}

[[noreturn]] void reject_sum(std::int64_t row, std::int64_t col, DType dtype) {
  reject(whole_file,
         "{} can't hold the sum of the duplicates in row {} and column {}, counted from 1; ask "
         "for a wider dtype, or in C++ use load_coo to keep them apart",
         name(dtype), row + 1, col + 1);
}

// Leaves `nnz` entries in sorted rows.
template <class T>
void sum_duplicates(Rows& rows, std::int64_t nnz) {
  Coordinates cols(nnz);
  const Tensor values = raw::allocate({nnz}, {rows.values.dtype()});
  const T* terms = elements_of<T>(rows.values);
  T* sums = elements_of<T>(values);
  for (std::int64_t row = 0, e = 0, kept = 0; row < rows.count(); ++row) {
    for (const std::int64_t end = rows.offsets[row + 1]; e < end; ++kept) {
      const std::int64_t begin = e;
      cols[kept] = rows.cols[e];
      while (e < end && rows.cols[e] == cols[kept]) ++e;
      if (!sum_into<T>(sums[kept], {terms + begin, terms + e})) {
        reject_sum(row, cols[kept], values.dtype());
      }
    }
    rows.offsets[row + 1] = kept;
  }
  rows.cols = std::move(cols);
  rows.values = values;
}

}  // namespace

CsrTensor compress(Entries entries) {
  const Shape shape = entries.shape;
  const std::int64_t nnz = std::ssize(entries.rows);
  const bool is_grouped = std::is_sorted(entries.rows.begin(), entries.rows.end());
  Rows rows = (is_grouped ? adopt_rows : group_by_row)(std::move(entries));

  visit_dtype(rows.values.dtype(), [&]<class T>(T) {
    std::atomic<std::int64_t> duplicates = 0;
    // A row goes to the share that has its first entry.
    const auto row_from = [&](std::int64_t entry) {
      return std::ranges::lower_bound(rows.offsets, entry) - rows.offsets.begin();
    };
    parallel_for(nnz, cycles_per_entry, [&](std::int64_t begin, std::int64_t end) {
      duplicates += sort_rows<T>(rows, row_from(begin), row_from(end));
    });
    if (duplicates > 0) sum_duplicates<T>(rows, nnz - duplicates);
  });
  const auto pattern =
      Pattern::compressed(shape[0], shape[1], std::move(rows.offsets), std::move(rows.cols));
  return from_parts<CsrTensor>(make_parts(SparseLayout::csr, *pattern, rows.values));
}

}  // namespace spgrad::detail::io
