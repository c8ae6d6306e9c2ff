// `checkpoint` must give what the plain call gives, or an error. tests/serving/ checks its memory.
#include <boost/test/unit_test.hpp>
#include <future>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

// `checkpoint`, or a plain call.
using Caller = Tensor (*)(const TensorFunction&, const Tensors&);
Tensor call_plainly(const TensorFunction& f, const Tensors& x) { return f(x); }

// The model gives the same result and gradients either way, to second order. It gets three leaves.
void expect_as_plain(Tensor (*model)(Caller, const Tensors&), Where where = Where()) {
  const auto run = [&](Caller call) {
    const Tensors w{leaf({0.5, -1, 2}), leaf({1.5, 0.25, -0.5}), leaf({3, 4, 5})};
    const auto loss = [&] { return sum(pow(model(call, w), 3)); };
    Tensors all{model(call, w)};
    loss().backward();
    for (const Tensor& x : w) all.push_back(x.grad().value_or(x * 0));
    for (const Tensor& x : w) all.push_back(grad(loss(), {x})[0]);
    const Tensors first = grad(loss(), w, {.create_graph = true});
    for (const Tensor& second : grad(sum(first[0] * first[1] + first[0] + first[2]), w)) {
      all.push_back(second);
    }
    return all;
  };
  const Tensors expected = run(call_plainly);
  const Tensors actual = run(checkpoint);
  for (std::size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i], where);
}

Tensor first_squared(const Tensors& x) { return x[0] * x[0]; }

void expect_refused(const Tensor& y, const std::string& fragment, Where where = Where()) {
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", sum(y).backward()),
                  {"checkpoint", fragment}, where);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(checkpoints)

BOOST_AUTO_TEST_CASE(the_function_runs_again_in_each_pass_that_needs_it) {
  int runs = 0;
  const Tensor x = leaf({3});
  const Tensor other = leaf({1});
  const auto f = [&](const Tensors& in) {
    ++runs;
    return in[0] * in[0];
  };
  const Tensor y = checkpoint(f, {x}) * other;
  expect_values(grad(y, {other}, {.retain_graph = true})[0], {9});
  BOOST_TEST(runs == 1);
  y.backward({.retain_graph = true});
  y.backward();
  BOOST_TEST(runs == 3);
  expect_grad(x, {12});
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", y.backward()), {"spent"});
}

BOOST_AUTO_TEST_CASE(captured_leaves_and_results_get_their_gradients) {
  expect_as_plain([](Caller call, const Tensors& w) {
    const Tensor from_input = tanh(w[0]);
    const Tensor from_that = from_input * w[1];
    return from_that +
           call([=](const Tensors& x) { return x[0] * from_input + from_that * w[2]; }, {w[0]});
  });
}

BOOST_AUTO_TEST_CASE(even_if_no_input_requires_grad) {
  expect_as_plain([](Caller call, const Tensors& w) {
    const auto f = [=](const Tensors& x) { return index_select(w[0] * x[0], 0, x[1]); };
    return call(f, {reals({1, 2, 3}), integers({2, 2, 0})}) *
           call([=](const Tensors&) { return w[1] * w[2]; }, {});
  });
}

BOOST_AUTO_TEST_CASE(captured_sparse_values_and_factors_too) {
  expect_as_plain([](Caller call, const Tensors& w) {
    const CsrTensor a = diag(w[2]) + csr({0, 1, 2, 3}, {1, 2, 0}, w[1], {3, 3});
    const Factorization factors = factorize(a);
    const auto step = [=](const Tensors& u) {
      const CsrTensor changed = a.with_values(a.values() * (1 + sum(u[0] * u[0])));
      return factors.solve(solve(changed, matmul(a, u[0])));
    };
    return call(step, {call(step, {w[0]})});
  });
}

BOOST_AUTO_TEST_CASE(an_input_may_be_repeated_captured_or_unused) {
  expect_as_plain([](Caller call, const Tensors& w) {
    const Tensor y = w[0] * w[1];
    return call([=](const Tensors& x) { return x[0] * x[1] * y + x[2]; }, {y, y, w[0], w[2]});
  });
}

BOOST_AUTO_TEST_CASE(the_result_may_be_an_input_a_view_or_a_captured_tensor) {
  expect_as_plain([](Caller call, const Tensors& w) {
    const Tensor y = w[1] * w[0];
    return call([](const Tensors& x) { return x[0]; }, {w[0]}) *
           call([](const Tensors& x) { return x[0].slice(0, 1, 2); }, {w[2]}) *
           call([=](const Tensors&) { return y; }, {w[0]});
  });
}

