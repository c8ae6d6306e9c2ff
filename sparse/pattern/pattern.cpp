#include "sparse/pattern/pattern.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "src/core/parallel.hpp"

namespace spgrad::detail {
namespace {

using Span = std::span<const std::int32_t>;

// Where each key's entries would start if they were sorted by key.
Pattern::Offsets count_offsets(Span keys, std::int64_t extent) {
  Pattern::Offsets offsets(extent + 1, 0);
  for (const std::int32_t key : keys) ++offsets[key + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

// Fills `order` with the entries sorted by (major, minor); duplicates keep their order.
template <class I>
void sort_order(std::span<I> order, Span major, Span minor, std::int64_t extent) {
  if (is_hypersparse(extent, std::ssize(order))) {
    std::iota(order.begin(), order.end(), I{0});
    std::sort(order.begin(), order.end(), [&](I a, I b) {
      return std::tie(major[a], minor[a], a) < std::tie(major[b], minor[b], b);
    });
    return;
  }
  Pattern::Offsets next = count_offsets(major, extent);
  for (std::size_t e = 0; e < order.size(); ++e) order[next[major[e]]++] = static_cast<I>(e);
  const double cost = 50.0 * static_cast<double>(order.size()) / static_cast<double>(extent + 1);
  parallel_for(extent, cost, [&](std::int64_t first, std::int64_t last) {
    HostVector<std::pair<std::int32_t, I>> line;  // sorted with its keys, to miss the cache once
    for (std::int64_t key = first; key < last; ++key) {
      const std::int64_t begin = key == 0 ? 0 : next[key - 1];
      line.clear();
      for (std::int64_t i = begin; i < next[key]; ++i) line.emplace_back(minor[order[i]], order[i]);
      std::sort(line.begin(), line.end());
      for (std::int64_t i = begin; i < next[key]; ++i) order[i] = line[i - begin].second;
    }
  });
}

std::shared_ptr<IndexMap> sorted_order(Span major, Span minor, std::int64_t extent) {
  const std::int64_t nnz = std::ssize(major);
  return std::make_shared<IndexMap>(nnz, nnz, true,
                                    [&](auto order) { sort_order(order, major, minor, extent); });
}

Pattern::Coordinates permuted(Span coordinates, const IndexMap& order) {
  Pattern::Coordinates result(order.size());
  parallel_for(order.size(), 4, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) result[i] = coordinates[order[i]];
  });
  return result;
}

template <class T>
void preset(const Lazy<T>& lazy, T& value) {
  lazy.get([&] { return std::make_shared<T>(std::move(value)); });
}

}  // namespace

Pattern::Coordinates expand_offsets(std::span<const std::int64_t> offsets) {
  Pattern::Coordinates rows(offsets.back());
  for (std::size_t r = 0; r + 1 < offsets.size(); ++r) {
    std::fill(rows.begin() + offsets[r], rows.begin() + offsets[r + 1], r);
  }
  return rows;
}

Pattern::Coordinates coordinates_of(const IndexMap& map, std::int64_t begin, std::int64_t end) {
  Pattern::Coordinates coordinates(end - begin);
  for (std::int64_t e = begin; e < end; ++e)
    coordinates[e - begin] = static_cast<std::int32_t>(map[e]);
  return coordinates;
}

Pattern::Pattern(Key /*key*/, std::int64_t rows, std::int64_t cols, Coordinates columns)
    : rows_(rows), cols_(cols), own_columns_(std::move(columns)), columns_(own_columns_) {}

std::shared_ptr<Pattern> Pattern::compressed(std::int64_t rows, std::int64_t cols, Offsets offsets,
                                             Coordinates columns) {
  auto pattern = std::make_shared<Pattern>(Key{}, rows, cols, std::move(columns));
  preset(pattern->offsets_, offsets);
  return pattern;
}

std::shared_ptr<Pattern> Pattern::listed(std::int64_t rows, std::int64_t cols,
                                         Coordinates row_indices, Coordinates columns) {
  row_indices.shrink_to_fit();
  columns.shrink_to_fit();
  bool ascending = true;
  for (std::size_t e = 1; e < columns.size() && ascending; ++e) {
    ascending = std::tie(row_indices[e - 1], columns[e - 1]) < std::tie(row_indices[e], columns[e]);
  }
  auto pattern = std::make_shared<Pattern>(Key{}, rows, cols, std::move(columns));
  pattern->is_canonical_ = ascending;
  preset(pattern->row_indices_, row_indices);
  return pattern;
}

std::span<const std::int32_t> Pattern::row_indices() const {
  if (swap_of_ != nullptr) return swap_of_->columns_;
  return row_indices_.get(
      [&] { return std::make_shared<Coordinates>(expand_offsets(row_offsets())); });
}

std::span<const std::int64_t> Pattern::row_offsets() const {
  return offsets_.get(
      [&] { return std::make_shared<Offsets>(count_offsets(row_indices(), rows_)); });
}

const Pattern& Pattern::swapped() const {
  if (swap_of_ != nullptr) return *swap_of_;
  return swapped_.get([&] {
    auto pattern = std::make_shared<Pattern>(Key{}, cols_, rows_, Coordinates());
    pattern->columns_ = row_indices();
    pattern->is_canonical_ = false;
    pattern->owner_ = owner_;
    pattern->swap_of_ = this;
    return pattern;
  });
}

const IndexMap& Pattern::row_map() const {
  return row_map_.get([&] { return IndexMap::from(row_indices(), rows_, false); });
}

const IndexMap& Pattern::col_map() const {
  return col_map_.get([&] { return IndexMap::from(columns_, cols_, false); });
}

const IndexMap& Pattern::dense_map() const {
  return dense_map_.get([&] {
    return IndexMap::of(nnz(), rows_ * cols_, is_canonical_, [&, rows = row_indices()](auto e) {
      return rows[e] * cols_ + columns_[e];
    });
  });
}

const Pattern::Compact* Pattern::compact_rows() const {
  if (!is_hypersparse(rows_, nnz())) return nullptr;
  return &compact_rows_.get([&] {
    const auto [used, ranks] = rank_positions(row_map());
    return std::make_shared<Compact>(
        Compact{listed(used->size(), cols_, coordinates_of(*ranks, 0, nnz()),
                       {columns_.begin(), columns_.end()}),
                used});
  });
}

const Pattern::Compact* Pattern::compact_columns() const {
  if (!is_hypersparse(cols_, nnz())) return nullptr;
  return &compact_columns_.get([&] {
    const auto [used, ranks] = rank_positions(col_map());
    const auto rows = row_indices();
    return std::make_shared<Compact>(Compact{
        listed(rows_, used->size(), {rows.begin(), rows.end()}, coordinates_of(*ranks, 0, nnz())),
        used});
  });
}

const Pattern::Derived& Pattern::merged() const {
  return merged_.get([&] {
    if (swap_of_ == nullptr) return std::make_shared<Derived>(sort_entries());
    const Pattern& source = *swap_of_;
    const Pattern& target = source.canonical().transposed();
    const IndexMap& place = target.transpose_map();
    auto map = IndexMap::of(nnz(), target.nnz(), nnz() == target.nnz(), [&](auto e) {
      return place[source.is_canonical_ ? e : source.merge_map()[e]];
    });
    return std::make_shared<Derived>(Derived{&target, std::move(map)});
  });
}

Pattern::Derived Pattern::sort_entries() const {
  const auto order = sorted_order(row_indices(), columns_, rows_);
  Coordinates rows = permuted(row_indices(), *order);
  Coordinates cols = permuted(columns_, *order);
  const auto is_new = [&](std::int64_t i, std::int64_t previous) {
    return i == 0 || rows[i] != rows[previous] || cols[i] != cols[previous];
  };
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < nnz(); ++i) count += is_new(i, i - 1) ? 1 : 0;

