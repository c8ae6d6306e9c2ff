// The set-ups that are kept with a pattern.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "distributed/solve/set_up.hpp"

namespace spgrad::mpi::detail {

// Note [Claims]. A graph holds a copy of its solve's numbers, not the set-up. While it does, other
// values go to another set-up, so backward finds its own still there. But a pattern has only a few,
// and once all are claimed the one that was used longest ago is loaded afresh. Memory is thus
// bounded, and backward is right in any case, as it loads its numbers again if it must.
class SolverPool {
 public:
  // Collective. Calls `use` with a set-up for these numbers, and leaves `numbers` as the claim on
  // it, which no caller can write to. If anything throws, that set-up is dropped.
  void with_set_up(const Partition& a, const Recipe& recipe,
                   std::shared_ptr<const Numbers>& numbers, const std::function<void(SetUp&)>& use);

 private:
  struct Slot {
    Kept<SetUp> set_up;
    std::string key;
    std::shared_ptr<const Numbers> numbers{};  // null unless the set-up has them
    bool is_busy = false;                      // as a preconditioner may itself solve
  };
  using Slots = std::list<Slot>;

  Slots::iterator choose(Communicator& communicator, const std::string& key,
                         const Numbers& numbers);

  Slots slots_;  // the last to be used comes first, alike on every rank
};

}  // namespace spgrad::mpi::detail
