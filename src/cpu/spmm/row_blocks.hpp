#pragma once

#include <algorithm>
#include <cstdint>

#include "src/core/host_memory.hpp"
#include "src/core/lazy.hpp"
#include "src/core/parallel.hpp"
#include "src/core/view.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {

// The CPU's plan for a pattern: its rows cut into blocks, which are what micro-kernels are given
// and what threads share out. See Note [Plans].
class RowBlocks final : public Plan {
 public:
  static constexpr std::int64_t max_rows = 128;

  explicit RowBlocks(const CsrView& pattern);
  // The pattern's cached plan.
  static const RowBlocks& of(const CsrView& pattern);

  std::int64_t size() const { return static_cast<std::int64_t>(first_row_.size()) - 1; }
  RowBlock block(const CsrView& pattern, std::int64_t index) const {
    const std::int64_t first = first_row_[index];
    return {first,
            first_row_[index + 1] - first,
            pattern.offsets + first,
            pattern.columns,
            pattern.nnz - 1,
            supernodes_.empty() ? nullptr : supernodes_.data() + first,
            by_length_.empty() ? nullptr : by_length_.data() + first};
  }

  // The work of one pass over the pattern, in entries; a row counts as a few.
  std::int64_t work() const { return work_before_.back(); }

  // Whether most entries use a column at or next to one of the row above, as in a mesh. Their rows
  // of a dense operand are then in the cache, or on their way.
  bool is_local() const { return is_local_; }

  // Whether any row's sum is long; see Note [Long sums].
  bool has_long_rows() const { return has_long_rows_; }

  // For each entry, its row within its block.
  const std::uint8_t* entry_rows(const CsrView& pattern) const;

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
  void for_each_block(const CsrView& pattern, std::int64_t passes, double cost_per_entry,
                      const Body& body) const {
    const double cost = static_cast<double>(passes * work()) * cost_per_entry;
    const int threads = threads_for(cost);
    const int pieces = pieces_for(cost, threads);
    parallel_balanced(threads, pieces, [&](int /*thread*/, int part) {
      for_each_run(passes, part, threads * pieces,
                   [&](std::int64_t pass, std::int64_t first, std::int64_t last) {
                     for (std::int64_t index = first; index < last; ++index)
                       body(pass, block(pattern, index));
                   });
    });
  }

 private:
  // The boundary between blocks that is nearest to this much work.
  std::int64_t block_at(std::int64_t work) const;

  void find_supernodes(const CsrView& pattern);
  void sort_by_length(const CsrView& pattern);

  HostVector<std::int32_t> first_row_;
  HostVector<std::int64_t> work_before_;
  HostVector<std::uint8_t> supernodes_, by_length_;  // see RowBlock
  bool is_local_;
  bool has_long_rows_;
  Lazy<HostVector<std::uint8_t>> entry_rows_;
};

}  // namespace spgrad::detail::cpu
