#include "sparse/ops/sparse_dense.hpp"

#include <spgrad/products.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/matmul.hpp"
#include "autograd/ops/ops.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/gather.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/write_gate.hpp"

namespace spgrad::detail {
namespace {

bool is_column_major(const Tensor& x) {
  const std::size_t row = x.shape().size() - 2;
  return x.strides()[row] == 1 && x.strides()[row + 1] > 1 && x.shape()[row] > 1;
}

// Sets an input's gradient to A @ x. Where that is then summed over a batch, so are its terms in
// float32 for a half type.
void set_product(Backward& pass, std::size_t input, const Pattern& pattern, const Tensor& values,
                 const Tensor& x, SpmmOptions options) {
  const Shape batch = check_broadcast(values_batch(values), batch_of(x.shape()));
  const DType dtype = pass.grad().dtype();
  options.dtype = batch == batch_of(input_shape(pass, input)) ? dtype : math_dtype(dtype);
  set_reduced(pass, input, spmm(pattern, values, x, options));
}

// A @ x, or x @ A, for x of any rank; with `transposed`, Aᵀ in place of A.
enum class Side { left, right };
Tensor multiply(const SparseParts& a, Side side, bool transposed, const Tensor& x, DType dtype) {
  // x @ A is (Aᵀ @ xᵀ)ᵀ, and the outer transposition is free if the product is column-major.
  const bool flips = side == Side::right;
  SpmmOptions options{.transposed = transposed != flips, .dtype = dtype};
  if (x.shape().size() == 1) return spmm(*a.pattern, a.values, x.unsqueeze(1), options).squeeze(-1);
  if (!flips) return spmm(*a.pattern, a.values, x, options);
  options.column_major = true;
  return spmm(*a.pattern, a.values, x.transpose(), options).transpose();
}

std::size_t row_dim(const Operand& x) {
  return x.view.shape.size() - (x.form == Form::matrix ? 2 : 1);
}

Shape with_rows(const Operand& x, std::int64_t rows) {
  Shape shape = x.view.shape;
  shape[row_dim(x)] = rows;
  return shape;
}

Tensor gather_used_rows(const Tensor& x, const Pattern::Compact& compact) {
  return gather(x, x.shape().size() - 2, *compact.used);
}

// Whether every kernel reads x where it lies.
bool is_read_in_place(const Operand& x, DType dtype) {
  return x.view.dtype == dtype && !is_half(dtype) && row_dim(x) == 0 && is_contiguous(x.view);
}

void run_canonical(Device device, const Operand& out, const Pattern& pattern, const View& values,
                   const Operand& x) {
  if (is_hypersparse(pattern.cols(), pattern.nnz()) && !is_read_in_place(x, values.dtype)) {
    const Pattern::Compact& compact = *pattern.compact_columns();
    return run_canonical(device, out, *compact.pattern, values,
                         {UsedRows(device, x, compact).view(), x.form});
  }
  if (x.view.dtype != values.dtype) {
    return run_canonical(device, out, pattern, values,
                         {Temporary(x.view, {values.dtype, device}).view(), x.form});
  }
  const Backend& backend = backend_for(device);
  for_each_batch(out, {values, Form::row}, x,
                 [&](const Matrices& y, const Matrices& entries, const Matrices& dense) {
                   backend.spmm(y, pattern.view(), entries, dense);
                 });
}

// The gradient of the values in A @ x or Aᵀ @ x, given that of the product.
Tensor values_gradient(const Pattern& pattern, bool transposed, const Tensor& g, const Tensor& x,
                       const Shape& batch) {
  if (const auto* compact = transposed ? pattern.compact_rows() : pattern.compact_columns()) {
    return values_gradient(*compact->pattern, transposed, g, gather_used_rows(x, *compact), batch);
  }
  const auto [u, w] = fold_into_depth(g, conj(x).to(g.dtype()), batch);
  return transposed ? sample(pattern, w, u) : sample(pattern, u, w);
}

}  // namespace

UsedRows::UsedRows(Device device, const Operand& x, const Pattern::Compact& compact)
    : Temporary(with_rows(x, compact.used->size()), {x.view.dtype, device}) {
  gather_into(device, view(), x.view, row_dim(x), *compact.used);
}

// Kernels take a canonical pattern, so the values are first brought into the order of one.
void run_spmm(Device device, const Operand& out, const Pattern& pattern, const View& values,
              bool transposed, const Operand& x) {
  if (pattern.is_canonical() && !transposed) return run_canonical(device, out, pattern, values, x);
  const Backend& backend = backend_for(device);
  if (is_half(values.dtype) && pattern.has_duplicates()) {
    // Their sums are terms of the product, so they must not be rounded.
    const Options wide{DType::float32, device};
    const Temporary wide_out(out.view.shape, wide);
    run_spmm(device, {wide_out.view(), out.form}, pattern, Temporary(values, wide).view(),
             transposed, x);
    return backend.copy(out.view, wide_out.view());
  }
  const Options options{values.dtype, device};
  if (!is_contiguous(values)) {
    return run_spmm(device, out, pattern, Temporary(values, options).view(), transposed, x);
  }

  const std::size_t dim = values.shape.size() - 1;
  const Temporary ordered(join(without_dim(values.shape, dim), {pattern.canonical().nnz()}),
                          options);
  const View& entries = ordered.view();
  if (pattern.is_canonical()) {
    gather_into(device, entries, values, dim, pattern.transpose_map());
    return run_spmm(device, out, pattern.transposed(), entries, false, x);
  }
  const bool adds = pattern.has_duplicates();
  if (adds) backend.elementwise({Op::constant}, entries, entries, entries);
  backend.scatter(lines_along(entries, dim), lines_along(values, dim), pattern.merge_map(), adds);
  run_spmm(device, out, pattern.canonical(), entries, transposed, x);
}

void check_output(const Tensor& out, const Shape& shape, const Tensor& like) {
  check_alike(out, like);
  if (view_of(out).shape != shape) {
    fail<ShapeError>("the output has shape {}; give it the product's, {}", out.shape(), shape);
  }
}

Tensor spmm(const Pattern& pattern, const Tensor& values, const Tensor& x, SpmmOptions options) {
  Recorder op(values, x);
  if (op.needs(0)) op.save_input(1);
  if (op.needs(1)) op.save_input(0);

  const DType dtype = options.dtype.value_or(x.dtype());
  const std::int64_t rows = options.transposed ? pattern.cols() : pattern.rows();
  const std::int64_t cols = x.shape().back();
  const Shape batch = check_broadcast(values_batch(values), batch_of(x.shape()));
  Tensor y =
      raw::allocate(join(batch, options.column_major ? Shape{cols, rows} : Shape{rows, cols}),
                    {dtype, x.device()});
  if (options.column_major) y = y.transpose();
  run_spmm(x.device(), {view_of(y), Form::matrix}, pattern, view_of(raw::as_dtype(values, dtype)),
           options.transposed, {view_of(x), Form::matrix});
  if (!op.active()) return y;

  const SpmmOptions adjoint{!options.transposed, is_column_major(x)};
  return op.finish(y, [pattern = pattern.share(), adjoint](Backward& pass) {
    const Tensor g = pass.grad();
    if (pass.needs(1)) set_product(pass, 1, *pattern, conj(pass.input(0)), g, adjoint);
    if (!pass.needs(0)) return;
    const Shape& shape = input_shape(pass, 0);
    set_reduced(pass, 0,
                values_gradient(*pattern, !adjoint.transposed, g, pass.input(1),
                                subshape(shape, 0, shape.size() - 1)));
  });
}

Tensor sample(const Pattern& pattern, const Tensor& u, const Tensor& w) {
  if (!pattern.is_canonical()) {
    const Tensor merged = sample(pattern.canonical(), u, w);
    return gather(merged, entry_dim(merged), pattern.merge_map());
  }
  if (const auto* compact = pattern.compact_rows()) {
    return sample(*compact->pattern, gather_used_rows(u, *compact), w);
  }
  if (const auto* compact = pattern.compact_columns()) {
    return sample(*compact->pattern, u, gather_used_rows(w, *compact));
  }
  Recorder op(u, w);
  if (op.needs(0)) op.save_input(1);
  if (op.needs(1)) op.save_input(0);

  const Shape batch = check_broadcast(batch_of(u.shape()), batch_of(w.shape()));
  const Tensor out = raw::allocate(join(batch, {pattern.nnz()}), options_of(u));
  const Backend& backend = backend_of(u);
  for_each_batch({view_of(out), Form::row}, {view_of(u), Form::matrix},
                 {view_of(w), Form::transposed},
                 [&](const Matrices& entries, const Matrices& left, const Matrices& right) {
                   backend.sddmm(entries, pattern.view(), left, right);
                 });

  return op.finish(out, [pattern = pattern.share()](Backward& pass) {
    const Tensor g = pass.grad();
    if (pass.needs(0)) set_product(pass, 0, *pattern, g, conj(pass.input(1)), {});
    if (pass.needs(1)) set_product(pass, 1, *pattern, g, conj(pass.input(0)), {.transposed = true});
  });
}

Tensor matmul(const SparseParts& a, const Tensor& x) {
  const OpScope scope("matmul");
  check_product(factor(a), x);
  return multiply(a, Side::left, false, x, x.dtype());
}

Tensor matmul(const Tensor& x, const SparseParts& a) {
  const OpScope scope("matmul");
  check_product(x, factor(a));
  return multiply(a, Side::right, false, x, x.dtype());
}

void matmul_out(const Tensor& out, const SparseParts& a, const Tensor& x) {
  const OpScope scope("matmul_out");
  const Shape shape = check_product(factor(a), x);
  check_output(out, shape, x);
  Write gate(out);
  const View& values = view_of(gate.read(a.values));
  const View& dense = view_of(gate.read(x));
  const Form form = dense.shape.size() == 1 ? Form::column : Form::matrix;
  const Options options = options_of(out);
  if (takes_several_calls({view_of(out), form}, {values, Form::row}, {dense, form})) {
    // A later call could run out of memory after an earlier one has written.
    const Temporary whole(shape, options);
    run_spmm(options.device, {whole.view(), form}, *a.pattern, values, false, {dense, form});
    backend_of(out).copy(view_of(out), whole.view());
  } else {
    run_spmm(options.device, {view_of(out), form}, *a.pattern, values, false, {dense, form});
  }
  gate.done();
}

Tensor addmm(const Tensor& c, const SparseParts& a, const Tensor& x, const Scaling& scaling) {
  const OpScope scope("addmm");
  return add_product(c, scaling, check_product(factor(a), x), x,
                     [&](DType dtype) { return multiply(a, Side::left, false, x, dtype); });
}

Tensor linear(const Tensor& x, const SparseParts& weight, const std::optional<Tensor>& bias) {
  const OpScope scope("linear");
  const Shape shape = check_linear(x, factor(weight, true));
  const auto product = [&](DType dtype) { return multiply(weight, Side::right, true, x, dtype); };
  return bias ? add_product(*bias, {}, shape, x, product) : product(x.dtype());
}

SparseParts sddmm(const SparseParts& pattern, const Tensor& u, const Tensor& v) {
  const OpScope scope("sddmm");
  const Shape shape = check_product(u, v);
  const Pattern& places = *pattern.pattern;
  const Shape size{places.rows(), places.cols()};
  if (u.shape().size() < 2 || v.shape().size() < 2 ||
      subshape(shape, shape.size() - 2, shape.size()) != size) {
    fail<ShapeError>(
        "u is {} and v is {} for a pattern of size {}; make them [..., {}, k] and [..., k, {}]",
        u.shape(), v.shape(), size, size[0], size[1]);
  }
  check_same_device(pattern.values, u);
  const Shape batch = check_broadcast(batch_of(pattern.shape), batch_of(shape));
  Tensor values = sample(places.canonical(), u, v.transpose());
  if (batch != batch_of(shape)) values = values.expand(join(batch, {-1})).clone();
  return make_parts(pattern.layout, places.canonical(), values);
}

}  // namespace spgrad::detail
