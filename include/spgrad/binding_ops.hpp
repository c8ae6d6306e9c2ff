// What the bindings to other languages and the MPI library need beyond the C++ API, as they record
// their own graphs. Call these under NoGrad. Like all of spgrad::detail, they are not for users.
#pragma once

#include <optional>
#include <spgrad/frozen.hpp>
#include <spgrad/sparse.hpp>
#include <variant>

namespace spgrad::detail {

using AnyMatrix = std::variant<AnySparse, FrozenMatrix>;

Tensor activate(const Tensor& y, Activation activation);

// For each of the pattern's own entries, the one of `merged`, which is on its canonical form.
Tensor at_entries(const AnySparse& pattern, const Tensor& merged);
// The values of `sddmm` for each of the pattern's own entries, in their order.
Tensor sddmm_at_entries(const AnySparse& pattern, const Tensor& u, const Tensor& v);

// Which vectors of the dense operand a matrix meets: A @ x, or x @ Aᵀ.
enum class Meets { columns, rows };
struct ProductForm {
  Meets meets = Meets::columns;
  bool transposed = false;  // Aᵀ stands for A, without a copy of the values
};

// That product, contiguous.
Tensor product_in_form(const AnySparse& a, const Tensor& x, ProductForm form);

// A frozen matrix has no gradient for its values, nor a layer without a bias for that.
struct WantedGradients {
  bool of_values = false, of_x = false, of_bias = false;
};

// Each is in new memory.
struct ProductGradients {
  std::optional<Tensor> of_values{}, of_x{}, of_bias{};
};

// What `grad` gives for `matmul` and for `linear`, by the same kernels. The product itself is
// computed only where an activation's slope depends on it.
SPGRAD_API ProductGradients matmul_gradients(const AnyMatrix& a, const Tensor& x,
                                             const Tensor& grad_out, WantedGradients wanted,
                                             ProductForm form = {});
ProductGradients linear_gradients(const Tensor& x, const AnyMatrix& weight,
                                  const std::optional<Tensor>& bias, Activation activation,
                                  const Tensor& grad_out, WantedGradients wanted);

}  // namespace spgrad::detail
