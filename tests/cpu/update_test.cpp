// The vectorised step of an optimiser gives the reference's bits, on any number of threads.
#include <boost/test/unit_test.hpp>

#include "tests/cpu/targets_and_operands.hpp"

namespace spgrad::test {
namespace {

// Three steps, with a write to the parameter before the last.
template <class Kind, class KindOptions>
void check_updates(const KindOptions& options, const Tensor& start, Strides strides) {
  const Tensor gradient = Random(2).tensor(start.shape(), {start.dtype()});
  expect_like_reference(text(start.dtype(), start.shape(), strides), [&] {
    Restrider restrider;
    const Tensor x = restrider.copy(start, strides).requires_grad_();
    Kind optimizer({x}, options);
    x.clone().backward(gradient);
    optimizer.step();
    x.grad()->mul_(-0.7);
    optimizer.step();
    x.detach().slice(1, 0, INT64_MAX, 3).fill_(0.3);
    optimizer.step();
    return x.detach().clone();
  });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(optimizer_kernels)

BOOST_AUTO_TEST_CASE(every_rule_dtype_and_stride) {
  for (const DType dtype : all_dtypes) {
    if (is_integer(dtype)) continue;
    for (const Shape& shape : {Shape{1, 1}, Shape{1, 15}, Shape{2, 16}, Shape{7, 157}}) {
      const Tensor start = Random(1).tensor(shape, {dtype});
      for (const Strides strides : all_strides) {
        check_updates<Sgd>(SgdOptions{.lr = 0.003}, start, strides);
        check_updates<Sgd>(SgdOptions{.weight_decay = 0.1, .momentum = 0.9}, start, strides);
        check_updates<Adam>(AdamOptions{.lr = 0.003, .weight_decay = 0.1}, start, strides);
        check_updates<AdamW>(AdamOptions{.lr = 0.3, .weight_decay = 0.1}, start, strides);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(shared_among_threads) {
  const RestoreRuntime restore;
  set_num_threads(3);
  for (const DType dtype : {DType::bfloat16, DType::complex64}) {
    const Tensor start = Random(1).tensor({131, 307}, {dtype});
    for (const Strides strides : {Strides::contiguous, Strides::transposed}) {
      check_updates<Adam>(AdamOptions{.lr = 0.003}, start, strides);
    }
  }
}

BOOST_AUTO_TEST_CASE(elements_that_are_not_finite_stay_apart) {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32}) {
    const Tensor start = tensor<double>({inf, 1, nan, -inf, 0}).to(dtype).expand({8, 5}).clone();
    check_updates<Sgd>(SgdOptions{.momentum = 0.9}, start, Strides::contiguous);
    check_updates<Adam>(AdamOptions{.weight_decay = 0.1}, start, Strides::contiguous);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
