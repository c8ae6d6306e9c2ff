#pragma once

#include <memory>
#include <optional>
#include <spgrad/autograd.hpp>
#include <spgrad/indices.hpp>
#include <spgrad/tensor.hpp>

#include "src/core/view.hpp"
#include "src/tensor/storage.hpp"

namespace spgrad::detail {

struct Node;

struct LeafGradient {
  std::optional<Tensor> sum{};
  std::optional<Tensor>
      unrounded{};  // in float32, where `sum` is a half type's and has several terms
};

// What the handles of one tensor share. Views of it have a TensorImpl each, on the same Storage.
struct TensorImpl {
  View view;
  std::shared_ptr<Storage> storage;

  std::shared_ptr<Node> node{};  // where this tensor's gradient goes; a leaf keeps it when frozen
  bool requires_grad = false;
  std::uint64_t recorded_version = 0;  // of the storage, when `node` was recorded
  LeafGradient grad{};                 // guarded by LeafLock
};

// The library's way into the public classes.
struct Access {
  static const std::shared_ptr<TensorImpl>& handle(const Tensor& tensor) { return tensor.impl_; }
  static Tensor from_handle(std::shared_ptr<TensorImpl> impl) { return Tensor(std::move(impl)); }
  static Tensor wrap(TensorImpl impl) {
    return Tensor(std::make_shared<TensorImpl>(std::move(impl)));
  }

  static Step& step(const Backward& pass) { return *pass.step_; }

  using IndexRange = Indices::Range;
  static const auto& source(const Indices& indices) { return indices.source_; }
};

inline TensorImpl& impl_of(const Tensor& tensor) { return *Access::handle(tensor); }
inline const View& view_of(const Tensor& tensor) { return impl_of(tensor).view; }
inline Options options_of(const Tensor& tensor) {
  return {view_of(tensor).dtype, impl_of(tensor).storage->device()};
}
inline const Backend& backend_of(const Tensor& tensor) {
  return backend_for(impl_of(tensor).storage->device());
}

}  // namespace spgrad::detail
