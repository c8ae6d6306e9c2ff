#include <boost/test/unit_test.hpp>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/linear_systems.hpp"
#include "support/op_table.hpp"

namespace spgrad::test {
namespace {

Tensor product_of_two(const Tensors& x) { return x[0] * x[1]; }

Tensor central_difference(const TensorFunction& f, const Tensors& x, const Tensors& tangents) {
  constexpr double step = 1e-5;
  const auto at = [&](double distance) {
    Tensors moved;
    for (std::size_t i = 0; i < x.size(); ++i) moved.push_back(x[i] + tangents[i] * distance);
    return f(moved);
  };
  return (at(step) - at(-step)) / (2 * step);
}

// The derivative of x², by a custom op with this rule.
Tensor slope_by_rule(void (*rule)(Backward&), bool in_checkpoint = false) {
  const TensorFunction f = [=](const Tensors& x) {
    return custom_op(
        "my_square", x, [&] { return x[0] * x[0]; }, rule);
  };
  const TensorFunction wrapped = [=](const Tensors& x) { return checkpoint(f, x); };
  return jvp(in_checkpoint ? wrapped : f, {reals({3})}, {reals({10})});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(forward_derivatives)

BOOST_AUTO_TEST_CASE(the_product_rule_in_every_mode) {
  for (const Mode mode : all_modes) {
    const ScopedMode scope(mode);
    const Tensor slope =
        jvp(product_of_two, {reals({2, 3}), reals({5, 7})}, {reals({1, 0}), reals({10, 100})});
    expect_values(slope, {25, 300});
    BOOST_TEST(!slope.requires_grad());
    BOOST_TEST(slope.is_inference() == (mode == Mode::inference));
    BOOST_TEST(current_mode() == mode);
  }
}

BOOST_AUTO_TEST_CASE(complex_functions_need_not_be_holomorphic) {
  const auto number = [](Complex z) { return tensor<Complex>({z}).to(test_device()); };
  const auto slope = [&](Tensor (*f)(const Tensors&)) {
    return jvp(f, {number({3, 4})}, {number({1, 2})});
  };
  expect_values(slope([](const Tensors& z) { return z[0] * z[0]; }), {{-10, 20}});
  expect_values(slope([](const Tensors& z) { return conj(z[0]); }), {{1, -2}});
  expect_close(slope([](const Tensors& z) { return abs(z[0]); }), reals({11.0 / 5}));
}

BOOST_AUTO_TEST_CASE(every_op_matches_central_differences) {
  for (const Op& op : op_table()) {
    for (const DType dtype : {DType::float64, DType::complex128}) {
      if (!op.differentiable() || !op.accepts(dtype)) continue;
      subcase(text(op.label, ", ", dtype), [&] {
        const Tensors x = op.inputs({dtype, test_device()});
        Random random(3);
        Tensors tangents;
        for (const Tensor& input : x) {
          tangents.push_back(random.tensor(input.shape(), {dtype, test_device()}));
        }
        if (op.name() == "eigsh") {  // whose backward pass isn't recorded
          return expect_mentions(EXPECT_ERROR(AutogradError, "jvp", jvp(op.run, x, tangents)),
                                 {"eigsh"});
        }
        // Plus 1, as some derivatives are zero.
        expect_near(jvp(op.run, x, tangents) + 1, central_difference(op.run, x, tangents) + 1,
                    1e-4);
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(each_input_moves_alone_even_if_it_is_repeated_or_captured) {
  for (const Tensor& x : {reals({3}), leaf({3})}) {
    expect_values(jvp(product_of_two, {x, x}, {reals({1}), reals({0})}), {3});
    expect_values(jvp(product_of_two, {x, x * 2}, {reals({1}), reals({0})}), {6});
    expect_values(jvp([&](const Tensors& in) { return in[0] * x; }, {x}, {reals({1})}), {3});
  }
}

BOOST_AUTO_TEST_CASE(what_the_output_does_not_depend_on_adds_nothing) {
  const Tensor w = leaf({1, 2});
  const Tensors x{reals({3}), reals({4})};
  const Tensors t{reals({5}), reals({nan})};
  expect_values(jvp([](const Tensors& in) { return in[0] * 2; }, x, t), {10});
  expect_values(jvp([](const Tensors&) { return reals({1, 2}); }, x, t), {0, 0});
  expect_values(jvp([&](const Tensors&) { return w * 2; }, x, t), {0, 0});
  expect_values(jvp([&](const Tensors&) { return w; }, {}, {}), {0, 0});

  Tensor same = jvp([](const Tensors& in) { return in[0]; }, x, t);
  expect_values(same.mul_(2), {10});
  expect_values(t[0], {5});
}

BOOST_AUTO_TEST_CASE(it_is_differentiable_in_what_it_captures_and_spends_no_graph) {
  const Tensor w = leaf({2});
  const Tensor scale = w * w;
  const auto f = [&](const Tensors& in) { return in[0] * in[0] * scale; };
  {
    const NoGrad unrecorded;
    BOOST_TEST(!jvp(f, {reals({3})}, {reals({5})}).requires_grad());
  }
  const Tensor slope = jvp(f, {reals({3})}, {reals({5})});
  expect_values(slope, {120});
  BOOST_TEST(!w.grad());
  slope.backward();
  expect_grad(w, {120});
}

BOOST_AUTO_TEST_CASE(it_gives_second_derivatives) {
  const auto cube = [](const Tensors& x) { return sum(pow(x[0], 3)); };
  const auto gradient = [&](const Tensors& x) {
    return grad(cube(x), x, {.create_graph = true})[0];
  };
  const auto slope = [&](const Tensors& x) { return jvp(cube, x, {reals({1, 10})}); };
  expect_values(jvp(gradient, {reals({1, 2})}, {reals({1, 10})}), {6, 120});
  expect_values(jvp(slope, {reals({1, 2})}, {reals({1, 10})}), {1206});
}

BOOST_AUTO_TEST_CASE(a_custom_rule_must_be_differentiable) {
  const std::vector<void (*)(Backward&)> opaque{
      [](Backward& b) { b.set(0, reals({b.grad().item<double>() * 6})); },
      [](Backward& b) { b.set(0, b.grad().detach() * b.input(0) * 2); },
      [](Backward& b) {
        const NoGrad unrecorded;
        b.set(0, b.grad() * b.input(0) * 2);
      }};
  for (const bool in_checkpoint : {false, true}) {
    const auto recorded = [](Backward& b) { b.set(0, b.grad() * b.input(0) * 2); };
    expect_values(slope_by_rule(recorded, in_checkpoint), {60});
    expect_values(slope_by_rule([](Backward& b) { b.set(0, b.grad()); }, in_checkpoint), {10});
    expect_values(slope_by_rule([](Backward&) {}, in_checkpoint), {0});
    for (const auto rule : opaque) {
      expect_mentions(EXPECT_ERROR(AutogradError, "jvp", slope_by_rule(rule, in_checkpoint)),
                      {"my_square", "not differentiable"});
    }
  }
}

BOOST_AUTO_TEST_CASE(a_rule_may_iterate_to_a_tolerance) {
  // The gradient 2 g, as the fixed point of h = g + h / 2.
  const auto rule = [](Backward& pass) {
    Tensor h = pass.grad();
    for (double change = 1; change > 1e-14;) {
      const Tensor next = pass.grad() + h / 2;
      change = norm(next - h).item<double>();
      h = next;
    }
    pass.set(0, h);
  };
  const auto twice = [&](const Tensors& in) {
    return custom_op(
        "twice", in, [&] { return in[0] * 2; }, rule);
  };
  expect_close(jvp(twice, {reals({3, 4})}, {reals({1, -1})}), reals({2, -2}));
}

BOOST_AUTO_TEST_CASE(the_tangents_must_be_like_the_inputs) {
  const Tensor x = reals({1, 2});
  const auto along = [&](const Tensors& tangents) { return jvp(product_of_two, {x, x}, tangents); };
  expect_mentions(EXPECT_ERROR(ShapeError, "jvp", along({x})), {"2 inputs", "1 tangents"});
  expect_mentions(EXPECT_ERROR(ShapeError, "jvp", along({x, reals({1})})), {"tangent 1", "[2]"});
  EXPECT_ERROR(DTypeError, "jvp", along({x, x.to(DType::float32)}));
  EXPECT_ERROR(DeviceError, "jvp", along({x, x.to(Device::meta())}));
  EXPECT_ERROR(DTypeError, "jvp",
               jvp([](const Tensors& in) { return argmax(in[0], 0); }, {x}, {x}));
  EXPECT_ERROR(AutogradError, "jvp", jvp({}, {x}, {x}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
