#pragma once

#include <algorithm>
#include <cstdint>

#include "src/core/host_memory.hpp"
#include "src/core/parallel.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail::cpu {

// A matrix's rows cut into blocks, which are what micro-kernels are given and threads share out.
class RowPartition {
 public:
  static constexpr std::int64_t max_rows = 128;

  // A block ends at the first multiple of `row_group` rows that has `target` entries, unless its
  // rows are so long that it would have many times that.
  RowPartition(const CsrView& pattern, std::int64_t target, std::int64_t row_group);

  std::int64_t size() const { return std::ssize(first_row_) - 1; }
  std::int64_t first_row(std::int64_t block) const { return first_row_[block]; }
  std::int64_t rows(std::int64_t block) const { return first_row_[block + 1] - first_row_[block]; }
  // Those of the largest block.
  std::int64_t max_entries() const { return max_entries_; }

  // The work of one pass over the matrix, in entries; a row counts as a few.
  std::int64_t work() const { return work_before_.back(); }

  // Of `passes` passes over all blocks, calls body(pass, first block, end block) for those in
  // share `part` of `parts`. The shares have equal work.
  template <class Body>
  void for_each_run(std::int64_t passes, int part, int parts, const Body& body) const {
    if (parts == 1) {
      for (std::int64_t pass = 0; pass < passes; ++pass) body(pass, std::int64_t{0}, size());
      return;
    }
    const std::int64_t begin = share_begin(passes * work(), part, parts);
    const std::int64_t end = share_begin(passes * work(), part + 1, parts);
    for (std::int64_t pass = begin / work(); pass * work() < end; ++pass) {
      const std::int64_t first = block_at(begin - pass * work());
      const std::int64_t last = block_at(end - pass * work());
      if (first < last) body(pass, first, last);
    }
  }

  // Calls body(pass, block) for every block of every pass, in parallel.
  template <class Body>
  void for_each_block(std::int64_t passes, double cost_per_entry, const Body& body) const {
    const double cost = static_cast<double>(passes * work()) * cost_per_entry;
    const int threads = threads_for(cost);
    const int pieces = pieces_for(cost, threads);
    parallel_balanced(threads, pieces, [&](int /*thread*/, int part) {
      for_each_run(passes, part, threads * pieces,
                   [&](std::int64_t pass, std::int64_t first, std::int64_t last) {
                     for (std::int64_t block = first; block < last; ++block) body(pass, block);
                   });
    });
  }

 private:
  // The boundary between blocks that is nearest to this much work.
  std::int64_t block_at(std::int64_t work) const;

  HostVector<std::int32_t> first_row_;
  HostVector<std::int64_t> work_before_;
  std::int64_t max_entries_ = 0;
};

}  // namespace spgrad::detail::cpu
