#pragma once

#include "src/backend/backend.hpp"
#include "src/core/scratch.hpp"
#include "src/core/strides.hpp"

namespace spgrad::detail {

// A contiguous, uninitialised array for one scope. On the CPU it is scratch memory, so that a warm
// call allocates nothing.
class Temporary {
 public:
  Temporary(const Shape& shape, DType dtype, Device device)
      : owner_(device == Device::cpu() ? nullptr : &backend_for(device)),
        scratch_(owner_ == nullptr ? element_count(shape) : 0, element_size(dtype)),
        view_{scratch_.data(), dtype, shape, row_major_strides(shape)} {
    if (owner_ == nullptr || device == Device::meta()) return;
    view_.data = owner_->allocate(checked_bytes(element_count(shape), element_size(dtype)));
  }
  // With the elements of `source`.
  Temporary(const View& source, DType dtype, Device device)
      : Temporary(source.shape, dtype, device) {
    backend_for(device).copy(view_, source);
  }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary() {
    if (owner_ != nullptr) owner_->release(view_.data);
  }

  const View& view() const { return view_; }

 private:
  const Backend* owner_;
  Scratch scratch_;
  View view_;
};

}  // namespace spgrad::detail
