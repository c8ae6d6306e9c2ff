// Solves with the pseudo-inverse of a matrix whose null space is given.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <memory>

#include "support/linear_systems.hpp"
#include "support/oracle.hpp"

namespace spgrad::test {
namespace {

// A⁺ = (A + Z Zᴴ)⁻¹ − Z Zᴴ, for an orthonormal Z.
Tensor pseudo_inverse(const CooTensor& a, const Tensor& orthonormal) {
  const auto wide = [](const Tensor& x) {
    return x.detach().to(Device::cpu()).to(DType::complex128);
  };
  const Tensor z = wide(orthonormal);
  const Tensor projector = matmul(z, conj(z).transpose());
  return invert(wide(a.to_dense()) + projector).inverse - projector;
}

// With `orthonormal` as the truth, and `options.null_space` as what the solver is told.
void expect_pseudo_solves(const CooTensor& matrix, const Tensor& orthonormal,
                          const SolveOptions& options) {
  const CooTensor a = matrix.detach().requires_grad_();
  const Options where{a.dtype(), a.device()};
  const Index n = a.shape().back();
  const Tensor b = Random(1).tensor({n, 3}, where).requires_grad_();
  const Tensor upstream = Random(2).tensor({n, 3}, where);
  const auto wide = [](const Tensor& x) {
    return x.detach().to(Device::cpu()).to(DType::complex128);
  };
  const Tensor inverse = pseudo_inverse(a, orthonormal);
  const Tensor expected = matmul(inverse, wide(b));
  const Tensor adjoint = matmul(inverse, wide(upstream));

  const Tensor x = solve(a, b, options);
  const auto gradients = grad(x, {a.values(), b}, upstream);
  const double allowed = 10 * accuracy(a.dtype(), options.method);
  expect_near(x, expected, allowed);
  expect_near(gradients[1], adjoint, allowed);
  expect_near(gradients[0],
              oracle::gather(entries_of(a), -matmul(adjoint, conj(expected).transpose())), allowed);
}

Tensor constants(Index n, Options options) { return ones({n, 1}, options) / std::sqrt(n); }

// The Laplacian of a path, by the conductances of its edges.
CooTensor path(const Tensor& k) {
  const Index edges = k.numel();
  std::vector<Index> rows;
  std::vector<Index> cols;
  for (const auto& [row, col] : {std::pair{0, 0}, {1, 1}, {0, 1}, {1, 0}}) {
    for (Index i = 0; i < edges; ++i) {
      rows.push_back(i + row);
      cols.push_back(i + col);
    }
  }
  return coo(rows, cols, cat({k, k, -k, -k}), {edges + 1, edges + 1});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(null_spaces)

BOOST_AUTO_TEST_CASE(a_neumann_problem_by_every_method) {
  for_methods(all_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      Random random(3);
      // Phases make the null vector complex.
      const Tensor drawn = random.tensor({30, 1}, options);
      const Tensor phases = drawn / abs(drawn).to(options.dtype);
      const CooTensor a = laplacian(6, 5, options, 0, &random) * phases * conj(phases).squeeze(1);
      const Tensor z = phases * constants(30, options);
      for (const auto kind :
           {Preconditioner::jacobi, Preconditioner::incomplete, Preconditioner::none}) {
        expect_pseudo_solves(a, z, {.method = method, .preconditioner = kind, .null_space = z * 7});
      }
    });
  });
}

BOOST_AUTO_TEST_CASE(components_and_an_unknown_that_nothing_touches) {
  const Tensor one = laplacian(3, 3, doubles()).to_dense();
  const Tensor dense = zeros({14, 14}, doubles());
  dense.slice(0, 0, 9).slice(1, 0, 9).copy_(one);
  dense.slice(0, 10, 14).slice(1, 10, 14).copy_(laplacian(2, 2, doubles()).to_dense() * 50);
  const Tensor z = zeros({14, 3}, doubles());
  z.select(1, 0).slice(0, 0, 9).copy_(ones({9}, doubles()) / 3);
  z.select(1, 1).slice(0, 9, 10).copy_(ones({1}, doubles()));
  z.select(1, 2).slice(0, 10, 14).copy_(ones({4}, doubles()) / 2);
  const Tensor mixed = matmul(z, reals({1, 2, 3, 1, -1, 0, 1, 1, 5}, {3, 3}));
  for_methods(all_methods, [&](Method method) {
    expect_pseudo_solves(to_coo(dense), z, {.method = method, .null_space = mixed});
  });
}

