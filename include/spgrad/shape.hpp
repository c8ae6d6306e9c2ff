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
  using value_type = std::int64_t;
  using const_iterator = const std::int64_t*;

  /// The shape of a scalar.
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> extents)
      : Shape(std::span(extents.begin(), extents.size())) {}
  Shape(const std::vector<std::int64_t>& extents) : Shape(std::span(extents)) {}
  Shape(std::span<const std::int64_t> extents) {
    for (const std::int64_t extent : extents) push_back(extent);
  }

  const std::int64_t* begin() const { return spilled_.empty() ? local_.data() : spilled_.data(); }
  const std::int64_t* end() const { return begin() + size(); }
  std::int64_t* begin() { return spilled_.empty() ? local_.data() : spilled_.data(); }
  std::int64_t* end() { return begin() + size(); }
  std::size_t size() const { return spilled_.empty() ? local_size_ : spilled_.size(); }
  bool empty() const { return size() == 0; }

  /// Unchecked, like `std::vector`'s.
  std::int64_t operator[](std::size_t i) const { return begin()[i]; }
  std::int64_t& operator[](std::size_t i) { return begin()[i]; }
  std::int64_t back() const { return end()[-1]; }

  void push_back(std::int64_t extent) {
    if (size() < local_.size()) {
      local_[local_size_++] = extent;
      return;
    }
    if (spilled_.empty()) spilled_.assign(local_.begin(), local_.end());
    spilled_.push_back(extent);
  }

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
