// The engine: backward, grad, custom_op and gradcheck.
#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

// x², with any backward rule.
Tensor square_with(const Tensor& x, const std::function<void(Backward&)>& rule) {
  const auto forward = [&] { return x * x; };
  return custom_op("square", {x}, forward, rule);
}

Tensor square(const Tensor& x) {
  return square_with(x, [](Backward& b) { b.set(0, 2 * b.grad() * conj(b.input(0))); });
}

// 1 / x, whose gradient reads the output.
Tensor reciprocal(const Tensor& x) {
  const auto forward = [&] { return 1 / x; };
  return custom_op("reciprocal", {x}, forward,
                   [](Backward& b) { b.set(0, -b.grad() * b.output() * b.output()); });
}

// 10⁵ recorded ops that leave x as it is. They hold views, saved inputs and saved outputs.
Tensor long_chain(const Tensor& x) {
  const Tensor one = leaf({1});
  Tensor y = x;
  for (int i = 0; i < 25'000; ++i) y = reciprocal(reciprocal(y * one)).reshape({1});
  return y;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(autograd)

BOOST_AUTO_TEST_CASE(gradients_accumulate_until_they_are_zeroed) {
  Tensor x = leaf({1, 2});
  BOOST_TEST(!x.grad());
  sum(x * 3).backward();
  sum(x * x).backward();
  expect_grad(x, {5, 7});
  BOOST_TEST(!x.grad().value().requires_grad());
  x.zero_grad();
  BOOST_TEST(!x.grad());
}

BOOST_AUTO_TEST_CASE(only_leaves_that_require_grad_collect_it) {
  const Tensor x = leaf({1, 2});
  const Tensor frozen = leaf({3, 4}).requires_grad_(false);
  const Tensor y = x * frozen;
  sum(y * x.detach()).backward();
  expect_grad(x, {3, 8});
  BOOST_TEST(!frozen.grad());
  BOOST_TEST(!y.grad());
}

BOOST_AUTO_TEST_CASE(a_shared_node_runs_once_with_the_sum_of_its_gradients) {
  const Tensor x = leaf({3});
  int runs = 0;
  const Tensor y = square_with(x, [&](Backward& b) {
    ++runs;
    b.set(0, 2 * b.grad() * b.input(0));
  });
  (y + (y * 2 + y * 3) * 10).backward();
  BOOST_TEST(runs == 1);
  expect_grad(x, {306});
}

BOOST_AUTO_TEST_CASE(a_leafs_gradient_is_its_own_memory) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor upstream = reals({5, 6});
  (a + b).backward(upstream);
  a.grad().value().fill_(0);
  expect_grad(b, {5, 6});
  (a + b).backward(upstream);
  expect_values(upstream, {5, 6});

  const Tensor c = leaf({1, 2});
  sum(c).backward();  // the gradient of a sum is an expanded view, which can't be written
  expect_values(c.grad().value().mul_(2), {2, 2});
}

BOOST_AUTO_TEST_CASE(a_leaf_can_be_the_output) {
  const Tensor x = leaf({3});
  x.backward();
  expect_grad(x, {1});
  expect_values(grad(x, {x})[0], {1});
}

BOOST_AUTO_TEST_CASE(backward_runs_in_any_mode) {
  for (const Mode mode : all_modes) {
    const Tensor x = leaf({1, 2});
    const Tensor loss = sum(x * x);
    {
      const ScopedMode scope(mode);
      loss.backward();
      BOOST_TEST(current_mode() == mode);
    }
    sum(x).backward();
    expect_grad(x, {3, 5});
  }
}

BOOST_AUTO_TEST_CASE(complex_gradients_are_conjugates) {
  const Tensor z = tensor<Complex>({{3, 4}}).requires_grad_();
  expect_values(grad(real(z * conj(z)), {z})[0], {{6, 8}});
  expect_values(grad(real(z * Complex(1, 2)), {z})[0], {{1, -2}});
  expect_values(grad(imag(z), {z})[0], {{0, 1}});
}

BOOST_AUTO_TEST_CASE(a_spent_graph_is_refused) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x + 1;  // it saves nothing, and is spent all the same
  const Tensor loss = sum(y);
  loss.backward({.retain_graph = true});
  loss.backward();
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", loss.backward()), {"retain_graph"});
  EXPECT_ERROR(AutogradError, "backward", sum(y * 2).backward());
  EXPECT_ERROR(AutogradError, "grad", grad(loss, {x}));
  expect_grad(x, {2, 2});
}

