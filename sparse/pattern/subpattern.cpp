// Two passes go over the chosen rows: one counts what each keeps, and the next lists it.
#include "sparse/pattern/subpattern.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "sparse/pattern/row_sorter.hpp"
#include "src/core/parallel.hpp"

namespace spgrad::detail {
namespace {

constexpr double cycles_per_visited_entry = 4;

// ---- Two maps from the source's columns, `cols` in all, of which `count` at most get a value.
// The others have Value{}.

template <class Value>
class ColumnTable {
 public:
  ColumnTable(std::int64_t cols, std::int64_t /*count*/) : values_(cols, Value{}) {}

  Value& slot(std::int64_t column) { return values_[column]; }
  Value find(std::int32_t column) const { return values_[column]; }

 private:
  HostVector<Value> values_;
};

// With linear probing. It is mostly empty, as a probe that goes on is a mispredicted branch.
template <class Value>
class ColumnHash {
 public:
  ColumnHash(std::int64_t /*cols*/, std::int64_t count)
      : slots_(std::bit_ceil<std::uint64_t>(8 * count + 2), Slot{vacant, Value{}}),
        shift_(64 - std::countr_zero(slots_.size())) {}

  Value& slot(std::int64_t column) {
    Slot& found = slots_[probe(column)];
    found.column = static_cast<std::int32_t>(column);
    return found.value;
  }
  Value find(std::int32_t column) const { return slots_[probe(column)].value; }

 private:
  static constexpr std::int32_t vacant = -1;
  struct Slot {
    std::int32_t column;
    Value value;
  };

  std::size_t probe(std::int64_t column) const {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    std::size_t at = golden_ratio * static_cast<std::uint64_t>(column) >> shift_;
    while (slots_[at].column != vacant && slots_[at].column != column)
      at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  HostVector<Slot> slots_;
  int shift_;
};

// ---- Three kinds of choice of columns. Each counts and lists what becomes of a row. Whether an
// entry is kept can't be predicted, so each is written, and may then be written over.

// Entries [begin, end) of the source.
struct EntryRange {
  std::int64_t begin, end;
};

struct AllColumns {
  const std::int32_t* source;

  static bool keeps_order() { return true; }
  static bool repeats() { return false; }
  static std::int64_t count(EntryRange row) { return row.end - row.begin; }

  template <class I>
  void list(EntryRange row, SparseRow<I> out) const {
    std::copy_n(source + row.begin, out.length, out.columns);
    std::iota(out.entries, out.entries + out.length, static_cast<I>(row.begin));
  }
};

// Of no use if it finds that a column repeats.
template <template <class> class Map>
class DistinctColumns {
 public:
  DistinctColumns(const Pattern& source, const IndexMap& cols)
      : source_(source.col_indices().data()), numbers_(source.cols(), cols.size()) {
    for (std::int32_t place = 0; place < cols.size() && !repeats_; ++place) {
      repeats_ = std::exchange(numbers_.slot(cols[place]), place + 1) != 0;
      keeps_order_ &= place == 0 || cols[place - 1] < cols[place];
    }
  }

  bool keeps_order() const { return keeps_order_; }
  bool repeats() const { return repeats_; }

  std::int64_t count(EntryRange row) const {
    return std::count_if(source_ + row.begin, source_ + row.end,
                         [&](std::int32_t column) { return numbers_.find(column) != 0; });
  }

  template <class I>
  void list(EntryRange row, SparseRow<I> out) const {
    for (std::int64_t e = row.begin, kept = 0; kept < out.length; ++e) {
      const std::int32_t number = numbers_.find(source_[e]);
      out.columns[kept] = number - 1;
      out.entries[kept] = static_cast<I>(e);
      kept += number != 0 ? 1 : 0;
    }
  }

 private:
  const std::int32_t* source_;
  Map<std::int32_t> numbers_;  // each column's place in the result, counted from 1
  bool keeps_order_ = true;
  bool repeats_ = false;
};

template <template <class> class Map>
class RepeatedColumns {
 public:
  RepeatedColumns(const Pattern& source, const IndexMap& cols)
      : source_(source.col_indices().data()),
        runs_(source.cols(), cols.size()),
        places_(cols.size()) {
    // At first a negative length counts the column's places.
    for (std::int32_t place = 0; place < cols.size(); ++place) --runs_.slot(cols[place]).length;
    for (std::int32_t place = 0, next = 0; place < cols.size(); ++place) {
      Run& run = runs_.slot(cols[place]);
      if (run.length < 0) run = {std::exchange(next, next - run.length), 0};
      places_[run.begin + run.length++] = place;
    }
  }

  // So its rows are always listed in a RowSorter, which has slack.
  static bool keeps_order() { return false; }
  static bool repeats() { return true; }

  std::int64_t count(EntryRange row) const {
    std::int64_t total = 0;
    for (std::int64_t e = row.begin; e < row.end; ++e) total += runs_.find(source_[e]).length;
    return total;
  }

