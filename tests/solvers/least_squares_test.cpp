// `lstsq` on small problems of every shape and rank: its answers, its gradients and its errors.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <vector>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

CsrTensor matrix(const Shape& shape, const std::vector<double>& elements) {
  return to_csr(reals(elements, shape));
}

// Whole numbers, so that dependent columns are exactly so in every dtype.
Tensor whole_numbers(Random& random, const Shape& shape, Options options) {
  const auto draw = [&] {
    return random.tensor(shape, {DType::int32, options.device}).to(options.dtype);
  };
  const Tensor real_parts = draw();
  return is_complex(options.dtype) ? real_parts + draw() * Complex(0, 1) : real_parts;
}

// Unsorted, with duplicates, and often with empty rows and columns.
CooTensor sparse_factor(Random& random, Index m, Index n, Options options) {
  const Entries at = scattered(random, m, n, m + n + random.below(2 * (m + n)));
  return build<CooTensor>(at, whole_numbers(random, {std::ssize(at.rows)}, options));
}

template <Sparse S>
void expect_minimises(const S& given, const Tensor& sides, double damp) {
  const S a = given.detach().requires_grad_();
  const Tensor b = sides.detach().requires_grad_();
  const Tensor x = lstsq(a, b, {.damp = damp});
  const Tensor g = Random(3).tensor(x.shape(), {x.dtype(), x.device()});
  const auto gradients = grad(x, {a.values(), b}, g);

  // Damping adds rows to A, and zeros to b.
  using oracle::product;
  const Entries at = entries_of(a.to_coo());
  const Options exact{DType::complex128};
  const Tensor dense = cat({oracle::scatter(at, given.values()), eye(at.width, exact) * damp});
  const Tensor padded = cat({sides.to(Device::cpu()).to(exact.dtype), zeros(x.shape(), exact)});
  const Tensor inverse = oracle::pseudo_inverse(dense);
  const Tensor expected = product(inverse, padded);
  const Tensor y = product(adjoint_of(inverse), g);
  const Tensor of_residual =
      product(padded - product(dense, expected), adjoint_of(product(inverse, y)));
  const Tensor of_null_space = product(product(adjoint_of(inverse), expected),
                                       adjoint_of(oracle::plus(-product(adjoint_of(dense), y), g)));
  const Tensor of_matrix = of_residual + of_null_space - product(y, adjoint_of(expected));

  const double allowed = is_single(b.dtype()) ? 1e-6 : 1e-9;
  expect_near(x, expected, allowed);
  expect_near(gradients[0], oracle::gather(at, of_matrix.slice(0, 0, at.height)), allowed);
  expect_near(gradients[1], y.slice(0, 0, at.height), allowed);
}

