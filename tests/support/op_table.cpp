#include "support/op_table.hpp"

#include <complex>
#include <cstdint>
#include <spgrad/spgrad.hpp>

#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

using enum Takes;
using enum Gives;
using Rows = std::vector<Op>;

// A row's function of its inputs, `x`.
#define RUN(...) [](const Tensors& x) -> Tensor { return __VA_ARGS__; }

template <DType Result>
DType always(DType /*input*/) {
  return Result;
}

DType real_dtype(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

Scaling scaled() { return {.alpha = 2, .beta = -3}; }
constexpr std::complex<double> z(2, -1);

// Indices into a [3, 4] tensor. Each list names one place twice.
Tensors rows() { return {tensor<std::int32_t>({2, 0, -1})}; }
Tensors places() { return {tensor<std::int64_t>({0, 2, 0}), tensor<std::int64_t>({1, -1, 1})}; }
Tensors grid() { return {tensor<std::int64_t>({2, 0}, {2, 1}), tensor<std::int64_t>({3, 1, 3})}; }

// `x` [..., 2, 3] with zeros in it.
Tensor masked(const Tensor& x) {
  return x * tensor<double>({1, 0, 1, 0, 0, 1}, {2, 3}).to(x.dtype()).to(x.device());
}

// 4 × 5 matrices of 6 entries, with an empty row and an empty column.
CsrTensor as_csr(const Tensor& v) { return csr({0, 3, 3, 4, 6}, {0, 2, 4, 1, 0, 4}, v, {4, 5}); }
CooTensor as_coo(const Tensor& v) { return coo({0, 0, 0, 2, 3, 3}, {0, 2, 4, 1, 0, 4}, v, {4, 5}); }
// Out of order, with (3, 4) stored three times.
CooTensor as_raw(const Tensor& v) { return coo({3, 0, 3, 2, 0, 3}, {4, 2, 4, 1, 0, 4}, v, {4, 5}); }
Tensor blank(const Tensor& like) { return zeros({6}, {DType::int32, like.device()}); }

template <class S>
Tensor multiplied_into(const Tensor& out, const S& a, const Tensor& x) {
  matmul_out(out, a, x);
  return out;
}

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
    {"addmm", all, {{4}, {2, 3}, {3, 4}}, RUN(addmm(x[0], x[1], x[2], scaled()))},
    {"addmm with complex factors", only_complex, {{2, 2}, {2, 3}, {3, 2}}, RUN(addmm(x[0], x[1], x[2], {z, -z}))},
    {"linear", all, {{2, 2, 3}, {4, 3}}, RUN(linear(x[0], x[1]))},
    {"linear with a bias", all, {{2, 3}, {4, 3}, {4}}, RUN(linear(x[0], x[1], x[2]))},
  };
}

Rows sparse_constructors() {
  return {
    {"csr_from_unsorted", all, {{2, 5}}, RUN(csr_from_unsorted({0, 3, 5}, {2, 0, 2, 1, 0}, x[0], {2, 3}).values())},
    {"to_csr from dense", all, {{2, 2, 3}}, RUN(to_csr(masked(x[0])).values()), new_from_data},
    {"to_coo from dense", all, {{2, 3}}, RUN(to_coo(masked(x[0])).values()), new_from_data},
    {"coalesce of sorted COO", all, {{6}}, RUN(as_coo(x[0]).coalesce().values())},
    {"coalesce of raw COO", all, {{2, 6}}, RUN(as_raw(x[0]).coalesce().values())},
  };
}

