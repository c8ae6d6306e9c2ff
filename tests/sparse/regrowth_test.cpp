// Optimizer::replace.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/states.hpp"

namespace spgrad::test {
namespace {

// After one step, the momentum of `last` is `gradient`. Returns what `next` inherits.
template <Sparse S>
Tensor inherited_momentum(const S& last, const Tensor& gradient, const S& next) {
  Sgd sgd({leaf({1}), last.values()}, {.momentum = 0.5});
  last.values().clone().backward(gradient);
  sgd.step();
  sgd.replace(last, next);
  return std::get<Tensor>(sgd.state().at("optimizer.1.first_moment"));
}

CooTensor listed_leaf(const std::vector<std::int64_t>& rows,
                      const std::vector<std::int64_t>& cols) {
  return coo(rows, cols, ones({std::ssize(rows)}, float64()), {2, 3}).requires_grad_();
}

// [[_, d, b], [e, c, _]], which keeps two of the entries of example_csr.
CsrTensor regrown_csr(const Tensor& values) { return csr({0, 2, 4}, {1, 2, 0, 1}, values, {2, 3}); }

}  // namespace

BOOST_AUTO_TEST_SUITE(regrowth)

BOOST_AUTO_TEST_CASE(positions_in_both_keep_their_state) {
  expect_values(inherited_momentum(example_csr(leaf({1, 1, 1})), reals({2, 3, 5}),
                                   regrown_csr(leaf({1, 1, 1, 1}))),
                {0, 3, 0, 5});
  expect_tensor(inherited_momentum(example_csr(ones({2, 3}, float64()).requires_grad_()),
                                   reals({2, 3, 5, 7, 11, 13}, {2, 3}),
                                   regrown_csr(ones({2, 4}, float64()).requires_grad_())),
                {2, 4}, {0, 3, 0, 5, 0, 11, 0, 13});
}

BOOST_AUTO_TEST_CASE(in_any_order_and_across_layouts) {
  expect_values(inherited_momentum(listed_leaf({1, 0, 0}, {1, 2, 0}), reals({2, 3, 5}),
                                   listed_leaf({0, 1, 1, 0}, {0, 2, 1, 2})),
                {5, 0, 2, 3});
  expect_values(inherited_momentum<AnySparse>(listed_leaf({1, 0, 0}, {1, 2, 0}), reals({2, 3, 5}),
                                              regrown_csr(leaf({1, 1, 1, 1}))),
                {0, 3, 0, 2});
}

BOOST_AUTO_TEST_CASE(duplicates_are_paired_in_order) {
  const auto inherited = [](const CooTensor& next) {
    return inherited_momentum(listed_leaf({1, 0, 1}, {1, 0, 1}), reals({2, 3, 5}), next);
  };
  expect_values(inherited(listed_leaf({1, 0, 1}, {1, 0, 1})), {2, 3, 5});
  expect_values(inherited(listed_leaf({0, 1}, {0, 1})), {3, 2});
  expect_values(inherited(listed_leaf({1, 1, 0, 1, 0}, {1, 1, 0, 1, 0})), {2, 5, 3, 5, 3});
}

BOOST_AUTO_TEST_CASE(empty_and_huge_matrices) {
  expect_values(inherited_momentum(listed_leaf({1}, {1}), reals({2}), listed_leaf({}, {})), {});
  expect_values(inherited_momentum(listed_leaf({}, {}), reals({}), listed_leaf({1}, {1})), {0});
  const RestoreRuntime restore;
  set_allocation_limit(1 << 20);
  constexpr std::int64_t n = INT32_MAX;
  expect_values(inherited_momentum(coo({n - 1, 0}, {n - 1, 7}, leaf({1, 1}), {n, n}), reals({2, 3}),
                                   coo({n - 1, 5}, {n - 1, 7}, leaf({1, 1}), {n, n})),
                {2, 0});
}

// Those that stay move as in a run without regrowth, to the bit, and the old matrix is left alone.
BOOST_AUTO_TEST_CASE(training_goes_on) {
  for (const DType dtype : all_dtypes) {
    if (is_integer(dtype)) continue;
    subcase(text(dtype), [&] {
      const Options options{dtype, test_device()};
      const CsrTensor last = example_csr(ones({3}, options)).requires_grad_();
      const CsrTensor steady = example_csr(ones({3}, options)).requires_grad_();
      AdamW adam({last.values(), steady.values()}, {.lr = 0.003, .weight_decay = 0.1});
      const auto train = [&](const CsrTensor& a) {
        for (int step = 0; step < 3; ++step) {
          adam.zero_grad();
          const Tensor gradient = Random(step).tensor({2, 3}, options);
          (a.to_dense() + steady.to_dense()).backward(gradient);
          adam.step();
        }
      };
      train(last);
      const Tensor before = last.values().detach().clone();
      const CsrTensor pattern = regrown_csr(zeros({4}, options));
      const CsrTensor next =
          (last.detach() * pattern.with_values(ones({4}, options)) + pattern).requires_grad_();
      adam.replace(last, next);
      train(next);
      expect_equal(next.values().slice(0, 1, 4, 2), steady.values().slice(0, 1, 3));
      expect_equal(last.values(), before);
    });
  }
}

// The count of steps is the matrix's, so Adam's correction no longer makes up for moments of zero.
BOOST_AUTO_TEST_CASE(the_first_step_of_a_new_position) {
  const CooTensor last = listed_leaf({0}, {0});
  const CooTensor next = listed_leaf({1}, {1});
  Adam adam({last.values()}, {.lr = 1, .beta1 = 0.5, .beta2 = 0.75, .eps = 0});
  sum(last).backward();
  adam.step();
  adam.replace(last, next);
  sum(next).backward();
  adam.step();
  expect_close(next.values(), reals({1 - (0.5 / 0.75) / std::sqrt(0.25 / 0.4375)}));
}

BOOST_AUTO_TEST_CASE(before_the_first_step) {
  const CsrTensor last = example_csr(leaf({1, 1, 1}));
  const CsrTensor next = regrown_csr(leaf({1, 1, 1, 1}));
  Adam adam({last.values()}, {.lr = 0.5, .eps = 0});
  adam.replace(last, next);
  sum(next).backward();
  adam.step();
  expect_close(next.values(), reals({0.5, 0.5, 0.5, 0.5}));
}

BOOST_AUTO_TEST_CASE(what_does_not_fit_is_refused) {
  const CsrTensor last = example_csr(leaf({1, 2, 3}));
  const CsrTensor other = example_csr(leaf({1, 2, 3}));
  Adam adam({last.values(), other.values()});
  sum(last).backward();
  adam.step();
  const StateDict before = adam.state();
  const CsrTensor next = regrown_csr(leaf({1, 1, 1, 1}));
  EXPECT_ERROR(Error, "replace", adam.replace(next, last));
  EXPECT_ERROR(AutogradError, "replace", adam.replace(last, other));
  EXPECT_ERROR(AutogradError, "replace", adam.replace(last, next.detach()));
  expect_mentions(EXPECT_ERROR(AutogradError, "replace", adam.replace(last, prune(last, TopK{2}))),
                  {"detach()"});
  const auto as_leaf = [](const CsrTensor& a) { return a.detach().requires_grad_(); };
  EXPECT_ERROR(ShapeError, "replace", adam.replace(last, as_leaf(next.transpose())));
  EXPECT_ERROR(ShapeError, "replace",
               adam.replace(last, as_leaf(regrown_csr(ones({1, 4}, float64())))));
  EXPECT_ERROR(DTypeError, "replace", adam.replace(last, as_leaf(next.to(DType::float32))));
  EXPECT_ERROR(DeviceError, "replace", adam.replace(last, as_leaf(next.to(Device::meta()))));
  adam.replace(last, last);
  expect_same_state(adam.state(), before);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