// With respect to each input, and then once more.
void check_two_orders(const TensorFunction& f, const Tensors& inputs) {
  gradcheck(f, inputs);
  gradcheck(
      [&](const Tensors& x) {
        const Tensor y = f(x);
        const auto first = grad(real(sum(y * conj(y))), x, {.create_graph = true});
        return cat({first.front().reshape({-1}), first.back().reshape({-1})});
      },
      inputs);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(least_squares)

BOOST_AUTO_TEST_CASE(worked_examples) {
  expect_close(lstsq(matrix({3, 1}, {1, 1, 1}), reals({1, 2, 6})), reals({3}));
  expect_close(lstsq(matrix({1, 2}, {3, 4}), reals({25})), reals({3, 4}));
  expect_close(lstsq(matrix({2, 2}, {1, 2, 1, 2}), reals({4, 6})), reals({1, 2}));
  expect_close(lstsq(matrix({1, 1}, {2}), reals({10}), {.damp = 1}), reals({4}));
  expect_close(lstsq(matrix({1, 2}, {1, 1}), reals({6}), {.damp = 2}), reals({1, 1}));
  expect_values(lstsq(matrix({2, 1}, {1, 1}), reals({1, -1})), {0});
}

BOOST_AUTO_TEST_CASE(random_problems_agree_with_the_singular_value_decomposition) {
  for_solver_dtypes([](Options options) {
    for (std::uint64_t seed = 0; seed < 24; ++seed) {
      subcase(text("seed ", seed), [&] {
        Random random(seed);
        const Index m = 2 + random.below(20);
        const Index n = seed % 4 == 0 ? m : 2 + random.below(20);
        const Index depth = 1 + random.below(6);
        CooTensor a = sparse_factor(random, m, seed % 3 == 0 ? depth : n, options);
        if (seed % 3 == 0) a = matmul(a, sparse_factor(random, depth, n, options));
        const Tensor b = random.tensor({m, random.pick<Index>({1, 3, 50})}, options);
        const double damp = random.one_in(4) ? 0.5 : 0;
        expect_minimises(a, b, damp);
        expect_minimises(a.to_csr(), b, damp);
      });
    }
  });
}

BOOST_AUTO_TEST_CASE(two_orders_of_derivatives) {
  for (const DType dtype : {DType::float64, DType::complex128}) {
    const Options options{dtype, test_device()};
    Random random(1);
    const Entries tall{4, 2, {0, 1, 1, 2, 3, 3}, {0, 0, 1, 1, 0, 1}};
    for (const Entries& at : {tall, Entries{2, 4, tall.cols, tall.rows}}) {
      for (const double damp : {0.0, 0.7}) {
        check_two_orders(
            [&](const Tensors& x) {
              return lstsq(build<CooTensor>(at, x[0]), x[1], {.damp = damp});
            },
            {random.tensor({6}, options), random.tensor({at.height, 2}, options)});
      }
    }
    // Changes to these factors keep the rank at 1, so the pseudo-inverse has derivatives.
    for (const Index n : {2, 4}) {
      check_two_orders([](const Tensors& x) { return lstsq(to_csr(matmul(x[0], x[1])), x[2]); },
                       {random.tensor({3, 1}, options), random.tensor({1, n}, options),
                        random.tensor({3}, options)});
    }
  }
}

BOOST_AUTO_TEST_CASE(the_items_of_a_batch_may_differ_in_rank) {
  const CsrTensor a = matrix({2, 2}, {1, 1, 1, 1})
                          .with_values(reals({1, 2, 1, 2, 2, 0, 0, 4, 0, 0, 0, 0}, {3, 1, 4}));
  expect_close(lstsq(a, reals({4, 6, 2, 8}, {2, 2, 1})),
               reals({1, 2, 1, 2, 2, 1.5, 1, 2, 0, 0, 0, 0}, {3, 2, 2, 1}));
}

BOOST_AUTO_TEST_CASE(empty_problems_give_zeros) {
  for (const Shape& shape : std::vector<Shape>{{0, 0}, {0, 3}, {3, 0}, {3, 2}, {2, 3}}) {
    for (const double damp : {0.0, 1.0}) {
      const CsrTensor a = to_csr(zeros(shape, doubles())).requires_grad_();
      const Tensor b = ones({shape[0]}, doubles()).requires_grad_();
      const Tensor x = lstsq(a, b, {.damp = damp});
      expect_equal(x, zeros({shape[1]}, doubles()));
      sum(x).backward();
      expect_equal(*b.grad(), zeros_like(b));
    }
  }
}

BOOST_AUTO_TEST_CASE(extreme_scales) {
  const CsrTensor deficient = matrix({2, 2}, {1, 2, 1, 2});
  for (const double scale : {1e-300, 1e300}) {
    expect_close(lstsq(deficient * scale, reals({4, 6})) * scale, reals({1, 2}));
    expect_close(lstsq(deficient, reals({4, 6}) * scale) / scale, reals({1, 2}));
  }
  const Tensor x = lstsq(matrix({3, 2}, {1e-200, 0, 1e-200, 1e200, 0, 1e200}), reals({1, 3, 2}));
  expect_close(x * reals({1e-200, 1e200}), reals({1, 2}));
  expect_mentions(
      EXPECT_ERROR(SolveError, "lstsq", lstsq(deficient * 1e-300, reals({1e300, 1e300}))),
      {"overflows float64"});
  expect_mentions(EXPECT_ERROR(SolveError, "lstsq",
                               lstsq((deficient * 1e-30).to(DType::float32),
                                     reals({1e30, 1e30}).to(DType::float32))),
                  {"overflows float32"});
}

BOOST_AUTO_TEST_CASE(bad_input_is_named) {
  const CsrTensor a = matrix({2, 3}, {1, 0, 2, 0, 3, 0});
  const Tensor b = reals({1, 2});
  expect_mentions(EXPECT_ERROR(ShapeError, "lstsq", lstsq(a, reals({1, 2, 3}))), {"[3]", "[2, 3]"});
  EXPECT_ERROR(DTypeError, "lstsq", lstsq(a, b.to(DType::float32)));
  for (const double damp : {-1.0, nan, inf}) {
    expect_mentions(EXPECT_ERROR(SolveError, "lstsq", lstsq(a, b, {.damp = damp})), {"damp is"});
  }
  expect_mentions(EXPECT_ERROR(SolveError, "lstsq", lstsq(a, b, {.tolerance = 0})),
                  {"tolerance is 0"});
  expect_mentions(EXPECT_ERROR(SolveError, "lstsq", lstsq(a, reals({1, nan}))),
                  {"the right-hand side holds nan in row 1"});
  expect_mentions(EXPECT_ERROR(SolveError, "lstsq",
                               lstsq(a.with_values(reals({1, 2, 3, 1, inf, 3}, {2, 3})), b)),
                  {"matrix 1 of the batch holds inf at row 0, column 2"});

  const Tensor tracked = leaf({1, 2});
  const Tensor x = lstsq(a, tracked);
  BOOST_CHECK_THROW(x.backward(reals({1, nan, 1})), SolveError);
  BOOST_TEST(!tracked.grad().has_value());
}

BOOST_AUTO_TEST_CASE(a_tolerance_is_met_or_refused) {
  Random random(2);
  const CooTensor a = sparse_factor(random, 20, 6, doubles());
  const Tensor b = random.tensor({20}, doubles());
  expect_near(lstsq(a, b, {.tolerance = 1e-4}), lstsq(a, b), 1e-4);
  expect_near(lstsq(a, b, {.tolerance = 1e-15}), lstsq(a, b), 1e-14);
  expect_mentions(EXPECT_ERROR(SolveError, "lstsq", lstsq(a, b, {.tolerance = 1e-30})),
                  {"hold only to", "1e-30"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
