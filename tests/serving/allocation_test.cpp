// The hot path allocates nothing, and any allocation elsewhere may fail without harm.
#include <array>
#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <new>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/random_matrices.hpp"
#include "support/states.hpp"
#include "watched_heap.hpp"

namespace spgrad::test {
namespace {

struct OneThread {
  ThreadLimit limit{1};
};

enum class Dense { vector, matrix, batch, uneven_batch };
constexpr std::array all_dense{Dense::vector, Dense::matrix, Dense::batch, Dense::uneven_batch};

struct Setting {
  DType dtype;
  Dense dense;
  Index size = 5;
  bool requires_grad = false;

  std::string label() const {
    return text(dtype, ", dense operand ", static_cast<int>(dense), ", size ", size);
  }
};

// The same on each construction, with new patterns. The matrices are square, so that `x` and `out`
// fit on either side.
struct Operands {
  explicit Operands(const Setting& setting)
      : sorted(matrix(setting).to_csr()),
        unsorted(matrix(setting)),
        frozen(freeze(matrix(setting))),
        x(dense(setting)),
        bias(random.tensor({setting.size}, {setting.dtype})),
        out(dense(setting)),
        result(x) {
    if (!setting.requires_grad) return;
    for (Tensor input : {sorted.values(), unsorted.values(), x, bias}) input.requires_grad_();
  }

  CooTensor matrix(const Setting& setting) {
    const Index nnz = setting.size * (3 + setting.size / 4);
    const Entries at = scattered(random, setting.size, setting.size, nnz);
    return build<CooTensor>(at, random.tensor({nnz}, {setting.dtype}));
  }

  Tensor dense(const Setting& setting) {
    const Index n = setting.size;
    if (setting.dense == Dense::vector) return random.tensor({n}, {setting.dtype});
    if (setting.dense == Dense::matrix) return random.tensor({n, n}, {setting.dtype});
    if (setting.dense == Dense::batch) return random.tensor({2, n, n}, {setting.dtype});
    // No one stride steps through these items, so a kernel is called more than once.
    return random.tensor({2, 2, n, n}, {setting.dtype}).transpose(0, 1);
  }

  // Every element, version and gradient.
  std::vector<std::vector<double>> state() const {
    std::vector<std::vector<double>> all;
    for (const Tensor& t : {sorted.values(), unsorted.values(), x, bias, out, result}) {
      all.push_back(t.to_vector<double>());
      all.push_back({static_cast<double>(t.version().value())});
      all.push_back(t.grad() ? t.grad()->to_vector<double>() : std::vector<double>());
    }
    return all;
  }

  Random random{1};
  CsrTensor sorted;
  CooTensor unsorted;
  FrozenMatrix frozen;
  Tensor x, bias, out, result;
};

using Step = void (*)(Operands&);

struct Product {
  const char* label;
  Step run;
};

// clang-format off
const std::vector<Product> into_buffers{
  {"matmul_out, CSR", [](Operands& o) { matmul_out(o.out, o.sorted, o.x); }},
  {"matmul_out, COO", [](Operands& o) { matmul_out(o.out, o.unsorted, o.x); }},
  {"matmul_out, frozen", [](Operands& o) { matmul_out(o.out, o.frozen, o.x); }},
  {"linear_out", [](Operands& o) { linear_out(o.out, o.x, o.frozen); }},
  {"linear_out with a bias", [](Operands& o) { linear_out(o.out, o.x, o.frozen, o.bias); }},
  {"linear_out with a bias for each element", [](Operands& o) { linear_out(o.out, o.x, o.frozen, o.x); }},
};

const std::vector<Product> allocating{
  {"matmul, CSR", [](Operands& o) { o.result = matmul(o.sorted, o.x); }},
  {"matmul, COO", [](Operands& o) { o.result = matmul(o.unsorted, o.x); }},
  {"matmul, CSR on the right", [](Operands& o) { o.result = matmul(o.x, o.sorted); }},
  {"matmul, frozen", [](Operands& o) { o.result = matmul(o.frozen, o.x); }},
  {"linear, COO", [](Operands& o) { o.result = linear(o.x, o.unsorted, o.bias); }},
  {"linear, frozen", [](Operands& o) { o.result = linear(o.x, o.frozen, o.bias, Activation::relu); }},
};
// clang-format on

void expect_quiet_when_warm(Call call, Where where = Where()) {
  call();
  const std::int64_t count = [&] {
    const HeapWatch watch;
    call();
    return watch.allocations();
  }();
  expect(count == 0, text(count, " allocations"), where);
}

// ---- Failures

struct Experiment {
  Setting setting;
  Step prepare;  // runs before each `call`, and never fails
  Step call;
  bool warm;

