#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <spgrad/export.hpp>
#include <vector>

namespace spgrad {

/// The extents of a tensor, or its strides in elements. Up to six entries need no heap.
class Shape {
 public:
  /// An extent or a stride.
  using value_type = std::int64_t;
  /// Entries are contiguous.
  using const_iterator = const std::int64_t*;

  /// The shape of a scalar.
  Shape() = default;
  /// From a list, as in `zeros({2, 3})`.
  Shape(std::initializer_list<std::int64_t> extents)
      : Shape(std::span(extents.begin(), extents.size())) {}
  /// A copy of a vector.
  Shape(const std::vector<std::int64_t>& extents) : Shape(std::span(extents)) {}
  /// A copy of any contiguous entries.
  Shape(std::span<const std::int64_t> extents) {
    for (const std::int64_t extent : extents) push_back(extent);
  }

  /// The first entry.
  const std::int64_t* begin() const { return spilled_.empty() ? local_.data() : spilled_.data(); }
  /// Just past the last entry.
  const std::int64_t* end() const { return begin() + size(); }
  /// The first entry, for writing.
  std::int64_t* begin() { return spilled_.empty() ? local_.data() : spilled_.data(); }
  /// Just past the last entry, for writing.
  std::int64_t* end() { return begin() + size(); }
  /// The number of dimensions.
  std::size_t size() const { return spilled_.empty() ? local_size_ : spilled_.size(); }
  /// Whether there are no dimensions, as in a scalar.
  bool empty() const { return size() == 0; }

  /// Entry i. Unchecked, like `std::vector`'s.
  std::int64_t operator[](std::size_t i) const { return begin()[i]; }
  /// The same, for writing.
  std::int64_t& operator[](std::size_t i) { return begin()[i]; }
  /// The last entry, which must exist.
  std::int64_t back() const { return end()[-1]; }

  /// Appends an entry.
  void push_back(std::int64_t extent) {
    if (size() < local_.size()) {
      local_[local_size_++] = extent;
      return;
    }
    if (spilled_.empty()) spilled_.assign(local_.begin(), local_.end());
    spilled_.push_back(extent);
  }

  /// Whether the entries are the same, in number and in order.
  bool operator==(const Shape& other) const {
    if (size() != other.size()) return false;
    for (std::size_t i = 0; i < size(); ++i) {
      if ((*this)[i] != other[i]) return false;
    }
    return true;
  }

 private:
  std::array<std::int64_t, 6> local_{};
  std::size_t local_size_ = 0;
  std::vector<std::int64_t> spilled_;  // holds every entry once local_ is outgrown
};

/// Prints "[4, 8, 5]".
SPGRAD_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace spgrad
