// The op table's rows for the solvers.
#include <spgrad/spgrad.hpp>
#include <string>

#include "support/op_rows.hpp"

namespace spgrad::test::op_rows {
namespace {

// `v` [..., 9] plus 8 where `on_diagonal`, which makes the matrices below diagonally dominant.
Tensor boosted(const Tensor& v, const std::vector<double>& on_diagonal) {
  return v + tensor(on_diagonal).to(v.dtype()).to(v.device()) * 8;
}

// 4 × 4 matrices of 9 entries, with unsymmetric patterns.
CsrTensor square_csr(const Tensor& v) {
  return csr({0, 3, 5, 7, 9}, {0, 1, 3, 0, 1, 1, 2, 2, 3}, boosted(v, {1, 0, 0, 0, 1, 0, 1, 0, 1}),
             {4, 4});
}
// Out of order, with (2, 2) and (3, 0) stored twice.
CooTensor square_raw(const Tensor& v) {
  return coo({3, 2, 0, 3, 1, 2, 1, 3, 0}, {0, 2, 0, 3, 2, 2, 1, 0, 1},
             boosted(v, {0, 1, 1, 1, 0, 0, 1, 0, 0}), {4, 4});
}

// Finite differences move one entry at a time, so symmetry has to be restored after them.
template <Sparse S>
S hermitian(const S& a) {
  const S twice = a + conj(a).transpose();
  return is_integer(a.dtype()) ? twice : twice / 2;  // for the solver to refuse, not the division
}

// Hermitian, with eigenvalues that are well apart.
template <Sparse S>
S spread(const S& a) {
  return hermitian(a) + diag<S>(arange(4, {a.dtype(), a.device()}) * 8);
}

// A dtype that `factorize` would refuse is left for `solve` to meet in its right-hand side.
template <Sparse S>
Factorization factors(const S& a, Method method) {
  if (!is_integer(a.dtype()) && element_size(a.dtype()) > 2) return factorize(a, method);
  return factorize(sparse_eye(4, {DType::float32, a.device()}), method);
}

Factorization refactorised(const CsrTensor& a) {
  const Factorization first = factors(a.detach().with_values(a.values().detach() * 2), Method::lu);
  return is_integer(a.dtype()) || element_size(a.dtype()) == 2 ? first : first.refactorize(a);
}

// Of a matrix that is constant, and otherwise like `x`.
Factorization fixed_factors(const Tensor& x) {
  return factors(hermitian(square_csr(ones({9}, {x.dtype(), x.device()}))), Method::cholesky);
}

template <Sparse S>
Tensor solved_twice(const S& a, const Tensor& b) {
  const Factorization factored = factors(a, Method::automatic);
  return factored.solve(factored.solve(b) * 8);
}

template <Sparse S>
LinearOperator as_operator(const S& a) {
  return {4, {a.values()}, [a](const Tensor& x, const std::vector<Tensor>& parameters) {
            return matmul(a.with_values(parameters[0]), x);
          }};
}

// Of A u + u³ = b, where the input gives both A and b.
template <auto A>
Tensor cubic_root(const Tensors& x) {
  const auto residual = [](const Tensor& u, const Tensors& p) {
    return matmul(A(p[0]), u) + u * u * u - p[0].slice(0, 0, 4);
  };
  return find_root(residual, A(zeros({9})), zeros({4}, {x[0].dtype(), x[0].device()}), x);
}

using enum Method;

// One row a line.
// clang-format off

// For each layout: `A` is `square_csr` or `square_raw`.
template <auto A>
Rows in_any_layout() {
  return {
    {"conj", all, {{2, 9}}, RUN(conj(A(x[0])).to_dense())},

    {"solve", single_or_double, {{9}, {4}}, RUN(solve(A(x[0]), x[1]))},
    {"solve by lu", single_or_double, {{9}, {4, 2}}, RUN(solve(A(x[0]), x[1], {.method = lu}))},
    {"solve by cholesky", single_or_double, {{9}, {4, 2}}, RUN(solve(hermitian(A(x[0])), x[1], {.method = cholesky}))},
    {"solve by ldl", single_or_double, {{9}, {4, 2}}, RUN(solve(-hermitian(A(x[0])), x[1], {.method = ldl}))},
    {"solve by cg", single_or_double, {{9}, {4}}, RUN(solve(hermitian(A(x[0])), x[1], {.method = cg}))},
    {"solve by minres", single_or_double, {{9}, {4, 2}}, RUN(solve(-hermitian(A(x[0])), x[1], {.method = minres}))},
    {"solve by bicgstab", single_or_double, {{9}, {4}}, RUN(solve(A(x[0]), x[1], {.method = bicgstab}))},
    {"solve by gmres", single_or_double, {{9}, {4}}, RUN(solve(A(x[0]), x[1], {.method = gmres}))},
    {"solve with one factorisation, twice", single_or_double, {{9}, {4}}, RUN(solved_twice(A(x[0]), x[1]))},
    {"solve with a LinearOperator", single_or_double, {{9}}, RUN(solve(as_operator(A(x[0])), x[0].slice(0, 0, 4)))},
    {"solve_constrained", single_or_double, {{9}, {4}, {2}}, RUN(solve_constrained(A(x[0]), x[1], {3, 1}, x[2]))},

    {"solve_triangular", single_or_double, {{9}, {4}}, RUN(solve_triangular(A(x[0]), x[1]))},
    {"solve_triangular with every option", single_or_double, {{9}, {4, 2}}, RUN(solve_triangular(A(x[0]), x[1], {true, true, true}))},

    {.label = "find_root", .takes = single_or_double, .shapes = {{9}}, .run = cubic_root<A>, .has_second_derivative = false},
    {"lstsq", single_or_double, {{9}, {4}}, RUN(lstsq(A(x[0]), x[1]))},
    {"lstsq of tall batches", single_or_double, {{2, 1, 9}, {2, 4, 1}}, RUN(lstsq(A(x[0]).slice(-1, 0, 3), x[1]))},
    {"lstsq wide, with damping", single_or_double, {{9}, {3, 2}}, RUN(lstsq(A(x[0]).slice(0, 0, 3), x[1], {.damp = 2}))},

    {"factorize for inverse_diagonal", single_or_double, {{2, 9}}, RUN(factorize(hermitian(A(x[0]))).inverse_diagonal())},
    {"logdet", single_or_double, {{9}}, RUN(logdet(hermitian(A(x[0])))), new_memory, real_dtype},

    {"eigsh for values", single_or_double, {{9}}, RUN(eigsh(spread(A(x[0])), 2).values), new_memory, real_dtype, false},
    {"eigsh for vectors, with a mass", single_or_double, {{9}, {9}}, RUN(eigsh(spread(A(x[0])), 2, {.mass = hermitian(square_csr(x[1]))}).vectors), new_memory, [](DType dtype) { return dtype; }, false},
  };
}

Rows in_one_layout() {
  return {
    {"solve of a Hermitian matrix", single_or_double, {{9}, {4}}, RUN(solve(hermitian(square_csr(x[0])), x[1]))},
    {"solve for no columns", single_or_double, {{9}, {4, 0}}, RUN(solve(square_csr(x[0]), x[1]))},
    {"solve with batched values, for a vector", single_or_double, {{2, 9}, {4}}, RUN(solve(square_csr(x[0]), x[1]))},
    {"solve of broadcast batches", single_or_double, {{2, 1, 9}, {2, 4, 1}}, RUN(solve(square_raw(x[0]), x[1]))},
    {"solve of a batch by gmres", single_or_double, {{9}, {2, 4, 1}}, RUN(solve(square_csr(x[0]), x[1], {.method = gmres}))},
    {"solve with Cholesky factors", single_or_double, {{9}, {4, 2}}, RUN(factors(hermitian(square_csr(x[0])), cholesky).solve(x[1]))},
    {"solve with batched LU factors", single_or_double, {{2, 9}, {4, 1}}, RUN(factors(square_csr(x[0]), lu).solve(x[1]))},
    {"solve_constrained of a batch by gmres", single_or_double, {{2, 9}, {4, 2}, {1, 2}}, RUN(solve_constrained(square_csr(x[0]), x[1], {2}, x[2], {.method = gmres}))},
    {"solve after refactorize", single_or_double, {{9}, {4}}, RUN(refactorised(square_csr(x[0])).solve(x[1]))},
    {"sample", single_or_double, {{2, 4, 3}}, RUN(fixed_factors(x[0]).sample(x[0]))},
    {"factorize for logdet", single_or_double, {{9}}, RUN(factorize(hermitian(square_csr(x[0]))).logdet()), new_memory, real_dtype},

    {"solve_triangular upper", single_or_double, {{9}, {4, 2}}, RUN(solve_triangular(square_csr(x[0]), x[1], {.upper = true}))},
    {"solve_triangular transposed", single_or_double, {{9}, {4}}, RUN(solve_triangular(square_csr(x[0]), x[1], {.transpose = true}))},
    {"solve_triangular of broadcast batches", single_or_double, {{2, 1, 9}, {2, 4, 1}}, RUN(solve_triangular(square_raw(x[0]), x[1]))},

    {"logdet of a batch", single_or_double, {{2, 1, 9}}, RUN(logdet(hermitian(square_csr(x[0])))), new_memory, real_dtype},
  };
}

// clang-format on

template <auto A>
void append_solves(Rows& table, const std::string& suffix) {
  for (const Op& op : in_any_layout<A>()) table.emplace_back(op).label += suffix;
}

}  // namespace

Rows solver_rows() {
  Rows table = in_one_layout();
  append_solves<square_csr>(table, " (CSR)");
  append_solves<square_raw>(table, " (unsorted COO with duplicates)");
  return table;
}

}  // namespace spgrad::test::op_rows
