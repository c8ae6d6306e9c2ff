// Matrices for serving: fixed once, then applied from any number of threads.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <spgrad/layout.hpp>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>
#include <utility>

namespace spgrad {

class FrozenMatrix;

namespace detail {
struct Frozen;
SPGRAD_API FrozenMatrix freeze(const SparseParts& a);
}  // namespace detail

/// An immutable snapshot of a sparse matrix, laid out for speed. A shared handle. It is a constant
/// in every mode: its products are differentiable in their dense operands.
class SPGRAD_API FrozenMatrix {
 public:
  /// Another handle to the same snapshot. Moving copies too, so a handle is never empty.
  FrozenMatrix(const FrozenMatrix&) = default;
  FrozenMatrix& operator=(const FrozenMatrix&) & = default;
  ~FrozenMatrix() = default;

  /// [batch..., rows, columns]
  const Shape& shape() const;
  /// Stored entries in one matrix of the batch, with duplicates merged.
  std::int64_t nnz() const;
  /// The dtype that it was frozen with, and that its operands must have.
  DType dtype() const;
  /// The device that it was frozen on.
  Device device() const;

 private:
  friend struct detail::Frozen;
  explicit FrozenMatrix(std::shared_ptr<const detail::Frozen> frozen)
      : frozen_(std::move(frozen)) {}

  std::shared_ptr<const detail::Frozen> frozen_;
};

/// What a layer applies after its bias.
enum class Activation {
  none,  ///< Nothing.
  relu,  ///< max(y, 0). Not for complex dtypes.
  gelu,  ///< As the function `gelu`. For real floating dtypes.
  silu   ///< As the function `silu`. For real floating dtypes.
};

/// A snapshot of `a`, on its device, which later writes to its values don't reach. O(nnz + rows).
template <Sparse S>
FrozenMatrix freeze(const S& a) {
  return detail::freeze(parts_of(a));
}

/// `a @ x`, with the shapes of the sparse `matmul`.
SPGRAD_API Tensor matmul(const FrozenMatrix& a, const Tensor& x);
/// The same into `out`, as an in-place op. A warm call on the CPU allocates nothing.
SPGRAD_API void matmul_out(Tensor out, const FrozenMatrix& a, const Tensor& x);

/// `activation(x @ weightᵀ + bias)`, for `x` [..., in] and `weight` [out, in]. The bias broadcasts.
/// On the CPU, a bias [out] and the activation are applied while each result is still in cache.
SPGRAD_API Tensor linear(const Tensor& x, const FrozenMatrix& weight,
                         const std::optional<Tensor>& bias = {},
                         Activation activation = Activation::none);
/// The same into `out`, as an in-place op. A warm call on the CPU allocates nothing.
SPGRAD_API void linear_out(Tensor out, const Tensor& x, const FrozenMatrix& weight,
                           const std::optional<Tensor>& bias = {},
                           Activation activation = Activation::none);

}  // namespace spgrad
