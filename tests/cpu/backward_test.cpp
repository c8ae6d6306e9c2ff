// Transposed products that read their values in place, and both gradients in one pass.
#include "tests/cpu/targets_and_operands.hpp"
// Highway's targets come first.
#include <boost/test/unit_test.hpp>

#include "src/cpu/simd/sparse_kernels.hpp"

namespace spgrad::test {
namespace {

bool ran_fused() { return last_product_strategy().ends_with("fused backward"); }

// Returns whether taking both gradients at once was fused. Each alone never is.
bool check_same_bits(const CsrTensor& pattern, std::int64_t n, DType dtype) {
  Random random(n);
  const Tensor values = random.tensor({pattern.nnz()}, {dtype}).requires_grad_();
  const Tensor x = random.tensor({pattern.shape()[1], n}, {dtype}).requires_grad_();
  const Tensor g = random.tensor({pattern.shape()[0], n}, {dtype});
  const CsrTensor a = pattern.to(dtype).with_values(values);
  const Tensors both = grad(matmul(a, x), {values, x}, g);
  const bool fused = ran_fused();
  subcase(text(pattern.shape(), " ", dtype, " by ", n), [&] {
    expect_equal(both[0], grad(matmul(a, x.detach()), {values}, g)[0]);
    expect_equal(both[1], grad(matmul(a.with_values(values.detach()), x), {x}, g)[0]);
    expect(!ran_fused(), "one gradient alone was fused");
  });
  return fused;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(spmm_backward)

BOOST_AUTO_TEST_CASE(both_gradients_match_the_reference) {
  const RestoreRuntime restore;
  set_num_threads(3);
  Operands<float> make;
  for (const CsrTensor& a : {make.matrix(150, 70), make.mesh(250), make.layer(300, 900, 1)}) {
    for (const std::int64_t n : {1, 5, 16, 32, 64, 100, 128, 144, 272}) {
      const Tensor x = make.dense({a.shape()[1], n}).clone().requires_grad_();
      const Tensor values = a.values().clone().requires_grad_();
      const Tensor g = make.dense({a.shape()[0], n});
      for (const int input : {0, 1}) {
        expect_like_reference(text(a.shape(), " by ", n, ", input ", input), [&] {
          return grad(matmul(a.with_values(values), x), {values, x}, g)[input];
        });
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(fusing_changes_no_bit) {
  const RestoreRuntime restore;
  set_num_threads(3);
  Operands<float> make;
  const CsrTensor graph = make.layer(300, 900, 1);
  const CsrTensor layer = make.layer(120, 200, 10);
  // Its g is beyond the cache, so narrow products are fused too.
  const CsrTensor tall =
      make.where(110'000, 60, [](auto r, auto c) { return (r * r / 7 + r) % 61 == c; });
  const CsrTensor hub =
      make.where(2100, 40, [](auto r, auto c) { return c == 3 || (r + c) % 19 == 0; });
  on_every_target([&] {
    const bool can_fuse = detail::cpu::sparse_kernels<float>().backward != nullptr;
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const std::int64_t n : {64, 80, 144}) {
        BOOST_TEST(check_same_bits(graph, n, dtype) == can_fuse);
        check_same_bits(layer, n, dtype);
      }
      check_same_bits(tall, dtype == DType::float32 ? 32 : 16, dtype);
      BOOST_TEST(!check_same_bits(graph, 65, dtype));
      BOOST_TEST(!check_same_bits(hub, 64, dtype));
    }
  });
}

// The narrow ones fetch their values in the kernel.
template <class T>
void check_transposed_widths() {
  Operands<T> make;
  const CsrTensor layer = make.layer(120, 70, 2);
  // The rows of its transpose are erratic, so they are taken by length.
  const CsrTensor graph =
      make.where(40, 5000, [](auto r, auto c) { return (r * 7 + c * c / 3) % 40 < c % 2 * 3; });
  for (const CsrTensor& a : {layer, graph}) {
    for (std::int64_t n = 1; n <= 34; ++n) {
      const Tensor x = make.dense({a.shape()[1], n}).clone().requires_grad_();
      const Tensor g = make.dense({a.shape()[0], n});
      expect_like_reference(text(a.shape(), " by ", n),
                            [&] { return grad(matmul(a, x), {x}, g)[0]; });
    }
  }
}

BOOST_AUTO_TEST_CASE(transposed_products_match_the_reference) {
  check_transposed_widths<float>();
  check_transposed_widths<double>();
}

BOOST_AUTO_TEST_CASE(transposed_batches_match_the_reference) {
  Operands<double> make;
  const CsrTensor a = make.matrix(150, 70);
  const CsrTensor heads = make.matrix(150, 70, {3});
  for (const std::int64_t n : {1, 6, 40}) {
    const Tensor x = make.dense({3, n, 150});
    expect_like_reference(text("one matrix, ", n), [&] { return matmul(x, a); });
    expect_like_reference(text("one for each item, ", n), [&] { return matmul(x, heads); });
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
