#pragma once

#include <cstdint>
#include <spgrad/dtype.hpp>

#include "io/entries.hpp"
#include "io/file_rows.hpp"
#include "io/matrix_market/mtx_entries.hpp"
#include "io/matrix_market/mtx_header.hpp"

namespace spgrad::detail::io {

// Of a file's entries, keeps those that lie in some rows or whose mirror images do. Of an array it
// keeps only nonzeros.
template <class V>
class RowFilter {
 public:
  RowFilter(const MtxHeader& header, RowRange wanted);

  // Blocks come in the file's order.
  void add(const BlockEntries<V>& block);
  // Of every entry, kept or not.
  std::uint64_t checksum() const { return checksum_; }
  // The wanted rows as a matrix of their own, with mirror images and with values of type V. The
  // entries are in the order that they have in the whole matrix.
  Entries finish(DType dtype) &&;

 private:
  struct Position {
    std::int32_t row, col;
  };

  std::int32_t top_of_column(std::int32_t col) const;
  Position next_in_array();

  const MtxHeader& header_;
  RowRange wanted_;
  Position in_array_;
  std::uint64_t checksum_ = 0;
  Pattern::Coordinates rows_, cols_;
  HostVector<V> values_;
  EntryLines lines_;  // for the errors of symmetric storage
};

}  // namespace spgrad::detail::io
