#include "distributed/solve/solver_pool.hpp"

#include <cstring>
#include <vector>

namespace spgrad::mpi::detail {
namespace {

constexpr std::size_t most_set_ups = 4;

bool have_same_bits(const Tensor& a, const Tensor& b) {
  const auto first = std::as_bytes(scalars_of(a));
  const auto second = std::as_bytes(scalars_of(b));
  return first.size() == second.size() &&
         (first.empty() || std::memcmp(first.data(), second.data(), first.size()) == 0);
}

bool are_same(const Numbers& a, const Numbers& b) {
  return &a == &b ||
         (have_same_bits(a.values, b.values) && have_same_bits(a.null_space, b.null_space) &&
          have_same_bits(a.modes, b.modes));
}

}  // namespace

void SolverPool::with_set_up(const Partition& a, const Recipe& recipe,
                             std::shared_ptr<const Numbers>& numbers,
                             const std::function<void(SetUp&)>& use) {
  const auto slot = choose(*a.communicator, recipe.key(), *numbers);
  slots_.splice(slots_.begin(), slots_, slot);
  slot->is_busy = true;
  try {
    if (slot->numbers == nullptr) {
      slot->numbers = std::make_shared<Numbers>(
          Numbers{numbers->values.clone(), numbers->null_space.clone(), numbers->modes.clone()});
      slot->set_up->load(a, recipe, *slot->numbers);
    }
    numbers = slot->numbers;
    use(*slot->set_up);
    // So that every rank or none drops it.
    a.communicator->agree("the end of a matrix's solves", 0);
  } catch (...) {
    slots_.erase(slot);
    throw;
  }
  slot->is_busy = false;
}

auto SolverPool::choose(Communicator& communicator, const std::string& key, const Numbers& numbers)
    -> Slots::iterator {
  const auto differs = [](std::size_t i) { return 1U << i; };
  const auto is_claimed = [](std::size_t i) { return 1U << (most_set_ups + i); };
  std::vector<Slots::iterator> idle;
  unsigned flags = 0;
  for (auto slot = slots_.begin(); slot != slots_.end() && idle.size() < most_set_ups; ++slot) {
    if (slot->is_busy) continue;
    if (slot->key != key || !are_same(*slot->numbers, numbers)) flags |= differs(idle.size());
    if (slot->numbers.use_count() > 1) flags |= is_claimed(idle.size());
    idle.push_back(slot);
  }
  flags = communicator.agree("choosing a set-up", flags);

  for (std::size_t i = 0; i < idle.size(); ++i) {
    if ((flags & differs(i)) == 0) return idle[i];
  }
  const auto emptied = [](Slots::iterator slot) {
    slot->numbers = nullptr;
    return slot;
  };
  for (std::size_t i = 0; i < idle.size(); ++i) {
    if (idle[i]->key == key && (flags & is_claimed(i)) == 0) return emptied(idle[i]);
  }
  if (slots_.size() >= most_set_ups && !idle.empty()) {
    if (idle.back()->key == key) return emptied(idle.back());
    slots_.erase(idle.back());
  }
  return slots_.insert(slots_.begin(), {communicator.keep<SetUp>(), key});
}

}  // namespace spgrad::mpi::detail
