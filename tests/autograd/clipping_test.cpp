#include <boost/test/unit_test.hpp>
#include <cmath>
#include <complex>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

Tensor with_gradient(const Tensor& gradient) {
  const Tensor x = zeros_like(gradient).requires_grad_();
  x.clone().backward(gradient);
  return x;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(clipping)

BOOST_AUTO_TEST_CASE(the_gradients_are_scaled_together) {
  for (const Mode mode : all_modes) {
    const Tensor a = with_gradient(reals({3, 4}));
    const Tensor b = with_gradient(reals({-12}, {}));
    const Tensor held = *a.grad();
    const ScopedMode scope(mode);
    BOOST_TEST(clip_grad_norm_({a, b}, 6.5) == 13);
    expect_grad(a, {1.5, 2});
    expect_grad(b, {-6});
    expect_values(held, {1.5, 2});
    BOOST_TEST(*held.version() == 1U);
    BOOST_TEST(clip_grad_norm_({a, b}, 0) == 6.5);
    expect_grad(a, {0, 0});
  }
}

BOOST_AUTO_TEST_CASE(gradients_within_the_limit_are_not_written) {
  const Tensor a = with_gradient(reals({3, 4}));
  for (const double limit : {5.0, 6.0, inf}) BOOST_TEST(clip_grad_norm_({a}, limit) == 5);
  BOOST_TEST(*a.grad()->version() == 0U);
  BOOST_TEST(clip_grad_norm_({with_gradient(reals({0, 0}))}, 0) == 0);
}

BOOST_AUTO_TEST_CASE(dtypes_and_devices_may_differ) {
  const Tensor half = with_gradient(reals({1}).to(DType::bfloat16));
  const Tensor on_host = with_gradient(tensor<float>({2, -2}));
  const Tensor complex = with_gradient(tensor<std::complex<double>>({{0, 4}}).to(test_device()));
  BOOST_TEST(clip_grad_norm_({half, on_host, complex}, 2.5) == 5,
             boost::test_tools::tolerance(1e-7));
  expect_grad(half, {0.5});
  expect_close(*on_host.grad(), reals({1, -1}));
  expect_close(imag(*complex.grad()).to(DType::float32), reals({2}));
}

BOOST_AUTO_TEST_CASE(each_gradient_counts_once) {
  const Tensor a = leaf({1, 1});
  const Tensor b = leaf({1, 1});
  (a + b).backward(reals({1, 1}));  // which hands one tensor to both
  BOOST_TEST(clip_grad_norm_({a, leaf({7}), b, a, reals({7}), with_gradient(reals({}))}, 1) == 2,
             boost::test_tools::tolerance(1e-15));
  expect_close(*a.grad(), reals({0.5, 0.5}));
  expect_close(*b.grad(), reals({0.5, 0.5}));
  BOOST_TEST(clip_grad_norm_({}, 1) == 0);
}

BOOST_AUTO_TEST_CASE(nothing_overflows_or_underflows) {
  struct Case {
    DType dtype;
    double element, limit;
  };
  for (const Case& c :
       {Case{DType::float16, 0x1p15, 1}, Case{DType::bfloat16, 0x1p127, 1},
        Case{DType::float32, 0x1p127, 0x1p-40}, Case{DType::float32, 0x1p-100, 0x1p-110},
        Case{DType::float64, 0x1p1000, 0x1p-500}, Case{DType::float64, 0x1p1023, 1},
        Case{DType::float64, 0x1p-1000, 0x1p-1010}}) {
    subcase(text(c.dtype, ' ', c.element), [&] {
      const Tensor x = with_gradient(full({16}, c.element, {c.dtype, test_device()}));
      BOOST_TEST(clip_grad_norm_({x}, c.limit) == 4 * c.element);
      expect_close(*x.grad(), full({16}, c.limit / 4, float64()));
    });
  }
}

BOOST_AUTO_TEST_CASE(a_gradient_that_is_not_finite_changes_nothing) {
  const Tensor fine = with_gradient(reals({3, 4}));
  const Tensor infinite = with_gradient(reals({1, -inf}));
  BOOST_TEST(clip_grad_norm_({fine, infinite}, 1) == inf);
  BOOST_TEST(std::isnan(clip_grad_norm_({fine, infinite, with_gradient(reals({nan}))}, 1)));
  expect_grad(fine, {3, 4});
  expect_grad(infinite, {1, -inf});
}

BOOST_AUTO_TEST_CASE(a_bad_limit_is_refused) {
  EXPECT_ERROR(Error, "clip_grad_norm_", clip_grad_norm_({}, -1));
  EXPECT_ERROR(Error, "clip_grad_norm_", clip_grad_norm_({}, nan));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