  Operands start() const {
    Operands operands(setting);
    if (warm) {
      prepare(operands);
      call(operands);
      operands.out.fill_(3);
    } else {
      release_scratch();
    }
    prepare(operands);
    return operands;
  }
};

enum class Outcome { not_reached, refused, absorbed, changed_something, wrong_result };

// It asserts nothing itself, as Boost.Test's allocations would count as leaks.
Outcome run_with(const Experiment& experiment, Failure failure,
                 const std::vector<std::vector<double>>& expected) {
  Operands operands = experiment.start();
  const auto before = operands.state();
  Outcome outcome = Outcome::refused;
  try {
    const HeapWatch watch(failure);
    experiment.call(operands);
    // The standard library does without some memory, such as a stable sort's buffer.
    outcome = watch.allocations() > failure.at ? Outcome::absorbed : Outcome::not_reached;
  } catch (const MemoryError&) {
  } catch (const std::bad_alloc&) {
  }
  if (outcome == Outcome::refused) {
    if (operands.state() != before) return Outcome::changed_something;
    experiment.prepare(operands);
    experiment.call(operands);
  }
  return operands.state() == expected ? outcome : Outcome::wrong_result;
}

// Fails each allocation of the call in turn. Returns the number of errors that this gave.
std::int64_t fail_each_allocation(const Experiment& experiment) {
  const auto expected = [&] {
    Operands operands = experiment.start();
    experiment.call(operands);
    return operands.state();
  }();
  std::int64_t errors = 0;
  for (const bool lasts : {false, true}) {
    Outcome outcome = Outcome::refused;
    for (std::int64_t at = 0; outcome != Outcome::not_reached; ++at) {
      release_scratch();
      const std::int64_t live = live_allocations();
      outcome = run_with(experiment, {at, lasts}, expected);
      release_scratch();
      const char* fault = live_allocations() != live              ? "leaked"
                          : outcome == Outcome::changed_something ? "changed an operand"
                          : outcome == Outcome::wrong_result      ? "led to a wrong result"
                                                                  : nullptr;
      if (fault != nullptr) {
        expect(false, text("failing allocation ", at, lasts ? " and all after it " : " ", fault));
        return errors;
      }
      if (outcome == Outcome::refused) ++errors;
    }
  }
  return errors;
}

// The same for each dense operand, cold and warm, with and without staging in float32.
void expect_survives(const char* label, bool requires_grad, Step prepare, Step call) {
  std::int64_t errors = 0;
  for (const DType dtype : {DType::float16, DType::float32}) {
    for (const Dense dense : all_dense) {
      for (const bool warm : {false, true}) {
        const Setting setting{.dtype = dtype, .dense = dense, .requires_grad = requires_grad};
        subcase(text(label, ", ", setting.label(), warm ? ", warm" : ", cold"), [&] {
          errors += fail_each_allocation({setting, prepare, call, warm});
        });
      }
    }
  }
  expect(errors > 0, text(label, " never failed"));
}

void nothing(Operands& /*operands*/) {}

// ---- Optimisers

// A dense and a sparse parameter, with gradients.
struct Training {
  explicit Training(bool warm) {
    (sum(dense * dense).to(DType::float32) + sum(sparse)).backward();
    if (warm) adam.step();
  }

  StateDict state() const {
    StateDict all = adam.state();
    all.insert({{"dense", dense.detach().clone()},
                {"sparse", sparse.detach().clone()},
                {"dense gradient", dense.grad().value().clone()},
                {"sparse gradient", sparse.grad().value().clone()}});
    return all;
  }

