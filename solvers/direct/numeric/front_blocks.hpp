#pragma once

#include "solvers/direct/numeric/schedule.hpp"

namespace spgrad::detail {

// The block of each supernode in a sweep.
struct BlockTable {
  std::byte* const* blocks;

  template <class W>
  W* of(std::int32_t node) const {
    return reinterpret_cast<W*>(blocks[node]);
  }
};

// Each supernode has a block of memory that lives from its own turn to its parent's, or the other
// way round. Within a job, the blocks of alternate depths are stacked from the two ends of one
// buffer, so none is ever moved. Those of a job's roots are kept apart, as they outlive it.
class FrontBlocks {
 public:
  // size(node) is in a unit that each sweep chooses. The other arguments must outlive this.
  FrontBlocks(const Analysis& analysis, const Schedule& schedule,
              FunctionRef<std::int64_t(std::int32_t)> size);

  // A bound on the units that are in use at once.
  double peak() const;

  // Calls body(job, thread, blocks), which takes the job's supernodes in the sweep's direction.
  // While a supernode has its turn, its own block and its children's may be used.
  void sweep(Direction direction, std::size_t unit_bytes, double cost,
             FunctionRef<void(const Schedule::Job&, int, BlockTable)> body) const;

 private:
  template <class Body>
  void for_each_root(const Schedule::Job& job, const Body& body) const;

  struct Sizes {
    std::int64_t stack = 0, roots = 0;
  };
  const Analysis& analysis_;
  const Schedule& schedule_;
  std::vector<Sizes> job_sizes_;
  HostVector<std::int64_t>
      offsets_;  // among the job's roots, or in its stack; from its end if negative
};

}  // namespace spgrad::detail
