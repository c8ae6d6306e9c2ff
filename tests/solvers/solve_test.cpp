// What `solve` gives by every method, whatever the shapes, strides and scale of its operands.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

std::vector<Tensor> solution_and_gradients(const CooTensor& matrix, const Tensor& given,
                                           const Tensor& upstream, Method method) {
  const CooTensor a = matrix.detach().requires_grad_();
  const Tensor b = given.detach().requires_grad_();
  const Tensor x = solve(a, b, {.method = method});
  const auto gradients = grad(x, {a.values(), b}, upstream);
  return {x.detach(), gradients[0], gradients[1]};
}

Tensor widened(const Tensor& x) { return x.to(DType::complex128); }

}  // namespace

BOOST_AUTO_TEST_SUITE(solves)

BOOST_AUTO_TEST_CASE(a_worked_example) {
  for_methods(all_methods, [](Method method) {
    const CsrTensor a = square(2, {4, 1, 1, 3}).requires_grad_();
    const Tensor b = leaf({6, 7});
    const Tensor x = solve(a, b, {.method = method});
    expect_near(x, reals({1, 2}), 1e-13);
    x.backward(reals({3, -2}));
    expect_near(b.grad().value_or(b), reals({1, -1}), 1e-13);
    expect_near(a.values().grad().value_or(b), reals({-1, -2, 1, 2}), 1e-13);
  });
}

BOOST_AUTO_TEST_CASE(every_method_and_dtype_matches_a_dense_inverse) {
  for_methods(all_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      Random random(1);
      const CooTensor a = matrix_for(method, random, 30, options);
      expect_solves(a, random.tensor({30}, options), {.method = method});
      expect_solves(a, random.tensor({30, 3}, options), {.method = method});
    });
  });
}

BOOST_AUTO_TEST_CASE(many_right_hand_sides) {
  for_methods(all_methods, [](Method method) {
    Random random(2);
    expect_solves(matrix_for(method, random, 8, doubles()), random.tensor({8, 67}, doubles()),
                  {.method = method});
  });
}

BOOST_AUTO_TEST_CASE(batches_broadcast) {
  const std::vector<std::pair<Shape, Shape>> batch_and_b{
      {{3}, {6}},       {{3}, {6, 2}},       {{}, {3, 6, 2}},
      {{2}, {2, 6, 2}}, {{2, 1}, {3, 6, 1}}, {{1, 2}, {2, 1, 6, 2}}};
  const Options options{DType::complex128, test_device()};
  for_methods(all_methods, [&](Method method) {
    Random random(3);
    for (const auto& shapes : batch_and_b) {
      subcase(text(shapes.first, " and ", shapes.second), [&] {
        expect_solves(matrix_for(method, random, 6, options, shapes.first),
                      random.tensor(shapes.second, options), {.method = method});
      });
    }
  });
}

BOOST_AUTO_TEST_CASE(operands_may_be_strided_or_expanded) {
  for_methods(all_methods, [](Method method) {
    Random random(4);
    const CooTensor a = matrix_for(method, random, 7, doubles(), {2});
    const Tensor b = random.tensor({7, 2}, doubles());
    for (const Strides strides : all_strides) {
      subcase(text(strides), [&] {
        Restrider restrider;
        const CsrTensor sorted = a.to_csr();
        const Tensor awkward = restrider.copy(b, strides);
        expect_solves(a.with_values(restrider.copy(a.values(), strides)), awkward,
                      {.method = method});
        expect_close(solve(sorted.with_values(restrider.copy(sorted.values(), strides)), awkward,
                           {.method = method}),
                     solve(sorted, b, {.method = method}));
      });
    }
    expect_solves(a.with_values(a.values().select(0, 0).expand({2, -1})),
                  b.slice(1, 0, 1).expand({2, 7, 2}), {.method = method});
  });
}

BOOST_AUTO_TEST_CASE(one_unknown) {
  for_methods(all_methods, [](Method method) {
    expect_solves(coo({0, 0}, {0, 0}, reals({5, -1}), {1, 1}), reals({2}), {.method = method});
  });
}

BOOST_AUTO_TEST_CASE(nothing_to_solve) {
  for_methods(all_methods, [](Method method) {
    const auto expect_empty = [&](const CooTensor& a, const Shape& b, const Shape& x) {
      const auto found = solution_and_gradients(a, ones(b, doubles()), ones(x, doubles()), method);
      expect_tensor(found[0], x, {});
      expect_equal(found[1], zeros(a.values().shape(), doubles()));
      expect_equal(found[2], zeros(b, doubles()));
    };
    const CooTensor none = sparse_eye<CooTensor>(0, doubles());
    expect_empty(none, {0}, {0});
    expect_empty(none, {0, 3}, {0, 3});
    const CooTensor a = sparse_eye<CooTensor>(3, doubles());
    expect_empty(a, {3, 0}, {3, 0});
    expect_empty(a, {0, 3, 2}, {0, 3, 2});
    expect_empty(a.with_values(ones({0, 3}, doubles())), {3, 2}, {0, 3, 2});
  });
}

