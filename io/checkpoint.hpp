#pragma once

#include <optional>
#include <spgrad/tensor.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "src/core/interface.hpp"

namespace spgrad::detail::io {

// Dense tensors by name: a safetensors file, the shards of one, or an .npz archive.
class Checkpoint : public Interface {
 public:
  // Sorted.
  virtual std::vector<std::string> names() const = 0;
  // Takes distinct names from among those. Call it once, as the file may be a pipe.
  virtual std::vector<Tensor> read(const std::vector<std::string>& names) = 0;
};

// The tensor `name`, or without a name the only one. In place of a pruned tensor,
// torch.nn.utils.prune leaves NAME_orig and NAME_mask, and then it is their product.
Tensor read_tensor(Checkpoint& checkpoint, std::optional<std::string_view> name);

}  // namespace spgrad::detail::io
