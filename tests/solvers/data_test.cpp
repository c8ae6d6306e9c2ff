// The default solve on published matrices, most of them ill-conditioned.
#include <boost/test/unit_test.hpp>
#include <string>

#include "support/data_folder.hpp"
#include "support/linear_systems.hpp"

namespace spgrad::test {

BOOST_AUTO_TEST_SUITE(data_solves, *boost::unit_test::precondition(has_data))

BOOST_AUTO_TEST_CASE(the_solve_and_its_adjoint_reach_a_small_residual) {
  for (const std::string file : {"1138_bus", "bcsstk13", "bcsstk16", "bcsstk18", "memplus",
                                 "sherman5", "cavity14", "mhd1280b"}) {
    subcase(file, [&] {
      const CsrTensor a = load_csr(data_folder() / "matrices" / (file + ".mtx.gz"));
      const CooTensor adjoint = conj(a).to_coo().transpose();
      const Shape shape{a.shape().back()};
      const Tensor b = matmul(a, randn(shape, 1, {a.dtype()})).requires_grad_();
      const Tensor upstream = matmul(adjoint, randn(shape, 2, {a.dtype()}));
      const Tensor x = solve(a, b);
      const double forward = relative_residual(a.to_coo(), x, b);
      const double backward = relative_residual(adjoint, grad(x, {b}, upstream)[0], upstream);
      BOOST_TEST_MESSAGE(file << ": forward " << forward << ", adjoint " << backward);
      BOOST_TEST(forward <= 1e-10);
      BOOST_TEST(backward <= 1e-10);
    });
  }
}

// The solution is so large that rounding it leaves a residual near the default limit.
BOOST_AUTO_TEST_CASE(iterations_get_down_to_what_rounding_leaves) {
  for (const std::string file : {"1138_bus", "bcsstk13"}) {
    const CsrTensor a = load_csr(data_folder() / "matrices" / (file + ".mtx.gz"));
    const Tensor b = ones({a.shape().back()}, {a.dtype()});
    for_methods({Method::cg, Method::minres}, [&](Method method) {
      expect_near(solve(a, b, {.method = method}), solve(a, b), 1e-8);
    });
  }
}

BOOST_AUTO_TEST_CASE(incomplete_factors_converge_quickly) {
  const auto expect_converges = [](const std::string& file, Method method, Index limit) {
    subcase(file, [&] {
      const CooTensor a = load_csr(data_folder() / "matrices" / (file + ".mtx.gz")).to_coo();
      const Tensor b = ones({a.shape().back()}, {a.dtype()});
      const Tensor x = solve(a, b,
                             {.method = method,
                              .tolerance = 1e-8,
                              .max_iterations = limit,
                              .preconditioner = Preconditioner::incomplete});
      BOOST_TEST(relative_residual(a, x, b) <= 1e-8);
    });
  };
  for (const std::string file : {"1138_bus", "bcsstk13", "bcsstk16", "bcsstk18", "mhd1280b"}) {
    expect_converges(file, Method::cg, 500);
  }
  for (const std::string file : {"1138_bus", "bcsstk13", "memplus", "sherman5", "cavity14"}) {
    expect_converges(file, Method::gmres, 100);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
