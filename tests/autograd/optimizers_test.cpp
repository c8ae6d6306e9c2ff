// Sgd, Adam and AdamW, against their update rules as plain loops.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/states.hpp"

namespace spgrad::test {
namespace {

// Takes one real number and its gradient to its next value, and keeps the state between steps.
using Rule = std::function<double(double x, double gradient)>;

Rule plain(const SgdOptions& o) {
  return [o, velocity = 0.0](double x, double gradient) mutable {
    velocity = o.momentum * velocity + gradient + o.weight_decay * x;
    return x - o.lr * velocity;
  };
}

Rule plain(const AdamOptions& o) {
  return [o, m = 0.0, v = 0.0, t = 0](double x, double gradient) mutable {
    const double g = gradient + o.weight_decay * x;
    m = o.beta1 * m + (1 - o.beta1) * g;
    v = o.beta2 * v + (1 - o.beta2) * g * g;
    ++t;
    const double spread = std::sqrt(v / (1 - std::pow(o.beta2, t)));
    return x - o.lr * m / (1 - std::pow(o.beta1, t)) / (spread + o.eps);
  };
}

Rule decoupled(AdamOptions o) {
  const double shrink = 1 - o.lr * std::exchange(o.weight_decay, 0);
  return
      [shrink, adam = plain(o)](double x, double gradient) { return adam(shrink * x, gradient); };
}

// Five steps with seeded gradients, in the modes by turns.
void check_steps(Optimizer& optimizer, const Tensor& x, const Rule& rule) {
  Random random(2);
  std::vector<Complex> expected = x.to_vector<Complex>();
  std::vector<Rule> rules(2 * expected.size(), rule);
  for (std::size_t step = 0; step < 5; ++step) {
    const Tensor gradient = random.tensor(x.shape(), {x.dtype(), x.device()});
    optimizer.zero_grad();
    x.clone().backward(gradient);
    {
      const ScopedMode mode(all_modes.at(step % all_modes.size()));
      optimizer.step();
    }
    const auto g = gradient.to_vector<Complex>();
    for (std::size_t i = 0; i < g.size(); ++i) {
      expected[i] = {rules[2 * i](expected[i].real(), g[i].real()),
                     rules[2 * i + 1](expected[i].imag(), g[i].imag())};
    }
    expect_close(x, tensor(expected, x.shape()));
    expect_equal(*x.grad(), gradient);
  }
}

template <class Kind, class KindOptions>
void check_everywhere(const KindOptions& options) {
  for (const DType dtype : all_dtypes) {
    if (is_integer(dtype)) continue;
    for (const Strides strides : all_strides) {
      subcase(text(dtype, ", ", strides), [&] {
        Restrider restrider;
        const Tensor start = Random(1).tensor({3, 13}, {dtype, test_device()});
        const Tensor x = restrider.copy(start, strides).requires_grad_();
        Kind optimizer({x}, options);
        if constexpr (std::is_same_v<Kind, AdamW>) {
          check_steps(optimizer, x, decoupled(options));
        } else {
          check_steps(optimizer, x, plain(options));
        }
      });
    }
  }
}

// With the default betas and a steady gradient, each step of Adam is `lr` long.
constexpr AdamOptions steady{.lr = 0.5, .eps = 0};

}  // namespace

BOOST_AUTO_TEST_SUITE(optimizers)

BOOST_AUTO_TEST_CASE(sgd_follows_its_rule) {
  check_everywhere<Sgd>(SgdOptions{.lr = 0.25});
  check_everywhere<Sgd>(SgdOptions{.lr = 0.25, .weight_decay = 0.3, .momentum = 0.8});
}

BOOST_AUTO_TEST_CASE(adam_follows_its_rule) {
  check_everywhere<Adam>(AdamOptions{.lr = 0.25});
  check_everywhere<Adam>(
      AdamOptions{.lr = 0.25, .weight_decay = 0.1, .beta1 = 0.5, .beta2 = 0.8, .eps = 0.1});
}

BOOST_AUTO_TEST_CASE(adamw_follows_its_rule) {
  check_everywhere<AdamW>(
      AdamOptions{.lr = 0.25, .weight_decay = 0.3, .beta1 = 0.5, .beta2 = 0.8, .eps = 0.1});
  const Tensor x = leaf({8});
  AdamW adam({x}, {.lr = 0.5, .weight_decay = 0.25, .eps = 0});
  (x * 3).backward();
  adam.step();
  expect_close(x, reals({8 * (1 - 0.5 * 0.25) - 0.5}));
  BOOST_TEST(*x.version() == 1U);
}

BOOST_AUTO_TEST_CASE(a_parameter_that_cannot_be_written_stops_the_whole_step) {
  const Tensor x = leaf({1});
  const Tensor expanded = reals({1}).expand({2}).requires_grad_();
  Adam adam({x, expanded});
  const StateDict before = adam.state();
  sum(x + expanded).backward();
  EXPECT_ERROR(AutogradError, "step", adam.step());
  expect_values(x, {1});
  expect_same_state(adam.state(), before);
}

BOOST_AUTO_TEST_CASE(a_sparse_parameter_moves_on_its_pattern) {
  const auto check = [](const auto& a) {
    Adam adam({a.values()}, steady);
    sum(matmul(a, reals({1, -2, 3}))).backward();
    adam.step();
    expect_close(a.to_dense(), reals({1.5, 0, 2.5, 0, 5.5, 0}, {2, 3}));
  };
  check(example_csr(leaf({2, 3, 5})));
  check(example_coo(leaf({2, 3, 5})));
}

BOOST_AUTO_TEST_CASE(the_state_of_a_half_is_float32) {
  // The square of this gradient is 0 in float16, where the step would be infinite.
  const Tensor x = ones({1}, {DType::float16, test_device()}).requires_grad_();
  Adam adam({x}, steady);
  (x * 0x1p-14).backward();
  adam.step();
  adam.step();
  expect_close(x, reals({0}));
}

BOOST_AUTO_TEST_CASE(a_parameter_without_a_gradient_waits) {
  const Tensor early = leaf({1});
  const Tensor late = leaf({1});
  Adam adam({early, late}, steady);
  early.clone().backward();
  adam.step();
  expect_values(late, {1});
  BOOST_TEST(*late.version() == 0U);

  adam.zero_grad();
  BOOST_TEST(!early.grad());
  late.clone().backward();
  adam.set_lr(0.25);
  adam.step();
  BOOST_TEST(adam.lr() == 0.25);
  expect_close(early, reals({0.5}));
  expect_close(late, reals({0.75}));  // corrected for its own first step, not for the second
}

BOOST_AUTO_TEST_CASE(a_step_is_seen_by_a_graph_that_saved_the_parameter) {
  const Tensor x = leaf({3});
  Sgd sgd({x});
  const Tensor loss = x * x;
  loss.backward({.retain_graph = true});
  sgd.step();
  EXPECT_ERROR(AutogradError, "backward", loss.backward());
}

BOOST_AUTO_TEST_CASE(a_step_that_fails_changes_nothing) {
  const Tensor small = leaf({1});
  const Tensor large = ones({1 << 16}, {DType::float64, test_device()}).requires_grad_();
  Sgd sgd({small, large}, {.lr = 0.25, .momentum = 0.5});
  (small + sum(large)).backward();
  {
    const RestoreRuntime restore;
    set_allocation_limit(1 << 10);  // no room for the large parameter's velocity
    BOOST_CHECK_THROW(sgd.step(), MemoryError);
  }
  expect_values(small, {1});
  BOOST_TEST(*small.version() == 0U);
  sgd.step();
  expect_values(small, {0.75});
}

BOOST_AUTO_TEST_CASE(bad_parameters_and_options_are_refused) {
  const Tensor x = leaf({1, 2});
  EXPECT_ERROR(AutogradError, "Sgd", Sgd({x * 2}));
  EXPECT_ERROR(AutogradError, "Sgd", Sgd({reals({1})}));
  EXPECT_ERROR(AutogradError, "Adam", Adam({x, x}));
  for (const double bad : {-1.0, std::numeric_limits<double>::quiet_NaN()}) {
    EXPECT_ERROR(Error, "Sgd", Sgd({x}, {.lr = bad}));
    EXPECT_ERROR(Error, "Sgd", Sgd({x}, {.weight_decay = bad}));
    EXPECT_ERROR(Error, "Sgd", Sgd({x}, {.momentum = bad}));
    EXPECT_ERROR(Error, "Adam", Adam({x}, {.lr = bad}));
    EXPECT_ERROR(Error, "Adam", Adam({x}, {.beta1 = bad}));
    EXPECT_ERROR(Error, "Adam", Adam({x}, {.eps = bad}));
    EXPECT_ERROR(Error, "AdamW", AdamW({x}, {.weight_decay = bad}));
    EXPECT_ERROR(Error, "set_lr", Sgd({x}).set_lr(bad));
  }
  EXPECT_ERROR(Error, "Adam", Adam({x}, {.beta1 = 1}));
  EXPECT_ERROR(Error, "Adam", Adam({x}, {.beta2 = 1}));
}

BOOST_AUTO_TEST_CASE(a_pruned_parameter_is_advised_to_detach) {
  const CsrTensor w = example_csr(leaf({1, 2, 3}));
  expect_mentions(
      EXPECT_ERROR(AutogradError, "Adam", Adam({prune(w, TopK{2}).requires_grad_().values()})),
      {"prune", "detach()"});
  BOOST_CHECK_NO_THROW(Adam({prune(w, TopK{2}).detach().requires_grad_().values()}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
