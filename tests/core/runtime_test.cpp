// Threads, the library's and the caller's, and the limit on memory.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <latch>
#include <numeric>
#include <spgrad/spgrad.hpp>
#include <thread>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

constexpr std::size_t callers = 6;

// Runs `job` on `callers` threads that start together, and collects the results.
Tensors race(const std::function<Tensor(std::size_t)>& job) {
  std::latch start(callers);
  std::vector<std::future<Tensor>> futures;
  futures.reserve(callers);
  for (std::size_t caller = 0; caller < callers; ++caller) {
    futures.push_back(std::async(std::launch::async, [&, caller] {
      start.arrive_and_wait();
      return job(caller);
    }));
  }
  Tensors results;
  results.reserve(callers);
  for (auto& future : futures) results.push_back(future.get());
  return results;
}

// n × n, unsorted, with duplicates, and with a row that holds an eighth of the entries.
// The pattern is a new one each time, with no plan built yet.
CooTensor lopsided_matrix(std::int64_t n, const Tensor& values) {
  Random random(3);
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> cols;
  for (std::int64_t i = 0; i < values.numel(); ++i) {
    rows.push_back(random.one_in(8) ? n / 3 : random.below(n));
    cols.push_back(random.below(n));
  }
  return coo(rows, cols, values, {n, n});
}

