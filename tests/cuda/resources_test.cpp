// What only the stand-in can see or arrange: waits, calls, memory and a second device.
#include <cuda_runtime_api.h>

#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <spgrad/spgrad.hpp>
#include <string>

#include "cuda/own_stream.hpp"
#include "cuda/stand_in/stand_in.hpp"
#include "src/cuda/sparse_call.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

using stand_in::Counters;
using stand_in::counters;

Tensor filled(const Shape& shape, double value = 1) {
  return full(shape, value, {DType::float64, Device::cuda()});
}

// example_csr's matrix, out of order and with (1, 1) stored twice.
CooTensor unsorted_coo(const Tensor& values) {
  return coo({1, 0, 1, 0}, {1, 2, 1, 0}, values, {2, 3});
}

// Once the queued frees have run.
Counters settled() {
  synchronize();
  return counters();
}

void expect_unchanged(const Counters& before, std::int64_t Counters::*counter,
                      Where where = Where()) {
  const std::int64_t now = counters().*counter;
  expect(now == before.*counter, text("it went from ", before.*counter, " to ", now), where);
}

void expect_all_returned(const Counters& before) {
  synchronize();
  expect_unchanged(before, &Counters::live_bytes);
  expect_unchanged(before, &Counters::live_descriptors);
}

void expect_warm_call_only_queues(const std::string& label, Call call) {
  subcase(label, [&] {
    call();
    const Counters before = counters();
    call();
    expect(counters().products > before.products, "no vendor routine ran");
    expect_unchanged(before, &Counters::synchronizations);
    expect_unchanged(before, &Counters::copies);
    expect_unchanged(before, &Counters::descriptors_created);
  });
}

// Whether `call` succeeds when only so many allocations do.
bool succeeds_with(std::int64_t allocations, Call call) {
  stand_in::set_memory_limits({.allocations = allocations});
  bool succeeded = true;
  try {
    call();
  } catch (const MemoryError& error) {
    expect_mentions(error.what(), {"out of memory"});
    succeeded = false;
  }
  stand_in::set_memory_limits({});
  expect(cudaGetLastError() == cudaSuccess, "the host program would find our error");
  return succeeded;
}