// As in enclosed flow, the null vector lies where the matrix has no diagonal.
BOOST_AUTO_TEST_CASE(a_saddle_point_and_a_negative_matrix) {
  const CooTensor saddle =
      square(5, {4, 1, 1, -1, 0, 1, 3, 0, 1, -1, 1, 0, 0, 0, 0, -1, 1, 0, 0, 0, 0, -1, 0, 0, 0})
          .to_coo();
  const Tensor pressure = reals({0, 0, 1, 1, 1}, {5, 1}) / std::sqrt(3);
  const Methods indefinite{Method::automatic, Method::ldl, Method::lu, Method::minres,
                           Method::gmres};
  for_methods(indefinite, [&](Method method) {
    expect_pseudo_solves(saddle, pressure, {.method = method, .null_space = pressure});
    expect_pseudo_solves(-laplacian(4, 4, doubles()), constants(16, doubles()),
                         {.method = method, .null_space = ones({16}, doubles())});
  });
}

BOOST_AUTO_TEST_CASE(a_right_hand_side_or_a_guess_in_the_null_space_counts_for_nothing) {
  const CooTensor a = laplacian(7, 3, doubles());
  const Tensor z = ones({21}, doubles());
  const Tensor b = Random(4).tensor({21}, doubles()).requires_grad_();
  for_methods(all_methods, [&](Method method) {
    const auto report = std::make_shared<SolveReport>();
    const SolveOptions options{.method = method, .guess = z * 9, .report = report, .null_space = z};
    expect_equal(solve(a, z * 0.1, options), zeros({21}, doubles()));
    const Tensor x = solve(a, b, options);
    BOOST_TEST(report->forward.residual <= 1e-10);
    BOOST_TEST(std::abs(sum(x).to_vector<double>()[0]) < 1e-12);
    expect_equal(grad(sum(x), {b})[0], zeros({21}, doubles()));
    expect_near(solve(a, b + z * 1e3, options), x, 1e-8);
  });
}

// Its rows sum to rounding errors, which together outweigh its weakest response.
BOOST_AUTO_TEST_CASE(a_large_problem_in_single_precision) {
  const Options single{DType::float32, test_device()};
  const CooTensor a = laplacian(90, 90, single) * 0.1;
  const Tensor b = cos(arange(8100).to(DType::float32).to(test_device()) * (3.14159 / 8100));
  const Tensor expected = solve(laplacian(90, 90, doubles()) * 0.1, b.to(DType::float64),
                                {.null_space = ones({8100}, doubles())});
  for_methods({Method::automatic, Method::cholesky, Method::cg, Method::minres},
              [&](Method method) {
                expect_near(solve(a, b, {.method = method, .null_space = ones({8100}, single)}),
                            expected, 1e-3);
              });
}

BOOST_AUTO_TEST_CASE(stiff_inclusions) {
  constexpr Index n = 200;
  const Tensor b = Random(6).tensor({n}, doubles());
  const Tensor z = ones({n}, doubles());
  const auto expect_solved = [&](double contrast, Method method) {
    std::vector<double> k(n - 1);
    for (Index i = 0; i < n - 1; ++i) k[i] = i / 10 % 2 == 0 ? 1 : contrast;
    const CooTensor a = path(reals(k));
    const Tensor held = solve_constrained(a, b - mean(b), {0}, reals({0}));
    expect_near(solve(a, b, {.method = method, .null_space = z}), held - mean(held), 1e-5);
  };
  for_methods({Method::cg, Method::minres}, [&](Method method) { expect_solved(1e5, method); });
  for_methods(direct_methods, [&](Method method) { expect_solved(1e10, method); });
}

