// What the MPI library, which is linked apart, needs of tensors beyond the public API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <spgrad/tensor.hpp>

namespace spgrad::detail {

class IndexMap;

// Positions along one dimension, for many calls. Those are unchecked, and never recorded.
class SPGRAD_API PreparedPositions {
 public:
  // Each is below `range`.
  PreparedPositions(std::span<const std::int64_t> positions, std::int64_t range);

  std::int64_t size() const;

  // `dim` counts from the end, so it is negative. A target is contiguous, and nobody else holds it.
  Tensor gather(const Tensor& x, int dim) const;
  // No position may repeat.
  void write(const Tensor& target, int dim, const Tensor& source) const;
  // The terms of one position are added in the list's order.
  void add(const Tensor& target, int dim, const Tensor& source) const;

 private:
  std::shared_ptr<const IndexMap> map_;
};

// The first element. Unlike `expose`, this doesn't mark the memory as lent, which slows its checks.
SPGRAD_API std::byte* bytes_of(const Tensor& tensor);

}  // namespace spgrad::detail
