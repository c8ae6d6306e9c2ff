#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "sparse/pattern/pair_cache.hpp"
#include "src/core/host_memory.hpp"
#include "src/core/index_map.hpp"
#include "src/core/lazy.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail {

// The positions of a sparse matrix's entries, in the order of its values: immutable, valid, on the
// host, and shared by both layouts. Everything derived from it is built on first use and kept; see
// Note [Plans].
//
// A pattern is canonical if it is sorted by row and column and has no duplicates. CSR always is.
// Only row_offsets() and view() cost O(rows); all else is O(nnz) whatever the shape.
class Pattern : public std::enable_shared_from_this<Pattern> {
  struct Key {};  // keeps the constructor to this class, yet open to make_shared

 public:
  using Coordinates = HostVector<std::int32_t>;
  using Offsets = HostVector<std::int64_t>;
  using Ptr = std::shared_ptr<const Pattern>;

  // Both take indices that have been checked; the first also that they are canonical.
  static std::shared_ptr<Pattern> compressed(std::int64_t rows, std::int64_t cols, Offsets offsets,
                                             Coordinates columns);
  static std::shared_ptr<Pattern> listed(std::int64_t rows, std::int64_t cols,
                                         Coordinates row_indices, Coordinates columns);

  Pattern(Key, std::int64_t rows, std::int64_t cols, Coordinates columns);

  // The pattern whose life this one shares: itself, or the one it is a transpose of.
  const Pattern& owner() const { return *owner_; }
  // An owning pointer, for a pattern that was reached by reference.
  Ptr share() const { return {owner_->shared_from_this(), this}; }

  std::int64_t rows() const { return rows_; }
  std::int64_t cols() const { return cols_; }
  std::int64_t nnz() const { return std::ssize(columns_); }
  std::span<const std::int32_t> col_indices() const { return columns_; }
  std::span<const std::int32_t> row_indices() const;

  bool is_canonical() const { return is_canonical_; }
  // This pattern, sorted and with duplicates merged.
  const Pattern& canonical() const { return is_canonical_ ? *this : *merged().pattern; }
  bool has_duplicates() const { return canonical().nnz() != nnz(); }
  // For each entry of a pattern that isn't canonical, its place in canonical().
  const IndexMap& merge_map() const { return *merged().map; }

  // Rows and columns exchanged, with the entries in the same order.
  const Pattern& swapped() const;
  // For each entry: its row; its column; and row * cols + column.
  const IndexMap& row_map() const;
  const IndexMap& col_map() const;
  const IndexMap& dense_map() const;

  // The same entries, in the same order, without the empty rows or columns. `used` lists those
  // that are left. Null unless nearly all are empty.
  struct Compact {
    Ptr pattern;
    std::shared_ptr<const IndexMap> used;
  };
  const Compact* compact_rows() const;
  const Compact* compact_columns() const;

  const PairCache& pairs() const { return pairs_; }

  // What the solvers keep with it.
  struct Analyses {
    Lazy<Plan> fronts, stages, matched_stages, symmetry, live_systems, with_diagonal, partitions;
    Lazy<Plan> least_squares;
  };
  const Analyses& analyses() const { return analyses_; }

  // ---- For canonical patterns only

  std::span<const std::int64_t> row_offsets() const;
  CsrView view() const {
    return {rows_, cols_, nnz(), row_offsets().data(), columns_.data(), &plans_};
  }
  // The canonical pattern of the transpose; and for each entry of that, its place in this one.
  const Pattern& transposed() const {
    return transpose_of_ != nullptr ? *transpose_of_ : *transposition().pattern;
  }
  const IndexMap& transpose_map() const { return *transposition().map; }

 private:
  struct Derived {
    const Pattern* pattern;
    std::shared_ptr<const IndexMap> map;
    Ptr owned{};  // `pattern`, unless something else owns it
  };

  const Derived& merged() const;
  const Derived& transposition() const;
  Derived merge_entries() const;
  Derived sort_by_column() const;

  std::int64_t rows_, cols_;
  Coordinates own_columns_;
  std::span<const std::int32_t> columns_;
  bool is_canonical_ = true;

  // A transposed or swapped pattern points back at its source, which owns it. So going back is
  // free, and no sequence of conversions grows a chain of patterns.
  const Pattern* owner_ = this;
  const Pattern* transpose_of_ = nullptr;
  const Pattern* swap_of_ = nullptr;

  Lazy<Coordinates> row_indices_;  // a pattern starts with this or the next
  Lazy<Offsets> offsets_;
  Lazy<Derived> merged_;
  Lazy<Derived> transposition_;
  Lazy<Pattern> swapped_;
  Lazy<IndexMap> row_map_, col_map_, dense_map_;
  Lazy<Compact> compact_rows_, compact_columns_;
  Plans plans_;
  Analyses analyses_;
  PairCache pairs_;
};

// COO to CSR: what becomes of a list of entries once it is sorted by row and column.
struct SortedEntries {
  std::shared_ptr<Pattern> pattern;       // canonical
  std::shared_ptr<const IndexMap> order;  // the list's entries, sorted; duplicates keep their order
  // Whether each of `order` has the position of the one before it. Empty if none has.
  HostVector<std::uint8_t> repeats;
};
SortedEntries sort_entries(std::int64_t rows, std::int64_t cols,
                           std::span<const std::int32_t> row_indices,
                           std::span<const std::int32_t> columns);

// Whether a list of entries is sorted by row and column, and has no duplicates.
bool is_canonical_list(std::span<const std::int32_t> row_indices,
                       std::span<const std::int32_t> columns);

// Where each key's entries would start if they were sorted by key.
Pattern::Offsets count_offsets(std::span<const std::int32_t> keys, std::int64_t extent);

// A copy of part of a list of rows or columns.
Pattern::Coordinates coordinates_of(const IndexMap& map, std::int64_t begin, std::int64_t end);

// The row of each entry, from CSR offsets.
Pattern::Coordinates expand_offsets(std::span<const std::int64_t> offsets);

// The canonical pattern of a @ b. If its values, at `items` × `value_size` bytes an entry, would be
// above the allocation limit, that is a MemoryError before any of it is allocated.
Paired product_pattern(const Pattern& a, const Pattern& b, std::size_t items,
                       std::size_t value_size);

}  // namespace spgrad::detail