// The results of ops that sum, at sizes that are shared among threads.
Tensors heavy_work(const Tensor& values, const Tensor& x, const Tensor& places) {
  const CooTensor a = lopsided_matrix(x.shape()[1], values);
  const Tensor wide = x.select(0, 0);
  Tensors results{a.coalesce().values(),
                  sum(x),
                  sum(x, 0),
                  mean(x, 1),
                  sum(x, 2),
                  matmul(wide.transpose(), wide),
                  matmul(wide, wide.slice(0, 0, 200).transpose()),
                  sddmm(a, wide, wide.transpose()).values(),
                  index_put(wide.select(1, 0), {places}, values, true)};
  for (const Tensor& operand : {wide, wide.select(1, 0), x.slice(2, 0, 3)}) {
    const Tensor y = matmul(a, operand);
    results.push_back(y);
    for (const Tensor& gradient : grad(y, {values, operand}, y)) results.push_back(gradient);
  }
  return results;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(threads, RestoreRuntime)

BOOST_AUTO_TEST_CASE(the_thread_count_is_any_positive_number) {
  set_num_threads(37);
  EXPECT_ERROR(Error, "set_num_threads", set_num_threads(0));
  EXPECT_ERROR(Error, "set_num_threads", set_num_threads(-1));
  BOOST_TEST(num_threads() == 37);
}

BOOST_AUTO_TEST_CASE(the_thread_count_changes_no_bit) {
  for (const DType dtype : {DType::float32, DType::float64, DType::complex64}) {
    Random random(4);
    const Tensor values = random.tensor({120'000}, {dtype}).requires_grad_();
    const Tensor x = random.tensor({2, 2003, 37}, {dtype}).requires_grad_();
    const Tensor places = (randn({120'000}, 5) * 100).to(DType::int64);
    set_num_threads(1);
    const Tensors expected = heavy_work(values, x, places);
    for (const int count : {2, 7}) {
      set_num_threads(count);
      const Tensors actual = heavy_work(values, x, places);
      for (std::size_t i = 0; i < actual.size(); ++i) {
        subcase(text(dtype, ", ", count, " threads, result ", i),
                [&] { expect_equal(actual[i], expected[i]); });
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(callers_in_any_mode_may_race_to_use_a_new_pattern) {
  constexpr std::int64_t n = 500;
  Random random(6);
  const Tensor values = random.tensor({20'000}, {}).requires_grad_();
  const Tensor x = random.tensor({n, 16}, {});
  const auto work = [&](const CooTensor& a) {
    return matmul(a, x) + matmul(x.transpose(), a).transpose() + matmul(a.to_csr().transpose(), x);
  };
  const Tensor expected = work(lopsided_matrix(n, values));
  for (int round = 0; round < 10; ++round) {
    const CooTensor a = lopsided_matrix(n, values);
    const Tensors results = race([&](std::size_t caller) {
      const ScopedMode scope(all_modes.at(caller % 3));
      return work(a);
    });
    for (std::size_t caller = 0; caller < callers; ++caller) {
      const Mode mode = all_modes.at(caller % 3);
      expect_equal(results[caller], expected);
      BOOST_TEST(results[caller].requires_grad() == (mode == Mode::grad));
      BOOST_TEST(results[caller].is_inference() == (mode == Mode::inference));
    }
  }
}

BOOST_AUTO_TEST_CASE(concurrent_backward_passes_lose_no_gradient) {
  constexpr int passes = 300;
  const CsrTensor a = example_csr(leaf({2, 3, 5}));
  const Tensor x = leaf({1, 10, 100});
  race([&](std::size_t caller) {
    // Half the callers reach the leaves in the opposite order, which must not deadlock.
    for (int pass = 0; pass < passes; ++pass) {
      sum(caller % 2 == 0 ? matmul(a, x) : matmul(x, a.transpose())).backward();
    }
    return x;
  });
  constexpr double total = callers * passes;
  expect_grad(a.values(), {total, 100 * total, 10 * total});
  expect_grad(x, {2 * total, 5 * total, 3 * total});
}

BOOST_AUTO_TEST_CASE(backward_runs_on_the_thread_that_calls_it) {
  const Tensor x = leaf({1});
  std::thread::id ran_on;
  const auto record = [&] {
    return custom_op(
        "where", {x}, [&] { return x.clone(); },
        [&](Backward&) { ran_on = std::this_thread::get_id(); });
  };
  std::async(std::launch::async, record).get().backward();
  BOOST_TEST((ran_on == std::this_thread::get_id()));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(memory_limit, RestoreRuntime)

BOOST_AUTO_TEST_CASE(it_applies_to_each_allocation) {
  set_allocation_limit(4096);
  BOOST_TEST(allocation_limit() == 4096U);
  const Tensor a = ones({1024});
  const Tensor b = ones({1024});
  expect_values(sum(a + b), {2048});
  EXPECT_ERROR(MemoryError, "ones", ones({1025}));
  EXPECT_ERROR(MemoryError, "add", a.unsqueeze(1) + b);
  EXPECT_ERROR(MemoryError, "to", a.to(DType::float64));
  EXPECT_ERROR(MemoryError, "to_dense", coo({0}, {0}, ones({1}), {100, 100}).to_dense());
  EXPECT_ERROR(MemoryError, "matmul", matmul(coo({0}, {0}, ones({1}), {2, 1}), a.unsqueeze(0)));
}

BOOST_AUTO_TEST_CASE(views_and_meta_tensors_allocate_nothing) {
  set_allocation_limit(4096);
  const Tensor meta = zeros({1 << 20, 1 << 20}, {.device = Device::meta()});
  BOOST_TEST(matmul(meta, meta).numel() == 1LL << 40);
  BOOST_TEST(ones({1}).expand(meta.shape()).transpose().numel() == 1LL << 40);
}

BOOST_AUTO_TEST_CASE(by_default_it_refuses_more_than_the_machine_has) {
  EXPECT_ERROR(MemoryError, "zeros", zeros({1LL << 50}));
}

BOOST_AUTO_TEST_CASE(a_write_that_runs_out_changes_nothing) {
  Tensor x = randn({64, 64}, 1);
  const Tensor before = x.clone();
  {
    const RestoreRuntime restore;
    set_allocation_limit(4096);
    EXPECT_ERROR(MemoryError, "add_", x.add_(x.transpose()));  // the overlap needs a copy
  }
  expect_equal(x, before);
  BOOST_TEST((x.version() == 0U));
}

BOOST_AUTO_TEST_CASE(a_backward_pass_that_runs_out_changes_no_gradient) {
  const Tensor small = ones({1}).requires_grad_();
  const Tensor large = ones({4096}).requires_grad_();
  const Tensor loss = small + sum(large) + small;
  set_allocation_limit(4096);
  BOOST_CHECK_THROW(loss.backward(), MemoryError);
  BOOST_TEST((!small.grad() && !large.grad()));
}

BOOST_AUTO_TEST_CASE(a_plan_that_ran_out_is_built_on_the_next_try) {
  const Tensor values = ones({5000});
  const CooTensor a = lopsided_matrix(50, values);
  {
    const RestoreRuntime restore;
    set_allocation_limit(4096);
    EXPECT_ERROR(MemoryError, "to_csr", a.to_csr());
  }
  expect_equal(a.to_csr().to_dense(), lopsided_matrix(50, values).to_dense());
}

BOOST_AUTO_TEST_CASE(scratch_does_not_grow_with_the_thread_count) {
  constexpr std::int64_t size = 20'000;
  std::vector<std::int64_t> places(size);
  std::iota(places.begin(), places.end(), 0);
  const CooTensor identity = coo(places, places, ones({size}), {size, size});
  const Tensor x = randn({64, size}, 1);
  set_allocation_limit(16 << 20);
  set_num_threads(64);
  const Tensor y = linear(x, identity);
  BOOST_TEST(std::ranges::equal(y.data<float>(), x.data<float>()));
}

BOOST_AUTO_TEST_CASE(huge_shapes_without_data_cost_nothing) {
  set_allocation_limit(1 << 20);
  const Options meta{.device = Device::meta()};
  const Tensor many = empty({std::int64_t{1} << 33}, {DType::int64, Device::meta()});
  BOOST_TEST(index_put(empty({3}, meta), {many}, empty({}, meta), true).shape() == Shape{3});
  BOOST_TEST(to_coo(zeros({INT32_MAX, 0})).nnz() == 0);
  const Tensor repeated = tensor<std::int64_t>({0}).expand({std::int64_t{1} << 61});
  EXPECT_ERROR(MemoryError, "index_put", index_put(ones({3}), {repeated}, ones({})));
  EXPECT_ERROR(AutogradError, "backward", ones({1}).expand({std::int64_t{1} << 33}).backward());
}

BOOST_AUTO_TEST_CASE(a_product_with_few_of_many_columns_is_small) {
  set_allocation_limit(1 << 20);
  const CsrTensor a = csr({0, 2}, {0, 1}, reals({2, 3}), {1, 2});
  const CsrTensor b = csr({0, 2, 3}, {5, INT32_MAX - 1, 5}, reals({1, 10, 100}), {2, INT32_MAX});
  const CsrTensor c = matmul(a, b);
  expect_indices(c.col_indices(), {5, INT32_MAX - 1});
  expect_values(c.values(), {302, 20});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