// Rounding has made the second piece regular, and the load would not show it.
BOOST_AUTO_TEST_CASE(a_missing_vector_is_noticed_in_single_precision) {
  const Options single{DType::float32, test_device()};
  Random random(7);
  const CooTensor a = kron(sparse_eye(2, single).to_coo(), laplacian(5, 5, single, 0, &random));
  const Tensor b = matmul(a, random.tensor({50}, single));
  const Tensor z = cat({ones({25}, single), zeros({25}, single)});
  for_methods(direct_methods, [&](Method method) {
    expect_mentions(
        EXPECT_ERROR(SolveError, "solve", solve(a, b, {.method = method, .null_space = z})),
        {"null_space"});
  });
  EXPECT_ERROR(SolveError, "factorize",
               factorize(-laplacian(5, 5, single),
                         {.method = Method::cholesky, .null_space = ones({25}, single)}));
}

BOOST_AUTO_TEST_CASE(gradients_of_two_orders_even_where_the_null_space_moves) {
  for_methods(all_methods, [](Method method) {
    const TensorFunction f = [&](const Tensors& x) {
      const CooTensor a = path(x[0]) * x[1] * x[1].unsqueeze(1);
      return solve(a, x[2], {.method = method, .tolerance = 1e-13, .null_space = 1 / x[1]});
    };
    const Tensors inputs{leaf({1, 2, 1.5}), leaf({1, 0.8, 1.2, 1.4}), leaf({1, -2, 0.5, 3})};
    gradcheck(f, inputs);
    gradcheck(
        [&](const Tensors& x) {
          const EnableGrad recording;
          return cat(grad(sum(pow(f(x), 3)), x, {.create_graph = true}));
        },
        inputs);
  });
}

BOOST_AUTO_TEST_CASE(factors_and_batches_share_it) {
  const Tensor z = ones({4, 1}, doubles());
  const CooTensor a = path(reals({1, 2, 4}));
  const CooTensor batch = a.with_values(stack({a.values(), a.values() * 2}));
  const Tensor b = reals({1, 0, 0, -1});
  const Tensor expected = reals({1.0625, 0.0625, -0.4375, -0.6875});
  for_methods(all_methods, [&](Method method) {
    const Factorization kept = factorize(a, {.method = method, .null_space = z});
    expect_near(kept.solve(b), expected, 1e-9);
    expect_near(kept.refactorize(batch).solve(b), stack({expected, expected / 2}), 1e-9);
    expect_mentions(EXPECT_ERROR(SolveError, "logdet", kept.logdet()), {"null_space"});
    EXPECT_ERROR(SolveError, "sample", kept.sample(b));
    EXPECT_ERROR(SolveError, "inverse_diagonal", kept.inverse_diagonal());
  });
}

BOOST_AUTO_TEST_CASE(what_is_not_the_null_space_is_an_error) {
  const CooTensor a = laplacian(4, 4, doubles());
  const Tensor b = Random(5).tensor({16}, doubles());
  const Tensor z = ones({16, 1}, doubles());
  for_methods(all_methods, [&](Method method) {
    const auto refusal = [&](const CooTensor& matrix, const Tensor& basis) {
      return EXPECT_ERROR(SolveError, "solve",
                          solve(matrix, b, {.method = method, .null_space = basis}));
    };
    expect_mentions(refusal(a, b), {"column 0", "not a null vector"});
    expect_mentions(refusal(laplacian(4, 4, doubles(), 0.01), z), {"not a null vector"});
    expect_mentions(refusal(a, cat({z, z * 3}, 1)), {"column 1", "depends"});
    expect_mentions(refusal(a, z * 0), {"zero"});
    expect_mentions(refusal(a, z * nan), {"null_space holds"});
    refusal(a * (abs(b) + 1).unsqueeze(1), z);  // its adjoint has another
    refusal(a * 0, z);                          // one of many
    EXPECT_ERROR(ShapeError, "solve", solve(a, b, {.method = method, .null_space = z.transpose()}));
    EXPECT_ERROR(DTypeError, "solve",
                 solve(a, b, {.method = method, .null_space = z.to(DType::float32)}));
    expect_solves(laplacian(4, 4, doubles(), 1), b,
                  {.method = method, .null_space = z.slice(1, 0, 0)});
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