  auto map =
      std::make_shared<IndexMap>(nnz(), count, count == nnz(), [&]<class I>(std::span<I> out) {
        for (std::int64_t i = 0, slot = -1; i < nnz(); ++i) {
          if (is_new(i, slot)) ++slot;
          rows[slot] = rows[i];
          cols[slot] = cols[i];
          out[(*order)[i]] = static_cast<I>(slot);
        }
      });
  for (Coordinates* coordinates : {&rows, &cols}) {
    coordinates->resize(count);
    coordinates->shrink_to_fit();
  }
  const Ptr pattern = is_hypersparse(rows_, count)
                          ? listed(rows_, cols_, std::move(rows), std::move(cols))
                          : compressed(rows_, cols_, count_offsets(rows, rows_), std::move(cols));
  return {pattern.get(), std::move(map), pattern};
}

const Pattern::Derived& Pattern::transposition() const {
  return transposition_.get([&] {
    if (transpose_of_ == nullptr) return std::make_shared<Derived>(sort_by_column());
    const IndexMap& forward = transpose_of_->transpose_map();
    auto inverse = std::make_shared<IndexMap>(nnz(), nnz(), true, [&]<class I>(std::span<I> out) {
      for (std::int64_t e = 0; e < nnz(); ++e) out[forward[e]] = static_cast<I>(e);
    });
    return std::make_shared<Derived>(Derived{transpose_of_, std::move(inverse)});
  });
}

Pattern::Derived Pattern::sort_by_column() const {
  std::shared_ptr<Pattern> pattern;
  std::shared_ptr<const IndexMap> map;
  if (is_hypersparse(std::max(rows_, cols_), nnz())) {
    map = sorted_order(columns_, row_indices(), cols_);
    pattern = listed(cols_, rows_, permuted(columns_, *map), permuted(row_indices(), *map));
  } else {
    // A counting sort. Rows come in order, so each column ends up sorted.
    Offsets offsets = count_offsets(columns_, cols_);
    Offsets next = offsets;
    Coordinates rows(nnz());
    const auto starts = row_offsets();
    map = std::make_shared<IndexMap>(nnz(), nnz(), true, [&]<class I>(std::span<I> out) {
      for (std::int64_t r = 0; r < rows_; ++r) {
        for (std::int64_t e = starts[r]; e < starts[r + 1]; ++e) {
          const std::int64_t place = next[columns_[e]]++;
          rows[place] = static_cast<std::int32_t>(r);
          out[place] = static_cast<I>(e);
        }
      }
    });
    pattern = compressed(cols_, rows_, std::move(offsets), std::move(rows));
  }
  pattern->owner_ = owner_;
  pattern->transpose_of_ = this;
  return {pattern.get(), std::move(map), pattern};
}

}  // namespace spgrad::detail
