#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "src/core/host_memory.hpp"
#include "src/core/lazy.hpp"

namespace spgrad::detail {

// A list of `size` positions in [0, range), on the host: what a gather reads or a scatter writes.
// It takes 32 bits a position where the range allows.
class IndexMap : public std::enable_shared_from_this<IndexMap> {
 public:
  // `fill` is given a span of either width to write. `injective` promises that nothing repeats.
  template <class Fill>
  IndexMap(std::int64_t size, std::int64_t range, bool injective, const Fill& fill)
      : size_(size), range_(range), injective_(injective) {
    if (is_narrow()) {
      narrow_.resize(size);
      fill(std::span(narrow_));
    } else {
      wide_.resize(size);
      fill(std::span(wide_));
    }
  }

  // The map whose position i is position(i).
  template <class Position>
  static std::shared_ptr<const IndexMap> of(std::int64_t size, std::int64_t range, bool injective,
                                            const Position& position) {
    return std::make_shared<IndexMap>(size, range, injective, [&]<class I>(std::span<I> out) {
      for (std::int64_t i = 0; i < size; ++i) out[i] = static_cast<I>(position(i));
    });
  }

  template <class List>
  static std::shared_ptr<const IndexMap> from(const List& positions, std::int64_t range,
                                              bool injective) {
    return of(std::ssize(positions), range, injective,
              [&](std::int64_t i) { return positions[i]; });
  }

  std::int64_t size() const { return size_; }
  std::int64_t range() const { return range_; }
  bool injective() const { return injective_; }
  const Plans& plans() const { return plans_; }

  std::int64_t operator[](std::int64_t i) const { return is_narrow() ? narrow_[i] : wide_[i]; }

  // Calls visitor(pointer to the positions), for loops that shouldn't test the width each time.
  template <class Visitor>
  void visit(const Visitor& visitor) const {
    if (is_narrow()) {
      visitor(narrow_.data());
    } else {
      visitor(wide_.data());
    }
  }

 private:
  bool is_narrow() const { return range_ <= UINT32_MAX; }

  std::int64_t size_;
  std::int64_t range_;
  bool injective_;
  HostVector<std::uint32_t> narrow_;
  HostVector<std::int64_t> wide_;
  Plans plans_;
};

// A map in two steps: position j is (*used)[(*ranks)[j]], where `used` ascends and has no repeats.
struct RankedPositions {
  std::shared_ptr<const IndexMap> used, ranks;
};
RankedPositions rank_positions(const IndexMap& map);

}  // namespace spgrad::detail
