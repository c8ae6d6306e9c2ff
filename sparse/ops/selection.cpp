// Ops that keep some of a matrix's entries. Each lists those on the host, then gathers the values.
#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <spgrad/sparse_ops.hpp>

#include "autograd/ops/ops.hpp"
#include "sparse/ops/parts.hpp"
#include "sparse/pattern/subpattern.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/index_list.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// Entries of a canonical matrix, at new positions.
class Selection {
 public:
  explicit Selection(const SparseParts& source)
      : source_(canonical(source)),
        rows_(source_.pattern->row_indices()),
        cols_(source_.pattern->col_indices()) {}

  const SparseParts& source() const { return source_; }
  std::int64_t row(std::int64_t entry) const { return rows_[entry]; }
  std::int64_t col(std::int64_t entry) const { return cols_[entry]; }
  // The first entry of this row or a later one.
  std::int64_t row_start(std::int64_t index) const {
    return std::ranges::lower_bound(rows_, index, {}, [](std::int64_t r) { return r; }) -
           rows_.begin();
  }

  // In canonical order.
  void keep(std::int64_t entry, std::int64_t new_row, std::int64_t new_col) {
    entries_.push_back(entry);
    new_rows_.push_back(static_cast<std::int32_t>(new_row));
    new_cols_.push_back(static_cast<std::int32_t>(new_col));
  }

  SparseParts finish(std::int64_t rows, std::int64_t cols) {
    const auto map = IndexMap::from(entries_, source_.pattern->nnz(), true);
    return make_parts(source_.layout,
                      *Pattern::listed(rows, cols, std::move(new_rows_), std::move(new_cols_)),
                      gather(source_.values, entry_dim(source_.values), *map));
  }

  // The entries for which wanted(entry) holds, where they are.
  template <class Wanted>
  SparseParts filter(Wanted wanted) {
    for (std::int64_t e = 0; e < std::ssize(rows_); ++e) {
      if (wanted(e)) keep(e, row(e), col(e));
    }
    return finish(source_.pattern->rows(), source_.pattern->cols());
  }

 private:
  SparseParts source_;
  std::span<const std::int32_t> rows_, cols_;
  HostVector<std::int64_t> entries_;
  Pattern::Coordinates new_rows_, new_cols_;
};

// Null `cols` stands for all of them.
SparseParts select_entries(const SparseParts& a, const IndexMap& rows, const IndexMap* cols) {
  check_size({rows.size(), cols != nullptr ? cols->size() : a.pattern->cols()});
  const SparseParts source = canonical(a);
  const Subpattern part = subpattern(*source.pattern, rows, cols);
  return make_parts(a.layout, *part.pattern,
                    gather(source.values, entry_dim(source.values), *part.entries));
}

SparseParts select_columns(const SparseParts& a, const IndexMap& cols) {
  const std::int64_t rows = a.pattern->rows();
  if (is_hypersparse(rows, a.pattern->nnz()))  // where a list of all rows would be too long
    return transposed(select_entries(transposed(a), cols, nullptr));
  return select_entries(a, *IndexMap::of(rows, rows, true, std::identity()), &cols);
}

// An unsigned number that orders as the magnitude does, with NaN last. Integers stay exact.
template <class T>
std::uint64_t magnitude_key(T x) {
  if constexpr (is_integer_v<T>) {
    const auto bits = static_cast<std::uint64_t>(std::int64_t{x.value});
    return x.value < 0 ? -bits : bits;
  } else {
    const auto z = convert<Complex128>(x);
    const double magnitude = is_complex_v<T> ? std::hypot(z.re, z.im) : std::fabs(z.re);
    return std::isnan(magnitude) ? UINT64_MAX : std::bit_cast<std::uint64_t>(magnitude);
  }
}

// For each entry, the key of its largest magnitude in the batch.
HostVector<std::uint64_t> magnitudes(const Tensor& values) {
  const Tensor host = raw::contiguous(raw::on_device(values, Device::cpu()));
  const Lines lines = lines_along(view_of(host), entry_dim(host));
  HostVector<std::uint64_t> keys(lines.length, 0);
  visit_dtype(host.dtype(), [&]<class T>(T) {
    for (std::int64_t item = 0; item < lines.outer; ++item) {
      for (std::int64_t e = 0; e < lines.length; ++e)
        keys[e] = std::max(keys[e], magnitude_key(lines.at<T>(item, e, 0)));
    }
  });
  return keys;
}

}  // namespace

