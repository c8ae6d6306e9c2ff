#include "solvers/direct/numeric/front_blocks.hpp"

#include <algorithm>
#include <array>

#include "src/core/recycled_block.hpp"
#include "src/core/scratch.hpp"

namespace spgrad::detail {
namespace {

// A thread would hold on to a larger one while the fronts at the top need the memory.
constexpr std::int64_t small_stack_bytes = 4 << 20;

bool is_root_of(const Schedule::Job& job, const Supernode& node) {
  return node.parent < 0 || node.parent >= job.end;
}

}  // namespace

template <class Body>
void FrontBlocks::for_each_root(const Schedule::Job& job, const Body& body) const {
  for (std::int32_t s = job.end - 1; s >= job.begin;
       s = analysis_.supernodes[s].subtree_begin - 1) {
    body(s);
  }
}

FrontBlocks::FrontBlocks(const Analysis& analysis, const Schedule& schedule,
                         FunctionRef<std::int64_t(std::int32_t)> size)
    : analysis_(analysis), schedule_(schedule), offsets_(analysis.supernodes.size()) {
  for (const Schedule::Job& job : schedule.jobs()) {
    Sizes& sizes = job_sizes_.emplace_back();
    std::array<std::int64_t, 2> heights{};
    for (std::int32_t s = job.begin; s < job.end; ++s) {
      const Supernode& node = analysis.supernodes[s];
      const int end = node.depth % 2;
      if (is_root_of(job, node)) {
        offsets_[s] = std::exchange(sizes.roots, sizes.roots + size(s));
      } else {
        const std::int64_t before = std::exchange(heights[end], heights[end] + size(s));
        offsets_[s] = end == 0 ? before : -heights[end];
        sizes.stack = std::max(sizes.stack, heights[0] + heights[1]);
      }
      if (node.subtree_begin < job.begin) continue;  // its children are other jobs' roots
      analysis.for_each_child(s, [&](std::int32_t child) { heights[1 - end] -= size(child); });
    }
  }
}

double FrontBlocks::peak() const {
  double waiting = 0;
  double most_waiting = 0;
  double stacks = 0;
  for (int index = 0; index < std::ssize(job_sizes_); ++index) {
    waiting += static_cast<double>(job_sizes_[index].roots);
    most_waiting = std::max(most_waiting, waiting);
    for (const int input : schedule_.jobs()[index].inputs) {
      waiting -= static_cast<double>(job_sizes_[input].roots);
    }
    if (index < schedule_.threads()) stacks += static_cast<double>(job_sizes_[index].stack);
  }
  return most_waiting + stacks;
}

void FrontBlocks::sweep(Direction direction, std::size_t unit_bytes, double cost,
                        FunctionRef<void(const Schedule::Job&, int, BlockTable)> body) const {
  const auto& jobs = schedule_.jobs();
  const auto unit = static_cast<std::int64_t>(unit_bytes);
  const Scratch table(std::ssize(offsets_), sizeof(std::byte*));
  auto** blocks = table.data<std::byte*>();
  std::vector<RecycledBlock> root_blocks(jobs.size());
  const auto make_roots = [&](int index) {
    root_blocks[index] = RecycledBlock(checked_bytes(job_sizes_[index].roots, unit_bytes));
    for_each_root(jobs[index], [&](std::int32_t s) {
      blocks[s] = root_blocks[index].data() + offsets_[s] * unit;
    });
  };
  const auto free_roots = [&](int index) { root_blocks[index] = RecycledBlock(); };

  schedule_.run(direction, cost, [&](int index, int thread) {
    const Schedule::Job& job = jobs[index];
    const std::int64_t units = job_sizes_[index].stack;
    const bool is_small = units * unit < small_stack_bytes;
    const Scratch small(is_small ? units : 0, unit_bytes);
    const RecycledBlock large(is_small ? 0 : checked_bytes(units, unit_bytes));
    std::byte* const stack = is_small ? small.data() : large.data();
    for (std::int32_t s = job.begin; s < job.end; ++s) {
      if (is_root_of(job, analysis_.supernodes[s])) continue;
      blocks[s] = stack + (offsets_[s] < 0 ? units + offsets_[s] : offsets_[s]) * unit;
    }
    if (direction == Direction::upward) {
      make_roots(index);
      body(job, thread, {blocks});
      std::ranges::for_each(job.inputs, free_roots);
    } else {
      if (analysis_.supernodes[job.end - 1].parent < 0) make_roots(index);
      std::ranges::for_each(job.inputs, make_roots);
      body(job, thread, {blocks});
      free_roots(index);
    }
  });
}

}  // namespace spgrad::detail
