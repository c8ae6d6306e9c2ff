// Norms, layer normalisation and the logistic loss, where the textbook formulas fail.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <numbers>
#include <spgrad/spgrad.hpp>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {

BOOST_AUTO_TEST_SUITE(norms)

BOOST_AUTO_TEST_CASE(a_norm_overflows_only_where_its_result_does) {
  const auto check = [](DType dtype, double scale) {
    subcase(text(dtype, " at ", scale), [&] {
      for (const std::int64_t copies : {1, 100}) {
        const Tensor x =
            (reals({3, -4}) * scale).expand({copies, 2}).to(dtype).clone().requires_grad_();
        const double root = std::sqrt(static_cast<double>(copies));
        expect_close(norm(x), reals({5 * scale * root}, {}));
        expect_close(grad(norm(x), {x})[0], (reals({0.6, -0.8}) / root).expand({copies, 2}));
      }
    });
  };
  for (const double scale : {0x1p-1000, 0x1p-520, 1.0, 0x1p520, 0x1p1000})
    check(DType::float64, scale);
  for (const double scale : {0x1p-120, 0x1p-70, 0x1p70, 0x1p120}) check(DType::float32, scale);
  check(DType::float16, 1024);
  check(DType::complex64, 0x1p100);
  for (const double size : {3e38, 1e-45}) {
    const Tensor x = full({2}, size, {DType::float32, test_device()}).requires_grad_();
    expect_close(grad(norm(x), {x})[0], reals({std::sqrt(0.5), std::sqrt(0.5)}));
  }
  expect_values(norm(reals({1, -inf})), {inf});
  expect_values(norm(reals({inf, nan})), {nan});
  expect_values(norm(reals({3}).to(DType::complex128) + Complex(0, 4)), {5});
}

BOOST_AUTO_TEST_CASE(a_norm_of_zero_has_derivatives_of_zero) {
  const Tensor x = leaf({0, 0, 3, 4}, {2, 2});
  expect_tensor(norm(x, 1, true), {2, 1}, {0, 5});
  expect_tensor(norm(x, 0), {2}, {3, 4});
  const Tensor slope = grad(sum(norm(x, 1)), {x}, {.create_graph = true})[0];
  expect_values(slope, {0, 0, 0.6, 0.8});
  expect_values(grad(sum(slope), {x})[0].select(0, 0), {0, 0});
  expect_tensor(norm(x.slice(1, 0, 0), 1), {2}, {0, 0});
}

BOOST_AUTO_TEST_CASE(long_norms_and_dot_products_keep_their_digits) {
  const Tensor x = full({1'000'000}, 0.1, {DType::float32, test_device()});
  expect_close(norm(x), reals({100}, {}));
  if (test_device() == Device::cpu()) expect_close(dot(x, x), reals({10'000}, {}));
}

BOOST_AUTO_TEST_CASE(dot_conjugates_its_first_operand) {
  const Tensor z = reals({1, 2}).to(DType::complex128) * Complex(0, 1);
  expect_tensor(dot(z, reals({3, 4}).to(DType::complex128)), {}, {Complex(0, -11)});
  expect_tensor(dot(integers({}), integers({})), {}, {0});
}

BOOST_AUTO_TEST_CASE(layer_norm_gives_the_worked_example) {
  const Tensor x = reals({1, 3, 10, 10}, {2, 2});
  expect_values(layer_norm(x, {}, {}, 3), {-0.5, 0.5, 0, 0});
  expect_values(layer_norm(x, reals({2, 4}), reals({1, 1}), 3), {0, 3, 1, 1});
  expect_values(layer_norm(x, {}, reals({1, 2}), 3), {0.5, 2.5, 1, 2});
  expect_values(layer_norm(reals({1, inf, 2, 4}, {2, 2}), {}, {}, 0), {nan, nan, -1, 1});
  expect_tensor(layer_norm(x.slice(1, 0, 0)), {2, 0}, {});
}

BOOST_AUTO_TEST_CASE(layer_norm_and_its_gradient_ignore_the_offset_and_the_scale) {
  Random random(1);
  for (const std::int64_t length : {3, 37, 5000}) {
    const Tensor whole =
        random.tensor({2, length}, {DType::int32, test_device()}).to(DType::float64);
    const Tensor g = random.tensor({2, length}, float64());
    const Tensor plain = whole.clone().requires_grad_();
    const Tensor centred = plain - mean(plain, -1, true);
    const Tensor expected = centred / sqrt(mean(centred * centred, -1, true));
    const Tensor slope = grad(expected, {plain}, g)[0];
    const auto check = [&](DType dtype, double offset, double scale) {
      subcase(text(length, " of ", dtype, " at ", offset, " times ", scale), [&] {
        const Tensor x = ((whole + offset) * scale).to(dtype).requires_grad_();
        const Tensor y = layer_norm(x, {}, {}, 0);
        expect_close(y, expected);
        expect_close(grad(y, {x}, g.to(dtype))[0], slope / scale);
      });
    };
    check(DType::float32, 16'000'000, 1);
    check(DType::float64, 9e15, 1);
    check(DType::bfloat16, 200, 1);
    for (const double scale : {0x1p-100, 0x1p100}) check(DType::float32, 10, scale);
    for (const double scale : {0x1p-900, 0x1p900}) check(DType::float64, 10, scale);
  }
  const Tensor level = full({100}, 3.3e37, {DType::float32, test_device()});
  expect_equal(layer_norm(level), zeros_like(level));
}

BOOST_AUTO_TEST_CASE(the_logistic_loss_is_right_far_from_zero) {
  const auto check = [](double logit, double target, double loss, double slope) {
    subcase(text("logit ", logit, ", target ", target), [&] {
      const Tensor x = leaf({logit});
      const Tensor actual = binary_cross_entropy_with_logits(x, reals({target}));
      std::isinf(loss) ? expect_values(actual, {loss}) : expect_close(actual, reals({loss}, {}));
      expect_close(grad(actual, {x})[0], reals({slope}));
    });
  };
  check(0, 0.25, std::numbers::ln2, 0.25);
  check(50, 1, std::exp(-50), -std::exp(-50));
  check(-1000, 1, 1000, -1);
  check(inf, 1, 0, 0);
  check(-inf, 0, 0, 0);
  check(inf, 0, inf, 1);
  const Tensor targets = leaf({0, 1});
  expect_values(grad(binary_cross_entropy_with_logits(reals({2, -6}), targets), {targets})[0],
                {-1, 3});
}

BOOST_AUTO_TEST_CASE(errors_are_typed_and_name_the_op) {
  const Tensor x = ones({2, 3}, float64());
  const Tensor pair = reals({1, 2});
  EXPECT_ERROR(IndexError, "norm", norm(x, 2));
  EXPECT_ERROR(ShapeError, "dot", dot(x, x));
  EXPECT_ERROR(ShapeError, "dot", dot(pair, reals({1})));
  EXPECT_ERROR(ShapeError, "layer_norm", layer_norm(reals({1}, {})));
  EXPECT_ERROR(ShapeError, "layer_norm", layer_norm(x, pair));
  EXPECT_ERROR(ShapeError, "layer_norm", layer_norm(x, {}, x));
  for (const double eps : {-1.0, nan, inf})
    EXPECT_ERROR(Error, "layer_norm", layer_norm(x, {}, {}, eps));
  EXPECT_ERROR(ShapeError, "binary_cross_entropy_with_logits",
               binary_cross_entropy_with_logits(pair.unsqueeze(1), pair));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
