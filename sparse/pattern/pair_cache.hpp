#pragma once

#include <array>
#include <memory>
#include <vector>

#include "src/core/function_ref.hpp"
#include "src/core/index_map.hpp"

namespace spgrad::detail {

class Pattern;

// The last two pair a pattern with itself, for the Hermitian matrix that has one of its triangles.
enum class Pairing { union_of, intersection, product, kronecker, from_lower, from_upper };

// Of c = a @ b.
struct ProductPatterns {
  std::shared_ptr<const Pattern> a, b, c;
};

// What follows from two canonical patterns.
struct Paired {
  std::shared_ptr<const Pattern> pattern;
  // Between the entries of each operand and the result's, where the op needs that.
  std::shared_ptr<const IndexMap> left{}, right{};
  // For a product's kernel: the patterns without their hypersparse extents. Null if the same.
  ProductPatterns compact{};
};

// A pattern's part in the results that it shares with others. A result is dropped when either of
// its two patterns is, when one of them has had `capacity` others since, or when all results
// together are over their budget in bytes.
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
  // Drops every result, and returns about how many bytes they had.
  static std::size_t release_all();

  struct Entry;

 private:
  using EntryPtr = std::shared_ptr<Entry>;
  using Operands = std::array<const Pattern*, 2>;

  // The caller holds the lock for the first two.
  static EntryPtr find(Pairing pairing, const Operands& operands);
  static void unlink(const EntryPtr& entry) noexcept;
  static Paired insert(const EntryPtr& entry);

  mutable std::vector<EntryPtr> entries_;  // the most recently used last
  mutable int chain_ = 0;  // cached results that led to this pattern; set before anyone shares it
};

}  // namespace spgrad::detail
