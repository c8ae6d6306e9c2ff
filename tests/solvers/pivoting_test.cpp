// The direct methods on matrices that need their scales, pivots, orderings and threads.
#include <sched.h>

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <csignal>
#include <cstdlib>
#include <vector>

#include "support/pivoting_systems.hpp"
#include "support/triplets.hpp"

namespace spgrad::test {
namespace {

Methods methods_for(Kind kind) {
  if (!is_hermitian(kind)) return {Method::automatic, Method::lu};
  return {Method::automatic, Method::ldl, Method::lu};
}

// A chain, with rows or columns of ones at its end.
CsrTensor bordered(Index n, Index border, bool has_rows, bool has_cols) {
  Triplets a(n);
  for (Index i = 0; i < n - border; ++i) {
    a.add(i, i, 2);
    if (i > 0) a.add(i, i - 1, -1);
    if (i > 0) a.add(i - 1, i, -1);
    for (Index k = 0; k < border; ++k) {
      const double weight = 1 + static_cast<double>(k * (i % (k + 2)));
      if (has_rows) a.add(n - 1 - k, i, weight);
      if (has_cols) a.add(i, n - 1 - k, weight);
    }
  }
  for (Index k = 0; has_rows != has_cols && k < border; ++k) a.add(n - 1 - k, n - 1 - k, 1);
  return a.matrix(DType::float64);
}

void expect_recovers(const CsrTensor& a, const SolveOptions& options, double allowed) {
  const Tensor known = Random(1).tensor({a.shape()[0]}, {a.dtype()});
  const Tensor b = matmul(a, known).requires_grad_();
  const Tensor x = solve(a, b, options);
  expect_near(x, known, allowed);
  expect_near(grad(x, {b}, matmul(conj(a).transpose(), known))[0], known, allowed);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(pivoting)

BOOST_AUTO_TEST_CASE(random_systems_match_a_dense_inverse) {
  const char* asked = std::getenv("SPGRAD_SEEDS");
  for (int seed = 0; seed < (asked != nullptr ? std::stoi(asked) : 12); ++seed) {
    for (const Kind kind : all_kinds) {
      Random random(seed);
      const DType dtype = seed % 3 == 0 ? DType::complex128 : DType::float64;
      const Index n = 2 + 2 * random.below(40);
      const CsrTensor plain =
          pivoting_system(random, kind, dtype, n, 1 + random.below(3), 1 + random.below(n));
      const Tensor inverse = invert(plain.to_dense()).inverse;
      const Tensor b = random.tensor({n, 1 + random.below(30)}, {dtype});
      // In units that differ by up to 10²⁰ or so.
      const auto units = [&] {
        return exp(random.tensor({n, 1}, {DType::float64}) * (seed % 4 * 6)).to(dtype);
      };
      const Tensor rows = units();
      const Tensor cols = is_hermitian(kind) ? rows : units();
      const CsrTensor a = plain * (rows * cols.transpose());
      subcase(text("seed ", seed, ", kind ", static_cast<int>(kind)), [&] {
        for_methods(methods_for(kind), [&](Method method) {
          const Tensor scaled_b = (b * rows).requires_grad_();
          const Tensor x = solve(a, scaled_b, {.method = method}) * cols;
          expect_near(x, oracle::product(inverse, b), 1e-8);
          expect_near(grad(x, {scaled_b}, b)[0] * rows,
                      oracle::product(conj(inverse).transpose(), b), 1e-8);
        });
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(the_bits_do_not_depend_on_the_threads) {
  const RestoreRuntime restore;
  Random random(1);
  const std::vector<CsrTensor> matrices{
      cube(22, 0.1), cube(14, -1.5), cube(14, 0.5, 0.1),
      pivoting_system(random, Kind::saddle_point, DType::float64, 3000, 2, 60),
      pivoting_system(random, Kind::scrambled, DType::float64, 900, 3, 400)};
  for (const CsrTensor& known : matrices) {
    const auto results = [&](int threads) {
      set_num_threads(threads);
      const Tensor values = known.values().clone().requires_grad_();
      const Factorization factors =
          factorize(csr(known.row_offsets(), known.col_indices(), values, known.shape()));
      const Tensor b = Random(2).tensor({known.shape()[0], 25}, {DType::float64});
      const Tensor x = factors.solve(b);
      std::vector<Tensor> all{x.reshape({-1}), grad(x, {values}, b)[0]};
      if (factors.method() == Method::cholesky) {
        all.push_back(factors.inverse_diagonal());
        all.push_back(grad(sum(all.back()), {values})[0]);
      }
      return cat(all, 0).to_vector<double>();
    };
    const std::vector<double> alone = results(1);
    for (const int threads : {2, 7}) expect(results(threads) == alone, text(threads, " threads"));
  }
}

// Partial pivoting doubles the last column at each step.
BOOST_AUTO_TEST_CASE(growth_leads_to_a_safer_factorisation) {
  for (const Index n : {40, 70, 300}) {
    Triplets wilkinson(n);
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < i; ++j) wilkinson.add(i, j, -1);
      wilkinson.add(i, n - 1, 1);
      if (i < n - 1) wilkinson.add(i, i, 1);
    }
    // Two-point boundary values by multiple shooting (Wright, 1993).
    Triplets shooting(20 * n);
    for (Index i = 0; i < 20 * n; ++i) {
      shooting.add(i, i, 1);
      if (i < 2) shooting.add(i, 20 * n - 2 + i, 1);
      if (i >= 2) shooting.add(i, i - 2, -0.994);
      if (i >= 2) shooting.add(i, (i - 2) ^ 1, -0.290);
    }
    for (const Triplets& a : {wilkinson, shooting}) {
      expect_recovers(a.matrix(DType::float64), {}, 1e-11);
      expect_recovers(a.matrix(DType::float64).transpose(), {}, 1e-11);
    }
  }
}

// Factors that filled in would take 800 MB.
BOOST_AUTO_TEST_CASE(a_few_dense_rows_and_columns_cost_little) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{16} << 20);
  for (const Index border : {1, 4}) {
    for_methods({Method::automatic, Method::lu}, [&](Method method) {
      expect_recovers(bordered(10'000, border, true, false), {.method = method}, 1e-4);
      expect_recovers(bordered(10'000, border, false, true), {.method = method}, 1e-4);
      expect_recovers(bordered(10'000, border, true, true), {.method = method}, 1e-4);
    });
  }
}

// Its pattern and its transpose's have nothing in common, and together they would fill in.
BOOST_AUTO_TEST_CASE(shuffled_rows_cost_little) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{16} << 20);
  Random random(1);
  const CsrTensor a = pivoting_system(random, Kind::scrambled, DType::float64, 20'000, 1, 2);
  expect_recovers(a, {}, 1e-7);
  // Other values, which match the rows in another way.
  expect_recovers(a.with_values(a.values() * (1 + abs(random.tensor({a.nnz()}, {DType::float64})))),
                  {}, 1e-6);
}

BOOST_AUTO_TEST_CASE(a_factor_that_cannot_fit_names_its_size_and_a_method) {
  const RestoreRuntime restore;
  const Tensor b = ones({8000}, {DType::float64});
  for (const bool is_analysed : {false, true}) {
    for (const double drift : {0.0, 0.1}) {
      set_allocation_limit(std::size_t{1} << 30);
      const CsrTensor a = cube(20, 1, drift);
      if (is_analysed) solve(a, b);
      set_allocation_limit(std::size_t{4} << 20);
      expect_mentions(EXPECT_ERROR(MemoryError, "solve", solve(a, b)),
                      {"8000 unknowns", "GB", "4194304", drift == 0 ? "cg" : "gmres"});
    }
  }
}

BOOST_AUTO_TEST_CASE(ordering_leaves_the_host_alone) {
  struct sigaction before {
  }, after{};
  sigaction(SIGABRT, nullptr, &before);
  cpu_set_t cores_before, cores_after;
  sched_getaffinity(0, sizeof cores_before, &cores_before);
  std::srand(7);
  const int expected = std::rand();
  std::srand(7);
  expect_recovers(cube(24, 0.1), {}, 1e-12);
  BOOST_TEST(std::rand() == expected);
  sigaction(SIGABRT, nullptr, &after);
  expect(before.sa_handler == after.sa_handler, "the handler");
  sched_getaffinity(0, sizeof cores_after, &cores_after);
  expect(CPU_EQUAL(&cores_before, &cores_after), "the affinity");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
