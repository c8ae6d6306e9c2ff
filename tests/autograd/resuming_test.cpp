// An optimiser's state, and training that stops and resumes.
#include <boost/test/unit_test.hpp>
#include <functional>
#include <spgrad/spgrad.hpp>
#include <string>
#include <typeinfo>
#include <vector>

#include "io/scratch_folder.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/states.hpp"

namespace spgrad::test {
namespace {

// Steps [first, end) of a run. The last parameter gets no gradient before step 4.
void run_steps(Optimizer& optimizer, const Tensors& parameters, int first, int end) {
  for (int step = first; step < end; ++step) {
    Random random(step);
    if (step == 2) optimizer.set_lr(0.003);
    optimizer.zero_grad();
    for (std::size_t i = 0; i < parameters.size() - (step < 4 ? 1 : 0); ++i) {
      const Tensor& x = parameters[i];
      (x * x).backward(random.tensor(x.shape(), {x.dtype(), x.device()}));
    }
    optimizer.step();
  }
}

Tensors leaves_from(std::uint64_t seed, DType dtype) {
  Random random(seed);
  Tensors leaves;
  for (const Shape& shape : {Shape{3, 13}, Shape{}, Shape{0, 2}, Shape{5}}) {
    leaves.push_back(random.tensor(shape, {dtype, test_device()}).requires_grad_());
  }
  return leaves;
}

StateDict whole_state(const Optimizer& optimizer, const Tensors& parameters) {
  StateDict state = optimizer.state();
  for (std::size_t i = 0; i < parameters.size(); ++i) state.emplace(text(i), parameters[i]);
  return state;
}

// The resumed run has other options and parameters at first, and has taken steps of its own.
template <class Kind, class KindOptions>
void check_resumes(const KindOptions& options, DType dtype, bool parameters_first) {
  const io_test::ScratchFolder scratch;
  const Tensors unbroken = leaves_from(1, dtype);
  Kind first(unbroken, options);
  run_steps(first, unbroken, 0, 3);
  save_state(scratch.folder() / "run", whole_state(first, unbroken));
  run_steps(first, unbroken, 3, 7);

  const StateDict saved = load_state(scratch.folder() / "run");
  const Tensors resumed = leaves_from(2, dtype);
  Kind second(resumed);
  run_steps(second, resumed, 4, 5);
  if (!parameters_first) second.load_state(saved);
  for (std::size_t i = 0; i < resumed.size(); ++i) {
    resumed[i].detach().copy_(std::get<Tensor>(saved.at(text(i))).to(test_device()));
  }
  if (parameters_first) second.load_state(saved);
  BOOST_TEST(second.lr() == 0.003);
  run_steps(second, resumed, 3, 7);
  expect_same_state(whole_state(second, resumed), whole_state(first, unbroken));
}

// An Adam that has taken two steps.
struct Stepped {
  explicit Stepped(DType dtype = DType::float32)
      : parameters(leaves_from(1, dtype)), adam(parameters) {
    run_steps(adam, parameters, 4, 6);
  }

  // Returns the message.
  std::string expect_refuses(const std::type_info& type, const StateDict& state,
                             Where where = Where()) {
    const StateDict before = adam.state();
    std::string message = expect_error(
        type, "load_state", [&] { adam.load_state(state); }, where);
    expect_same_state(adam.state(), before, where);
    return message;
  }

  // A state that fits, but differs from this one's in each part.
  StateDict later_state() const {
    Stepped other(parameters[0].dtype());
    run_steps(other.adam, other.parameters, 2, 5);
    return other.adam.state();
  }

  StateDict later_state_with(const std::string& name, const StateDict::mapped_type& value) const {
    StateDict state = later_state();
    state.insert_or_assign(name, value);
    return state;
  }

