// What request threads share and what each has to itself. The races are for ThreadSanitizer.
#include <pthread.h>

#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <functional>
#include <future>
#include <latch>
#include <spgrad/spgrad.hpp>
#include <thread>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/random_matrices.hpp"

namespace spgrad::test {
namespace {

constexpr std::size_t callers = 6;

// Runs `job` on `callers` threads that start together. Each must return true.
void expect_of_each_caller(const std::function<bool(std::size_t)>& job, Where where = Where()) {
  std::latch start(callers);
  std::vector<std::future<bool>> futures(callers);
  for (std::size_t caller = 0; caller < callers; ++caller) {
    futures[caller] = std::async(std::launch::async, [&, caller] {
      start.arrive_and_wait();
      return job(caller);
    });
  }
  for (auto& future : futures) expect(future.get(), "a caller got a wrong result", where);
}

bool same(const Tensor& a, const Tensor& b) {
  return a.to_vector<double>() == b.to_vector<double>();
}

// A new pattern each time, of whole numbers, with work enough for several threads.
CooTensor weights() {
  Random random(1);
  return build<CooTensor>(scattered(random, 400, 400, 40'000),
                          random.tensor({40'000}, {DType::int32}).to(DType::float32));
}

Tensor request(const Shape& shape) {
  return Random(2).tensor(shape, {DType::int32}).to(DType::float32);
}

// A matrix whose product with one vector takes that vector's size in scratch.
FrozenMatrix one_row(Index cols) { return freeze(to_csr(ones({1, cols}))); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(thread_limits, RestoreRuntime)

BOOST_AUTO_TEST_CASE(a_limit_lasts_for_its_scope_and_stays_within_the_cap) {
  set_num_threads(8);
  {
    const ThreadLimit outer(3);
    BOOST_TEST(num_threads() == 3);
    {
      const ThreadLimit inner(1);
      BOOST_TEST(num_threads() == 1);
    }
    {
      const ThreadLimit wider(6);
      BOOST_TEST(num_threads() == 3);
    }
    EXPECT_ERROR(Error, "ThreadLimit", ThreadLimit(0));
    EXPECT_ERROR(Error, "ThreadLimit", ThreadLimit(-1));
    BOOST_TEST(num_threads() == 3);
    set_num_threads(2);
    BOOST_TEST(num_threads() == 2);
    set_num_threads(8);
  }
  BOOST_TEST(num_threads() == 8);
  const ThreadLimit above(100);
  BOOST_TEST(num_threads() == 8);
}

BOOST_AUTO_TEST_CASE(a_limit_belongs_to_its_thread_and_outlasts_an_op) {
  set_num_threads(8);
  const FrozenMatrix a = freeze(weights());
  const Tensor x = request({400, 8});
  const Tensor expected = matmul(a, x);
  const ThreadLimit own(7);
  expect_of_each_caller([&](std::size_t caller) {
    const bool starts_free = num_threads() == 8;
    const int count = 1 + static_cast<int>(caller);
    const ThreadLimit limit(count);
    return starts_free && same(matmul(a, x), expected) && num_threads() == count;
  });
  BOOST_TEST(num_threads() == 7);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(scratch_memory, RestoreRuntime)

// A product copies it to scratch memory first.
Tensor strided_ones(Index count) { return ones({count, 2}).select(1, 0); }

BOOST_AUTO_TEST_CASE(it_is_reused_until_it_is_released) {
  const FrozenMatrix a = one_row(1000);
  const Tensor x = strided_ones(1000);
  release_scratch();
  expect_values(matmul(a, x), {1000});
  const std::size_t after_one_call = release_scratch();
  BOOST_TEST(after_one_call >= 4000U);
  BOOST_TEST(release_scratch() == 0U);
  for (int call = 0; call < 20; ++call) expect_values(matmul(a, x), {1000});
  BOOST_TEST(release_scratch() == after_one_call);
}

BOOST_AUTO_TEST_CASE(a_block_above_16_mib_is_not_kept) {
  // A half type's column-major operand is widened in scratch: here 20 MB of it.
  const Options half{DType::float16};
  const FrozenMatrix a = freeze(coo({0}, {0}, ones({1}, half), {2, 5000}));
  release_scratch();
  expect_values(matmul(a, ones({1000, 5000}, half).transpose()).select(1, 999), {1, 0});
  BOOST_TEST(release_scratch() < 16U << 20U);
}

BOOST_AUTO_TEST_CASE(another_thread_can_release_it_and_it_ends_with_its_own) {
  const FrozenMatrix a = one_row(1000);
  const Tensor x = strided_ones(1000);
  release_scratch();
  std::latch multiplied(1);
  std::latch released(1);
  std::jthread worker([&] {
    matmul(a, x);
    multiplied.count_down();
    released.wait();
    matmul(a, x);
  });
  multiplied.wait();
  BOOST_TEST(release_scratch() >= 4000U);
  released.count_down();
  worker.join();
  BOOST_TEST(release_scratch() == 0U);
}

BOOST_AUTO_TEST_CASE(an_op_may_run_while_its_thread_is_ending) {
  struct AtExit {
    std::function<void()> job;
    ~AtExit() { job(); }
  };
  const FrozenMatrix a = one_row(1000);
  const Tensor x = strided_ones(1000);
  const Tensor out = zeros({1});
  std::jthread([&] {
    // Made before the thread's scratch, and so destroyed after it.
    thread_local const AtExit last{[&] { matmul_out(out, a, x); }};
    matmul(a, x);
  }).join();
  expect_values(out, {1000});
}

BOOST_AUTO_TEST_CASE(it_may_be_released_while_other_threads_multiply) {
  set_num_threads(3);
  const CooTensor a = weights();
  const FrozenMatrix frozen = freeze(a);
  const Tensor x = request({3, 400});
  const Tensor expected = linear(x, a);
  const std::jthread releaser([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      release_scratch();
      std::this_thread::yield();
    }
  });
  expect_of_each_caller([&](std::size_t /*caller*/) {
    bool right = true;
    for (int call = 0; right && call < 40; ++call) {
      right = same(linear(x, a), expected) && same(linear(x, frozen), expected) &&
              same(matmul(frozen, x.select(0, 0)), expected.select(0, 0));
    }
    return right;
  });
}

BOOST_AUTO_TEST_CASE(a_thread_may_first_use_it_in_the_destructor_of_a_key) {
  const FrozenMatrix a = one_row(1000);
  const Tensor out = zeros({1});
  std::function<void()> job = [&] { matmul_out(out, a, strided_ones(1000)); };
  pthread_key_t key{};
  const auto run = [](void* data) { (*static_cast<std::function<void()>*>(data))(); };
  BOOST_REQUIRE(pthread_key_create(&key, run) == 0);
  release_scratch();
  for (int round = 0; round < 3; ++round)
    std::jthread([&] { pthread_setspecific(key, &job); }).join();
  pthread_key_delete(key);
  expect_values(out, {1000});
  BOOST_TEST(release_scratch() == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(request_threads, RestoreRuntime)

BOOST_AUTO_TEST_CASE(callers_in_any_mode_share_a_new_frozen_layer) {
  set_num_threads(3);
  const Tensor bias = request({400});
  for (const Shape& shape : {Shape{400}, Shape{2, 400}, Shape{9, 400}}) {
    const std::vector<float> input = request(shape).to_vector<float>();
    const auto expected = relu(linear(request(shape), weights(), bias)).to_vector<float>();
    const FrozenMatrix a = freeze(weights());
    expect_of_each_caller([&](std::size_t caller) {
      const ScopedMode scope(all_modes.at(caller % 3));
      for (int call = 0; call < 20; ++call) {
        std::vector<float> output(input.size());
        linear_out(borrow(output.data(), shape), borrow(input.data(), shape), a, bias,
                   Activation::relu);
        if (output != expected) return false;
      }
      return true;
    });
  }
}

BOOST_AUTO_TEST_CASE(callers_may_race_to_freeze_and_to_multiply_by_a_new_pattern) {
  const Tensor x = request({400});
  const Tensor expected = matmul(weights(), x);
  for (int round = 0; round < 4; ++round) {
    const CooTensor a = weights().requires_grad_();
    expect_of_each_caller([&](std::size_t caller) {
      const ScopedMode scope(all_modes.at(caller % 3));
      return same(caller % 2 == 0 ? matmul(freeze(a), x) : matmul(a, x), expected);
    });
  }
}

BOOST_AUTO_TEST_CASE(backward_passes_share_a_frozen_layer_with_inference) {
  constexpr int passes = 10;
  const Tensor x = request({2, 400}).requires_grad_();
  const Tensor bias = request({400}).requires_grad_();
  const Tensor expected = relu(linear(x, weights(), bias));
  const std::vector<Tensor> gradients = grad(sum(expected), {x, bias});
  // The first backward pass builds the transpose.
  const FrozenMatrix a = freeze(weights());
  expect_of_each_caller([&](std::size_t caller) {
    const ScopedMode scope(caller % 2 == 0 ? Mode::grad : Mode::inference);
    for (int pass = 0; pass < passes; ++pass) {
      const Tensor y = linear(x, a, bias, Activation::relu);
      if (caller % 2 == 0) sum(y).backward();
      if (!same(y, expected)) return false;
    }
    return true;
  });
  constexpr int total = passes * static_cast<int>(callers) / 2;
  expect_equal(x.grad().value(), gradients[0] * total);
  expect_equal(bias.grad().value(), gradients[1] * total);
}

BOOST_AUTO_TEST_CASE(backward_passes_share_a_factorization_with_inference) {
  constexpr int passes = 50;
  for (const Method method : {Method::cholesky, Method::lu}) {
    const CsrTensor a = csr({0, 2, 4}, {0, 1, 0, 1}, leaf({4, 2, 2, 5}), {2, 2});
    const Tensor b = leaf({8, 12});
    const Factorization factors = factorize(a, method);
    const Tensor expected = factorize(a, method).solve(b);
    const std::vector<Tensor> gradients = grad(sum(expected), {a.values(), b});
    expect_of_each_caller([&](std::size_t caller) {
      const Mode mode = all_modes.at(caller % 3);
      const ScopedMode scope(mode);
      for (int pass = 0; pass < passes; ++pass) {
        const Tensor x = factors.solve(b);
        if (mode == Mode::grad) sum(x).backward();
        if (!same(x, expected)) return false;
      }
      return true;
    });
    constexpr int total = passes * static_cast<int>(callers) / 3;
    expect_close(a.values().grad().value(), gradients[0] * total);
    expect_close(b.grad().value(), gradients[1] * total);
  }
}

BOOST_AUTO_TEST_CASE(callers_of_one_factorization_share_a_report_or_bring_their_own) {
  const auto shared = std::make_shared<SolveReport>();
  const Factorization factors =
      factorize(to_csr(tensor<float>({4, 1, 1, 3}, {2, 2})), {.report = shared});
  expect_of_each_caller([&](std::size_t caller) {
    // Only a solution of zero leaves no residual.
    const Tensor b = tensor<float>({1, 2}) * (caller % 2);
    const auto own = std::make_shared<SolveReport>();
    for (int turn = 0; turn < 50; ++turn) {
      sum(factors.solve(b.detach().requires_grad_())).backward();
      sum(factors.solve(b.detach().requires_grad_(), own)).backward();
    }
    return (own->forward.residual > 0) == (caller % 2 == 1) && own->adjoint;
  });
  BOOST_TEST(shared->adjoint.has_value());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
