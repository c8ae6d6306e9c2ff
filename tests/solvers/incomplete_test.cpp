// Incomplete Cholesky and LU, judged by the iterations that they leave.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <memory>

#include "support/linear_systems.hpp"
#include "support/triplets.hpp"

namespace spgrad::test {
namespace {

// For a right-hand side in the matrix's range. The adjoint solve may take no more than `most`
// either.
void expect_at_most(Index most, Method method, const CooTensor& matrix, Where where = Where()) {
  const CooTensor a = matrix.to(test_device());
  const CooTensor adjoint = conj(a).transpose();
  const Tensor noise = randn({a.shape().back()}, 1, {a.dtype(), a.device()});
  const Tensor b = matmul(a, noise).requires_grad_();
  const Tensor upstream = matmul(adjoint, noise);
  const double tolerance = is_single(a.dtype()) ? 1e-5 : 1e-9;
  const auto report = std::make_shared<SolveReport>();
  const Tensor x = solve(a, b,
                         {.method = method,
                          .tolerance = tolerance,
                          .preconditioner = Preconditioner::incomplete,
                          .report = report});
  const Tensor y = grad(x, {b}, upstream)[0];
  expect(relative_residual(a, x, b) <= tolerance, "the solution is wrong", where);
  expect(relative_residual(adjoint, y, upstream) <= tolerance, "the gradient is wrong", where);
  const Index taken = std::max(report->forward.iterations, report->adjoint.value().iterations);
  expect(taken <= most, text("it took ", taken, " iterations"), where);
}

// I plus the Laplacian of a path, whose first `hubs` nodes are joined to every `step`th node.
Triplets path_with_hubs(Index n, Index hubs, Index step) {
  Triplets a(n);
  for (Index i = 0; i < n; ++i) {
    a.add(i, i, 1);
    if (i > 0) a.connect(i - 1, i, 1);
  }
  for (Index hub = 0; hub < hubs; ++hub) {
    for (Index i = hubs + hub; i < n; i += step) a.connect(hub, i, 1);
  }
  return a;
}

// With conductances over four decades, and a leak along one edge.
Triplets rough_grid(Index side, double leak) {
  Random random(1);
  const auto conductance = [&] {
    return std::pow(10, static_cast<double>(random.below(401)) / 100);
  };
  Triplets a(side * side);
  for (Index node = 0; node < side * side; ++node) {
    if (node % side > 0) a.connect(node - 1, node, conductance());
    if (node >= side) a.connect(node - side, node, conductance());
    if (node < side) a.add(node, node, leak);
  }
  return a;
}

// Bars in random directions join the nearby nodes of a grid, whose first row is held by springs.
Triplets truss(Index side, Index components, Index extra_unknowns) {
  const Index nodes = side * side;
  Random random(1);
  Triplets a(nodes * components + extra_unknowns);
  for (Index node = 0; node < nodes; ++node) {
    for (const Index back : {Index{1}, Index{2}, side - 1, side, side + 1}) {
      if (node < back) continue;
      const auto bar = random.tensor({components}, {DType::float64}).to_vector<double>();
      for (Index i = 0; i < components; ++i) {
        for (Index j = 0; j < components; ++j) {
          for (const Index row : {node, node - back}) {
            for (const Index col : {node, node - back}) {
              a.add(row * components + i, col * components + j,
                    bar[i] * bar[j] * (row == col ? 1 : -1));
            }
          }
        }
      }
    }
  }
  for (Index i = 0; i < side * components; ++i) a.add(i, i, 1);
  for (Index i = 0; i < extra_unknowns; ++i)
    a.add(nodes * components + i, nodes * components + i, 1);
  return a;
}

CooTensor in_double(const Triplets& a) { return a.matrix(DType::float64).to_coo(); }

}  // namespace

BOOST_AUTO_TEST_SUITE(incomplete_factors)

BOOST_AUTO_TEST_CASE(without_fill_they_are_exact) {
  const CooTensor path = in_double(path_with_hubs(50, 0, 1)).to(DType::complex128);
  const Tensor phases = exp(arange(50, {DType::complex128}) * Complex(0, 1));
  const CooTensor hermitian = path * phases * conj(phases).unsqueeze(1);
  expect_at_most(2, Method::cg, hermitian);
  expect_at_most(2, Method::gmres, path * phases);
  expect_at_most(1, Method::cg, square(1, {3}).to_coo());
}

BOOST_AUTO_TEST_CASE(diffusion_over_four_decades) {
  const CooTensor a = in_double(rough_grid(60, 100));
  expect_at_most(45, Method::cg, a);
  expect_at_most(45, Method::cg, a.to(DType::float32));
  for (const double scale : {1e-200, 1e200}) expect_at_most(45, Method::cg, a * scale);
}

// The fourth-order operator has positive entries off the diagonal, so its pivots may fail.
BOOST_AUTO_TEST_CASE(a_plate) {
  const CooTensor root = laplacian(20, 20, doubles(), 0.05);
  expect_at_most(70, Method::cg, matmul(root, root));
}

// A truss couples the components of its nodes, so it is factorised in blocks. An extra unknown
// prevents that.
BOOST_AUTO_TEST_CASE(trusses_in_two_and_three_dimensions) {
  for (const Index components : {2, 3}) {
    for (const Index extra : {0, 1}) {
      const CooTensor a = in_double(truss(components == 2 ? 20 : 7, components, extra));
      expect_at_most(40, Method::cg, a);
      const Tensor x = randn({a.shape().back(), 7}, 1, {a.dtype()});
      expect_near(solve(a, matmul(a, x),
                        {.method = Method::cg,
                         .max_iterations = 60,
                         .preconditioner = Preconditioner::incomplete}),
                  x, 1e-6);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_singular_matrix_has_a_safe_last_pivot) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    expect_at_most(3, Method::cg, laplacian(100, 1, {dtype}));
    expect_at_most(45, Method::cg, rough_grid(30, 0).matrix(dtype).to_coo());
  }
  expect_at_most(3, Method::gmres, laplacian(100, 1, doubles()));
}

BOOST_AUTO_TEST_CASE(with_a_null_space) {
  for (const Index side : {2, 30}) {
    const CooTensor a = in_double(rough_grid(side, 0)).to(test_device());
    const Tensor noise = randn({side * side}, 1, doubles());
    const Tensor x = noise - mean(noise);
    for (const Method method : {Method::cg, Method::minres, Method::gmres}) {
      const SolveOptions options{.method = method,
                                 .max_iterations = 60,
                                 .preconditioner = Preconditioner::incomplete,
                                 .null_space = ones({side * side, 1}, doubles())};
      expect_near(solve(a, matmul(a, x) + 1, options), x, 1e-6);
    }
  }
}

// MINRES would refuse a preconditioner that isn't positive definite.
BOOST_AUTO_TEST_CASE(indefinite_matrices) {
  expect_at_most(2, Method::minres, square(2, {0, 1, 1, 0}).to_coo());
  expect_at_most(45, Method::minres, in_double(rough_grid(20, 100)) * -1);
  expect_at_most(150, Method::minres, laplacian(20, 20, doubles(), -0.3));

  // The multipliers come first, and each ties two neighbours together.
  const Index ties = 50;
  Triplets saddle(ties + 200);
  for (Index i = ties; i < ties + 200; ++i) {
    saddle.add(i, i, 0.01);
    if (i > ties) saddle.connect(i - 1, i, 1);
  }
  for (Index tie = 0; tie < ties; ++tie) {
    for (const Index end : {0, 1}) {
      saddle.add(tie, ties + 4 * tie + end, end == 0 ? 1 : -1);
      saddle.add(ties + 4 * tie + end, tie, end == 0 ? 1 : -1);
    }
  }
  expect_at_most(30, Method::minres, in_double(saddle));
}

// Quadratic work on these would take minutes.
BOOST_AUTO_TEST_CASE(hubs_cost_little) {
  const Index n = 40'000;
  for (const Method method : {Method::cg, Method::gmres}) {
    expect_at_most(2, method, in_double(path_with_hubs(n, 1, 1)));
    expect_at_most(30, method, in_double(path_with_hubs(n, 20, 21)));
  }
  Triplets one_sided = path_with_hubs(n, 0, 1);
  for (Index i = 1; i < n; ++i) one_sided.add(0, i, 1e-3);
  expect_at_most(15, Method::gmres, in_double(one_sided));
  expect_at_most(15, Method::gmres, in_double(one_sided).transpose());
}

BOOST_AUTO_TEST_CASE(rows_out_of_order_are_matched) {
  const CooTensor a = in_double(rough_grid(20, 100));
  std::vector<Index> rows(a.row_indices().begin(), a.row_indices().end());
  for (Index& row : rows) row = (row * 7 + 3) % 400;
  expect_at_most(10, Method::gmres, coo(rows, a.col_indices(), a.values(), a.shape()));
}

BOOST_AUTO_TEST_CASE(a_row_of_zeros_is_left_to_the_iteration) {
  expect_at_most(2, Method::gmres, square(3, {2, 1, 0, 0, 3, 0, 0, 0, 0}).to_coo());
}

BOOST_AUTO_TEST_CASE(blocks_of_any_width_repeat_on_any_threads) {
  const RestoreRuntime restore;
  for (const Method method : {Method::cg, Method::bicgstab}) {
    for_solver_dtypes([&](Options options) {
      Random random(2);
      const CooTensor a = matrix_for(method, random, 40, options);
      expect_solves(a, random.tensor({40, 7}, options),
                    {.method = method, .preconditioner = Preconditioner::incomplete});
    });
  }
  const CooTensor a = in_double(rough_grid(40, 100));
  const auto solve_on = [&](int threads) {
    set_num_threads(threads);
    return solve(a, randn({1600, 11}, 1, {a.dtype()}),
                 {.method = Method::cg, .preconditioner = Preconditioner::incomplete});
  };
  expect_equal(solve_on(3), solve_on(1));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