  Tensors parameters;
  Adam adam;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(resuming)

BOOST_AUTO_TEST_CASE(a_resumed_run_has_the_bits_of_an_unbroken_one) {
  constexpr AdamOptions adam{
      .lr = 0.01, .weight_decay = 0.1, .beta1 = 0.8, .beta2 = 0.9, .eps = 0.1};
  for (const DType dtype : all_dtypes) {
    if (is_integer(dtype)) continue;
    for (const bool parameters_first : {false, true}) {
      subcase(text(dtype, ", ", parameters_first), [&] {
        check_resumes<Sgd>(SgdOptions{.lr = 0.01}, dtype, parameters_first);
        check_resumes<Sgd>(SgdOptions{.weight_decay = 0.1, .momentum = 0.9}, dtype,
                           parameters_first);
        check_resumes<Adam>(adam, dtype, parameters_first);
        check_resumes<AdamW>(adam, dtype, parameters_first);
      });
    }
  }
}

// Files hold these names.
BOOST_AUTO_TEST_CASE(the_entries_of_a_state) {
  const Tensor x = full({2}, 256, {DType::bfloat16, test_device()}).requires_grad_();
  AdamW adam({x, leaf({1})}, {.lr = 0.25, .beta1 = 0.5, .beta2 = 0.75, .eps = 0});
  x.clone().backward(reals({2, -4}).to(DType::bfloat16));
  adam.step();
  const auto integer = [](std::int64_t value) { return full({}, value, {DType::int64}); };
  const auto number = [](double value) { return full({}, value, {DType::float64}); };
  expect_same_state(adam.state(), {{"optimizer.kind", integer(2)},
                                   {"optimizer.parameters", integer(2)},
                                   {"optimizer.lr", number(0.25)},
                                   {"optimizer.weight_decay", number(0)},
                                   {"optimizer.beta1", number(0.5)},
                                   {"optimizer.beta2", number(0.75)},
                                   {"optimizer.eps", number(0)},
                                   {"optimizer.0.shape", integers({2})},
                                   {"optimizer.0.dtype", zeros({0}, {DType::bfloat16})},
                                   {"optimizer.0.steps", integer(1)},
                                   {"optimizer.0.first_moment", tensor<float>({1, -2})},
                                   {"optimizer.0.second_moment", tensor<float>({1, 4})},
                                   {"optimizer.0.master_copy", tensor<float>({255.75, 256.25})},
                                   {"optimizer.1.shape", integers({1})},
                                   {"optimizer.1.dtype", reals({})},
                                   {"optimizer.1.steps", integer(0)}});
}

BOOST_AUTO_TEST_CASE(a_state_is_copied_both_ways_in_any_mode) {
  for (const Mode mode : all_modes) {
    Stepped s;
    const StateDict state = [&] {
      const ScopedMode scope(mode);
      StateDict taken = s.adam.state();
      s.adam.load_state(taken);
      return taken;
    }();
    run_steps(s.adam, s.parameters, 6, 7);
    expect_same_state(state, Stepped().adam.state());
  }
}

BOOST_AUTO_TEST_CASE(the_state_of_another_optimiser_is_refused) {
  Stepped s(DType::float16);
  const Tensors& x = s.parameters;
  expect_mentions(s.expect_refuses(typeid(Error), Sgd(x).state()), {"Sgd", "Adam"});
  expect_mentions(s.expect_refuses(typeid(Error), AdamW(x).state()), {"AdamW"});
  expect_mentions(s.expect_refuses(typeid(Error), Adam({x[0]}).state()), {"for 1 ", "has 4"});
  expect_mentions(s.expect_refuses(typeid(ShapeError), Adam({x[0], x[1], x[3], x[2]}).state()),
                  {"parameter 2", "[0, 2]", "[5]"});
  // The moments of both are float32.
  expect_mentions(s.expect_refuses(typeid(DTypeError), Stepped(DType::bfloat16).adam.state()),
                  {"parameter 0", "is float16", "bfloat16"});
}

BOOST_AUTO_TEST_CASE(every_entry_is_needed_and_no_other) {
  Stepped s(DType::float16);
  for (const auto& [name, value] : s.later_state()) {
    StateDict state = s.later_state();
    state.erase(name);
    expect_mentions(s.expect_refuses(typeid(Error), state), {name});
  }
  s.expect_refuses(typeid(Error), {});
  expect_mentions(
      s.expect_refuses(typeid(Error), s.later_state_with("optimizer.4.steps", reals({}))),
      {"optimizer.4.steps"});
  s.adam.load_state(s.later_state_with("optimizers", example_csr(reals({1, 2, 3}))));
  expect_same_state(s.adam.state(), s.later_state());
}

BOOST_AUTO_TEST_CASE(an_altered_entry_is_refused) {
  Stepped s;
  const std::string last = "optimizer.3.second_moment";
  s.expect_refuses(typeid(ShapeError), s.later_state_with(last, zeros({1, 5})));
  s.expect_refuses(typeid(DTypeError), s.later_state_with(last, zeros({5}, {DType::float64})));
  s.expect_refuses(typeid(DeviceError), s.later_state_with(last, zeros({5}).to(Device::meta())));
  s.expect_refuses(typeid(Error), s.later_state_with(last, example_coo(reals({1, 2, 3}))));
  s.expect_refuses(typeid(Error),
                   s.later_state_with("optimizer.3.steps", full({}, -1, {DType::int64})));
  s.expect_refuses(typeid(Error),
                   s.later_state_with("optimizer.kind", full({}, 3, {DType::int64})));
  s.expect_refuses(typeid(Error), s.later_state_with("optimizer.beta2", reals({1}, {})));
  s.expect_refuses(typeid(Error), s.later_state_with("optimizer.lr", reals({nan}, {})));
}

BOOST_AUTO_TEST_CASE(on_the_meta_device) {
  const Tensor x = empty({4, 3}, {DType::bfloat16, Device::meta()}).requires_grad_();
  AdamW adam({x});
  sum(x).backward();
  adam.step();
  adam.load_state(adam.state());
  BOOST_TEST(std::get<Tensor>(adam.state().at("optimizer.0.master_copy")).shape() == x.shape());
  EXPECT_ERROR(DeviceError, "clip_grad_norm_", clip_grad_norm_({x}, 1));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
