// The three modes, cell by cell, and the gate that every in-place write passes.
#include <array>
#include <boost/test/unit_test.hpp>
#include <future>
#include <span>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

Tensor made_in(Mode mode) {
  const ScopedMode scope(mode);
  return reals({1, 2});
}

template <class F>
void in_each_mode(const F& body) {
  for (const Mode mode : all_modes) subcase(text(mode), [&] { body(mode); });
}

void write_sevens(std::span<double> elements) {
  for (double& element : elements) element = 7;
}

CsrTensor swap_matrix() { return csr({0, 1, 2}, {1, 0}, reals({1, 1}), {2, 2}); }

// Every way to write to a float64 tensor of shape [2].
struct Write {
  const char* name;
  void (*run)(Tensor&);
};

constexpr std::array<Write, 7> writes{{
    {"fill_", [](Tensor& x) { x.fill_(7); }},
    {"copy_",
     [](Tensor& x) {
       x.copy_(reals({7, 7}));
     }},
    {"add_",
     [](Tensor& x) {
       x.add_(reals({7, 7}));
     }},
    {"mul_", [](Tensor& x) { x.mul_(7); }},
    {"index_put_", [](Tensor& x) { x.index_put_({integers({0})}, reals({7})); }},
    {"matmul_out",
     [](Tensor& x) {
       matmul_out(x, swap_matrix(), reals({7, 7}));
     }},
    {"write", [](Tensor& x) { x.write<double>(write_sevens); }},
}};

void expect_every_write_refused(Tensor target) {
  const auto elements = target.to_vector<Complex>();
  const auto version = target.version();
  for (const Write& write : writes) EXPECT_ERROR(AutogradError, write.name, write.run(target));
  expect_values(target, elements);
  BOOST_TEST((target.version() == version));
}