BOOST_AUTO_TEST_CASE(a_stale_save_is_found_before_any_rule_runs) {
  const Tensor x = leaf({1, 2});
  Tensor c = reals({3, 4});
  bool ran = false;
  const Tensor loss = sum(square_with(x * c, [&](Backward&) { ran = true; })) + sum(x);
  c.fill_(0);
  EXPECT_ERROR(AutogradError, "backward", loss.backward());
  BOOST_TEST(!ran);
  BOOST_TEST(!x.grad());
}

BOOST_AUTO_TEST_CASE(a_rule_that_throws_leaves_every_gradient_as_it_was) {
  const Tensor x = leaf({1, 2});
  const Tensor early = leaf({3, 4});
  sum(early).backward();
  const Tensor y = square_with(x, [](Backward&) { throw std::logic_error("stop"); });
  BOOST_CHECK_THROW(sum(y + early).backward(), std::logic_error);
  BOOST_TEST(!x.grad());
  expect_grad(early, {1, 1});
  BOOST_TEST(current_mode() == Mode::grad);
}

BOOST_AUTO_TEST_CASE(a_long_chain_is_walked_without_recursion) {
  const Tensor x = leaf({2});
  long_chain(x).backward();
  expect_grad(x, {1});
}

BOOST_AUTO_TEST_CASE(a_long_chain_is_destroyed_without_recursion) {
  auto token = std::make_shared<int>();
  expect_values(long_chain(square_with(leaf({2}), [token](Backward&) {})), {4});
  BOOST_TEST(token.use_count() == 1);
}

BOOST_AUTO_TEST_CASE(backward_frees_the_graph_as_it_goes) {
  auto token = std::make_shared<int>();
  bool freed_in_time = false;
  const Tensor inner =
      square_with(leaf({2}), [&](Backward&) { freed_in_time = token.use_count() == 1; });
  const Tensor outer = square_with(inner, [token](Backward& b) { b.set(0, b.grad()); });
  outer.backward();
  BOOST_TEST(freed_in_time);
}

BOOST_AUTO_TEST_CASE(grad_takes_any_inputs_and_leaves_the_leaves_alone) {
  const Tensor x = leaf({1, 2});
  const Tensor unused = leaf({1, 2, 3});
  const Tensor y = x * 3;
  const Tensors gradients = grad(sum(y * y), {x, y, unused, x});
  expect_values(gradients.at(0), {18, 36});
  expect_values(gradients.at(1), {6, 12});
  expect_equal(gradients.at(2), reals({0, 0, 0}));
  expect_values(gradients.at(3), {18, 36});
  BOOST_TEST(!x.grad());
  expect_values(grad(x * x, {x}, reals({10, 100}))[0], {20, 400});
}

BOOST_AUTO_TEST_CASE(no_returned_gradient_is_computed_from_another) {
  const Tensor w = leaf({3});
  const Tensor hidden = w * 2;
  const auto gradients = grad(sum(hidden * hidden), {w, hidden}, {.create_graph = true});
  const auto slopes = grad(sum(gradients[0]), {gradients[1], w});
  expect_values(slopes[0], {0});
  expect_values(slopes[1], {8});
}

BOOST_AUTO_TEST_CASE(gradients_of_any_order) {
  const Tensor x = leaf({2});
  Tensor derivative = square(x) * square(x);
  for (const double expected : {32, 48, 48, 24}) {
    derivative = grad(derivative, {x}, {.create_graph = true})[0];
    expect_values(derivative, {expected});
  }
  BOOST_TEST(!grad(square(x), {x})[0].requires_grad());
}

