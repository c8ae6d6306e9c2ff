#pragma once

#include <memory>
#include <vector>

#include "src/function_ref.hpp"
#include "src/index_map.hpp"

namespace spgrad::detail {

class Pattern;

enum class Pairing { union_of, intersection, product };

// What follows from two canonical patterns.
struct Paired {
  std::shared_ptr<const Pattern> pattern;
  // Between the entries of each operand and the result's, where the op needs that.
  std::shared_ptr<const IndexMap> left{}, right{};
};

// A pattern's part in the results that it shares with others. A result is dropped when either of
// its two patterns is, or when one of them has had `capacity` others since.
class PairCache {
 public:
  static constexpr std::size_t capacity = 32;
  // A cached result keeps its own results alive. Every so many links one isn't cached, or a loop
  // like `s = s + p[i]` would keep all its intermediate patterns.
  static constexpr int max_chain = 8;

  PairCache() = default;
  PairCache(const PairCache&) = delete;
  PairCache& operator=(const PairCache&) = delete;
  ~PairCache();

  static Paired get(Pairing pairing, const Pattern& left, const Pattern& right,
                    FunctionRef<Paired()> build);

 private:
  struct Entry;
  using EntryPtr = std::shared_ptr<const Entry>;
  static void unlink(const EntryPtr& entry) noexcept;

  mutable std::vector<EntryPtr> entries_;  // the most recently used last
  mutable int chain_ = 0;  // cached results that led to this pattern; set before anyone shares it
};

}  // namespace spgrad::detail
