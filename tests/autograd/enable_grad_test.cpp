// EnableGrad, and the backward passes that a rule starts under it.
#include <boost/test/unit_test.hpp>
#include <spgrad/spgrad.hpp>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

Tensor formula(const Tensor& x, const Tensor& y) { return x * x * y; }

Tensor formula_with(const Tensor& x, const Tensor& y, std::function<void(Backward&)> rule) {
  return custom_op(
      "formula", {x, y}, [&] { return formula(x, y); }, std::move(rule));
}

void rule_by_grad(Backward& pass) {
  const GradOptions options{.create_graph = current_mode() == Mode::grad};
  const EnableGrad recording;
  const Tensor result = formula(pass.input(0), pass.input(1));
  const Tensors slopes = grad(result, {pass.input(0), pass.input(1)}, pass.grad(), options);
  for (std::size_t i = 0; i < 2; ++i) pass.set(i, slopes[i]);
}

void rule_by_backward(Backward& pass) {
  const EnableGrad recording;
  formula(pass.input(0), pass.input(1)).backward(pass.grad());
  for (std::size_t i = 0; i < 2; ++i) pass.set(i, pass.input(i).grad().value());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(enable_grad)

BOOST_AUTO_TEST_CASE(it_records_under_no_grad_until_its_scope_ends) {
  const Tensor x = leaf({3});
  const NoGrad unrecorded;
  {
    const EnableGrad recording;
    const EnableGrad again;
    (x * x).backward();
  }
  expect_grad(x, {6});
  BOOST_TEST(current_mode() == Mode::no_grad);
}

BOOST_AUTO_TEST_CASE(it_is_an_error_under_inference_mode) {
  const InferenceMode inference;
  const NoGrad unrecorded;
  expect_mentions(EXPECT_ERROR(AutogradError, "EnableGrad", EnableGrad()), {"InferenceMode"});
  BOOST_TEST(current_mode() == Mode::inference);
}

BOOST_AUTO_TEST_CASE(a_forward_may_take_a_gradient) {
  const Tensor x = leaf({3});
  const auto slope_of_cube = [&] {
    const EnableGrad recording;
    return grad(x * x * x, {x})[0];
  };
  const Tensor y = custom_op("slope", {x}, slope_of_cube,
                             [](Backward& b) { b.set(0, b.grad() * 6 * b.input(0)); });
  expect_values(y, {27});
  y.backward();
  expect_grad(x, {18});
}

BOOST_AUTO_TEST_CASE(a_rule_gets_partial_derivatives_of_inputs_that_depend_on_each_other) {
  for (const auto rule : {rule_by_grad, rule_by_backward}) {
    for (const Mode mode : all_modes) {
      const Tensor x = leaf({2});
      const Tensor y = x * 1;
      const Tensor total = formula_with(x, x, rule) + formula_with(y, y * y, rule);  // x³ + x⁴
      const ScopedMode scope(mode);
      total.backward();
      expect_grad(x, {12 + 32});
    }
  }
}

BOOST_AUTO_TEST_CASE(such_a_rule_has_derivatives_of_its_own) {
  const auto fourth_power = [](const Tensors& x) {
    return formula_with(x[0], x[0] * x[0], rule_by_grad);
  };
  const Tensor x = leaf({2});
  Tensor derivative = fourth_power({x});
  for (const double expected : {32, 48, 48, 24}) {
    derivative = grad(derivative, {x}, {.create_graph = true})[0];
    expect_values(derivative, {expected});
  }
  expect_values(jvp(fourth_power, {x}, {reals({10})}), {320});
}

BOOST_AUTO_TEST_CASE(gradients_that_share_only_an_input_can_be_differentiated_in_turn) {
  const Tensors x{leaf({2}), leaf({5})};
  const Tensor y = formula_with(x[0], x[1], [](Backward& pass) {
    pass.set(0, pass.grad() * 2 * pass.input(0) * pass.input(1));
    pass.set(1, pass.grad() * pass.input(0) * pass.input(0));
  });
  const Tensors slopes = grad(y, x, {.create_graph = true});
  expect_values(grad(slopes[0], {x[0]})[0], {10});
  expect_values(grad(slopes[1], {x[0]})[0], {4});
}

BOOST_AUTO_TEST_CASE(what_a_rule_records_stays_out_of_a_pass_that_wants_no_graph) {
  const Tensor x = leaf({2});
  formula_with(x, reals({5}), [](Backward& pass) {
    const EnableGrad recording;
    BOOST_TEST(pass.input(0).requires_grad());
    BOOST_TEST(!pass.input(1).requires_grad());
    BOOST_TEST(!pass.output().requires_grad());
    pass.set(0, pass.grad() * 2 * pass.input(0) * pass.input(1));
  }).backward();
  expect_grad(x, {20});
  BOOST_TEST(!x.grad().value().requires_grad());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