  template <class I>
  void list(EntryRange row, SparseRow<I> out) const {
    constexpr std::uint32_t usual_copies = 4;
    static_assert(usual_copies <= RowSorter<I>::slack);
    for (std::int64_t e = row.begin, kept = 0; e < row.end; ++e) {
      const Run run = runs_.find(source_[e]);
      const auto write = [&](std::uint32_t copy) {
        out.columns[kept + copy] = static_cast<std::int32_t>(run.begin + copy);
        out.entries[kept + copy] = static_cast<I>(e);
      };
      for (std::uint32_t copy = 0; copy < usual_copies; ++copy) write(copy);
      for (std::int32_t copy = usual_copies; copy < run.length; ++copy) write(copy);
      kept += run.length;
    }
    for (std::int64_t i = 0; i < out.length; ++i) out.columns[i] = places_[out.columns[i]];
  }

 private:
  struct Run {
    std::int32_t begin, length;
  };

  const std::int32_t* source_;
  Map<Run> runs_;                    // where each column's places are in the next
  HostVector<std::int32_t> places_;  // those of the result, grouped by their column of the source
};

// ---- The whole selection

class ChosenRows {
 public:
  ChosenRows(const Pattern& source, const IndexMap& rows) : source_(source), ranges_(rows.size()) {
    if (is_hypersparse(source.rows(), source.nnz())) {
      const auto listed = source.row_indices();
      for (std::int64_t r = 0; r < size(); ++r) {
        const auto [first, last] = std::equal_range(listed.begin(), listed.end(), rows[r]);
        ranges_[r] = {first - listed.begin(), last - listed.begin()};
      }
    } else {
      const auto offsets = source.row_offsets();
      for (std::int64_t r = 0; r < size(); ++r)
        ranges_[r] = {offsets[rows[r]], offsets[rows[r] + 1]};
    }
    for (std::int64_t r = 0; r < size(); ++r) {
      entries_ += ranges_[r].end - ranges_[r].begin;
      may_repeat_ |= r > 0 && rows[r - 1] >= rows[r];
    }
  }

  std::int64_t size() const { return std::ssize(ranges_); }
  std::int64_t entries() const { return entries_; }

  template <class Columns>
  Subpattern select(const Columns& chosen, std::int64_t cols) const {
    Pattern::Offsets offsets(size() + 1);
    offsets[0] = 0;
    in_parallel([&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t r = begin; r < end; ++r) offsets[r + 1] = chosen.count(visit(r));
    });
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

    checked_bytes(offsets.back(), sizeof(std::int64_t));
    Pattern::Coordinates columns(offsets.back());
    const auto list = [&]<class I>(std::span<I> entries) {
      in_parallel([&](std::int64_t begin, std::int64_t end) {
        RowSorter<I> sorter(cols);
        for (std::int64_t r = begin; r < end; ++r) {
          const SparseRow<I> out{columns.data() + offsets[r], entries.data() + offsets[r],
                                 offsets[r + 1] - offsets[r]};
          const EntryRange row = visit(r);
          if (out.length == 0) continue;
          const bool is_sorted = chosen.keeps_order();
          chosen.list(row, is_sorted ? out : sorter.room(out.length));
          if (!is_sorted) sorter.sort_into(out);
        }
        sorter.flush();
      });
    };
    const bool injective = !may_repeat_ && !chosen.repeats();
    auto entries = std::make_shared<IndexMap>(offsets.back(), source_.nnz(), injective, list);
    return {Pattern::compressed(size(), cols, std::move(offsets), std::move(columns)),
            std::move(entries)};
  }

 private:
  // Rows in a random order would each begin with a cache miss.
  EntryRange visit(std::int64_t r) const {
    constexpr std::int64_t rows_ahead = 8;
    const EntryRange coming = ranges_[std::min(r + rows_ahead, size() - 1)];
    __builtin_prefetch(source_.col_indices().data() + coming.begin);
    __builtin_prefetch(source_.col_indices().data() + coming.end);
    return ranges_[r];
  }

  void in_parallel(FunctionRef<void(std::int64_t, std::int64_t)> body) const {
    const double length = static_cast<double>(entries_) / static_cast<double>(size() + 1);
    parallel_for(size(), cycles_per_visited_entry * (length + 1), body);
  }

  const Pattern& source_;
  HostVector<EntryRange> ranges_;
  std::int64_t entries_ = 0;
  bool may_repeat_ = false;
};

template <template <class> class Map>
Subpattern select_through(const Pattern& source, const ChosenRows& rows, const IndexMap& cols) {
  if (const DistinctColumns<Map> distinct(source, cols); !distinct.repeats())
    return rows.select(distinct, cols.size());
  return rows.select(RepeatedColumns<Map>(source, cols), cols.size());
}

}  // namespace

Subpattern subpattern(const Pattern& source, const IndexMap& rows, const IndexMap* cols) {
  const ChosenRows chosen(source, rows);
  if (cols == nullptr) return chosen.select(AllColumns{source.col_indices().data()}, source.cols());

  // Clearing this many places of a table takes about as long as hashing adds to one look-up.
  constexpr std::int64_t places_per_hash = 32;
  return source.cols() <= places_per_hash * (chosen.entries() + cols->size())
             ? select_through<ColumnTable>(source, chosen, *cols)
             : select_through<ColumnHash>(source, chosen, *cols);
}

}  // namespace spgrad::detail
