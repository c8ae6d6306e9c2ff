#include "sparse/pair_cache.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include "sparse/pattern.hpp"

namespace spgrad::detail {
namespace {

// One lock for all caches, as an entry is in two. No pattern is built or freed under it.
std::mutex& cache_mutex() {
  static auto* const mutex = new std::mutex;  // a static pattern may outlive any static mutex
  return *mutex;
}

bool same_positions(const Pattern& a, const Pattern& b) {
  return a.rows() == b.rows() && a.cols() == b.cols() &&
         std::ranges::equal(a.col_indices(), b.col_indices()) &&
         std::ranges::equal(a.row_indices(), b.row_indices());
}

}  // namespace

struct PairCache::Entry {
  Pairing pairing;
  std::array<const Pattern*, 2> operands;
  Paired result;
  // An operand that the result equals. It is used instead, with its plans, and can't be owned here.
  const Pattern* same = nullptr;

  Paired get() const {
    return {same != nullptr ? same->share() : result.pattern, result.left, result.right};
  }
};

void PairCache::unlink(const EntryPtr& entry) noexcept {
  for (const Pattern* operand : entry->operands) std::erase(operand->pairs().entries_, entry);
}

PairCache::~PairCache() {
  for (;;) {
    EntryPtr dropped;  // declared first, to be freed after the lock
    const std::lock_guard lock(cache_mutex());
    if (entries_.empty()) return;
    dropped = entries_.back();
    unlink(dropped);
  }
}

Paired PairCache::get(Pairing pairing, const Pattern& left, const Pattern& right,
                      FunctionRef<Paired()> build) {
  const std::array operands{&left, &right};
  const auto find = [&]() -> EntryPtr {
    const auto matches = [&](const EntryPtr& entry) {
      return entry->pairing == pairing && entry->operands == operands;
    };
    for (const Pattern* operand : operands) {
      auto& entries = operand->pairs().entries_;
      const auto found = std::ranges::find_if(entries, matches);
      if (found == entries.end()) return nullptr;
      std::rotate(found, found + 1, entries.end());
    }
    return left.pairs().entries_.back();
  };
  {
    const std::lock_guard lock(cache_mutex());
    if (const EntryPtr found = find()) return found->get();
  }

  const auto entry = std::make_shared<Entry>(Entry{pairing, operands, build()});
  for (const Pattern* operand : operands) {
    if (entry->same == nullptr && same_positions(*entry->result.pattern, *operand))
      entry->same = operand;
  }
  if (entry->same != nullptr) {
    entry->result.pattern.reset();
  } else {
    const int chain = 1 + std::max(left.owner().pairs().chain_, right.owner().pairs().chain_);
    if (chain > max_chain) return entry->get();
    entry->result.pattern->pairs().chain_ = chain;
  }

  std::array<EntryPtr, 2> evicted;
  const std::lock_guard lock(cache_mutex());
  if (const EntryPtr found = find()) return found->get();  // another thread was faster
  for (const Pattern* operand : operands) operand->pairs().entries_.reserve(capacity + 1);
  for (std::size_t i = 0; i < (&left == &right ? 1U : 2U); ++i) {
    auto& entries = operands[i]->pairs().entries_;
    entries.push_back(entry);
    if (entries.size() > capacity) unlink(evicted[i] = entries.front());
  }
  return entry->get();
}

}  // namespace spgrad::detail
