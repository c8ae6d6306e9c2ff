#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <spgrad/tensor.hpp>
#include <type_traits>
#include <variant>
#include <vector>

namespace spgrad {

/// An argument type: any list of integers. Like `std::span`, it doesn't copy a range.
class Indices {
 public:
  /// From a list, such as `{0, 2, 3}`.
  Indices(std::initializer_list<std::int64_t> indices) : source_(std::vector(indices)) {}

  /// From a vector, array or span of any integer type, which must outlive this.
  template <std::ranges::contiguous_range R>
  requires(std::integral<std::ranges::range_value_t<R>> &&
           sizeof(std::ranges::range_value_t<R>) <= 8) Indices(const R& indices)
      : source_(Range{std::ranges::data(indices), std::ranges::size(indices),
                      sizeof(std::ranges::range_value_t<R>),
                      std::is_signed_v<std::ranges::range_value_t<R>>}) {}

  /// A 1-D int32 or int64 tensor, on any device that holds data.
  Indices(const Tensor& indices) : source_(indices) {}

 private:
  friend struct detail::Access;

  struct Range {
    const void* data;
    std::size_t size;
    std::size_t element_size;
    bool is_signed;
  };

  std::variant<Range, std::vector<std::int64_t>, Tensor> source_;
};

}  // namespace spgrad
