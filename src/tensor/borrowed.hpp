#pragma once

#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// The caller's memory as a view, with row-major strides if those are null. Throws if the
// description can't be right.
View checked_view(const void* data, DType dtype, const Shape& shape, const Shape* strides);

// The caller's memory as a tensor that needs no allocation. Its handles own nothing, so none may
// outlive it: it is for ops that are not recorded and keep no operand.
class ScopedTensor {
 public:
  ScopedTensor(View view, Device device, Storage::Kind kind)
      : storage_(device, kind, false),
        impl_{std::move(view), {std::shared_ptr<void>(), &storage_}},
        tensor_(Access::from_handle({std::shared_ptr<void>(), &impl_})) {}
  ScopedTensor(const ScopedTensor&) = delete;
  ScopedTensor& operator=(const ScopedTensor&) = delete;
  ~ScopedTensor() = default;

  const Tensor& get() const { return tensor_; }

 private:
  Storage storage_;
  TensorImpl impl_;
  Tensor tensor_;
};

}  // namespace spgrad::detail
