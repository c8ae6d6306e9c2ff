// What dense and sparse products have in common.
#pragma once

#include <spgrad/dense_ops.hpp>
#include <utility>

#include "src/core/function_ref.hpp"

namespace spgrad::detail {

// An operand of a product, as the checks see it.
struct ProductOperand {
  const char* kind;  // for errors
  const Shape& shape;
  const Tensor& values;
  bool transposed;

  ProductOperand(const char* its_kind, const Shape& its_shape, const Tensor& its_values,
                 bool transpose)
      : kind(its_kind), shape(its_shape), values(its_values), transposed(transpose) {}
  ProductOperand(const Tensor& dense, bool transpose = false)
      : ProductOperand("a tensor", dense.shape(), dense, transpose) {}
};

// Every user's error of a @ b, and else its shape. Reads no data.
Shape check_product(const ProductOperand& a, const ProductOperand& b);
// The same for x @ weightᵀ.
Shape check_linear(const ProductOperand& x, const ProductOperand& weight);

// The dimensions before the last two.
Shape batch_of(const Shape& shape);

// beta * c + alpha * product(dtype), for a product of the given shape and of operands like `like`.
// For half types the product is asked for in float32, so that the result is rounded once.
Tensor add_product(const Tensor& c, const Scaling& scaling, const Shape& shape, const Tensor& like,
                   FunctionRef<Tensor(DType)> product);

// Turns u [..., m, k] and w [..., n, k] into a pair with the batch `batch`, whose u @ wᵀ is the sum
// of theirs over the other batch dimensions. Those move into k, so the terms are never held.
std::pair<Tensor, Tensor> fold_into_depth(const Tensor& u, const Tensor& w, const Shape& batch);

}  // namespace spgrad::detail
