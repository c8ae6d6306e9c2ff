#include "autograd/ops/matmul.hpp"

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/backend/batch.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {
namespace detail {
namespace {

std::string describe(const ProductOperand& factor) {
  return fmt::format("{}{} {}", factor.transposed ? "the transpose of " : "", factor.kind,
                     factor.shape);
}

// The extent `back` from the end, 1 or 2, after any transposition. A vector has only one.
std::int64_t extent(const ProductOperand& factor, std::size_t back) {
  if (factor.shape.size() == 1) return factor.shape[0];
  return factor.shape[factor.shape.size() - (factor.transposed ? 3 - back : back)];
}

// a @ bᵀ, for operands of two or more dimensions, computed in `dtype` whatever theirs.
Tensor multiply_rows(const Tensor& a, const Tensor& b, DType dtype) {
  Recorder op(a, b);
  if (op.needs(0)) op.save_input(1);
  if (op.needs(1)) op.save_input(0);

  const Shape a_batch = batch_of(a.shape());
  const Shape b_batch = batch_of(b.shape());
  const Shape matrix{extent(a, 2), extent(b, 2)};
  const Tensor out =
      raw::allocate(join(check_broadcast(a_batch, b_batch), matrix), {dtype, a.device()});
  const Backend& backend = backend_of(a);
  for_each_batch({view_of(out), Form::matrix}, {view_of(raw::as_dtype(a, dtype)), Form::matrix},
                 {view_of(raw::as_dtype(b, dtype)), Form::transposed},
                 [&](const Matrices& y, const Matrices& left, const Matrices& right) {
                   backend.gemm(y, left, right);
                 });

  return op.finish(out, [a_batch, b_batch](Backward& pass) {
    const Tensor g = pass.grad();
    const auto set = [&](std::size_t input, const Tensor& left, const Shape& batch) {
      const auto [u, w] = fold_into_depth(left, conj(pass.input(1 - input)).transpose(), batch);
      pass.set(input, multiply_rows(u, w, g.dtype()).to(input_dtype(pass, input)));
    };
    if (pass.needs(0)) set(0, g, a_batch);
    if (pass.needs(1)) set(1, g.transpose(), b_batch);
  });
}

// a @ b, or a @ bᵀ, in the checked shape.
Tensor multiply(const Tensor& a, const ProductOperand& b, const Shape& shape, DType dtype) {
  const Tensor left = a.shape().size() == 1 ? a.unsqueeze(0) : a;
  const Tensor right = b.shape.size() == 1 ? b.values.unsqueeze(0)
                       : b.transposed      ? b.values
                                           : b.values.transpose();
  const Tensor product = multiply_rows(left, right, dtype);
  return product.shape() == shape ? product : product.reshape(shape);
}

}  // namespace

Shape batch_of(const Shape& shape) {
  return subshape(shape, 0, shape.size() > 2 ? shape.size() - 2 : 0);
}

Shape check_product(const ProductOperand& a, const ProductOperand& b) {
  check_alike(a.values, b.values);
  const auto refuse = [&](const std::string& why) {
    fail<ShapeError>("cannot multiply {} by {}: {}", describe(a), describe(b), why);
  };
  if (a.shape.empty() || b.shape.empty()) refuse("one has no dimensions; use * to scale");
  if (extent(a, 1) != extent(b, 2)) {
    refuse(fmt::format("{} columns against {} rows", extent(a, 1), extent(b, 2)));
  }
  Shape shape;
  if (a.shape.size() > 2 || b.shape.size() > 2) {
    const auto batch = broadcast_shapes(batch_of(a.shape), batch_of(b.shape));
    if (!batch) refuse("the batch dimensions don't broadcast; make them equal or 1");
    shape = batch.value();
  }
  if (a.shape.size() > 1) shape.push_back(extent(a, 2));
  if (b.shape.size() > 1) shape.push_back(extent(b, 1));
  return shape;
}

Shape check_linear(const ProductOperand& x, const ProductOperand& weight) {
  if (weight.shape.size() < 2) {
    fail<ShapeError>("the weight has shape {}; give it as [out, in]", weight.shape);
  }
  return check_product(x, weight);
}

Tensor add_product(const Tensor& c, const Scaling& scaling, const Shape& shape, const Tensor& like,
                   FunctionRef<Tensor(DType)> product) {
  check_alike(c, like);
  check_broadcasts_to(c.shape(), shape);
  const DType dtype = like.dtype();
  check_scalar(scaling.alpha, dtype);
  check_scalar(scaling.beta, dtype);
  const DType wide = math_dtype(dtype);
  return scale_and_add(product(wide), scaling.alpha, c.to(wide), scaling.beta).to(dtype);
}

std::pair<Tensor, Tensor> fold_into_depth(const Tensor& u, const Tensor& w, const Shape& batch) {
  const Shape full = check_broadcast(batch_of(u.shape()), batch_of(w.shape()));
  if (full == batch) return {u, w};

  const auto rank = static_cast<int>(full.size());
  const auto added = static_cast<int>(full.size() - batch.size());
  std::vector<int> order;
  std::vector<int> summed;
  std::int64_t depth = u.shape().back();
  for (int d = 0; d < rank; ++d) {
    const bool kept = d >= added && batch[d - added] == full[d];
    (kept ? order : summed).push_back(d);
    if (!kept) depth *= full[d];
  }
  order.push_back(rank);
  order.insert(order.end(), summed.begin(), summed.end());
  order.push_back(rank + 1);

  const auto fold = [&](const Tensor& x) {
    const std::int64_t rows = extent(x, 2);
    const Tensor expanded = x.expand(join(full, {rows, extent(x, 1)}));
    return expanded.permute(order).reshape(join(batch, {rows, depth}));
  };
  return {fold(u), fold(w)};
}

}  // namespace detail

using namespace detail;

Tensor matmul(const Tensor& a, const Tensor& b) {
  const OpScope scope("matmul");
  return multiply(a, b, check_product(a, b), a.dtype());
}

Tensor dot(const Tensor& x, const Tensor& y) {
  const OpScope scope("dot");
  check_alike(x, y);
  if (x.shape().size() != 1 || x.shape() != y.shape()) {
    fail<ShapeError>("the shapes are {} and {}; give two vectors of one length, or use matmul",
                     x.shape(), y.shape());
  }
  return matmul(conj(x), y);
}

Tensor addmm(const Tensor& c, const Tensor& a, const Tensor& x, Scaling scaling) {
  const OpScope scope("addmm");
  const Shape shape = check_product(a, x);
  return add_product(c, scaling, shape, x,
                     [&](DType dtype) { return multiply(a, x, shape, dtype); });
}

Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias) {
  const OpScope scope("linear");
  const ProductOperand transposed(weight, true);
  const Shape shape = check_linear(x, transposed);
  const auto product = [&](DType dtype) { return multiply(x, transposed, shape, dtype); };
  return bias ? add_product(*bias, {}, shape, x, product) : product(x.dtype());
}

}  // namespace spgrad