int current_device() {
  int device = -1;
  cudaGetDevice(&device);
  return device;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(resources)

BOOST_AUTO_TEST_CASE(a_warm_step_neither_waits_nor_copies_nor_describes) {
  const auto check = [](const std::string& label, const auto& a, const Shape& shape) {
    const Tensor x = filled(shape).requires_grad_();
    expect_warm_call_only_queues(text(label, ' ', a.shape(), " by ", shape),
                                 [&] { mean(relu(matmul(a, x))).backward(); });
  };
  for (const Shape& shape : {Shape{3}, Shape{3, 5}, Shape{4, 3, 5}, Shape{4, 3, 32}}) {
    check("CSR", example_csr(filled({3})).requires_grad_(), shape);
    check("CSR", example_csr(filled({4, 3})).requires_grad_(), shape);
    check("COO", unsorted_coo(filled({4})).requires_grad_(), shape);
    check("dense", filled({2, 3}).requires_grad_(), shape);
  }
}

BOOST_AUTO_TEST_CASE(a_guard_does_not_wait_and_sends_work_to_its_stream) {
  const OwnStream stream;
  const CsrTensor a = example_csr(filled({3}));
  const Tensor x = filled({3, 4});
  expect_warm_call_only_queues("under a guard", [&] {
    const CudaStream guard(stream.get());
    matmul(a, x);
  });

  const Counters before = settled();
  const CudaStream guard(stream.get());
  matmul(a, x);
  cudaStreamSynchronize(nullptr);
  expect(counters().live_bytes > before.live_bytes, "the result was freed on the default stream");
  cudaStreamSynchronize(stream.get());
  expect_unchanged(before, &Counters::live_bytes);
}

BOOST_AUTO_TEST_CASE(a_batch_is_one_vendor_call) {
  const auto expect_one_call = [](const std::string& label, Call call) {
    const std::int64_t before = counters().products;
    call();
    const std::int64_t calls = counters().products - before;
    expect(calls == 1, text(label, " took ", calls, " calls"));
  };
  const CsrTensor shared = example_csr(filled({3}));
  const CsrTensor batched = example_csr(filled({6, 7, 3}));
  for (const std::int64_t width : {1, 5, 32, 33}) {
    subcase(text("width ", width), [&] {
      const Tensor x = filled({6, 7, 3, width});
      expect_one_call("one matrix", [&] { matmul(shared, x); });
      expect_one_call("one matrix on the right", [&] { matmul(filled({6, width, 2}), shared); });
      expect_one_call("batched values", [&] { matmul(batched, x); });
      expect_one_call("batched values by one operand", [&] {
        matmul(batched, filled({3, width}));
      });
      expect_one_call("sddmm", [&] { sddmm(shared, filled({6, 7, 2, width}), x.transpose()); });
      expect_one_call("a dense product", [&] { matmul(filled({2, 3}), x); });
    });
  }
}

BOOST_AUTO_TEST_CASE(the_cache_is_bounded_and_goes_with_its_pattern) {
  constexpr std::int64_t max_calls = detail::cuda::DevicePattern::max_calls;
  constexpr std::int64_t descriptors_per_call = 3;
  const Counters before = settled();
  {
    const CsrTensor a = example_csr(filled({3}));
    const auto sweep = [&] {
      for (std::int64_t width = 1; width <= 10 * max_calls; ++width) matmul(a, filled({3, width}));
      return settled();
    };
    const Counters after_one_sweep = sweep();
    expect(after_one_sweep.live_descriptors - before.live_descriptors ==
               descriptors_per_call * max_calls,
           text(after_one_sweep.live_descriptors, " descriptors are alive"));
    sweep();
    expect_unchanged(after_one_sweep, &Counters::live_bytes);
  }
  expect_all_returned(before);
}

BOOST_AUTO_TEST_CASE(a_training_step_returns_all_its_memory) {
  const Counters before = settled();
  sum(matmul(unsorted_coo(filled({2, 4}).requires_grad_()), filled({3, 5}).requires_grad_()))
      .backward();
  expect_all_returned(before);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(out_of_device_memory)

BOOST_AUTO_TEST_CASE(it_is_an_error_that_names_the_op_and_the_device) {
  stand_in::set_memory_limits({.capacity = settled().live_bytes + 1000});
  expect_mentions(EXPECT_ERROR(MemoryError, "full", filled({1000})), {"cuda:0", "8000 bytes"});
  expect_values(filled({2}), {1, 1});
}

BOOST_AUTO_TEST_CASE(queued_frees_are_waited_for_before_giving_up) {
  stand_in::set_memory_limits({.capacity = settled().live_bytes + 1000});
  filled({100});
  expect_values(sum(filled({100}).slice(0, 0, 2)), {2});
}

// Each attempt starts cold, so that the allocations of the plans fail too.
BOOST_AUTO_TEST_CASE(at_any_allocation_of_a_product_it_changes_nothing) {
  const auto check = [](const Shape& values_shape, const Shape& x_shape) {
    const Tensor expected = matmul(unsorted_coo(filled(values_shape)), filled(x_shape));
    const Counters before = settled();
    for (std::int64_t allowed = 0;; ++allowed) {
      const CooTensor a = unsorted_coo(filled(values_shape));
      const Tensor x = filled(x_shape);
      const Tensor out = filled(expected.shape(), -1);
      if (succeeds_with(allowed, [&] { matmul_out(out, a, x); })) {
        expect(allowed > 0, "the product allocated nothing");
        break;
      }
      expect_equal(out, filled(expected.shape(), -1));
      expect(out.version() == 0U, "the output's version moved");
      expect_equal(a.values(), filled(values_shape));
      expect_equal(x, filled(x_shape));
      matmul_out(out, a, x);
      expect_equal(out, expected);
    }
    expect_all_returned(before);
  };
  for (const Shape& x : {Shape{3}, Shape{3, 4}, Shape{3, 5}, Shape{2, 3, 5}, Shape{2, 3, 32}}) {
    subcase(text("one matrix by ", x), [&] { check({4}, x); });
    subcase(text("batched values by ", x), [&] { check({2, 4}, x); });
  }
}

// These take several vendor calls, of which a later one may fail.
BOOST_AUTO_TEST_CASE(nor_does_it_leave_a_product_half_written) {
  const auto check = [](const Shape& values_shape, const Shape& x_shape, const Shape& shape) {
    const Tensor x = filled(x_shape);
    for (std::int64_t allowed = 0;; ++allowed) {
      const CsrTensor a = csr({0, 1}, {0}, filled(values_shape), {1, 1});
      const Tensor out = filled(shape, 0);
      const bool succeeded = succeeds_with(allowed, [&] { matmul_out(out, a, x); });
      subcase(text(shape, " with ", allowed, " allocations"),
              [&] { expect_values(mean(out), {succeeded ? 1.0 : 0.0}); });
      if (succeeded) break;
    }
  };
  check({2, 1, 1}, {3, 1, 5}, {2, 3, 1, 5});
  check({1}, {65'537, 1, 17}, {65'537, 1, 17});
  check({1}, {1, 1'048'563}, {1, 1'048'563});
}

BOOST_AUTO_TEST_CASE(at_any_allocation_of_backward_it_changes_no_gradient) {
  for (std::int64_t allowed = 0;; ++allowed) {
    const CooTensor a = unsorted_coo(filled({4})).requires_grad_();
    const Tensor x = filled({3, 1}).requires_grad_();
    const Tensor loss = sum(matmul(a, x));
    const bool succeeded = succeeds_with(allowed, [&] { loss.backward(); });
    if (!succeeded) {
      expect(!a.values().grad() && !x.grad(), text("a gradient is set after ", allowed));
      sum(matmul(a, x)).backward();
    }
    expect_grad(a.values(), {1, 1, 1, 1});
    expect_grad(x, {1, 2, 1});
    if (succeeded) break;
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(two_devices)

BOOST_AUTO_TEST_CASE(one_pattern_serves_both_and_the_current_device_stays) {
  const CooTensor on_cpu = unsorted_coo(tensor<double>({1, 3, 4, 2}));
  for (const int current : {1, 0}) {
    cudaSetDevice(current);
    for (const Device device : {Device::cuda(1), Device::cuda(0)}) {
      const CooTensor a = on_cpu.to(device).requires_grad_();
      const Tensor x = reals({1, 10, 100}).to(device).requires_grad_();
      const Tensor y = matmul(a, x);
      matmul(y, y).backward();
      expect(y.device() == device, text("the result is on ", y.device()));
      expect_values(y, {302, 50});
      expect_grad(x, {1208, 500, 1812});
      expect_grad(a.values(), {1000, 60400, 1000, 604});
    }
    expect(current_device() == current, "the current device changed");
  }
}

BOOST_AUTO_TEST_CASE(a_guard_is_for_its_own_device) {
  cudaSetDevice(1);
  const OwnStream stream;
  cudaSetDevice(0);
  const CudaStream guard(stream.get(), Device::cuda(1));
  const Tensor x = reals({1, 2}) * 2;
  expect_values(x.to(Device::cuda(1)) * 2, {4, 8});
  expect(current_device() == 0, "the current device changed");
}

BOOST_AUTO_TEST_CASE(they_do_not_mix_and_there_is_no_third) {
  const Tensor x = reals({1, 2, 3});
  expect_mentions(
      EXPECT_ERROR(DeviceError, "matmul", matmul(example_csr(x), x.to(Device::cuda(1)))),
      {"cuda:0", "cuda:1"});
  expect_mentions(EXPECT_ERROR(DeviceError, "to", x.to(Device::cuda(2))), {"cuda:2"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
