#pragma once

#include <algorithm>

#include "src/backend/backend.hpp"
#include "src/core/recycled_block.hpp"

namespace spgrad::detail {

// The memory functions of the back ends whose tensors live on the host.
class HostBackend : public Backend {
 public:
  std::byte* allocate(std::size_t bytes) const final {
    return static_cast<std::byte*>(recycled_allocate(bytes));
  }
  void release(std::byte* data) const noexcept final { host_free(data); }
  void upload(std::byte* data, const std::byte* host, std::size_t bytes) const final {
    std::copy_n(host, bytes, data);
  }
  void download(std::byte* host, const std::byte* data, std::size_t bytes) const final {
    std::copy_n(data, bytes, host);
  }

 protected:
  ~HostBackend() = default;
};

}  // namespace spgrad::detail
