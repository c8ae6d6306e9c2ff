#include "support/op_table.hpp"

#include <cstdint>
#include <spgrad/spgrad.hpp>

#include "support/fixtures.hpp"
#include "support/op_rows.hpp"

namespace spgrad::test {
namespace {

using namespace op_rows;

// Indices into a [3, 4] tensor. Each list names one place twice.
Tensors rows() { return {tensor<std::int32_t>({2, 0, -1})}; }
Tensors places() { return {tensor<std::int64_t>({0, 2, 0}), tensor<std::int64_t>({1, -1, 1})}; }
Tensors grid() { return {tensor<std::int64_t>({2, 0}, {2, 1}), tensor<std::int64_t>({3, 1, 3})}; }

// Within the domain of log, sqrt and pow. Complex inputs are well clear of the branch cut already.
Tensor positive(const Tensor& x) { return is_complex(x.dtype()) ? x : abs(x); }

Tensor mask_on(const Tensor& x) { return tensor<std::int32_t>({2, 0, -1}).to(x.device()); }

// One row a line.
// clang-format off

Rows views_and_copies() {
  return {
    {"reshape", all, {{2, 6}}, RUN(x[0].reshape({3, -1, 2})), view},
    {"reshape that copies", all, {{2, 6}}, RUN(x[0].transpose().reshape({-1}))},
    {"expand", all, {{3, 1}}, RUN(x[0].expand({2, -1, 4})), view},
    {"transpose", all, {{2, 3, 4}}, RUN(x[0].transpose(0, -1)), view},
    {"permute", all, {{2, 3, 4}}, RUN(x[0].permute({1, -1, 0})), view},
    {"slice", all, {{2, 7}}, RUN(x[0].slice(1, 1, -1, 2)), view},
    {"slice of nothing", all, {{2, 3}}, RUN(x[0].slice(1, 2, 1)), view},
    {"select", all, {{2, 3, 2}}, RUN(x[0].select(1, -2)), view},
    {"squeeze", all, {{2, 1, 3}}, RUN(x[0].squeeze(1)), view},
    {"unsqueeze", all, {{2, 3}}, RUN(x[0].unsqueeze(-2)), view},
    {"detach", all, {{2, 3}}, RUN(x[0].detach()), detached_view},
    {"clone", all, {{2, 3}}, RUN(x[0].clone())},
    {"zeros_like", all, {{2, 3}}, RUN(zeros_like(x[0])), new_constant},
    {"ones_like", all, {{2, 3}}, RUN(ones_like(x[0])), new_constant},
    {"arange", all, {{5}}, RUN(arange(x[0].numel(), {x[0].dtype(), x[0].device()})), new_constant},
    {"linspace", no_integers, {{5}}, RUN(linspace(-1, 2, x[0].numel(), {x[0].dtype(), x[0].device()})), new_constant},
    {"contiguous", all, {{2, 3}}, RUN(x[0].transpose().contiguous())},
    {"to its own device", all, {{2, 3}}, RUN(x[0].transpose().to(x[0].device())), view},
    {"to float64", no_complex, {{2, 3}}, RUN(x[0].to(DType::float64)), new_memory, always<DType::float64>},
    {"to complex128", all, {{2, 3}}, RUN(x[0].to(DType::complex128)), new_memory, always<DType::complex128>},
  };
}

Rows arithmetic() {
  return {
    {"add", all, {{2, 3}, {2, 3}}, RUN(x[0] + x[1])},
    {"add with broadcasting", all, {{2, 1, 3}, {4, 1}}, RUN(x[0] + x[1])},
    {"add a scalar", all, {{2, 3}}, RUN(x[0] + 3)},
    {"add to a scalar", all, {{2, 3}}, RUN(3 + x[0])},
    {"add a fraction", no_integers, {{2, 3}}, RUN(x[0] + 0.5)},
    {"sub", all, {{2, 3}, {2, 3}}, RUN(x[0] - x[1])},
    {"sub with broadcasting", all, {{}, {2, 3}}, RUN(x[0] - x[1])},
    {"sub a scalar", all, {{2, 3}}, RUN(x[0] - 3)},
    {"sub from a scalar", all, {{2, 3}}, RUN(3 - x[0])},
    {"mul", all, {{2, 3}, {2, 3}}, RUN(x[0] * x[1])},
    {"mul with broadcasting", all, {{2, 1, 3}, {4, 1}}, RUN(x[0] * x[1])},
    {"mul by itself", all, {{2, 3}}, RUN(x[0] * x[0])},
    {"mul by a scalar", all, {{2, 3}}, RUN(x[0] * -3)},
    {"mul of a scalar", all, {{2, 3}}, RUN(-3 * x[0])},
    {"mul by a complex scalar", only_complex, {{2, 3}}, RUN(x[0] * z)},
    {"div", no_integers, {{2, 3}, {2, 3}}, RUN(x[0] / x[1])},
    {"div with broadcasting", no_integers, {{3}, {2, 1}}, RUN(x[0] / x[1])},
    {"div by a scalar", no_integers, {{2, 3}}, RUN(x[0] / 3)},
    {"div of a scalar", no_integers, {{2, 3}}, RUN(3 / x[0])},
    {"div by a complex scalar", only_complex, {{2, 3}}, RUN(x[0] / z)},
    {"div of a complex scalar", only_complex, {{2, 3}}, RUN(z / x[0])},
    {"neg", all, {{2, 3}}, RUN(-x[0])},
    {"relu", no_complex, {{3, 4}}, RUN(relu(x[0]))},
    {"conj", all, {{2, 3}}, RUN(conj(x[0])), new_if_complex},
    {"real", all, {{2, 3}}, RUN(real(x[0])), new_if_complex, real_dtype},
    {"imag", all, {{2, 3}}, RUN(imag(x[0])), new_memory, real_dtype},
  };
}

Rows functions() {
  return {
    {"exp", no_integers, {{2, 3}}, RUN(exp(x[0]))},
    {"log", no_integers, {{2, 3}}, RUN(log(positive(x[0])))},
    {"log1p", no_integers, {{2, 3}}, RUN(log1p(positive(x[0])))},
    {"sin", no_integers, {{2, 3}}, RUN(sin(x[0]))},
    {"cos", no_integers, {{2, 3}}, RUN(cos(x[0]))},
    {"sqrt", no_integers, {{2, 3}}, RUN(sqrt(positive(x[0])))},
    {"pow to 0", no_integers, {{2, 3}}, RUN(pow(x[0], 0))},
    {"pow to 1", no_integers, {{2, 3}}, RUN(pow(x[0], 1))},
    {"pow to 2", no_integers, {{2, 3}}, RUN(pow(x[0], 2))},
    {"pow to a negative integer", no_integers, {{2, 3}}, RUN(pow(x[0], -3))},
    {"pow to a fraction", no_integers, {{2, 3}}, RUN(pow(positive(x[0]), -0.5))},
    {"pow to a complex exponent", only_complex, {{2, 3}}, RUN(pow(x[0], z))},
    {"tanh", no_integers, {{2, 3}}, RUN(tanh(x[0]))},
    {"sigmoid", no_integers, {{2, 3}}, RUN(sigmoid(x[0]))},
    {"abs", all, {{2, 3}}, RUN(abs(x[0])), new_memory, real_dtype},
    {"dropout", no_integers, {{3, 4}}, RUN(dropout(x[0], 0.4, 1))},
    {"dropout of no element", no_integers, {{2, 3}}, RUN(dropout(x[0], 0, 1))},
    {"dropout of every element", no_integers, {{2, 3}}, RUN(dropout(x[0], 1, 1))},
    {"leaky_relu", real_floats, {{3, 4}}, RUN(leaky_relu(x[0], 0.2))},
    {"gelu", real_floats, {{3, 4}}, RUN(gelu(x[0]))},
    {"silu", real_floats, {{3, 4}}, RUN(silu(x[0]))},
    {"softplus", real_floats, {{3, 4}}, RUN(softplus(x[0]))},
    {"layer_norm", real_floats, {{2, 2, 5}, {5}, {5}}, RUN(layer_norm(x[0], x[1], x[2]))},
    {"layer_norm alone", real_floats, {{5}}, RUN(layer_norm(x[0], {}, {}, 0.5))},
    {"layer_norm with only a bias", real_floats, {{2, 5}, {5}}, RUN(layer_norm(x[0], {}, x[1]))},
    {"layer_norm of nothing", real_floats, {{2, 0}, {0}}, RUN(layer_norm(x[0], x[1]))},
    {"binary_cross_entropy_with_logits", real_floats, {{2, 3}, {2, 3}}, RUN(binary_cross_entropy_with_logits(x[0], x[1]))},
    {"softmax", real_floats, {{2, 3}}, RUN(softmax(x[0]))},
    {"softmax along an inner dimension", real_floats, {{2, 3, 2}}, RUN(softmax(x[0], 1))},
    {"softmax of nothing", real_floats, {{2, 0}}, RUN(softmax(x[0]))},
    {"log_softmax", real_floats, {{2, 3}}, RUN(log_softmax(x[0]))},
    {"log_softmax along the first dimension", real_floats, {{3, 2, 2}}, RUN(log_softmax(x[0], 0))},
    {"cross_entropy", real_floats, {{3, 4}}, RUN(cross_entropy(x[0], tensor<std::int64_t>({3, 0, 3})))},
    {"cross_entropy of a batch", real_floats, {{2, 2, 3}}, RUN(cross_entropy(x[0], tensor<std::int32_t>({2, 0, 1, 1}, {2, 2})))},
    {"cross_entropy of one row", real_floats, {{3}}, RUN(cross_entropy(x[0], tensor<std::int64_t>({1}, {})))},
  };
}

Rows comparisons() {
  return {
    {"less", no_complex, {{2, 3}, {3}}, RUN(less(x[0], x[1])), new_constant},
    {"less than a scalar", no_complex, {{2, 3}}, RUN(less(x[0], 1)), new_constant},
    {"greater", no_complex, {{2, 1}, {3}}, RUN(greater(x[0], x[1])), new_constant},
    {"greater than a scalar", no_complex, {{2, 3}}, RUN(greater(x[0], 1)), new_constant},
    {"equal", all, {{2, 3}, {2, 3}}, RUN(equal(x[0], x[1])), new_constant},
    {"equal to a scalar", all, {{2, 3}}, RUN(equal(x[0], 2)), new_constant},
    {"where", all, {{2, 3}, {2, 1}}, RUN(where(mask_on(x[0]), x[0], x[1]))},
    {"where with a scalar second", all, {{2, 1}}, RUN(where(mask_on(x[0]), x[0], 7))},
    {"where with a scalar first", all, {{2, 3}}, RUN(where(mask_on(x[0]), 7, x[0]))},
    {"maximum", no_complex, {{2, 3}, {2, 1}}, RUN(maximum(x[0], x[1]))},
    {"maximum with a scalar", no_complex, {{2, 3}}, RUN(maximum(x[0], 1))},
    {"minimum", no_complex, {{3}, {2, 3}}, RUN(minimum(x[0], x[1]))},
    {"minimum with a scalar", no_complex, {{2, 3}}, RUN(minimum(x[0], 1))},
    {"clamp", no_complex, {{3, 4}}, RUN(clamp(x[0], -1, 1))},
    {"clamp on one side", no_complex, {{3, 4}}, RUN(clamp(x[0], {}, 1))},
    {"max", no_complex, {{3, 4}}, RUN(max(x[0]))},
    {"max along an inner dimension", no_complex, {{2, 3, 2}}, RUN(max(x[0], 1))},
    {"min", no_complex, {{}}, RUN(min(x[0]))},
    {"min along a kept dimension", no_complex, {{3, 4}}, RUN(min(x[0], -1, true))},
    {"topk", no_complex, {{2, 5}}, RUN(topk(x[0], 3).values)},
    {"topk along the first dimension", no_complex, {{3, 2, 2}}, RUN(topk(x[0], 2, 0).values)},
    {"topk of no element", no_complex, {{2, 3}}, RUN(topk(x[0], 0).values)},
    {"topk indices", no_complex, {{2, 5}}, RUN(topk(x[0], 3).indices), new_constant, always<DType::int64>},
    {"argmax", no_complex, {{3, 4}}, RUN(argmax(x[0])), new_constant, always<DType::int64>},
    {"argmax along an inner dimension", no_complex, {{2, 3, 2}}, RUN(argmax(x[0], 1)), new_constant, always<DType::int64>},
  };
}

Rows reductions_and_indexing() {
  return {
    {"sum", all, {{2, 3}}, RUN(sum(x[0]))},
    {"sum of a scalar", all, {{}}, RUN(sum(x[0]))},
    {"sum of nothing", all, {{2, 0}}, RUN(sum(x[0], 1))},
    {"sum along a dimension", all, {{2, 3, 2}}, RUN(sum(x[0], 1))},
    {"sum along a kept dimension", all, {{2, 3}}, RUN(sum(x[0], -1, true))},
    {"mean", no_integers, {{2, 3}}, RUN(mean(x[0]))},
    {"mean of nothing", no_integers, {{2, 0}}, RUN(mean(x[0], 1))},
    {"mean along a dimension", no_integers, {{2, 3, 2}}, RUN(mean(x[0], 1))},
    {"mean along a kept dimension", no_integers, {{2, 3}}, RUN(mean(x[0], 0, true))},
    {"norm", no_integers, {{2, 3}}, RUN(norm(x[0])), new_memory, real_dtype},
    {"norm along an inner dimension", no_integers, {{2, 3, 2}}, RUN(norm(x[0], 1)), new_memory, real_dtype},
    {"norm along a kept dimension", no_integers, {{2, 3}}, RUN(norm(x[0], 0, true)), new_memory, real_dtype},
    {"stack", all, {{2, 3}, {2, 3}}, RUN(stack(x))},
    {"stack along a new last dimension", all, {{2}, {2}, {2}}, RUN(stack(x, -1))},
    {"cat", all, {{2, 3}, {1, 3}}, RUN(cat(x))},
    {"cat along the last dimension", all, {{2, 1}, {2, 0}, {2, 3}}, RUN(cat(x, -1))},
    {"cat of one tensor", all, {{2, 3}}, RUN(cat(x))},
    {"cat with itself", all, {{2, 3}}, RUN(cat({x[0], x[0]}, 1))},
    {"index_select", all, {{3, 4}}, RUN(index_select(x[0], 0, rows()[0]))},
    {"index_select along an inner dimension", all, {{2, 3, 2}}, RUN(index_select(x[0], 1, {2, 0, -1, 0}))},
    {"index_select along the last dimension", all, {{2, 3}}, RUN(index_select(x[0], -1, {1, 1}))},
    {"index_select of nothing", all, {{2, 3}}, RUN(index_select(x[0], 1, std::vector<int>{}))},
    {"index_put", all, {{3, 4}, {3}}, RUN(index_put(x[0], places(), x[1]))},
    {"index_put accumulating", all, {{3, 4}, {3}}, RUN(index_put(x[0], places(), x[1], true))},
    {"index_put of rows", all, {{3, 4}, {3, 4}}, RUN(index_put(x[0], rows(), x[1]))},
    {"index_put of a broadcast row", all, {{3, 4}, {4}}, RUN(index_put(x[0], rows(), x[1], true))},
    {"index_put on a grid", all, {{3, 4}, {2, 1}}, RUN(index_put(x[0], grid(), x[1]))},
  };
}

Rows in_place_ops() {
  return {
    {"fill_", all, {{2, 3}}, RUN(Tensor(x[0]).fill_(7)), in_place},
    {"copy_", all, {{2, 3}, {3}}, RUN(Tensor(x[0]).copy_(x[1])), in_place},
    {"add_", all, {{2, 3}, {2, 3}}, RUN(Tensor(x[0]).add_(x[1])), in_place},
    {"add_ scaled and broadcast", all, {{2, 3}, {2, 1}}, RUN(Tensor(x[0]).add_(x[1], -2)), in_place},
    {"mul_", all, {{2, 3}}, RUN(Tensor(x[0]).mul_(3)), in_place},
    {"mul_ by a fraction", no_integers, {{2, 3}}, RUN(Tensor(x[0]).mul_(0.5)), in_place},
    {"index_put_", all, {{3, 4}, {3}}, RUN(Tensor(x[0]).index_put_(places(), x[1])), in_place},
    {"index_put_ accumulating", all, {{3, 4}, {4}}, RUN(Tensor(x[0]).index_put_(rows(), x[1], true)), in_place},
  };
}

Rows dense_products() {
  return {
    {"matmul", all, {{2, 3}, {3, 4}}, RUN(matmul(x[0], x[1]))},
    {"matmul of a matrix and a vector", all, {{2, 3}, {3}}, RUN(matmul(x[0], x[1]))},
    {"matmul of a vector and a batch", all, {{3}, {2, 3, 2}}, RUN(matmul(x[0], x[1]))},
    {"matmul of vectors", all, {{3}, {3}}, RUN(matmul(x[0], x[1]))},
    {"matmul of broadcast batches", all, {{2, 1, 2, 3}, {2, 3, 2}}, RUN(matmul(x[0], x[1]))},
    {"dot", all, {{3}, {3}}, RUN(dot(x[0], x[1]))},
    {"addmm", all, {{4}, {2, 3}, {3, 4}}, RUN(addmm(x[0], x[1], x[2], scaled()))},
    {"addmm with complex factors", only_complex, {{2, 2}, {2, 3}, {3, 2}}, RUN(addmm(x[0], x[1], x[2], {z, -z}))},
    {"linear", all, {{2, 2, 3}, {4, 3}}, RUN(linear(x[0], x[1]))},
    {"linear with a bias", all, {{2, 3}, {4, 3}, {4}}, RUN(linear(x[0], x[1], x[2]))},
  };
}

Tensor twisted(const Tensors& x) { return x[0] * conj(x[0] + 1); }

Rows transforms() {
  return {
    {"checkpoint", all, {{2, 3}}, RUN(checkpoint(twisted, x))},
    {"checkpoint with a captured tensor", all, {{2, 3}}, RUN(checkpoint([w = x[0] * 2](const Tensors& in) { return twisted(in) * w; }, x))},
    {"jvp", no_integers, {{2, 3}, {2, 3}}, RUN(jvp(twisted, {x[0]}, {x[1]}))},
  };
}

// clang-format on

Rows all_rows() {
  Rows table;
  for (const Rows& group :
       {views_and_copies(), arithmetic(), functions(), comparisons(), reductions_and_indexing(),
        in_place_ops(), dense_products(), transforms(), sparse_rows(), solver_rows()}) {
    table.insert(table.end(), group.begin(), group.end());
  }
  return table;
}

}  // namespace

bool Op::accepts(DType dtype) const {
  if (takes == no_integers) return !is_integer(dtype);
  if (takes == no_complex) return !is_complex(dtype);
  if (takes == real_floats) return !is_integer(dtype) && !is_complex(dtype);
  if (takes == single_or_double) return !is_integer(dtype) && element_size(dtype) > 2;
  return takes == all || is_complex(dtype);
}

Tensors Op::inputs(Options options) const {
  Random random(1);
  Tensors tensors;
  tensors.reserve(shapes.size());
  for (const Shape& shape : shapes) tensors.push_back(random.tensor(shape, options));
  return tensors;
}

const std::vector<Op>& op_table() {
  static const Rows table = all_rows();
  return table;
}

}  // namespace spgrad::test