BOOST_AUTO_TEST_CASE(they_nest) {
  expect_as_plain([](Caller call, const Tensors& w) {
    const auto outer = [=](const Tensors& x) {
      const Tensor scale = x[0] * w[1];
      const auto inner = [=](const Tensors& u) { return tanh(u[0] * scale) + w[2]; };
      return call(inner, {call(inner, x)});
    };
    return call(outer, {call(outer, {w[0]}) / 8});
  });
}

BOOST_AUTO_TEST_CASE(the_function_may_use_autograd_itself) {
  expect_as_plain([](Caller call, const Tensors& w) {
    const auto f = [=](const Tensors& x) {
      const Tensor at = reals({1, 2, 3}).requires_grad_();
      const Tensor slope = grad(sum(tanh(at * x[0])), {at}, {.create_graph = true})[0];
      return slope + jvp(first_squared, {w[1]}, {w[2]});
    };
    return call(f, {w[0]});
  });
}

BOOST_AUTO_TEST_CASE(a_leaf_that_the_first_run_makes_and_keeps_gets_its_gradient) {
  std::optional<Tensor> weight;
  const auto lazy_layer = [&](const Tensors& x) {
    if (!weight) weight = leaf({2});
    return x[0] * weight.value();
  };
  checkpoint(lazy_layer, {reals({5})}).backward();
  expect_grad(weight.value(), {5});
}

BOOST_AUTO_TEST_CASE(the_gradients_of_a_captured_half_type_add_up_in_float32) {
  const Tensor w = ones({1}, {DType::bfloat16, test_device()}).requires_grad_();
  Tensor y = w.detach();
  for (int i = 0; i < 512; ++i) y = checkpoint([&](const Tensors& x) { return x[0] * w; }, {y});
  y.backward();
  expect_grad(w, {512});
}

