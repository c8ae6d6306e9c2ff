#pragma once

#include <optional>

#include "src/core/scratch.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/storage.hpp"

namespace spgrad::detail {

// A contiguous, uninitialised array for one scope. On the CPU it is scratch memory, so that a warm
// call allocates nothing.
class Temporary {
 public:
  Temporary(const Shape& shape, Options options)
      : scratch_(options.device == Device::cpu() ? element_count(shape) : 0,
                 element_size(options.dtype)),
        view_{scratch_.data(), options.dtype, shape, row_major_strides(shape)} {
    if (options.device.kind() != Device::Kind::cuda) return;
    const std::size_t bytes = checked_bytes(element_count(shape), element_size(options.dtype));
    view_.data = storage_.emplace(options.device, bytes, true).data();
  }

  // With the elements of `source`.
  Temporary(const View& source, Options options) : Temporary(source.shape, options) {
    backend_for(options.device).copy(view_, source);
  }

  const View& view() const { return view_; }

 private:
  Scratch scratch_;
  std::optional<Storage> storage_;
  View view_;
};

}  // namespace spgrad::detail