  Tensor dense = ones({2, 3}, {DType::float16}).requires_grad_();
  CooTensor sparse = coo({1, 0, 0}, {1, 2, 0}, ones({3}), {2, 3}).requires_grad_();
  CooTensor regrown = coo({1, 0}, {1, 1}, ones({2}), {2, 3}).requires_grad_();
  AdamW adam{{dense, sparse.values()}};
};

template <class Change>
void expect_all_or_nothing(bool warm, const Change& change) {
  const StateDict before = Training(warm).state();
  for (std::int64_t at = 0;; ++at) {
    Training training(warm);
    try {
      const HeapWatch watch({at, true});
      change(training);
      expect(at > 0, "it never failed");
      return;
    } catch (const MemoryError&) {
    } catch (const std::bad_alloc&) {
    }
    expect_same_state(training.state(), before);
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(hot_path, OneThread)

BOOST_AUTO_TEST_CASE(the_watch_sees_the_allocations_of_the_library) {
  const std::int64_t before = live_allocations();
  std::int64_t counted = 0;
  std::int64_t held = 0;
  {
    const HeapWatch watch;
    const Tensor x = empty({1000});
    counted = watch.allocations();
    held = live_allocations() - before;
  }
  BOOST_TEST(held > 0);
  BOOST_TEST(counted >= held);
}

BOOST_AUTO_TEST_CASE(a_warm_call_into_a_buffer_allocates_nothing) {
  for (const DType dtype : all_dtypes) {
    for (const Dense dense : all_dense) {
      for (const Index size : {5, 70}) {
        const Setting setting{dtype, dense, size};
        Operands operands(setting);
        for (const Product& product : into_buffers) {
          subcase(text(product.label, ", ", setting.label()),
                  [&] { expect_quiet_when_warm([&] { product.run(operands); }); });
        }
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(nor_on_borrowed_buffers_in_any_mode) {
  const Operands o({DType::float32, Dense::vector, 300});
  const Tensor heads = ones({2, o.unsorted.nnz()});
  const CooTensor batched = o.unsorted.with_values(heads);
  const FrozenMatrix frozen_batch = freeze(batched);
  const std::vector<float> input(std::size_t{2} * 300 * 300, 1);
  std::vector<float> output(input.size());
  for (const Mode mode : all_modes) {
    const ScopedMode scope(mode);
    for (const Shape& shape : {Shape{300}, Shape{2, 300, 300}}) {
      const Tensor x = borrow(input.data(), shape);
      const Tensor out = borrow(output.data(), shape);
      const Tensor stepped_bias = borrow(input.data(), {300}, {2});
      subcase(text(mode, shape), [&] {
        expect_quiet_when_warm([&] { matmul_out(out, o.sorted, x); });
        expect_quiet_when_warm([&] { matmul_out(out, o.unsorted, x); });
        expect_quiet_when_warm([&] { linear_out(out, x, o.frozen, o.bias, Activation::relu); });
        expect_quiet_when_warm([&] { linear_out(out, x, o.frozen, stepped_bias); });
        if (shape.size() == 1) return;
        expect_quiet_when_warm([&] { matmul_out(out, batched, x); });
        expect_quiet_when_warm([&] { linear_out(out, x, frozen_batch, o.bias, Activation::relu); });
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(nor_does_a_warm_step_of_an_optimiser) {
  Restrider restrider;
  Tensors parameters;
  for (const DType dtype : all_dtypes) {
    if (is_integer(dtype)) continue;
    for (const Strides strides : all_strides) {
      parameters.push_back(restrider.copy(ones({30, 70}, {dtype}), strides));
    }
    parameters.push_back(ones({2, 1, 2, 1, 2, 1, 2, 1}, {dtype}).transpose(0, 2));
  }
  for (Tensor& x : parameters) x.requires_grad_().clone().backward(ones_like(x));
  Sgd plain(parameters);
  Sgd sgd(parameters, {.weight_decay = 0.1, .momentum = 0.9});
  Adam adam(parameters);
  AdamW adamw(parameters, {.weight_decay = 0.1});
  for (Optimizer* optimizer : std::array<Optimizer*, 4>{&plain, &sgd, &adam, &adamw}) {
    expect_quiet_when_warm([&] { optimizer->step(); });
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(failed_allocations, OneThread)

BOOST_AUTO_TEST_CASE(in_a_product_into_a_buffer) {
  for (const Product& product : into_buffers) {
    expect_survives(product.label, false, nothing, product.run);
  }
  expect_survives("overlapping", false, nothing,
                  [](Operands& o) { linear_out(o.x, o.x, o.frozen, o.x, Activation::relu); });
}

BOOST_AUTO_TEST_CASE(in_a_product_that_allocates) {
  for (const Product& product : allocating) {
    expect_survives(product.label, false, nothing, product.run);
    expect_survives(product.label, true, nothing, product.run);
  }
}

BOOST_AUTO_TEST_CASE(in_freeze) {
  expect_survives("freeze", false, nothing,
                  [](Operands& o) { o.result = matmul(freeze(o.unsorted), o.x); });
}

BOOST_AUTO_TEST_CASE(in_an_optimiser) {
  const StateDict stepped = Training(true).state();
  expect_all_or_nothing(false, [](Training& t) { t.adam.step(); });
  expect_all_or_nothing(false, [&](Training& t) { t.adam.load_state(stepped); });
  expect_all_or_nothing(true, [](Training& t) { t.adam.replace(t.sparse, t.regrown); });
  expect_all_or_nothing(true, [](Training& t) {
    clip_grad_norm_({t.dense, t.sparse.values()}, 1);
  });
}

BOOST_AUTO_TEST_CASE(in_a_backward_pass) {
  for (const Product& product : allocating) {
    expect_survives(product.label, true, product.run,
                    [](Operands& o) { o.result.backward(o.out); });
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