BOOST_AUTO_TEST_CASE(zero_gives_exactly_zero) {
  for_methods(all_methods, [](Method method) {
    Random random(5);
    const CooTensor a = matrix_for(method, random, 9, doubles());
    const Tensor zero = zeros({9}, doubles());
    for (const Tensor& found : solution_and_gradients(a, zero, zero, method)) {
      expect_equal(found, zeros(found.shape(), doubles()));
    }
    const auto report = std::make_shared<SolveReport>();
    report->forward.residual = 1;
    expect_equal(solve(a, zero, {.method = method, .guess = zero + 1, .report = report}), zero);
    BOOST_TEST(report->forward.residual == 0);
  });
}

BOOST_AUTO_TEST_CASE(scaling_b_or_the_gradient_scales_the_answer) {
  for_methods(all_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      Random random(6);
      const CooTensor a = matrix_for(method, random, 12, options);
      const Tensor b = random.tensor({12}, options);
      const Tensor upstream = random.tensor({12}, options);
      const auto plain = solution_and_gradients(a, b, upstream, method);
      const double allowed = accuracy(options.dtype, method);
      for (const double scale : {1e25, 1e-25}) {
        subcase(text(scale), [&] {
          const auto of_b = solution_and_gradients(a, b * scale, upstream, method);
          expect_near(of_b[0], widened(plain[0]) * scale, allowed);
          expect_near(of_b[1], widened(plain[1]) * scale, allowed);
          const auto of_gradient = solution_and_gradients(a, b, upstream * scale, method);
          expect_near(of_gradient[1], widened(plain[1]) * scale, allowed);
          expect_near(of_gradient[2], widened(plain[2]) * scale, allowed);
        });
      }
    });
  });
}

BOOST_AUTO_TEST_CASE(scaling_the_matrix_scales_the_answer) {
  for_methods(all_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      Random random(7);
      const CooTensor a = matrix_for(method, random, 12, options);
      const Tensor b = random.tensor({12}, options);
      const Tensor x = widened(solve(a, b));
      for (const double scale : {1e25, 1e-25}) {
        subcase(text(scale), [&] {
          expect_near(solve(a * scale, b, {.method = method}), x / scale,
                      accuracy(options.dtype, method));
        });
      }
    });
  });
}

// One norm over all the columns would call the small one solved before it was started.
BOOST_AUTO_TEST_CASE(each_column_has_its_own_scale) {
  for_methods(all_methods, [](Method method) {
    Random random(8);
    const CooTensor a = matrix_for(method, random, 12, doubles());
    const Tensor b = random.tensor({12, 1}, doubles());
    const std::vector<double> scales{1e25, 0, 1e-25};
    const Tensor x = solve(a, b * reals(scales), {.method = method});
    const Tensor plain = solve(a, b.squeeze(1));
    for (Index col = 0; col < 3; ++col) {
      expect_near(x.select(1, col), plain * scales[col], accuracy(DType::float64, method));
    }
  });
}

BOOST_AUTO_TEST_CASE(automatic_takes_any_nonsingular_matrix) {
  const std::vector<std::pair<const char*, CsrTensor>> matrices{
      {"indefinite", square(3, {1, 2, 0, 2, 1, 1, 0, 1, 3})},
      {"negative definite", square(3, {-4, 1, 0, 1, -4, 1, 0, 1, -4})},
      {"a saddle point", square(3, {2, 0, 1, 0, 2, 1, 1, 1, 0})},
      {"symmetric without a diagonal", square(3, {0, 1, 2, 1, 0, 3, 2, 3, 0})},
      {"a permutation", square(3, {0, 1, 0, 0, 0, 1, 1, 0, 0})},
      {"ruinous without pivoting", square(3, {1e-20, 1, 0, 1, 1e-20, 0, 0, 0, 1})},
      {"a triangle whose mirror image is definite", square(3, {4, 0, 0, 1, 4, 0, 0, 1, 4})},
      {"nearly symmetric", square(3, {4, 1, 0, 1 + 1e-9, 4, 1, 0, 1, 4})}};
  for (const auto& named : matrices) {
    subcase(named.first, [&] {
      for_solver_dtypes([&](Options options) {
        expect_solves(named.second.to_coo().to(options.dtype), Random(9).tensor({3}, options), {});
      });
    });
  }
}

BOOST_AUTO_TEST_CASE(complex_symmetric_is_not_taken_for_hermitian) {
  const Tensor values = tensor<Complex>({4, {1, 1}, {1, 1}, 3}).to(test_device());
  for_methods(general_methods, [&](Method method) {
    expect_solves(coo({0, 0, 1, 1}, {0, 1, 0, 1}, values, {2, 2}), values.slice(0, 0, 2),
                  {.method = method});
  });
}

