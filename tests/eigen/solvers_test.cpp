// Eigen's solvers on spgrad's kernels, and beside spgrad's solvers.
#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <spgrad/eigen.hpp>
#include <spgrad/solvers.hpp>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Csc = Eigen::SparseMatrix<double>;
using Operator = EigenOperator<double>;

constexpr int side = 12;
constexpr int n = side * side;

// A five-point stencil on a grid. The diagonal varies, so that preconditioning shows.
template <class T>
Eigen::SparseMatrix<T> stencil(T below, T above) {
  Eigen::SparseMatrix<T> a(n, n);
  for (int i = 0; i < n; ++i) {
    a.insert(i, i) = 5 + i % 7 * 10;
    for (const int step : {1, side}) {
      if (i < step) continue;
      a.insert(i, i - step) = below;
      a.insert(i - step, i) = above;
    }
  }
  a.makeCompressed();
  return a;
}

VectorXd right_side() { return VectorXd::LinSpaced(n, 1, 2); }

// `x` solves the system of `a` and `right_side()`, by a product that no solver here computed.
template <class E, class X>
void expect_solution(const E& a, const X& x, Where where = Where()) {
  const Tensor b = from_eigen(right_side()).to(dtype_of<typename E::Scalar>());
  expect_close(matmul(from_eigen(a).to_dense(), from_eigen(x)), b, where);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(eigen_solvers)

BOOST_AUTO_TEST_CASE(an_operator_multiplies_any_dense_operand) {
  for (const Mode mode : all_modes) {
    const ScopedMode scope(mode);
    const Operator a(example_coo(reals({1, 2, 3})));
    const MatrixXd x{{1, 2}, {3, 4}, {5, 6}};
    expect_tensor(from_eigen(a * x), {2, 2}, {11, 14, 9, 12});
    expect_tensor(from_eigen(a * VectorXd::Ones(3)), {2}, {3, 3});
    VectorXd y = VectorXd::Zero(2);
    y.noalias() -= a * x.col(1);
    expect_values(borrow(y), {-14, -12});
    y.reverse().noalias() = a * x.col(0);
    expect_values(borrow(y), {9, 11});
  }
}

BOOST_AUTO_TEST_CASE(an_operator_multiplies_through_spgrad) {
  // Only spgrad's product allocates, to save an operand that the output overlaps.
  const EigenOperator a(stencil(-1.0, -1.0));
  VectorXd x = right_side();
  const RestoreRuntime restore;
  set_allocation_limit(8);
  EXPECT_ERROR(MemoryError, "EigenOperator", x.noalias() = a * x);
}

BOOST_AUTO_TEST_CASE(an_operator_is_a_checked_copy) {
  const CsrTensor source = example_csr(leaf({1, 2, 3}));
  const Operator a(source);
  source.values().detach().fill_(0);
  expect_values(from_eigen(a * VectorXd::Ones(3)), {3, 3});

  EXPECT_ERROR(DTypeError, "EigenOperator", Operator(source.to(DType::float32)));
  EXPECT_ERROR(ShapeError, "EigenOperator", Operator(example_csr(reals({1, 2, 3}, {1, 3}))));
  EXPECT_ERROR(DeviceError, "EigenOperator", Operator(source.to(Device::meta())));
}

BOOST_AUTO_TEST_CASE(conjugate_gradient_needs_only_another_matrix_type) {
  Csc a = stencil(-1.0, -1.0);
  const VectorXd b = right_side();
  Eigen::ConjugateGradient<Csc> plain(a);
  Eigen::ConjugateGradient<Operator> cg(a);
  expect_close(from_eigen(cg.solve(b)), from_eigen(plain.solve(b)));
  BOOST_CHECK(cg.info() == Eigen::Success);
  BOOST_CHECK(std::abs(cg.iterations() - plain.iterations()) <= 1);

  a *= 2;
  expect_solution(a, cg.compute(a).solve(b));
  // The solver keeps its own handle on a temporary operator.
  expect_solution(a, cg.compute(Operator(from_eigen(a))).solve(b));
  const MatrixXd several = cg.solve(MatrixXd(b.replicate(1, 2)));
  expect_solution(a, several.col(1));
}

BOOST_AUTO_TEST_CASE(conjugate_gradient_reads_the_triangle_that_it_is_told_to) {
  const EigenOperator lopsided(stencil(-1.0, 0.5));
  const VectorXd b = right_side();
  Eigen::ConjugateGradient<Operator> lower(lopsided);
  Eigen::ConjugateGradient<Operator, Eigen::Upper> upper(lopsided);
  expect_solution(stencil(-1.0, -1.0), lower.solve(b));
  expect_solution(stencil(0.5, 0.5), upper.solve(b));

  const Complex link(-1, 0.5);
  Eigen::ConjugateGradient<EigenOperator<Complex>> hermitian(stencil<Complex>(link, 0));
  expect_solution(stencil(link, std::conj(link)),
                  hermitian.solve(Eigen::VectorXcd(b.cast<Complex>())));

  lower.compute(Csc(n, n + 1));
  EXPECT_ERROR(ShapeError, "EigenOperator", VectorXd(lower.solve(b)));
}

BOOST_AUTO_TEST_CASE(bicgstab_needs_only_another_matrix_type) {
  const Csc a = stencil(-1.0, 0.5);
  Eigen::BiCGSTAB<Operator> solver;
  solver.analyzePattern(a).factorize(a);
  expect_solution(a, solver.solve(right_side()));
  BOOST_CHECK(solver.info() == Eigen::Success);
}

BOOST_AUTO_TEST_CASE(incomplete_factorisations_precondition_an_operator) {
  const Csc a = stencil(-1.0, -1.0);
  const VectorXd b = right_side();
  using Cholesky = Eigen::IncompleteCholesky<double>;
  Eigen::ConjugateGradient<Operator, Eigen::Lower | Eigen::Upper, Cholesky> cg(a);
  Eigen::BiCGSTAB<Operator, Eigen::IncompleteLUT<double>> bicgstab(a);
  expect_solution(a, cg.solve(b));
  expect_solution(a, bicgstab.solve(b));
  BOOST_CHECK(cg.iterations() < 10 && bicgstab.iterations() < 10);
}

// The library's Eigen aligns and frees memory for any CPU, and this one for ours. If the two shared
// a symbol, one would free what the other allocated.
BOOST_AUTO_TEST_CASE(direct_solvers_of_both_eigens_share_a_program) {
  const Csc spd = stencil(-1.0, -1.0);
  const Csc general = stencil(-1.0, 0.5);
  const VectorXd b = right_side();
  const Eigen::SimplicialLLT<Csc> cholesky(spd);
  const Eigen::SparseLU<Csc> lu(general);
  expect_solution(spd, cholesky.solve(b));
  expect_solution(general, lu.solve(b));

  expect_close(solve(borrow(spd), borrow(b), {.method = Method::cholesky}),
               from_eigen(cholesky.solve(b)));
  expect_close(solve(from_eigen(general), borrow(b), {.method = Method::lu}),
               from_eigen(lu.solve(b)));

  // The gradient of sum(x) in entry (i, j) is -(A⁻ᵀ 1)[i] x[j], in the order of valuePtr().
  const CooTensor a = borrow(spd).requires_grad_();
  sum(solve(a, borrow(b))).backward();
  const VectorXd x = cholesky.solve(b);
  const VectorXd adjoint = cholesky.solve(VectorXd(VectorXd::Ones(n)));
  std::vector<double> expected;
  for (int j = 0; j < n; ++j) {
    for (Csc::InnerIterator entry(spd, j); entry; ++entry) {
      expected.push_back(-adjoint[entry.row()] * x[j]);
    }
  }
  expect_close(a.values().grad().value(), reals(expected));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
