#include "io/checkpoint.hpp"

#include <algorithm>
#include <spgrad/dense_ops.hpp>

#include "io/holds.hpp"
#include "io/names.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail::io {
namespace {

// As in PyTorch, the product has the dtype of the weights.
Tensor read_pruned(Checkpoint& checkpoint, const std::string& weights_name,
                   const std::string& mask_name) {
  const std::vector<Tensor> both = checkpoint.read({weights_name, mask_name});
  const Tensor& weights = both[0];
  Tensor mask = both[1];
  if (weights.shape() != mask.shape()) {
    reject(whole_file, "{} has the shape {}, but {} has {}; load each by its own name",
           quoted_name(weights_name), weights.shape(), quoted_name(mask_name), mask.shape());
  }
  try {
    mask = convert_if_held(mask, weights.dtype());
  } catch (const BadInput&) {  // whose remedy is to ask for another dtype
    reject(whole_file, "{} is {}, which can't hold the values of {}; load each by its own name",
           quoted_name(weights_name), weights.dtype(), quoted_name(mask_name));
  }
  return weights * mask;
}

}  // namespace

Tensor read_tensor(Checkpoint& checkpoint, std::optional<std::string_view> name) {
  const std::vector<std::string> names = checkpoint.names();
  if (names.empty()) reject(whole_file, "it holds no tensors; check that it is the right file");
  if (!name) {
    if (names.size() == 1) return checkpoint.read(names).front();
    reject(whole_file, "it holds {} tensors; name one of {}", names.size(), some_of(names));
  }
  const auto has = [&](std::string_view one) { return std::ranges::binary_search(names, one); };
  if (has(*name)) return checkpoint.read({std::string(*name)}).front();
  const std::string weights = fmt::format("{}_orig", *name);
  const std::string mask = fmt::format("{}_mask", *name);
  if (!has(weights) || !has(mask)) reject_name(names, *name);
  return read_pruned(checkpoint, weights, mask);
}

}  // namespace spgrad::detail::io
