// What the opaque handles hold. None changes once made, so threads share them without a lock.
#pragma once

#include <spgrad/spgrad.h>

#include <spgrad/binding_ops.hpp>
#include <variant>

#include "bindings/c/arguments.hpp"
#include "bindings/c/boundary.hpp"

struct spgrad_matrix {  // NOLINT(readability-identifier-naming): C's spelling
  spgrad::detail::AnyMatrix held;
};

struct spgrad_tensor {  // NOLINT(readability-identifier-naming): C's spelling
  spgrad::Tensor held;
};

namespace spgrad::detail::capi {

// Null unless the matrix is frozen.
inline const FrozenMatrix* as_frozen(const spgrad_matrix* matrix) {
  return std::get_if<FrozenMatrix>(&required(matrix, "the matrix")->held);
}

inline const AnySparse& unfrozen(const spgrad_matrix* matrix) {
  if (as_frozen(matrix) != nullptr) {
    fail<Error>("the matrix is frozen, which hides its values; use the one it was frozen from");
  }
  return std::get<AnySparse>(matrix->held);
}

inline const Tensor& tensor_of(const spgrad_tensor* tensor) {
  return required(tensor, "the tensor")->held;
}

// The body of a function that makes a handle. Checking `out` comes first, as `make` may be slow.
template <class Handle, class Make>
spgrad_status create(const char* function, Handle** out, const Make& make) noexcept {
  return guarded(function, [&] {
    required(out, "out");
    // The handle is allocated before `make` runs, so nothing fails once that has succeeded.
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `guarded` handles it
    *out = new Handle{make()};
  });
}

}  // namespace spgrad::detail::capi
