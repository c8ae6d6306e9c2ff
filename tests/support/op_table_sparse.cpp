// The op table's rows for sparse tensors.
#include <optional>
#include <spgrad/spgrad.hpp>
#include <string>

#include "support/fixtures.hpp"
#include "support/op_rows.hpp"

namespace spgrad::test::op_rows {
namespace {

// `x` [..., 2, 3] with zeros in it.
Tensor masked(const Tensor& x) {
  return x * tensor<double>({1, 0, 1, 0, 0, 1}, {2, 3}).to(x.dtype()).to(x.device());
}

// 4 × 5 matrices of 6 entries, with an empty row and an empty column.
CsrTensor as_csr(const Tensor& v) { return csr({0, 3, 3, 4, 6}, {0, 2, 4, 1, 0, 4}, v, {4, 5}); }
CooTensor as_coo(const Tensor& v) { return coo({0, 0, 0, 2, 3, 3}, {0, 2, 4, 1, 0, 4}, v, {4, 5}); }
// Out of order, with (3, 4) stored three times.
CooTensor as_raw(const Tensor& v) { return coo({3, 0, 3, 2, 0, 3}, {4, 2, 4, 1, 0, 4}, v, {4, 5}); }
// Others of that size, which share some positions with those.
CsrTensor other_csr(const Tensor& v) { return csr({0, 2, 3, 3, 5}, {0, 3, 1, 2, 4}, v, {4, 5}); }
CooTensor other_coo(const Tensor& v) { return coo({0, 0, 1, 3, 3}, {0, 3, 1, 2, 4}, v, {4, 5}); }
CooTensor other_raw(const Tensor& v) { return coo({3, 0, 1, 0, 3}, {4, 0, 1, 0, 2}, v, {4, 5}); }

Tensor blank(const Tensor& like) { return zeros({6}, {DType::int32, like.device()}); }

// The same entries in a 5 × 5 matrix.
CooTensor squared(const CooTensor& a) {
  return coo(a.row_indices(), a.col_indices(), a.values(), {5, 5});
}
CsrTensor squared(const CsrTensor& a) { return squared(a.to_coo()).to_csr(); }

template <class S>
Tensor multiplied_into(const Tensor& out, const S& a, const Tensor& x) {
  matmul_out(out, a, x);
  return out;
}

template <class S>
Tensor times_identity(const Tensor& x) {
  return matmul(sparse_eye<S>(3, {x.dtype(), x.device()}), x);
}

// A constant with the dtype and device of `like`. Every dtype holds its values exactly.
FrozenMatrix frozen(const Tensor& like, const Shape& values_shape = {6}) {
  const Options options{like.dtype(), like.device()};
  const Tensor whole = Random(3).tensor(values_shape, {DType::int32});
  const Tensor values = whole.to(options.dtype).to(options.device);
  return freeze(as_raw(is_complex(options.dtype) ? values * z : values));
}

Tensor layer_into(const Tensors& x, Activation activation) {
  linear_out(x[0], x[1], frozen(x[1]), x[2], activation);
  return x[0];
}

// One row a line.
// clang-format off

Rows constructors() {
  return {
    {"csr_from_unsorted", all, {{2, 5}}, RUN(csr_from_unsorted({0, 3, 5}, {2, 0, 2, 1, 0}, x[0], {2, 3}).values())},
    {"to_csr from dense", all, {{2, 2, 3}}, RUN(to_csr(masked(x[0])).values()), new_from_data},
    {"to_coo from dense", all, {{2, 3}}, RUN(to_coo(masked(x[0])).values()), new_from_data},
    {"diag as CSR", all, {{2, 3}}, RUN(diag(x[0]).to_dense())},
    {"diag as COO", all, {{3}}, RUN(diag<CooTensor>(x[0]).values())},
    {"sparse_eye as CSR", all, {{3, 2}}, RUN(times_identity<CsrTensor>(x[0]))},
    {"sparse_eye as COO", all, {{3, 2}}, RUN(times_identity<CooTensor>(x[0]))},
    {"coalesce of sorted COO", all, {{6}}, RUN(as_coo(x[0]).coalesce().values())},
    {"coalesce of raw COO", all, {{2, 6}}, RUN(as_raw(x[0]).coalesce().values())},
  };
}

Rows frozen_products() {
  return {
    {"matmul by a matrix (frozen)", all, {{5, 3}}, RUN(matmul(frozen(x[0]), x[0]))},
    {"matmul by a vector (frozen)", all, {{5}}, RUN(matmul(frozen(x[0]), x[0]))},
    {"matmul by a batch (frozen)", all, {{3, 5, 2}}, RUN(matmul(frozen(x[0]), x[0]))},
    {"matmul with batched values, by a vector (frozen)", all, {{5}}, RUN(matmul(frozen(x[0], {2, 6}), x[0]))},
    {"matmul of broadcast batches (frozen)", all, {{2, 5, 2}}, RUN(matmul(frozen(x[0], {2, 1, 6}), x[0]))},
    {"matmul_out (frozen)", all, {{4, 3}, {5, 3}}, RUN(multiplied_into(x[0], frozen(x[1]), x[1])), in_place},
    {"matmul_out of a vector (frozen)", all, {{4}, {5}}, RUN(multiplied_into(x[0], frozen(x[1]), x[1])), in_place},
    {"linear (frozen)", all, {{3, 5}}, RUN(linear(x[0], frozen(x[0])))},
    {"linear with a bias (frozen)", all, {{2, 2, 5}, {4}}, RUN(linear(x[0], frozen(x[0]), x[1]))},
    {"linear with a bias for each row (frozen)", all, {{3, 5}, {3, 1}}, RUN(linear(x[0], frozen(x[0]), x[1]))},
    {"linear with a ReLU (frozen)", no_complex, {{3, 5}, {4}}, RUN(linear(x[0], frozen(x[0]), x[1], Activation::relu))},
    {"linear with a GELU (frozen)", real_floats, {{3, 5}, {4}}, RUN(linear(x[0], frozen(x[0]), x[1], Activation::gelu))},
    {"linear of a vector, with a SiLU (frozen)", real_floats, {{5}, {4}}, RUN(linear(x[0], frozen(x[0]), x[1], Activation::silu))},
    {"linear of a vector, with a ReLU (frozen)", no_complex, {{5}, {4}}, RUN(linear(x[0], frozen(x[0]), x[1], Activation::relu))},
    {"linear with batched values and a ReLU (frozen)", no_complex, {{3, 5}, {4}}, RUN(linear(x[0], frozen(x[0], {2, 6}), x[1], Activation::relu))},
    {"linear_out of a vector (frozen)", all, {{4}, {5}, {4}}, RUN(layer_into(x, Activation::none)), in_place},
    {"linear_out with a ReLU (frozen)", no_complex, {{2, 3, 4}, {2, 3, 5}, {4}}, RUN(layer_into(x, Activation::relu)), in_place},
  };
}

// For each layout: `A` is `as_csr`, `as_coo` or `as_raw`.
template <auto A>
Rows conversions_and_products() {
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
    {"attention", real_floats, {{4, 3}, {5, 3}, {5, 2}}, RUN(attention(A(blank(x[0])), x[0], x[1], x[2]))},
    {"attention of broadcast heads", real_floats, {{2, 4, 2}, {5, 2}, {2, 1, 5, 1}}, RUN(attention(A(blank(x[0])), x[0], x[1], x[2]))},
  };
}

// `B` builds the other pattern in A's layout.
template <auto A, auto B>
Rows algebra() {
  return {
    {"add", all, {{6}, {5}}, RUN((A(x[0]) + B(x[1])).values())},
    {"add of broadcast batches", all, {{2, 1, 6}, {2, 5}}, RUN((A(x[0]) + B(x[1])).values())},
    {"add on one pattern", all, {{6}, {2, 6}}, RUN([&](const auto& a) { return a + a.with_values(x[1]); }(A(x[0])).values())},
    {"sub", all, {{6}, {5}}, RUN((A(x[0]) - B(x[1])).values())},
    {"sub of a batch", all, {{6}, {2, 5}}, RUN((A(x[0]) - B(x[1])).values())},
    {"mul", all, {{6}, {5}}, RUN((A(x[0]) * B(x[1])).values())},
    {"mul of broadcast batches", all, {{2, 1, 6}, {2, 5}}, RUN((A(x[0]) * B(x[1])).values())},
    {"mul by itself", all, {{6}}, RUN([](const auto& a) { return a * a; }(A(x[0])).values())},
    {"mul by a matrix", all, {{2, 6}, {4, 5}}, RUN((A(x[0]) * x[1]).values())},
    {"mul by a factor for each row", all, {{6}, {2, 4, 1}}, RUN((A(x[0]) * x[1]).values())},
    {"mul of a factor for each column", all, {{5}, {2, 6}}, RUN((x[0] * A(x[1])).values())},
    {"mul by one element", all, {{6}, {}}, RUN((A(x[0]) * x[1]).values())},
    {"mul by a scalar", all, {{2, 6}}, RUN((A(x[0]) * -3).values())},
    {"mul of a scalar", only_complex, {{6}}, RUN((z * A(x[0])).values())},
    {"div by a matrix", no_integers, {{6}, {4, 5}}, RUN((A(x[0]) / x[1]).values())},
    {"div by a divisor for each row", no_integers, {{2, 6}, {2, 4, 1}}, RUN((A(x[0]) / x[1]).values())},
    {"div by a scalar", no_integers, {{2, 6}}, RUN((A(x[0]) / 3).values())},
    {"neg", all, {{2, 6}}, RUN((-A(x[0])).values())},

    {"matmul of sparse matrices", all, {{6}, {5}}, RUN(matmul(A(x[0]), B(x[1]).transpose()).values())},
    {"matmul of sparse batches", all, {{2, 1, 6}, {2, 5}}, RUN(matmul(A(x[0]).transpose(), B(x[1])).values())},
    {"spmm_reduce by sum", all, {{2, 6}, {5, 2}}, RUN(spmm_reduce(A(x[0]), x[1], Reduce::sum))},
    {"spmm_reduce by mean", no_integers, {{6}, {5}}, RUN(spmm_reduce(A(x[0]), x[1], Reduce::mean))},
    {"spmm_reduce by mean, of batches", no_integers, {{2, 1, 6}, {2, 5, 2}}, RUN(spmm_reduce(A(x[0]), x[1], Reduce::mean))},
    {"spmm_reduce by max", no_complex, {{6}, {5, 3}}, RUN(spmm_reduce(A(x[0]), x[1], Reduce::max))},
    {"spmm_reduce by max, of batches", no_complex, {{2, 1, 6}, {2, 5, 2}}, RUN(spmm_reduce(A(x[0]), x[1], Reduce::max))},
    {"spmm_reduce by min", no_complex, {{6}, {2, 5, 2}}, RUN(spmm_reduce(A(x[0]), x[1], Reduce::min))},
    {"spmm_reduce by min, of a vector", no_complex, {{2, 6}, {5}}, RUN(spmm_reduce(A(x[0]), x[1], Reduce::min))},

    {"softmax", real_floats, {{6}}, RUN(softmax(A(x[0])).values())},
    {"softmax of a batch", real_floats, {{2, 1, 6}}, RUN(softmax(A(x[0])).values())},
    {"sum", all, {{2, 6}}, RUN(sum(A(x[0])))},
    {"sum of each row", all, {{2, 6}}, RUN(sum(A(x[0]), -1))},
    {"sum of each column", all, {{6}}, RUN(sum(A(x[0]), 0))},
    {"sum over a batch", all, {{2, 6}}, RUN(sum(A(x[0]), 0))},

    {"index_select of rows", all, {{6}}, RUN(index_select(A(x[0]), 0, {3, 1, 0, -1}).values())},
    {"index_select of columns", all, {{2, 6}}, RUN(index_select(A(x[0]), -1, {4, 0, 3, -1}).values())},
    {"index_select of items", all, {{2, 6}}, RUN(index_select(A(x[0]), 0, {1, 0, -1}).values())},
    {"submatrix", all, {{6}}, RUN(submatrix(A(x[0]), {0, 3}, {0, 1, 4}).values())},
    {"submatrix shuffled, with repeats", all, {{2, 6}}, RUN(submatrix(A(x[0]), {3, 1, 0, -1}, {4, 0, 2, -1}).values())},
    {"slice of rows", all, {{2, 6}}, RUN(A(x[0]).slice(-2, 1, 9).values())},
    {"slice of columns", all, {{6}}, RUN(A(x[0]).slice(1, 0, 5, 2).values())},
    {"slice of items", all, {{3, 6}}, RUN(A(x[0]).slice(0, 0, 3, 2).values())},
    {"slice of everything", all, {{6}}, RUN(A(x[0]).slice(0, 0, 4).values())},
    {"slice of nothing", all, {{6}}, RUN(A(x[0]).slice(0, 2, 1).values())},
    {"tril", all, {{2, 6}}, RUN(tril(A(x[0]), 1).values())},
    {"tril that keeps all", all, {{6}}, RUN(tril(A(x[0]), 9).values())},
    {"triu", all, {{2, 6}}, RUN(triu(A(x[0])).values())},
    {"diagonal", all, {{6}}, RUN(diagonal(A(x[0])))},
    {"diagonal above the main one", all, {{2, 6}}, RUN(diagonal(A(x[0]), 1))},
    {"prune by threshold", all, {{2, 6}}, RUN(prune(A(x[0]), 1.4).values()), new_from_data},
    {"prune of no entry", all, {{6}}, RUN(prune(A(x[0])).values()), new_from_data},
    {"prune to the largest", all, {{2, 6}}, RUN(prune(A(x[0]), TopK{3}).values()), new_from_data},
    {"block_diag", all, {{6}, {5}}, RUN(block_diag({A(x[0]), B(x[1])}).to_dense())},
    {"block_diag of broadcast batches", all, {{2, 1, 6}, {2, 5}}, RUN(block_diag({A(x[0]), B(x[1])}).values())},
    {"block_diag of one block", all, {{6}}, RUN(block_diag({A(x[0])}).values())},
    {"bmat", all, {{6}, {5}}, RUN(bmat({{A(x[0]), B(x[1])}, {B(x[1]), std::nullopt}}).values())},
    {"bmat of broadcast batches", all, {{2, 1, 6}, {2, 5}}, RUN(bmat({{A(x[0]), B(x[1])}}).values())},
    {"kron", all, {{6}, {5}}, RUN(kron(A(x[0]), B(x[1])).values())},
    {"kron of broadcast batches", all, {{2, 1, 6}, {2, 5}}, RUN(kron(A(x[0]), B(x[1])).values())},
    {"hermitian from the lower triangle", all, {{6}}, RUN(hermitian(squared(A(x[0])), Triangle::lower).values())},
    {"hermitian from the upper triangle", all, {{2, 6}}, RUN(hermitian(squared(A(x[0])), Triangle::upper).values())},
  };
}

// clang-format on

template <auto A, auto B>
void append_layout(Rows& table, const std::string& suffix) {
  for (const Rows& group : {conversions_and_products<A>(), algebra<A, B>()}) {
    for (const Op& op : group) table.emplace_back(op).label += suffix;
  }
}

}  // namespace

Rows sparse_rows() {
  Rows table = constructors();
  for (const Op& op : frozen_products()) table.push_back(op);
  append_layout<as_csr, other_csr>(table, " (CSR)");
  append_layout<as_coo, other_coo>(table, " (sorted COO)");
  append_layout<as_raw, other_raw>(table, " (unsorted COO with duplicates)");
  return table;
}

}  // namespace spgrad::test::op_rows
