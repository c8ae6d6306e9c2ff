// Comparing, choosing and ranking, on cases that a reader can check.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <numeric>
#include <spgrad/spgrad.hpp>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {

BOOST_AUTO_TEST_SUITE(comparisons)

BOOST_AUTO_TEST_CASE(a_comparison_gives_0_or_1_outside_the_graph) {
  const Tensor x = leaf({-inf, 1, 2, nan, -0.0});
  const Tensor y = reals({-inf, 2, 1, nan, 0});
  expect_values(less(x, y), {0, 1, 0, 0, 0});
  expect_values(greater(x, y), {0, 0, 1, 0, 0});
  expect_values(equal(x, y), {1, 0, 0, 0, 1});
  expect_values(less(x, 1), {1, 0, 0, 0, 1});
  expect_values(greater(x, 1), {0, 0, 1, 0, 0});
  BOOST_TEST(!equal(x, y).requires_grad());
  expect_tensor(less(reals({1, 2}, {2, 1}), reals({1, 2, 3})), {2, 3}, {0, 1, 1, 0, 0, 1});
  // Neither would survive a trip through float64.
  expect_equal(equal(integers({9007199254740992, 9007199254740993}), 9007199254740993),
               integers({0, 1}));
  expect_values(equal(full({1}, 0.1, {DType::float16, test_device()}), 0.1), {1});
}

BOOST_AUTO_TEST_CASE(where_lets_nothing_through_that_it_did_not_choose) {
  const Tensor mask = reals({2, 0, nan, 0});
  const Tensor x = leaf({1, inf, -0.0, nan});
  const Tensor y = leaf({nan, 2, -inf, 0});
  const Tensor chosen = where(mask, x, y);
  expect_values(chosen, {1, 2, 0, 0});
  expect_values(1 / chosen.slice(0, 2, 4), {-inf, inf});
  const auto gradients = grad(chosen, {x, y}, reals({inf, nan, 3, 4}));
  expect_values(gradients[0], {inf, 0, 3, 0});
  expect_values(gradients[1], {0, nan, 0, 4});
  expect_values(where(mask, x, -inf), {1, -inf, 0, -inf});
  expect_values(where(mask, 7, y), {7, 2, 7, 0});
}

BOOST_AUTO_TEST_CASE(a_mask_may_have_any_dtype) {
  const Tensor x = integers({1, 2, 3});
  expect_equal(where(reals({1e-300, 0, 0.5}), x, 0), integers({1, 0, 3}));
  const Tensor imaginary = reals({0, 1, 0}).to(DType::complex128) * Complex(0, 1);
  expect_equal(where(imaginary, x, -x), integers({-1, 2, -3}));
  expect_values(where(integers({1LL << 32, 0}), ones({2}, {DType::int32, test_device()}), 0),
                {1, 0});
}

BOOST_AUTO_TEST_CASE(maximum_and_minimum_keep_nan_and_share_ties) {
  const Tensor x = leaf({1, 5, 2, -inf, nan, 0});
  const Tensor y = leaf({3, -inf, 2, inf, 0, nan});
  expect_values(maximum(x, y), {3, 5, 2, inf, nan, nan});
  expect_values(minimum(x, y), {1, -inf, 2, -inf, nan, nan});
  expect_values(maximum(x, 2), {2, 5, 2, 2, nan, 2});
  const auto gradients = grad(maximum(x, y), {x, y}, reals({inf, 1, 1, 1, 0, 0}));
  expect_values(gradients[0], {0, 1, 0.5, 0, 0, 0});
  expect_values(gradients[1], {inf, 0, 0.5, 1, 0, 0});
}

