// Sparse × sparse. The product is a sum of terms a[i, k] b[k, j] into c[i, j]. Its gradients run
// over the same terms and add them up on another of the three patterns, so they cost the same.
#include <spgrad/products.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "sparse/ops/parts.hpp"
#include "src/backend/batch.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

using Terms = ProductPatterns;

Tensor onto_b(const Terms& terms, const Tensor& on_a, const Tensor& on_c);

// With u on a, the sums on c; or, if `adjoint`, with u on c, the sums on a. w is on b.
Tensor contract(const Terms& terms, bool adjoint, const Tensor& u, const Tensor& w) {
  Recorder op(u, w);
  if (op.needs(0)) op.save_input(1);
  if (op.needs(1)) op.save_input(0);

  const Shape batch = check_broadcast(values_batch(u), values_batch(w));
  const Tensor out =
      raw::allocate(join(batch, {(adjoint ? terms.a : terms.c)->nnz()}), options_of(u));
  const Backend& backend = backend_of(u);
  for_each_batch({view_of(out), Form::row}, {view_of(u), Form::row}, {view_of(w), Form::row},
                 [&](const Matrices& sums, const Matrices& left, const Matrices& right) {
                   backend.spgemm(sums,
                                  {terms.a->view(), terms.b->view(), terms.c->view(), adjoint},
                                  left, right);
                 });

  return op.finish(out, [terms, adjoint](Backward& pass) {
    const DType wide = math_dtype(input_dtype(pass, 0));
    const Tensor g = pass.grad().to(wide);
    const auto other = [&](std::size_t input) { return conj(pass.input(input)).to(wide); };
    if (pass.needs(0)) set_reduced(pass, 0, contract(terms, !adjoint, g, other(1)));
    if (pass.needs(1))
      set_reduced(pass, 1, adjoint ? onto_b(terms, g, other(0)) : onto_b(terms, other(0), g));
  });
}

// In cᵀ = bᵀ @ aᵀ, b comes first, so that each thread again owns the rows that it adds to.
Tensor onto_b(const Terms& terms, const Tensor& on_a, const Tensor& on_c) {
  const auto transpose = [](const Pattern& pattern, const Tensor& values) {
    return gather(values, entry_dim(values), pattern.transpose_map());
  };
  const Terms flipped{terms.b->transposed().share(), terms.a->transposed().share(),
                      terms.c->transposed().share()};
  return transpose(*flipped.a,
                   contract(flipped, true, transpose(*terms.c, on_c), transpose(*terms.a, on_a)));
}

}  // namespace

SparseParts matmul(const SparseParts& a, const SparseParts& b) {
  const OpScope scope("matmul");
  const Shape batch = batch_of(check_product(product_operand(a), product_operand(b)));
  check_shape(batch);
  const DType dtype = a.values.dtype();
  const Pattern& left = a.pattern->canonical();
  const Pattern& right = b.pattern->canonical();
  const Paired product = PairCache::get(Pairing::product, left, right, [&] {
    const bool has_data = a.values.device() != Device::meta();
    return product_pattern(left, right, has_data ? element_count(batch) : 0, element_size(dtype));
  });
  // The sums of duplicates are terms of the product, so they must not be rounded.
  const DType wide =
      a.pattern->has_duplicates() || b.pattern->has_duplicates() ? math_dtype(dtype) : dtype;
  const Terms& compact = product.compact;
  const Terms terms{compact.a ? compact.a : left.share(), compact.b ? compact.b : right.share(),
                    compact.c ? compact.c : product.pattern};
  const Tensor values =
      contract(terms, false, canonical(a, wide).values, canonical(b, wide).values);
  return make_parts(a.layout, *product.pattern, values.to(dtype));
}

}  // namespace spgrad::detail
