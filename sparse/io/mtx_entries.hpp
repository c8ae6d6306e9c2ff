#pragma once

#include <cstddef>
#include <cstdint>
#include <spgrad/dtype.hpp>

#include "sparse/io/line_reader.hpp"
#include "sparse/io/mtx_header.hpp"
#include "src/host_memory.hpp"

namespace spgrad::detail::io {

// The line of each entry, for errors that show only once all are read. It stores where entries
// stop being on consecutive lines, which in most files is nowhere.
class EntryLines {
 public:
  // Entries are added in order.
  void add(std::size_t entry, std::int64_t line) {
    const std::int64_t offset = line - static_cast<std::int64_t>(entry);
    if (runs_.empty() || runs_.back().offset != offset) runs_.push_back({entry, offset});
  }
  // Adds the entries of `later`, numbered on from `first_entry`.
  void append(const EntryLines& later, std::size_t first_entry);
  void clear() { runs_.clear(); }
  std::int64_t line_of(std::size_t entry) const;

 private:
  struct Run {
    std::size_t first_entry;
    std::int64_t offset;  // line minus entry
  };

  HostVector<Run> runs_;
};

// The body of a Matrix Market file, in the file's order. V is the widest type of a dtype's kind:
// std::int64_t, double or std::complex<double>.
template <class V>
struct MtxEntries {
  HostVector<std::int32_t> rows;  // from 0; empty for an array
  HostVector<std::int32_t> cols;
  HostVector<V> values;
  EntryLines lines;
};

// Reads the rest of the file: as many entries as the header claims, each within its sizes and
// with a value that `dtype` holds. Of several bad entries, it reports the first.
template <class V>
MtxEntries<V> read_mtx_entries(LineReader& lines, const MtxHeader& header, DType dtype);

}  // namespace spgrad::detail::io