BOOST_AUTO_TEST_CASE(clamp_passes_the_gradient_within_its_limits) {
  const Tensor x = leaf({-inf, -1, 0, 2, 3, nan});
  expect_values(clamp(x, -1, 2), {-1, -1, 0, 2, 2, nan});
  expect_values(clamp(x, {}, 0), {-inf, -1, 0, 0, 0, nan});
  expect_values(clamp(x, 0, std::nullopt), {0, 0, 0, 2, 3, nan});
  expect_values(grad(sum(clamp(x, -1, 2)), {x})[0], {0, 1, 1, 1, 0, 0});
  const Tensor ends = integers({INT64_MIN, INT64_MAX});
  expect_equal(clamp(ends, {}, {}), ends);
  expect_equal(clamp(ends, {}, INT64_MAX - 1), integers({INT64_MIN, INT64_MAX - 1}));
  expect_values(clamp(integers({-5, 5}).to(DType::int32), 0, {}), {0, 5});
}

BOOST_AUTO_TEST_CASE(the_first_extreme_gets_the_gradient) {
  const Tensor x = leaf({1, 7, 7, -inf, -inf, -inf}, {2, 3});
  expect_tensor(max(x), {}, {7});
  expect_tensor(min(x), {}, {-inf});
  expect_tensor(max(x, 1), {2}, {7, -inf});
  expect_tensor(min(x, -1, true), {2, 1}, {1, -inf});
  expect_tensor(max(x, 0, true), {1, 3}, {1, 7, 7});
  expect_values(grad(sum(max(x, 1)), {x})[0], {0, 1, 0, 1, 0, 0});
  expect_values(grad(min(x), {x})[0], {0, 0, 0, 1, 0, 0});
  expect_values(max(reals({1, nan, inf})), {nan});
  expect_values(min(reals({1, nan, -inf})), {nan});
}

BOOST_AUTO_TEST_CASE(topk_ranks_nan_first_and_equal_elements_in_order) {
  const Tensor x = leaf({3, nan, 5, 3, -inf, 5});
  const auto [values, indices] = topk(x, 4);
  expect_values(values, {nan, 5, 5, 3});
  expect_equal(indices, integers({1, 2, 5, 0}));
  Tensor(indices).fill_(0);  // they are the caller's to change
  expect_values(grad(values, {x}, reals({1, 2, 3, 4}))[0], {4, 1, 2, 0, 0, 3});
  expect_tensor(topk(reals({1, 6, 4, 2, 3, 5}, {3, 2}), 2, 0).indices, {2, 2}, {1, 0, 2, 2});
  expect_tensor(topk(x, 0).values, {0}, {});
}

BOOST_AUTO_TEST_CASE(topk_is_the_front_of_a_stable_sort) {
  Random random(1);
  std::vector<std::int64_t> numbers(700);
  for (auto& number : numbers) number = random.below(200);
  std::vector<std::int64_t> order(numbers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](auto a, auto b) { return numbers[a] > numbers[b]; });
  for (const DType dtype : {DType::int32, DType::bfloat16, DType::float32}) {
    for (const std::int64_t k : {1, 2, 9, 341, 342, 699, 700}) {
      expect_equal(topk(integers(numbers).to(dtype), k).indices, integers(order).slice(0, 0, k));
    }
  }
}

BOOST_AUTO_TEST_CASE(errors_are_typed_and_name_the_op) {
  const Tensor x = ones({2, 3}, float64());
  const Tensor pair = reals({1, 2});
  EXPECT_ERROR(ShapeError, "less", less(x, pair));
  EXPECT_ERROR(DTypeError, "greater", greater(integers({1}), 0.5));
  EXPECT_ERROR(ShapeError, "where", where(pair, x, x));
  EXPECT_ERROR(ShapeError, "where", where(pair, x, 0));
  EXPECT_ERROR(DeviceError, "where", where(x.to(Device::meta()), x, x));
  EXPECT_ERROR(Error, "clamp", clamp(x, 2, 1));
  EXPECT_ERROR(Error, "clamp", clamp(x, nan, {}));
  EXPECT_ERROR(ShapeError, "max", max(x.slice(0, 0, 0)));
  EXPECT_ERROR(ShapeError, "min", min(x.slice(0, 0, 0), 0));
  EXPECT_ERROR(IndexError, "max", max(x, 2));
  for (const int k : {-1, 4}) EXPECT_ERROR(ShapeError, "topk", topk(x, k));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
