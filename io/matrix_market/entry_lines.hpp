#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>

#include "src/core/host_memory.hpp"

namespace spgrad::detail::io {

// The line of each entry, for errors that show only once all are read. It stores where entries
// stop being on consecutive lines, which in most files is nowhere.
class EntryLines {
 public:
  // `entry` is on `line`, and those after it on the next lines. Runs are started in order.
  void start_run(std::size_t entry, std::int64_t line) {
    if (runs_.empty() || runs_.back().line_of(entry) != line) runs_.push_back({entry, line});
  }

  // Adds the entries of `later`, numbered on from `first_entry`.
  void append(const EntryLines& later, std::size_t first_entry) {
    for (const Run& run : later.runs_) start_run(first_entry + run.first_entry, run.first_line);
  }

  void clear() { runs_.clear(); }

  std::int64_t line_of(std::size_t entry) const {
    const auto has_begun = [&](const Run& run) { return run.first_entry <= entry; };
    return std::prev(std::partition_point(runs_.begin(), runs_.end(), has_begun))->line_of(entry);
  }

 private:
  struct Run {
    std::size_t first_entry;
    std::int64_t first_line;

    std::int64_t line_of(std::size_t entry) const {
      return first_line + static_cast<std::int64_t>(entry - first_entry);
    }
  };

  HostVector<Run> runs_;
};

}  // namespace spgrad::detail::io
