#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/indices.hpp>

#include "src/core/fail.hpp"
#include "src/core/host_memory.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// An Indices argument in host memory, whatever it was made from.
class IndexList {
 public:
  // `what` names the argument in errors. If the `target` of the indices is `meta`, a tensor of them
  // may be too, and reads as zeros.
  IndexList(const Indices& indices, const char* what, Device target = Device::cpu());

  std::int64_t size() const { return static_cast<std::int64_t>(range_.size); }

  // A copy as T, int32 or int64. An element outside [low, end) is an IndexError that names it.
  template <class T>
  HostVector<T> checked(std::int64_t low, std::int64_t end) const;
  // The same as positions below `extent`, where a negative one counts from the end.
  std::shared_ptr<const IndexMap> positions(std::int64_t extent) const;

 private:
  const char* what_;
  std::optional<Tensor> host_;
  Access::IndexRange range_{};
};

}  // namespace spgrad::detail
