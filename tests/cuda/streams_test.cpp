// The caller's streams and threads. A GPU shows a missing order by luck, the stand-in always.
#include <boost/test/unit_test.hpp>
#include <future>
#include <latch>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "cuda/own_stream.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

// [[1, _, 1], [_, 1, _], [_, _, 1]]: each product adds the last element to the first.
CsrTensor shear() { return csr({0, 2, 3, 4}, {0, 2, 1, 2}, reals({1, 1, 1, 1}), {3, 3}); }

}  // namespace

BOOST_AUTO_TEST_SUITE(streams)

BOOST_AUTO_TEST_CASE(work_stays_in_order_across_a_guard) {
  const OwnStream stream;
  const CsrTensor a = shear();
  Tensor x = matmul(a, reals({0, 5, 1}));
  {
    const CudaStream guard(stream.get());
    x = matmul(a, x * 2);
  }
  expect_values(matmul(a, x), {6, 10, 2});
}

BOOST_AUTO_TEST_CASE(guards_nest) {
  const OwnStream outer;
  const OwnStream inner;
  const CsrTensor a = shear();
  Tensor x = reals({0, 5, 1});
  {
    const CudaStream first(outer.get());
    x = matmul(a, x);
    for (cudaStream_t stream : {inner.get(), outer.get(), cudaStream_t{}}) {
      const CudaStream second(stream);
      x = matmul(a, x);
    }
    x = matmul(a, x);
    expect_values(x, {5, 5, 1});
  }
  expect_values(matmul(a, x), {6, 5, 1});
}

BOOST_AUTO_TEST_CASE(operands_may_be_freed_after_their_guard_and_stream) {
  std::optional<CsrTensor> a;
  std::optional<Tensor> x;
  std::optional<Tensor> y;
  {
    const OwnStream stream;
    const CudaStream guard(stream.get());
    y = matmul(a.emplace(shear()), x.emplace(reals({0, 5, 1})));
  }
  a.reset();
  x.reset();
  const Tensor in_their_place = full({3}, -1, {DType::float64, Device::cuda()});
  expect_values(y.value(), {1, 5, 1});
  expect_values(in_their_place, {-1, -1, -1});
}

BOOST_AUTO_TEST_CASE(backward_may_run_on_another_stream_than_forward) {
  const OwnStream stream;
  const CsrTensor a = shear().requires_grad_();
  const Tensor x = leaf({2, 3, 5});
  const Tensor loss = sum(matmul(a, x));
  {
    const CudaStream guard(stream.get());
    loss.backward();
  }
  expect_grad(a.values(), {2, 5, 3, 5});
  expect_grad(x, {1, 1, 2});
}

BOOST_AUTO_TEST_CASE(only_a_gpu_that_is_there_has_streams) {
  EXPECT_ERROR(DeviceError, "CudaStream", CudaStream(nullptr, Device::cpu()));
  EXPECT_ERROR(DeviceError, "CudaStream", CudaStream(nullptr, Device::cuda(1000)));
  EXPECT_ERROR(DeviceError, "synchronize", synchronize(Device::cuda(1000)));
}

BOOST_AUTO_TEST_CASE(another_thread_may_evict_a_call_that_is_still_queued) {
  const CsrTensor a = shear();
  const OwnStream stream;
  const CudaStream guard(stream.get());
  const Tensor y = matmul(a, reals({0, 5, 1}));
  std::async(std::launch::async, [&] {
    for (int width = 2; width < 50; ++width) matmul(a, ones({3, width}, {a.dtype(), a.device()}));
  }).get();
  expect_values(y, {1, 5, 1});
}

// They race to build its plans, and with so many widths they evict each other's calls.
BOOST_AUTO_TEST_CASE(threads_share_a_matrix_on_their_own_streams_or_the_default) {
  constexpr int threads = 4;
  constexpr int widths = 12;
  const CooTensor a = coo({1, 0, 0, 1}, {1, 2, 0, 1}, reals({1, 3, 2, 4}), {2, 3});
  std::latch start(threads);
  const auto run = [&](bool on_own_stream) {
    start.arrive_and_wait();
    const OwnStream stream;
    const CudaStream guard(on_own_stream ? stream.get() : nullptr);
    const CooTensor mine = a.with_values(a.values().clone()).requires_grad_();
    Tensor total = reals({0, 0, 0});
    for (int width = 1; width <= widths; ++width) {
      const Tensor x = ones({3, width}, {DType::float64, Device::cuda()}).requires_grad_();
      sum(matmul(mine, x)).backward();
      total = total + sum(x.grad().value(), 1);
    }
    return std::vector{total.to(Device::cpu()), mine.values().grad().value().to(Device::cpu())};
  };

  std::vector<std::future<std::vector<Tensor>>> results(threads);
  for (int i = 0; i < threads; ++i) results[i] = std::async(std::launch::async, run, i % 2 == 0);
  for (auto& result : results) {
    constexpr double n = widths * (widths + 1) / 2.0;
    const std::vector<Tensor> gradients = result.get();
    expect_values(gradients[0], {2 * n, 5 * n, 3 * n});
    expect_values(gradients[1], {n, n, n, n});
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