void expect_every_write_bumps(Tensor target) {
  for (const Write& write : writes) {
    const auto before = target.version().value();
    write.run(target);
    expect(target.version() == before + 1, text(write.name, " must add one to the version"));
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(mode_table)

BOOST_AUTO_TEST_CASE(new_memory) {
  in_each_mode([](Mode mode) {
    const Tensor trained = leaf({1, 2});
    const Tensor constant = reals({1, 2});
    const ScopedMode scope(mode);
    for (const Tensor& fresh : {zeros({2}), constant.clone(), trained * 2}) {
      BOOST_TEST(fresh.is_inference() == (mode == Mode::inference));
      BOOST_TEST((mode == Mode::inference ? !fresh.version() : fresh.version() == 0U));
    }
    BOOST_TEST((trained * constant).requires_grad() == (mode == Mode::grad));
    BOOST_TEST(!(constant * constant).requires_grad());
  });
}

BOOST_AUTO_TEST_CASE(a_view_takes_after_its_base) {
  in_each_mode([](Mode mode) {
    const Tensor normal = made_in(Mode::grad).fill_(3);
    const Tensor inference = made_in(Mode::inference);
    const Tensor trained = leaf({1, 2});
    const ScopedMode scope(mode);
    BOOST_TEST(!normal.select(0, 1).is_inference());
    BOOST_TEST((normal.select(0, 1).version() == 1U));
    BOOST_TEST(inference.select(0, 1).is_inference());
    BOOST_TEST(!inference.select(0, 1).version());
    BOOST_TEST(trained.select(0, 1).requires_grad() == (mode == Mode::grad));
  });
}

BOOST_AUTO_TEST_CASE(in_place_on_a_normal_tensor_bumps_its_version) {
  in_each_mode([](Mode mode) {
    const Tensor x = made_in(Mode::grad);
    const ScopedMode scope(mode);
    expect_every_write_bumps(x);
    expect_values(x, {7, 7});
  });
}

BOOST_AUTO_TEST_CASE(in_place_on_a_target_that_requires_grad_needs_a_guard) {
  const Tensor x = leaf({1, 2});
  expect_every_write_refused(x);
  expect_every_write_refused(x.slice(0, 0, 2));
  expect_every_write_refused(x * 2);
  for (const Mode mode : {Mode::no_grad, Mode::inference}) {
    const ScopedMode scope(mode);
    expect_every_write_bumps(x);
    BOOST_TEST(x.requires_grad());
  }
}

BOOST_AUTO_TEST_CASE(in_place_with_an_operand_that_requires_grad_needs_a_guard) {
  Tensor x = reals({1, 2});
  const Tensor w = leaf({3, 4});
  EXPECT_ERROR(AutogradError, "copy_", x.copy_(w));
  EXPECT_ERROR(AutogradError, "add_", x.add_(w));
  EXPECT_ERROR(AutogradError, "index_put_", x.index_put_({integers({0, 1})}, w));
  EXPECT_ERROR(AutogradError, "matmul_out", matmul_out(x, swap_matrix(), w));
  EXPECT_ERROR(AutogradError, "matmul_out", matmul_out(x, swap_matrix().with_values(w), x));
  expect_values(x, {1, 2});
  BOOST_TEST((x.version() == 0U));

  const NoGrad no_grad;
  expect_values(x.add_(w), {4, 6});
  BOOST_TEST(!x.requires_grad());
}

BOOST_AUTO_TEST_CASE(in_place_on_an_inference_tensor_needs_inference_mode) {
  Tensor x = made_in(Mode::inference);
  for (const Mode mode : {Mode::grad, Mode::no_grad}) {
    const ScopedMode scope(mode);
    expect_every_write_refused(x);
    expect_every_write_refused(x.detach().slice(0, 0, 2));
  }
  const InferenceMode inference;
  for (const Write& write : writes) write.run(x);
  expect_values(x, {7, 7});
  BOOST_TEST(!x.version());
}

BOOST_AUTO_TEST_CASE(an_inference_tensor_can_be_read_in_any_mode) {
  in_each_mode([](Mode mode) {
    const Tensor x = made_in(Mode::inference);
    const Tensor w = leaf({3, 4});
    const ScopedMode scope(mode);
    expect_values(x * x, {1, 4});
    expect_values(x + w, {4, 6});
    if (mode != Mode::grad) expect_values(x * w, {3, 8});
  });
}

BOOST_AUTO_TEST_CASE(backward_cannot_save_an_inference_tensor) {
  const Tensor x = made_in(Mode::inference);
  const Tensor w = leaf({3, 4});
  const CsrTensor a = swap_matrix();
  expect_mentions(EXPECT_ERROR(AutogradError, "mul", x * w), {"clone it"});
  expect_mentions(EXPECT_ERROR(AutogradError, "matmul", matmul(a.with_values(w), x)), {"clone it"});
  expect_mentions(EXPECT_ERROR(AutogradError, "matmul", matmul(a.with_values(x), w)), {"clone it"});
  expect_values(grad(sum(x + w), {w})[0], {1, 1});  // a sum saves nothing
  expect_values(grad(sum(x.clone() * w), {w})[0], {1, 2});
}

BOOST_AUTO_TEST_CASE(an_inference_tensor_cannot_require_grad) {
  in_each_mode([](Mode mode) {
    Tensor x = made_in(Mode::inference);
    const ScopedMode scope(mode);
    EXPECT_ERROR(AutogradError, "requires_grad_", x.requires_grad_());
    EXPECT_ERROR(AutogradError, "requires_grad_", x.detach().requires_grad_());
    EXPECT_ERROR(AutogradError, "requires_grad_", swap_matrix().with_values(x).requires_grad_());
    BOOST_TEST(!x.requires_grad_(false).requires_grad());
  });
}

BOOST_AUTO_TEST_CASE(guards_nest_and_no_grad_does_not_leave_inference) {
  BOOST_TEST(current_mode() == Mode::grad);
  {
    const NoGrad outer;
    {
      const InferenceMode inference;
      const NoGrad inner;
      BOOST_TEST(current_mode() == Mode::inference);
      BOOST_TEST(zeros({1}).is_inference());
    }
    BOOST_TEST(current_mode() == Mode::no_grad);
  }
  BOOST_TEST(current_mode() == Mode::grad);
}

BOOST_AUTO_TEST_CASE(a_mode_belongs_to_its_thread) {
  const Tensor w = leaf({1, 2});
  const InferenceMode inference;
  const Tensor elsewhere = std::async(std::launch::async, [&] { return w * 2; }).get();
  BOOST_TEST(elsewhere.requires_grad());
  BOOST_TEST(!elsewhere.is_inference());
}

BOOST_AUTO_TEST_CASE(memory_borrowed_in_inference_mode_is_inference_memory) {
  in_each_mode([](Mode mode) {
    double element = 1;
    const ScopedMode scope(mode);
    BOOST_TEST(borrow(&element, {}).is_inference() == (mode == Mode::inference));
  });
}

BOOST_AUTO_TEST_CASE(plans_built_in_inference_mode_serve_training) {
  const CooTensor pattern = [] {
    const InferenceMode inference;
    const CooTensor a = coo({1, 0, 1}, {0, 1, 0}, reals({1, 2, 3}), {2, 2});
    expect_values(matmul(a, reals({1, 10})), {20, 4});
    expect_values(matmul(reals({1, 10}), a), {40, 2});
    expect_values(a.coalesce().transpose().to_csr().values(), {4, 2});
    return a;
  }();
  const Tensor v = leaf({4, 5, 6});
  const Tensor x = leaf({1, 10});
  sum(matmul(pattern.with_values(v).to_csr(), x)).backward();
  expect_grad(v, {1, 10, 1});
  expect_grad(x, {10, 5});
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(in_place_writes)

BOOST_AUTO_TEST_CASE(every_alias_shares_the_version) {
  const Tensor x = reals({1, 2, 3});
  const std::vector<Tensor> aliases{x.detach(), x.reshape({3, 1}), x.select(0, 2),
                                    example_csr(x).values(), example_coo(x).detach().values()};
  for (Tensor alias : aliases) alias.mul_(2);
  expect_values(x, {16, 32, 96});
  BOOST_TEST((x.version() == 5U));
  for (const Tensor& alias : aliases) BOOST_TEST((alias.version() == 5U));
  BOOST_TEST((x.clone().version() == 0U));
}

BOOST_AUTO_TEST_CASE(a_saved_tensor_cannot_change_unseen_in_any_mode) {
  in_each_mode([](Mode mode) {
    const Tensor x = reals({1, 2, 3});
    const Tensor loss = sum(matmul(example_csr(leaf({2, 3, 5})), x));
    {
      const ScopedMode scope(mode);
      x.select(0, 1).fill_(0);
    }
    expect_mentions(EXPECT_ERROR(AutogradError, "backward", loss.backward()),
                    {"matmul", "version 0", "now 1"});
  });
}

BOOST_AUTO_TEST_CASE(a_tensor_that_no_wanted_gradient_reads_may_change) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor loss = sum(matmul(example_csr(reals({2, 3, 5})), x));
  x.detach().fill_(0);
  loss.backward();
  expect_grad(x, {2, 5, 3});
}

BOOST_AUTO_TEST_CASE(an_edited_result_is_refused_by_a_recorded_op) {
  const Tensor y = leaf({1, 2}) * 2;
  y.detach().fill_(5);
  EXPECT_ERROR(AutogradError, "sum", sum(y));
  EXPECT_ERROR(AutogradError, "select", y.select(0, 0));
  expect_values(sum(y.detach()), {10});
  const NoGrad no_grad;
  expect_values(sum(y), {10});
}

BOOST_AUTO_TEST_CASE(an_edited_leaf_trains_on) {
  Tensor w = leaf({1, 2});
  for (int step = 0; step < 2; ++step) {
    w.zero_grad();
    sum(w * w).backward();
    const NoGrad no_grad;
    w.add_(w.grad().value(), -0.25);
  }
  expect_values(w, {0.25, 0.5});
}

BOOST_AUTO_TEST_CASE(a_recorded_op_saves_a_copy_of_borrowed_memory) {
  std::array<double, 3> values{2, 3, 5};
  std::array<double, 3> elements{1, 10, 100};
  const Tensor v = borrow(values.data(), {3}).requires_grad_();
  const Tensor x = borrow(elements.data(), {3}).requires_grad_();
  const Tensor loss = sum(matmul(example_csr(v), x.slice(0, 0, 3)));
  values.fill(0);
  elements.fill(0);
  loss.backward();
  expect_grad(v, {1, 100, 10});
  expect_grad(x, {2, 5, 3});
}

BOOST_AUTO_TEST_CASE(read_only_and_expanded_targets_are_refused) {
  in_each_mode([](Mode mode) {
    const std::array<double, 2> constant{1, 2};
    double repeated = 1;
    const ScopedMode scope(mode);
    expect_every_write_refused(borrow(constant.data(), {2}));
    expect_every_write_refused(borrow(constant.data(), {1, 2}).select(0, 0).detach());
    expect_every_write_refused(reals({1}).expand({2}));
    expect_every_write_refused(borrow(&repeated, {2}, {0}));
  });
}

BOOST_AUTO_TEST_CASE(an_operand_may_overlap_its_target) {
  Tensor x = reals({1, 2, 3, 4});
  x.slice(0, 1, 4).copy_(x.slice(0, 0, 3));
  expect_values(x, {1, 1, 2, 3});
  x.add_(x.select(0, 0));
  expect_values(x, {2, 2, 3, 4});
  x.index_put_({integers({3, 2, 1, 0})}, x);
  expect_values(x, {4, 3, 2, 2});
  x.reshape({2, 2}).add_(x.reshape({2, 2}).transpose());
  expect_values(x, {8, 5, 5, 4});

  Tensor order = integers({1, 2, 0});
  expect_values(order.index_put_({order}, integers({0, 1, 2})), {2, 0, 1});
}

BOOST_AUTO_TEST_CASE(a_product_may_overwrite_either_operand) {
  const Tensor x = reals({1, 2});
  matmul_out(x, swap_matrix(), x);
  expect_values(x, {2, 1});

  const Tensor v = reals({3, 5});
  matmul_out(v, coo({1, 0}, {0, 1}, v, {2, 2}), reals({1, 10}));
  expect_values(v, {50, 3});
}

BOOST_AUTO_TEST_CASE(overlap_is_judged_by_address) {
  std::array<double, 4> memory{1, 2, 3, 4};
  Tensor forwards = borrow(memory.data(), {4});
  expect_values(forwards.copy_(borrow(&memory[3], {4}, {-1})), {4, 3, 2, 1});
  matmul_out(borrow(&memory[1], {2}), swap_matrix(), borrow(&memory[1], {2}));
  expect_values(forwards, {4, 2, 3, 1});
}

BOOST_AUTO_TEST_CASE(write_edits_a_strided_view_in_row_major_order) {
  const Tensor x = reals({1, 2, 3, 4}, {2, 2});
  x.transpose().write<double>([](std::span<double> elements) { elements[1] *= 10; });
  expect_values(x, {1, 2, 30, 4});
}

BOOST_AUTO_TEST_CASE(an_edit_that_throws_halfway_changes_nothing) {
  Tensor x = reals({1, 2});
  const auto edit = [](std::span<double> elements) {
    elements[0] = 9;
    throw std::logic_error("stop");
  };
  BOOST_CHECK_THROW(x.write<double>(edit), std::logic_error);
  BOOST_TEST((x.version() == 0U));
  expect_values(x, {1, 2});
}

BOOST_AUTO_TEST_CASE(an_op_recorded_during_an_edit_sees_the_write) {
  Tensor x = reals({2});
  Tensor loss = leaf({1});
  x.write<double>([&](std::span<double> elements) {
    loss = loss * x;
    elements[0] = 99;
  });
  EXPECT_ERROR(AutogradError, "backward", loss.backward());
}

BOOST_AUTO_TEST_CASE(a_stale_save_in_a_gradient_names_the_forward_op) {
  const Tensor x = leaf({2});
  Tensor weight = reals({3});
  const Tensor slope = grad(x * x, {x}, weight, {.create_graph = true})[0];
  weight.fill_(4);
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", slope.backward()), {"of mul"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
