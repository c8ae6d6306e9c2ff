// Ordinary problems, with known solutions, that a careless rule refuses or gets wrong.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <numbers>
#include <vector>

#include "support/linear_systems.hpp"
#include "support/triplets.hpp"

namespace spgrad::test {
namespace {

// tridiag(−1, 2, −1).
CsrTensor poisson(Index n, DType dtype) {
  Triplets a(n);
  for (Index i = 1; i < n; ++i) a.connect(i - 1, i, 1);
  a.add(0, 0, 1);
  a.add(n - 1, n - 1, 1);
  return a.matrix(dtype);
}

// Its solution for b = 1.
Tensor parabola(Index n) {
  std::vector<double> x;
  for (Index i = 1; i <= n; ++i) x.push_back(static_cast<double>(i * (n + 1 - i)) / 2);
  return tensor(x);
}

Triplets neumann_grid(Index side, double conductance) {
  Triplets a(side * side);
  for (Index node = 0; node < side * side; ++node) {
    if (node % side > 0) a.connect(node - 1, node, conductance);
    if (node >= side) a.connect(node - side, node, conductance);
  }
  return a;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(well_posed_systems)

// The indices of the hub's row add up to more than 2³¹.
BOOST_AUTO_TEST_CASE(a_hub_among_a_million_nodes) {
  constexpr Index n = 1'000'000;
  constexpr Index spokes = 5000;
  Triplets star(n);
  for (Index i = 0; i < n; ++i) star.add(i, i, 1);
  for (Index i = n - spokes; i < n; ++i) star.connect(0, i, 1);
  const CsrTensor a = star.matrix(DType::float64);
  const Tensor b = ones({n}, doubles());
  for (const SolveOptions& options :
       {SolveOptions{},
        SolveOptions{.method = Method::gmres, .preconditioner = Preconditioner::incomplete}}) {
    BOOST_TEST(sum(abs(solve(a, b, options) - b)).item<double>() < 1e-5);
  }
  expect_close(logdet(a).unsqueeze(0), reals({(spokes - 1) * std::log(2) + std::log(spokes + 2)}));
}

BOOST_AUTO_TEST_CASE(a_penalised_edge_reaches_the_far_side) {
  constexpr Index side = 64;
  for (const double penalty : {190.0, 1e8}) {
    Triplets grid = neumann_grid(side, 1);
    std::vector<double> load(side * side);
    for (Index i = 0; i < side; ++i) {
      grid.add(i, i, penalty);
      load[i] = 20 * penalty;
    }
    const CsrTensor a = grid.matrix(DType::float32);
    const Tensor b = tensor(load).to(DType::float32);
    const Tensor expected = full({side * side}, 20);
    for_methods(iterative_methods, [&](Method method) {
      expect_near(solve(a, b, {.method = method}), expected, 1e-3);
      expect_near(solve(a, b, {.method = method, .tolerance = 1e-4}), expected, 0.1);
    });
  }
}

BOOST_AUTO_TEST_CASE(a_guess_for_a_slightly_different_load_is_corrected) {
  const Tensor guess = parabola(500).to(DType::float32);
  for_methods(iterative_methods, [&](Method method) {
    const Tensor x =
        solve(poisson(500, DType::float32), full({500}, 1.009), {.method = method, .guess = guess});
    expect_near(x, parabola(500) * 1.009, 2e-4);
  });
}

BOOST_AUTO_TEST_CASE(a_long_rod_in_single_precision) {
  for_methods(direct_methods, [](Method method) {
    for (const DType dtype : {DType::float32, DType::complex64}) {
      for (const Index n : {5000, 20'000}) {
        for (const double stiffness : {1.0, 0.1}) {
          const Tensor b = full({n}, stiffness, {dtype});
          expect_near(solve(poisson(n, dtype) * stiffness, b, {.method = method}), parabola(n),
                      1e-6);
        }
      }
    }
  });
  expect_close(logdet(poisson(5000, DType::float32)).unsqueeze(0), reals({std::log(5001)}));
}

BOOST_AUTO_TEST_CASE(the_same_rod_by_iteration) {
  for_methods({Method::cg, Method::bicgstab}, [](Method method) {
    const Tensor x = solve(poisson(2500, DType::float32), full({2500}, 0.7), {.method = method});
    expect_near(x, parabola(2500) * 0.7, 1e-4);
  });
}

BOOST_AUTO_TEST_CASE(compound_growth) {
  constexpr Index n = 900;
  for (const double rate : {1.05, 2.0}) {
    Triplets a(n);
    std::vector<double> powers;
    for (Index i = 0; i < n; ++i) {
      a.add(i, i, 1);
      if (i > 0) a.add(i, i - 1, -rate);
      powers.push_back(std::pow(rate, i));
    }
    const Tensor b = eye(n, doubles()).select(0, 0).requires_grad_();
    const Tensor x = solve(a.matrix(DType::float64), b);
    expect_near(x / tensor(powers), ones({n}), 1e-10);
    const Tensor reversed(tensor(std::vector(powers.rbegin(), powers.rend())));
    expect_near(grad(x.select(0, -1), {b})[0] / reversed, ones({n}), 1e-10);
  }
}

// Cubic Euler–Bernoulli elements, with a deflection and a slope at each node but the clamped one.
BOOST_AUTO_TEST_CASE(a_finely_meshed_cantilever) {
  constexpr Index elements = 2000;
  constexpr double h = 1.0 / elements;
  const std::vector<std::vector<double>> stiffness{{12, 6 * h, -12, 6 * h},
                                                   {6 * h, 4 * h * h, -6 * h, 2 * h * h},
                                                   {-12, -6 * h, 12, -6 * h},
                                                   {6 * h, 2 * h * h, -6 * h, 4 * h * h}};
  Triplets beam(2 * elements);
  for (Index first = -2; first < 2 * elements - 2; first += 2) {
    for (Index i = first < 0 ? 2 : 0; i < 4; ++i) {
      for (Index j = first < 0 ? 2 : 0; j < 4; ++j)
        beam.add(first + i, first + j, stiffness[i][j] / (h * h * h));
    }
  }
  std::vector<double> load(2 * elements);
  load.end()[-2] = 1;
  for_methods(direct_methods, [&](Method method) {
    const Tensor x = solve(beam.matrix(DType::float64), tensor(load), {.method = method});
    expect_near(x.select(0, -2), full({}, 1.0 / 3, doubles()), 5e-3);
  });
}

BOOST_AUTO_TEST_CASE(a_pure_neumann_problem_by_cg) {
  constexpr Index side = 256;
  const double wave = std::numbers::pi / side;
  std::vector<double> mode;
  for (Index row = 0; row < side; ++row) {
    mode.insert(mode.end(), side, std::cos(wave * (static_cast<double>(row) + 0.5)));
  }
  const double eigenvalue = 0.1 * (2 - 2 * std::cos(wave));
  const Tensor x = solve(neumann_grid(side, 0.1).matrix(DType::float32),
                         tensor(mode).to(DType::float32), {.method = Method::cg});
  expect_near(x - mean(x), tensor(mode) / eigenvalue, 1e-3);
}

BOOST_AUTO_TEST_CASE(a_well_posed_block_does_not_hide_a_singular_one) {
  Random random(1);
  const CsrTensor rod = poisson(100'000, DType::float32);
  const CsrTensor floating = laplacian(10, 10, {}, 0, &random).to_csr();
  const Tensor b = ones({100'100});
  expect_mentions(
      EXPECT_ERROR(SolveError, "solve", solve(block_diag(std::vector{rod, floating}), b)),
      {"singular"});
  expect_near(solve(block_diag(std::vector{rod, poisson(100, DType::float32)}), b),
              cat({parabola(100'000), parabola(100)}, 0), 1e-6);
}

BOOST_AUTO_TEST_CASE(a_tolerance_that_is_met_overrides_the_test_for_singularity) {
  Random random(1);
  const CooTensor a = laplacian(7, 6, doubles(), 0, &random);
  const Tensor b = matmul(a, random.tensor({42}, doubles()));
  for_methods({Method::automatic, Method::lu}, [&](Method method) {
    const SolveOptions options{.method = method, .tolerance = 1e-9};
    BOOST_TEST(relative_residual(a, solve(a, b, options), b) <= 1e-9);
    expect_mentions(EXPECT_ERROR(SolveError, "solve", solve(a, b + 1, options)), {"singular"});
    EXPECT_ERROR(SolveError, "logdet", factorize(a, options).logdet());
  });
}

// Stokes flow in a channel, with pressures that nothing pins down and a flow that doesn't balance.
BOOST_AUTO_TEST_CASE(an_iteration_that_blows_up_says_so) {
  constexpr Index n = 60;
  Triplets stokes(2 * n + 1);
  for (Index i = 0; i < n; ++i) {
    stokes.add(i, i, 1);
    if (i > 0) stokes.connect(i - 1, i, 1);
    for (const Index side : {0, 1}) {
      stokes.add(i, n + i + side, side == 0 ? 1 : -1);
      stokes.add(n + i + side, i, side == 0 ? 1 : -1);
    }
  }
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor b = abs(Random(2).tensor({2 * n + 1}, {dtype}));
    const auto failure = [&](const SolveOptions& options) {
      return EXPECT_ERROR(SolveError, "solve", solve(stokes.matrix(dtype), b, options));
    };
    const std::string message = failure({.method = Method::bicgstab});
    expect_mentions(message, {"diverged", "GMRES"});
    expect(message.find("nan") == std::string::npos, message);
    // An early rise is ordinary. One that outlasts n iterations is not, however slow it is.
    expect_mentions(failure({.method = Method::bicgstab, .max_iterations = 3}), {"max_iterations"});
    expect_mentions(failure({.method = Method::bicgstab, .max_iterations = 3 * n}), {"diverged"});
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