BOOST_AUTO_TEST_CASE(create_graph_records_the_leafs_gradient_and_retains_the_graph) {
  Tensor x = leaf({2});
  const Tensor y = x * x * x;
  y.backward({.create_graph = true});
  y.backward({.create_graph = true});
  expect_grad(x, {24});
  expect_values(grad(x.grad().value(), {x})[0], {24});
  x.zero_grad();
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(custom_ops)

BOOST_AUTO_TEST_CASE(forward_runs_unrecorded) {
  const Tensor x = leaf({3});
  const auto forward = [&] {
    Tensor y = x * x;
    BOOST_TEST(!y.requires_grad());
    return y;
  };
  custom_op("odd", {x}, forward, [](Backward& b) { b.set(0, b.grad() * 7); }).backward();
  expect_grad(x, {7});
}

BOOST_AUTO_TEST_CASE(it_is_recorded_like_any_op) {
  BOOST_TEST(!square(reals({3})).requires_grad());
  for (const Mode mode : all_modes) {
    const Tensor x = leaf({3});
    const ScopedMode scope(mode);
    expect_values(square(x), {9});
    BOOST_TEST(square(x).requires_grad() == (mode == Mode::grad));
    BOOST_TEST(square(x).is_inference() == (mode == Mode::inference));
  }
}

BOOST_AUTO_TEST_CASE(a_rule_is_told_which_gradients_are_wanted) {
  const Tensors x{leaf({1}), reals({2}), leaf({3})};
  std::vector<bool> needs;
  const Tensor y = custom_op(
      "total", x, [&] { return x[0] + x[1] + x[2]; },
      [&](Backward& b) {
        needs = {b.needs(0), b.needs(1), b.needs(2)};
        b.set(2, b.grad());
      });
  expect_values(grad(y, {x[2]}, {.retain_graph = true})[0], {1});
  BOOST_TEST((needs == std::vector{false, false, true}));
  expect_values(grad(y, {x[0], x[2]})[0], {0});  // one that is not set is zero
  BOOST_TEST((needs == std::vector{true, false, true}));
}

BOOST_AUTO_TEST_CASE(forward_may_return_its_input) {
  const Tensor x = leaf({3});
  const Tensor y = custom_op(
      "reverse", {x}, [&] { return x; }, [](Backward& b) { b.set(0, -b.grad()); });
  (y * 2 + x * 10).backward();
  expect_grad(x, {8});
}

BOOST_AUTO_TEST_CASE(the_inputs_and_the_output_are_version_checked) {
  const Tensor x = leaf({2});
  const Tensor y = reciprocal(x);
  const Tensor loss = sum(y);
  y.detach().fill_(1);
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", loss.backward()), {"reciprocal"});

  const Tensor z = square(x);
  x.detach().fill_(1);
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", z.backward()), {"square"});
}

BOOST_AUTO_TEST_CASE(a_gradient_must_match_its_input) {
  const Tensor x = leaf({1, 2});
  const auto give = [&](std::size_t input, const Tensor& gradient) {
    sum(square_with(x, [&](Backward& b) { b.set(input, gradient); })).backward();
  };
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", give(0, reals({1}))), {"square", "[2]"});
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", give(0, ones({2}))),
                  {"square", "float32"});
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", give(0, x.detach().to(Device::meta()))),
                  {"square", "meta"});
  expect_mentions(EXPECT_ERROR(IndexError, "backward", give(1, reals({1, 2}))), {"square"});
  BOOST_TEST(!x.grad());
}

BOOST_AUTO_TEST_CASE(a_rule_may_run_a_backward_pass_of_its_own) {
  const Tensor x = leaf({3});
  const Tensor copy = x.detach().requires_grad_();
  const Tensor inner = copy * copy;
  square_with(x, [&](Backward& b) { b.set(0, grad(inner, {copy}, b.grad())[0]); }).backward();
  expect_grad(x, {6});
}

