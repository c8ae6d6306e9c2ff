#include "io/compress.hpp"

#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "io/elements.hpp"
#include "io/streams/bad_input.hpp"
#include "sparse/ops/parts.hpp"
#include "src/core/numeric.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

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

// One value for each entry of the pattern, from `values` in sorted order.
template <class T>
Tensor sum_duplicates(const SortedEntries& sorted, const Tensor& values, std::int64_t first_row) {
  const Pattern& pattern = *sorted.pattern;
  Tensor sums = raw::allocate({pattern.nnz()}, {values.dtype()});
  const T* const terms = elements_of<T>(values);
  T* const out = elements_of<T>(sums);
  for (std::int64_t entry = 0, end = 0; entry < pattern.nnz(); ++entry) {
    const std::int64_t begin = end++;
    while (end < std::ssize(sorted.repeats) && sorted.repeats[end] != 0) ++end;
    if (sum_into<T>(out[entry], {terms + begin, terms + end})) continue;
    reject(whole_file,
           "{} can't hold the sum of the duplicates in row {} and column {}, counted from 1; ask "
           "for a wider dtype, or in C++ use load_coo to keep them apart",
           name(values.dtype()), first_row + pattern.row_indices()[entry] + 1,
           pattern.col_indices()[entry] + 1);
  }
  return sums;
}

}  // namespace

CsrTensor compress(Entries entries, std::int64_t first_row) {
  const std::int64_t height = entries.shape[0], width = entries.shape[1];
  if (is_canonical_list(entries.rows, entries.cols)) {
    const auto pattern = Pattern::compressed(height, width, count_offsets(entries.rows, height),
                                             std::move(entries.cols));
    return from_parts<CsrTensor>(make_parts(SparseLayout::csr, *pattern, entries.values));
  }
  const SortedEntries sorted = sort_entries(height, width, entries.rows, entries.cols);
  sorted.pattern->row_offsets();  // so that a lack of memory for them shows in the loader
  // Each array is freed before the next is made.
  entries.rows = Pattern::Coordinates();
  entries.cols = Pattern::Coordinates();
  Tensor& values = entries.values;
  values = raw::gather(values, 0, *sorted.order);
  if (!sorted.repeats.empty()) {
    values = visit_dtype(values.dtype(),
                         [&]<class T>(T) { return sum_duplicates<T>(sorted, values, first_row); });
  }
  return from_parts<CsrTensor>(make_parts(SparseLayout::csr, *sorted.pattern, values));
}

}  // namespace spgrad::detail::io