BOOST_AUTO_TEST_CASE(a_long_chain_needs_no_deep_stack) {
  const Tensor x = leaf({0});
  Tensor y = x;
  for (int i = 0; i < 20'000; ++i) y = checkpoint([y](const Tensors&) { return y + 1; }, {});
  y.backward({.retain_graph = true});
  expect_grad(x, {1});
}

BOOST_AUTO_TEST_CASE(where_nothing_is_recorded_it_is_a_plain_call) {
  const Tensor x = leaf({3});
  for (const Mode mode : {Mode::no_grad, Mode::inference}) {
    const ScopedMode scope(mode);
    const auto f = [&](const Tensors& in) {
      BOOST_TEST(current_mode() == mode);
      return in[0];
    };
    BOOST_TEST(!checkpoint(f, {x}).requires_grad());
  }
  BOOST_TEST(!checkpoint(first_squared, {reals({3})}).requires_grad());
  expect_values(checkpoint([](const Tensors& in) { return argmax(in[0], 0); }, {x}), {0});
}

BOOST_AUTO_TEST_CASE(backward_may_run_in_any_mode_and_on_any_thread) {
  const Tensor x = leaf({3});
  std::vector<std::future<void>> threads;
  threads.reserve(all_modes.size());
  for (const Mode mode : all_modes) {
    threads.push_back(
        std::async(std::launch::async, [&x, mode, y = checkpoint(first_squared, {x})] {
          for (int i = 0; i < 50; ++i) {
            checkpoint([&](const Tensors& in) { return in[0] * x; }, {x}).backward();
          }
          const ScopedMode scope(mode);
          y.backward();
        }));
  }
  for (auto& thread : threads) thread.get();
  expect_grad(x, {3 * 51 * 6});
}

BOOST_AUTO_TEST_CASE(a_write_to_an_input_or_a_captured_tensor_is_noticed) {
  for (std::size_t written = 0; written < 4; ++written) {
    const Tensors x{leaf({1}), reals({2}), leaf({3}), reals({4})};
    // No op saves any of the four.
    const auto f = [=](const Tensors& in) { return exp(in[0] + in[1] + x[2] + x[3] * 0); };
    const auto nested = [=](const Tensors& in) { return checkpoint(f, in) * 2; };
    const Tensors results{checkpoint(f, {x[0], x[1]}), checkpoint(nested, {x[0], x[1]})};
    x[written].detach().fill_(0);
    for (const Tensor& y : results) expect_refused(y, "changed in place");
    BOOST_TEST(!x[0].grad());
  }
}

BOOST_AUTO_TEST_CASE(the_function_may_write_to_its_own_tensors_but_not_to_its_inputs) {
  const Tensor x = leaf({3});
  const auto fills = [](const Tensors& in) { return in[0] * zeros({1}, float64()).fill_(5); };
  checkpoint(fills, {x}).backward();
  expect_grad(x, {5});

  const auto doubles = [&](const Tensors& in) { return Tensor(in[0]).mul_(2) * x; };
  expect_mentions(EXPECT_ERROR(AutogradError, "checkpoint", checkpoint(doubles, {reals({1})})),
                  {"input 0"});
}

BOOST_AUTO_TEST_CASE(borrowed_inputs_are_copied_and_inference_tensors_refused) {
  double memory = 5;
  const Tensor w = tensor<double>({1}).requires_grad_();
  const auto f = [&](const Tensors& in) { return exp(in[0] + w - 6); };
  const Tensor y = checkpoint(f, {borrow(&memory, {1})});
  memory = 0;
  y.backward();
  expect_grad(w, {1});

  const Tensor served = [] {
    const InferenceMode inference;
    return tensor<double>({5});
  }();
  expect_mentions(EXPECT_ERROR(AutogradError, "checkpoint", checkpoint(f, {served})), {"clone"});
}

BOOST_AUTO_TEST_CASE(a_change_that_a_zero_factor_hides_is_refused) {
  const Tensor gate = tensor<double>({0}).requires_grad_();
  double memory = 1;
  const Tensor lent = borrow(&memory, {1});
  Tensor rebound = tensor<double>({1});
  std::uint64_t seed = 1;
  const Tensor x = ones({64}, {DType::float64}).requires_grad_();
  const Tensors results{
      checkpoint([&](const Tensors& in) { return in[0] * lent; }, {gate}),
      checkpoint([&](const Tensors& in) { return in[0] * rebound; }, {gate}),
      checkpoint([&](const Tensors& in) { return gate * dropout(in[0], 0.5, seed); }, {x})};
  memory = 100;
  rebound = tensor<double>({100});
  seed = 2;
  for (const Tensor& y : results) expect_refused(y, "other values");
}

BOOST_AUTO_TEST_CASE(a_second_run_must_be_like_the_first) {
  const Tensor x = leaf({1, 2});
  const Tensor w = leaf({3, 3});
  const Tensor twin = leaf({3, 3});
  const auto changing_to = [&](const TensorFunction& second) {
    auto runs = std::make_shared<int>(0);
    return checkpoint([=](const Tensors& in) { return ++*runs == 1 ? in[0] * w : second(in); },
                      {x});
  };
  expect_refused(changing_to([&](const Tensors& in) { return sum(in[0] * w); }), "then float64 []");
  expect_refused(changing_to([&](const Tensors& in) { return in[0] * twin; }), "another graph");
  expect_refused(changing_to([&](const Tensors& in) { return in[0] * w.detach(); }), "graph");
  expect_refused(changing_to([&](const Tensors& in) { return in[0] * w * 1; }), "another graph");
  expect_refused(changing_to([&](const Tensors& in) { return (in[0] * w).detach(); }), "graph");
  if (test_device() == Device::cpu()) {
    expect_refused(changing_to([&](const Tensors& in) { return in[0] + w; }), "other values");
  }
  BOOST_TEST((!x.grad() && !w.grad() && !twin.grad()));
}

BOOST_AUTO_TEST_CASE(a_tensor_from_inside_is_refused_rather_than_given_zeros) {
  Tensors inside;
  const auto f = [&](const Tensors& in) { return inside.emplace_back(in[0] * 2) * 3; };
  const Tensor y = checkpoint(f, {leaf({1})});
  expect_mentions(EXPECT_ERROR(AutogradError, "grad", grad(y, {inside[0]})), {"checkpoint"});
  expect_values(grad(inside[0] * 5, {inside[0]})[0], {5});
}

BOOST_AUTO_TEST_CASE(an_exception_changes_nothing) {
  const Tensor x = leaf({3});
  bool throws = true;
  const auto f = [&](const Tensors& in) {
    if (throws) throw std::runtime_error("not now");
    return in[0] * in[0];
  };
  BOOST_CHECK_THROW(checkpoint(f, {x}), std::runtime_error);
  throws = false;
  const Tensor y = checkpoint(f, {x}) + x;
  throws = true;
  BOOST_CHECK_THROW(y.backward({.retain_graph = true}), std::runtime_error);
  BOOST_TEST(current_mode() == Mode::grad);
  BOOST_TEST(!x.grad());
  throws = false;
  y.backward();
  expect_grad(x, {7});

  EXPECT_ERROR(ShapeError, "reshape",
               checkpoint([](const Tensors& in) { return in[0].reshape({2}); }, {x}));
  EXPECT_ERROR(AutogradError, "checkpoint", checkpoint({}, {x}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