// A penalty on a boundary, or mixed units, gives a huge condition number and an easy system.
BOOST_AUTO_TEST_CASE(a_badly_scaled_matrix_is_not_singular) {
  for_methods(direct_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      const CsrTensor a = square(3, {1e20, -1, 0, -1, 2, -1, 0, -1, 2}).to(options.dtype);
      expect_solves(a.to_coo(), reals({0, 1, 1}).to(options.dtype), {.method = method});
    });
  });
}

// The heavy rows' rounding alone is as large as b.
BOOST_AUTO_TEST_CASE(unknowns_in_very_different_units) {
  const CooTensor plain = laplacian(3, 2, doubles(), 0.3);
  const Tensor units = reals({1e-8, 3e7, 0.7, 1e8, 3e-7, 11});
  const CooTensor a = plain * units * units.unsqueeze(1);
  const Tensor expected = solve(plain, ones({6}, doubles()) / units);
  for_methods(direct_methods, [&](Method method) {
    const Tensor b = ones({6}, doubles()).requires_grad_();
    const Tensor x = solve(a, b, {.method = method});
    expect_near(x * units, expected, 1e-12);
    expect_near(grad(sum(x), {b})[0] * units, expected, 1e-12);
  });
}

BOOST_AUTO_TEST_CASE(a_saddle_point_with_a_tiny_stiffness) {
  constexpr double k = 1e-20;
  for_solver_dtypes([](Options options) {
    const CsrTensor a = square(3, {2 * k, 0, 1, 0, 2 * k, 1, 1, 1, 0}).to(options.dtype);
    const Tensor x = solve(a, reals({5 * k, 7 * k, 3}).to(options.dtype));
    expect_near(widened(x) / widened(reals({1, 1, k})), reals({1, 2, 3}), accuracy(options.dtype));
  });
}

BOOST_AUTO_TEST_CASE(asymmetry_from_rounding_is_admitted) {
  for_solver_dtypes([](Options options) {
    const CsrTensor exact = laplacian(4, 4, options, 1).to_csr();
    const double ulp = is_single(options.dtype) ? 0x1p-23 : 0x1p-52;
    Random random(10);
    const Tensor noise = random.tensor({exact.nnz()}, options) * (2 * ulp);
    const CsrTensor a = exact.with_values(exact.values() + exact.values() * noise);
    for_methods({Method::cholesky, Method::cg}, [&](Method method) {
      expect_solves(a.to_coo(), random.tensor({16}, options), {.method = method});
    });
    expect_close(logdet(a), logdet(exact));
  });
}

// Contributions that cancel leave rounding errors of either sign, or an entry on one side only.
BOOST_AUTO_TEST_CASE(asymmetry_is_judged_against_the_diagonal) {
  for_methods({Method::cholesky, Method::cg}, [](Method method) {
    const CsrTensor a = square(3, {4, 1e-16, 1e-17, -1e-16, 4, 1, 0, 1, 4});
    expect_solves(a.to_coo(), reals({1, 2, 3}), {.method = method});
  });
}

// What is cached on the pattern must not remember values, dtypes or the method that suited them.
BOOST_AUTO_TEST_CASE(triplets_are_reassembled_on_one_pattern) {
  const CooTensor pattern = laplacian(4, 3, doubles());
  Random random(11);
  for_solver_dtypes([&](Options options) {
    for_methods(all_methods, [&](Method method) {
      const CooTensor a = pattern.with_values(laplacian(4, 3, options, 2, &random).values());
      BOOST_TEST(a.row_indices().data() == pattern.row_indices().data());
      const Tensor b = random.tensor({12}, options);
      expect_solves(a, b, {.method = method});
      expect_solves(-a, b, {});
    });
  });
}

BOOST_AUTO_TEST_CASE(values_written_in_place_are_seen) {
  for_methods(all_methods, [](Method method) {
    const CsrTensor a = square(2, {4, 1, 1, 3});
    expect_near(solve(a, reals({6, 7}), {.method = method}), reals({1, 2}), 1e-13);
    a.values().mul_(2);
    expect_near(solve(a, reals({6, 7}), {.method = method}), reals({0.5, 1}), 1e-13);
  });
}

BOOST_AUTO_TEST_CASE(the_bits_do_not_depend_on_the_threads) {
  const RestoreRuntime restore;
  for_methods(all_methods, [](Method method) {
    // Long enough for the vector kernels to split their work; the promise is the CPU's alone.
    const Options options{DType::float64};
    const CooTensor a = laplacian(20000, 4, options, 20);
    Random random(12);
    const Tensor b = random.tensor({80000, 2}, options);
    set_num_threads(1);
    const auto alone = solution_and_gradients(a, b, b, method);
    set_num_threads(5);
    const auto together = solution_and_gradients(a, b, b, method);
    for (std::size_t i = 0; i < alone.size(); ++i) {
      const Tensor first = alone[i].contiguous();
      const Tensor second = together[i].contiguous();
      expect(std::ranges::equal(first.data<double>(), second.data<double>()), text("result ", i));
    }
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