BOOST_AUTO_TEST_CASE(a_saved_output_has_gradients) {
  const auto slope = [](const Tensors& x) {
    return grad(sum(reciprocal(x[0])), x, {.create_graph = true})[0];
  };
  BOOST_CHECK_NO_THROW(gradcheck(slope, {leaf({2, -1})}));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(gradient_checker)

BOOST_AUTO_TEST_CASE(it_passes_a_right_gradient_and_leaves_the_inputs_alone) {
  const Tensor x = leaf({1, 2});
  gradcheck([](const Tensors& in) { return square(in[0]); }, {x});
  expect_values(x, {1, 2});
  BOOST_TEST((x.version() == 0U));
  BOOST_TEST(!x.grad());
}

BOOST_AUTO_TEST_CASE(it_names_the_input_and_element_of_a_wrong_gradient) {
  const auto function = [](const Tensors& x) {
    return x[0] + square_with(x[1], [](Backward& b) {
             b.set(0, b.grad() * b.input(0) * reals({2, 2, 2.01}));
           });
  };
  const Tensor x = reals({1, 2, 3});
  expect_mentions(EXPECT_ERROR(AutogradError, "gradcheck", gradcheck(function, {x, x.clone()})),
                  {"input 1, element 2"});
  BOOST_TEST(!x.requires_grad());
  // Once some input requires grad, the others are not checked.
  BOOST_CHECK_NO_THROW(gradcheck(function, {leaf({1, 2, 3}), x}));
}

BOOST_AUTO_TEST_CASE(it_catches_the_usual_mistakes) {
  const auto check = [](void (*rule)(Backward&), const Tensor& at) {
    gradcheck([&](const Tensors& x) { return square_with(x[0], rule); }, {at});
  };
  const auto forgets = [](Backward&) {};
  const auto ignores_upstream = [](Backward& b) { b.set(0, 2 * b.input(0)); };
  const auto omits_conjugate = [](Backward& b) { b.set(0, 2 * b.grad() * b.input(0)); };
  const auto gives_nan = [](Backward& b) {
    b.set(0, b.grad() * std::numeric_limits<double>::quiet_NaN());
  };
  EXPECT_ERROR(AutogradError, "gradcheck", check(forgets, leaf({1, 2})));
  EXPECT_ERROR(AutogradError, "gradcheck", check(ignores_upstream, leaf({1, 2})));
  EXPECT_ERROR(AutogradError, "gradcheck", check(omits_conjugate, tensor<Complex>({{1, 2}})));
  EXPECT_ERROR(AutogradError, "gradcheck", check(gives_nan, leaf({1, 2})));

  const auto cuts_the_graph = [](const Tensors& x) { return x[0].detach() * 2; };
  EXPECT_ERROR(AutogradError, "gradcheck", gradcheck(cuts_the_graph, {leaf({1})}));
}

BOOST_AUTO_TEST_CASE(it_needs_double_precision) {
  EXPECT_ERROR(DTypeError, "gradcheck",
               gradcheck([](const Tensors& x) { return x[0] * 2; }, {ones({2})}));
}

// A copy after each step makes backward fill in every whole gradient.
BOOST_AUTO_TEST_CASE(
    pieces_taken_through_chains_of_views_get_the_same_gradients_as_through_copies) {
  const auto step = [](Random& random, const Tensor& x) {
    if (x.shape().empty()) return x.unsqueeze(0);
    const auto dim = static_cast<int>(random.below(std::ssize(x.shape())));
    const std::int64_t extent = x.shape()[dim];
    const std::int64_t index = random.below(extent);
    const Tensors choices{x.select(dim, index),
                          x.slice(dim, index, extent, 1 + random.below(3)),
                          x.transpose(dim, -1),
                          x.reshape({extent, -1}),
                          x.expand(joined({2}, x.shape())),
                          index_select(x, dim, {index, index})};
    return random.pick(choices);
  };
  for (int seed = 0; seed < 200; ++seed) {
    const auto gradients = [&](bool copies) {
      Random random(seed);
      const Tensor x = random.tensor({6, 10, 12}, {DType::int32, test_device()})
                           .to(DType::float64)
                           .requires_grad_();
      Tensors made{x};
      for (int i = 0; i < 10; ++i) {
        const Tensor next = step(random, made.end()[-1 - random.below(std::min(i + 1, 2))]);
        made.push_back(copies ? next.clone() : next);
      }
      const Tensor loss = sum(made[10] * made[10]) + sum(made[9] * made[9]);
      const Tensor first = grad(loss, {x}, {.create_graph = true})[0];
      return cat({first, grad(sum(first * x), {x})[0]}, 0);
    };
    subcase(text("seed ", seed), [&] { expect_equal(gradients(false), gradients(true)); });
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