// For each layout: `A` is `as_csr`, `as_coo` or `as_raw`.
template <auto A>
Rows sparse_ops() {
  return {
    {"to_dense", all, {{6}}, RUN(A(x[0]).to_dense())},
    {"to_dense of a batch", all, {{2, 1, 6}}, RUN(A(x[0]).to_dense())},
    {"to_csr", all, {{2, 6}}, RUN(A(x[0]).to_csr().values())},
    {"to_coo", all, {{2, 6}}, RUN(A(x[0]).to_coo().values())},
    {"transpose", all, {{2, 6}}, RUN(A(x[0]).transpose().values())},
    {"with_values", all, {{2, 6}}, RUN(A(blank(x[0])).with_values(x[0]).to_dense())},
    {"clone", all, {{6}}, RUN(A(x[0]).clone().values())},
    {"detach", all, {{6}}, RUN(A(x[0]).detach().values()), detached_view},
    {"to float64", no_complex, {{6}}, RUN(A(x[0]).to(DType::float64).values()), new_memory, always<DType::float64>},

    {"matmul by a matrix", all, {{6}, {5, 3}}, RUN(matmul(A(x[0]), x[1]))},
    {"matmul by a vector", all, {{6}, {5}}, RUN(matmul(A(x[0]), x[1]))},
    {"matmul by no columns", all, {{6}, {5, 0}}, RUN(matmul(A(x[0]), x[1]))},
    {"matmul by a batch", all, {{6}, {3, 5, 2}}, RUN(matmul(A(x[0]), x[1]))},
    {"matmul with batched values", all, {{2, 6}, {5, 2}}, RUN(matmul(A(x[0]), x[1]))},
    {"matmul with batched values, by a vector", all, {{2, 6}, {5}}, RUN(matmul(A(x[0]), x[1]))},
    {"matmul of broadcast batches", all, {{2, 1, 6}, {2, 5, 2}}, RUN(matmul(A(x[0]), x[1]))},
    {"matmul of a matrix", all, {{3, 4}, {6}}, RUN(matmul(x[0], A(x[1])))},
    {"matmul of a vector", all, {{4}, {6}}, RUN(matmul(x[0], A(x[1])))},
    {"matmul of a batch", all, {{2, 3, 4}, {6}}, RUN(matmul(x[0], A(x[1])))},
    {"matmul of a batch, with batched values", all, {{2, 1, 2, 4}, {2, 6}}, RUN(matmul(x[0], A(x[1])))},
    {"matmul_out", all, {{4, 3}, {6}, {5, 3}}, RUN(multiplied_into(x[0], A(x[1]), x[2])), in_place},
    {"matmul_out of a vector", all, {{4}, {6}, {5}}, RUN(multiplied_into(x[0], A(x[1]), x[2])), in_place},
    {"matmul_out of a batch", all, {{2, 4, 3}, {2, 6}, {5, 3}}, RUN(multiplied_into(x[0], A(x[1]), x[2])), in_place},
    {"addmm", all, {{4, 2}, {6}, {5, 2}}, RUN(addmm(x[0], A(x[1]), x[2]))},
    {"addmm scaled and broadcast", all, {{4, 1}, {6}, {2, 5, 2}}, RUN(addmm(x[0], A(x[1]), x[2], scaled()))},
    {"addmm of a vector, at beta 0", all, {{4}, {6}, {5}}, RUN(addmm(x[0], A(x[1]), x[2], {.beta = 0}))},
    {"addmm with complex factors", only_complex, {{2}, {6}, {5, 2}}, RUN(addmm(x[0], A(x[1]), x[2], {z, -z}))},
    {"linear of a vector", all, {{5}, {6}}, RUN(linear(x[0], A(x[1])))},
    {"linear with a bias", all, {{2, 2, 5}, {6}, {4}}, RUN(linear(x[0], A(x[1]), x[2]))},
    {"sddmm", all, {{4, 3}, {3, 5}}, RUN(sddmm(A(blank(x[0])), x[0], x[1]).values())},
    {"sddmm of broadcast batches", all, {{2, 1, 4, 2}, {2, 2, 5}}, RUN(sddmm(A(blank(x[0])), x[0], x[1]).values())},
  };
}

// clang-format on

Rows all_rows() {
  Rows table;
  const auto append = [&](const Rows& group, const std::string& suffix = "") {
    for (const Op& op : group) table.emplace_back(op).label += suffix;
  };
  append(views_and_copies());
  append(arithmetic());
  append(reductions_and_indexing());
  append(in_place_ops());
  append(dense_products());
  append(sparse_constructors());
  append(sparse_ops<as_csr>(), " (CSR)");
  append(sparse_ops<as_coo>(), " (sorted COO)");
  append(sparse_ops<as_raw>(), " (unsorted COO with duplicates)");
  return table;
}

}  // namespace

bool Op::accepts(DType dtype) const {
  if (takes == no_integers) return !is_integer(dtype);
  if (takes == no_complex) return !is_complex(dtype);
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
