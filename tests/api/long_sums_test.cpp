// Sums of very many terms neither stall nor drift, in any op.
#include <boost/test/unit_test.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

Options on_device(DType dtype) { return {dtype, test_device()}; }

}  // namespace

BOOST_AUTO_TEST_SUITE(long_sums)

BOOST_AUTO_TEST_CASE(a_million_tenths_in_single_precision) {
  constexpr Index n = 1'000'000;
  const std::vector<std::int32_t> same(n, 0);
  for (const DType dtype : {DType::float32, DType::complex64}) {
    const Options options = on_device(dtype);
    const auto expect_total = [&](const Tensor& total, Where where = Where()) {
      expect_near(total, full(total.shape(), n / 10), 1e-4, where);
    };
    const Tensor tenths = full({n}, 0.1, options);
    const CooTensor duplicates = coo(same, same, tenths, {1, 1});
    expect_total(duplicates.coalesce().values());
    expect_total(duplicates.to_dense());
    expect_total(matmul(duplicates, ones({1}, options)));
    expect_total(index_put(zeros({1}, options), {tensor(same)}, tenths, true));
    // The vendor's products add in an order of their own.
    if (test_device() != Device::cpu()) continue;

    const CsrTensor row = to_csr(tenths.unsqueeze(0));
    expect_total(matmul(row, ones({n}, options)));
    expect_total(matmul(row, ones({2, n, 3}, options)));
    expect_total(matmul(freeze(row), ones({n}, options)));
    expect_total(matmul(ones({n}, options), row.transpose()));
    expect_total(matmul(row, to_csr(ones({n, 1}, options))).values());
    expect_total(matmul(tenths, ones({n, 2}, options)));
    expect_total(
        sddmm(sparse_eye(1, options), tenths.unsqueeze(0), ones({n, 1}, options)).values());
  }
}

BOOST_AUTO_TEST_CASE(many_half_precision_gradients_in_one_pass) {
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    const Tensor w = ones({8}, on_device(dtype)).requires_grad_();
    Tensors uses;
    for (int i = 0; i < 1024; ++i) {
      uses.insert(uses.end(), {w, w.slice(0, 0, 1), w.slice(0, 0, 1), index_select(w, 0, {0})});
    }
    sum(cat(uses, 0)).backward();
    expect_grad(w, {4096, 1024, 1024, 1024, 1024, 1024, 1024, 1024});
  }
}

BOOST_AUTO_TEST_CASE(many_half_precision_gradients_in_as_many_passes) {
  const Tensor w = ones({2}, on_device(DType::bfloat16)).requires_grad_();
  for (int pass = 0; pass < 1025; ++pass) sum(w).backward();
  expect_grad(w, {1024, 1024});
  // What rounding had hidden goes with the value that the caller overwrites.
  w.grad().value().slice(0, 0, 1).fill_(0);
  for (int pass = 0; pass < 7; ++pass) sum(w).backward();
  expect_grad(w, {7, 1032});
}

BOOST_AUTO_TEST_CASE(small_steps_add_up_in_a_half_precision_parameter) {
  const auto train = [](DType dtype, bool adam) {
    const Tensor w = ones({1}, on_device(dtype)).requires_grad_();
    Optimizer optimizer = adam ? Optimizer(Adam({w})) : Optimizer(Sgd({w}, {.lr = 1e-4}));
    for (int step = 0; step < 500; ++step) {
      optimizer.zero_grad();
      sum(w * w).backward();
      optimizer.step();
    }
    return w.detach();
  };
  for (const bool adam : {true, false}) {
    expect_near(train(DType::bfloat16, adam), train(DType::float32, adam), 0x1p-8);
    expect_near(train(DType::float16, adam), train(DType::float32, adam), 0x1p-10);
  }
}

BOOST_AUTO_TEST_CASE(a_write_to_a_half_precision_parameter_reaches_the_optimiser) {
  const Tensor w = full({2}, 256, on_device(DType::bfloat16)).requires_grad_();
  Sgd sgd({w}, {.lr = 0.375});
  sum(w).backward();
  sgd.step();
  expect_values(w, {256, 256});
  w.detach().slice(0, 0, 1).fill_(1);
  sgd.step();
  expect_values(w, {0.625, 255});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