SparseParts slice(const SparseParts& a, int dim, std::int64_t begin, std::int64_t end,
                  std::int64_t step) {
  const std::size_t d = resolve_dim(dim, a.shape.size());
  const std::size_t row_dim = entry_dim(a.values);
  const Slice range = resolve_slice(begin, end, step, a.shape[d]);
  if (d < row_dim) {
    return merged_copy(
        make_parts(a.layout, *a.pattern, a.values.slice(static_cast<int>(d), begin, end, step)),
        a.layout);
  }
  Selection selection(a);
  const bool by_row = d == row_dim;
  const std::int64_t past =
      range.count == 0 ? range.begin : range.begin + (range.count - 1) * step + 1;
  const std::int64_t last = selection.row_start(by_row ? past : a.pattern->rows());
  for (std::int64_t e = selection.row_start(by_row ? range.begin : 0); e < last; ++e) {
    const std::int64_t index = by_row ? selection.row(e) : selection.col(e);
    if (index < range.begin || index >= past || (index - range.begin) % step != 0) continue;
    const std::int64_t place = (index - range.begin) / step;
    selection.keep(e, by_row ? place : selection.row(e), by_row ? selection.col(e) : place);
  }
  return selection.finish(by_row ? range.count : a.pattern->rows(),
                          by_row ? a.pattern->cols() : range.count);
}

SparseParts index_select(const SparseParts& a, int dim, const Indices& indices) {
  const OpScope scope("index_select");
  const std::size_t d = resolve_dim(dim, a.shape.size());
  const std::size_t row_dim = entry_dim(a.values);
  // The indices of rows and columns decide the pattern, so they need data even on `meta`.
  const auto map = IndexList(indices, "indices", d < row_dim ? a.values.device() : Device::cpu())
                       .positions(a.shape[d]);
  if (d < row_dim) return canonical(make_parts(a.layout, *a.pattern, gather(a.values, d, *map)));
  return d == row_dim ? select_entries(a, *map, nullptr) : select_columns(a, *map);
}

SparseParts submatrix(const SparseParts& a, const Indices& rows, const Indices& cols) {
  const OpScope scope("submatrix");
  const auto row_map = IndexList(rows, "rows").positions(a.pattern->rows());
  const auto col_map = IndexList(cols, "cols").positions(a.pattern->cols());
  return select_entries(a, *row_map, col_map.get());
}

SparseParts tril(const SparseParts& a, std::int64_t offset) {
  const OpScope scope("tril");
  Selection entries(a);
  return entries.filter([&](std::int64_t e) { return entries.col(e) - entries.row(e) <= offset; });
}

SparseParts triu(const SparseParts& a, std::int64_t offset) {
  const OpScope scope("triu");
  Selection entries(a);
  return entries.filter([&](std::int64_t e) { return entries.col(e) - entries.row(e) >= offset; });
}

SparseParts prune(const SparseParts& a, double threshold) {
  const OpScope scope("prune");
  if (!(threshold >= 0)) fail<Error>("the threshold is {}; give 0 or more", threshold);
  Selection entries(a);
  const auto keys = magnitudes(entries.source().values);
  const std::uint64_t whole =
      threshold < 0x1p64 ? static_cast<std::uint64_t>(threshold) : UINT64_MAX;
  const std::uint64_t limit = is_integer(a.values.dtype()) ? whole : magnitude_key(threshold);
  return entries.filter([&](std::int64_t e) { return keys[e] > limit; });
}

SparseParts prune(const SparseParts& a, TopK top) {
  const OpScope scope("prune");
  if (top.count < 0) fail<Error>("the count is {}; give 0 or more", top.count);
  Selection entries(a);
  const auto keys = magnitudes(entries.source().values);
  if (top.count >= std::ssize(keys)) return entries.filter([](std::int64_t) { return true; });
  const auto ranks_before = [&](std::int64_t e, std::int64_t f) {
    return keys[e] != keys[f] ? keys[e] > keys[f] : e < f;
  };
  HostVector<std::int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::nth_element(order.begin(), order.begin() + top.count, order.end(), ranks_before);
  return entries.filter([&](std::int64_t e) { return ranks_before(e, order[top.count]); });
}

Tensor diagonal(const SparseParts& a, std::int64_t offset) {
  const OpScope scope("diagonal");
  const std::int64_t rows = a.pattern->rows();
  const std::int64_t cols = a.pattern->cols();
  offset = std::clamp(offset, -rows, cols);
  Selection entries(a);
  const SparseParts band =
      entries.filter([&](std::int64_t e) { return entries.col(e) - entries.row(e) == offset; });
  // Along the diagonal, the smaller of an entry's row and column counts from 0.
  const auto places = offset < 0 ? band.pattern->col_indices() : band.pattern->row_indices();
  const std::int64_t length =
      offset < 0 ? std::min(rows + offset, cols) : std::min(rows, cols - offset);
  return scatter_add(band.values, entry_dim(band.values), *IndexMap::from(places, length, true));
}

}  // namespace spgrad::detail
