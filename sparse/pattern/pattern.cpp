#include "sparse/pattern/pattern.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "sparse/pattern/transposition.hpp"
#include "src/core/parallel.hpp"

namespace spgrad::detail {
namespace {

using Span = std::span<const std::int32_t>;

constexpr double cycles_per_sorted_entry = 10;

// A stable counting sort by row, into `order` and `sorted_columns`. Returns the row offsets. Each
// thread moves one share of the entries, with its own cursor in each row. Threads are added only
// while there are fewer cursors than entries.
template <class I>
Pattern::Offsets group_by_row(std::int64_t height, Span rows, Span columns, std::span<I> order,
                              Pattern::Coordinates& sorted_columns) {
  const std::int64_t nnz = std::ssize(rows);
  const int worth = threads_for(cycles_per_sorted_entry * static_cast<double>(nnz));
  const auto parts = static_cast<int>(std::clamp<std::int64_t>(nnz / (height + 1), 1, worth));
  const auto start_of = [&](int part) { return share_begin(nnz, part, parts); };

  std::vector<Pattern::Offsets> cursors(parts);  // that of row r is at r + 1
  parallel(parts, [&](int part) {
    cursors[part].assign(height + 1, 0);
    for (std::int64_t e = start_of(part), end = start_of(part + 1); e < end; ++e) {
      ++cursors[part][rows[e] + 1];
    }
  });
  for (std::int64_t row = 0, start = 0; row < height; ++row) {
    for (Pattern::Offsets& counts : cursors) start += std::exchange(counts[row + 1], start);
  }
  parallel(parts, [&](int part) {
    for (std::int64_t e = start_of(part), end = start_of(part + 1); e < end; ++e) {
      const std::int64_t place = cursors[part][rows[e] + 1]++;
      sorted_columns[place] = columns[e];
      order[place] = static_cast<I>(e);
    }
  });
  return std::move(cursors.back());  // which have stopped at the ends of the rows
}

// Sorts the columns of each row, and `order` with them. Returns whether any row has duplicates.
template <class I>
bool sort_rows(const Pattern::Offsets& offsets, Pattern::Coordinates& columns, std::span<I> order) {
  // A column above its entry's place, as one integer sorts much faster than a pair.
  using Key = std::conditional_t<sizeof(I) == 4, std::uint64_t, __uint128_t>;
  constexpr int shift = 8 * sizeof(I);
  std::atomic<bool> has_duplicates = false;
  // A row goes to the share that has its first entry.
  const auto row_from = [&](std::int64_t entry) {
    return std::ranges::lower_bound(offsets, entry) - offsets.begin();
  };
  parallel_for(offsets.back(), cycles_per_sorted_entry, [&](std::int64_t first, std::int64_t last) {
    HostVector<Key> line;
    for (std::int64_t row = row_from(first), end_row = row_from(last); row < end_row; ++row) {
      const std::int64_t begin = offsets[row], end = offsets[row + 1];
      const std::span keys(columns.data() + begin, columns.data() + end);
      if (std::ranges::adjacent_find(keys, std::greater_equal()) == keys.end()) continue;
      line.clear();
      for (std::int64_t i = begin; i < end; ++i)
        line.push_back(Key(columns[i]) << shift | order[i]);
      std::sort(line.begin(), line.end());
      for (std::int64_t i = begin; i < end; ++i) {
        columns[i] = static_cast<std::int32_t>(line[i - begin] >> shift);
        order[i] = static_cast<I>(line[i - begin]);
      }
      if (!has_duplicates && std::ranges::adjacent_find(keys) != keys.end()) has_duplicates = true;
    }
  });
  return has_duplicates;
}

// Keeps the first entry at each position of a sorted list. Returns SortedEntries::repeats.
HostVector<std::uint8_t> remove_duplicates(Pattern::Coordinates& rows, Pattern::Coordinates& cols) {
  HostVector<std::uint8_t> repeats(rows.size(), 0);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    repeats[i] = i > 0 && rows[i] == rows[kept - 1] && cols[i] == cols[kept - 1] ? 1 : 0;
    if (repeats[i] != 0) continue;
    rows[kept] = rows[i];
    cols[kept++] = cols[i];
  }
  if (kept == rows.size()) return {};
  rows.resize(kept);
  cols.resize(kept);
  cols.shrink_to_fit();
  return repeats;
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

Pattern::Offsets count_offsets(Span keys, std::int64_t extent) {
  Pattern::Offsets offsets(extent + 1, 0);
  for (const std::int32_t key : keys) ++offsets[key + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

bool is_canonical_list(Span row_indices, Span columns) {
  for (std::size_t e = 1; e < columns.size(); ++e) {
    if (std::tie(row_indices[e - 1], columns[e - 1]) >= std::tie(row_indices[e], columns[e])) {
      return false;
    }
  }
  return true;
}

SortedEntries sort_entries(std::int64_t rows, std::int64_t cols, Span row_indices, Span columns) {
  const std::int64_t nnz = std::ssize(columns);
  SortedEntries sorted;
  Pattern::Coordinates sorted_rows, sorted_columns;
  if (is_hypersparse(rows, nnz)) {  // where counting would cost O(rows)
    sorted.order = std::make_shared<IndexMap>(nnz, nnz, true, [&]<class I>(std::span<I> order) {
      std::iota(order.begin(), order.end(), I{0});
      std::sort(order.begin(), order.end(), [&](I a, I b) {
        return std::tie(row_indices[a], columns[a], a) < std::tie(row_indices[b], columns[b], b);
      });
    });
    sorted_rows = permuted(row_indices, *sorted.order);
    sorted_columns = permuted(columns, *sorted.order);
  } else {
    Pattern::Offsets offsets;
    bool has_duplicates = false;
    sorted_columns.resize(nnz);
    sorted.order = std::make_shared<IndexMap>(nnz, nnz, true, [&](auto order) {
      offsets = group_by_row(rows, row_indices, columns, order, sorted_columns);
      has_duplicates = sort_rows(offsets, sorted_columns, order);
    });
    if (!has_duplicates) {
      sorted.pattern =
          Pattern::compressed(rows, cols, std::move(offsets), std::move(sorted_columns));
      return sorted;
    }
    sorted_rows = expand_offsets(offsets);
  }
  sorted.repeats = remove_duplicates(sorted_rows, sorted_columns);
  sorted.pattern =
      is_hypersparse(rows, std::ssize(sorted_rows))
          ? Pattern::listed(rows, cols, std::move(sorted_rows), std::move(sorted_columns))
          : Pattern::compressed(rows, cols, count_offsets(sorted_rows, rows),
                                std::move(sorted_columns));
  return sorted;
}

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
  auto pattern = std::make_shared<Pattern>(Key{}, rows, cols, std::move(columns));
  pattern->is_canonical_ = is_canonical_list(row_indices, pattern->columns_);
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
    if (swap_of_ == nullptr) return std::make_shared<Derived>(merge_entries());
    const Pattern& source = *swap_of_;
    const Pattern& target = source.canonical().transposed();
    const IndexMap& place = target.transpose_map();
    auto map = IndexMap::of(nnz(), target.nnz(), nnz() == target.nnz(), [&](auto e) {
      return place[source.is_canonical_ ? e : source.merge_map()[e]];
    });
    return std::make_shared<Derived>(Derived{&target, std::move(map)});
  });
}

Pattern::Derived Pattern::merge_entries() const {
  const SortedEntries sorted = sort_entries(rows_, cols_, row_indices(), columns_);
  const bool is_unique = sorted.repeats.empty();
  auto map = std::make_shared<IndexMap>(nnz(), sorted.pattern->nnz(), is_unique,
                                        [&]<class I>(std::span<I> out) {
                                          for (std::int64_t i = 0, slot = -1; i < nnz(); ++i) {
                                            if (is_unique || sorted.repeats[i] == 0) ++slot;
                                            out[(*sorted.order)[i]] = static_cast<I>(slot);
                                          }
                                        });
  return {sorted.pattern.get(), std::move(map), sorted.pattern};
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
    const SortedEntries sorted = sort_entries(cols_, rows_, columns_, row_indices());
    pattern = sorted.pattern;
    map = sorted.order;
  } else {
    const CsrView source = view();
    Offsets offsets;
    Coordinates rows(nnz());
    map = std::make_shared<IndexMap>(nnz(), nnz(), true, [&](auto places) {
      offsets = transpose_entries(source, choose_transposition(source), rows, places);
    });
    pattern = compressed(cols_, rows_, std::move(offsets), std::move(rows));
  }
  pattern->owner_ = owner_;
  pattern->transpose_of_ = this;
  return {pattern.get(), std::move(map), pattern};
}

}  // namespace spgrad::detail
