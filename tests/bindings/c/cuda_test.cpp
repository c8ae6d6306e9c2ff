// The C API on a GPU, and on the stand-in for one.
#include <boost/test/unit_test.hpp>
#include <spgrad/dlpack.hpp>

#include "calls.hpp"
#include "cuda/own_stream.hpp"

namespace spgrad::test {

BOOST_AUTO_TEST_SUITE(c_api)

BOOST_AUTO_TEST_CASE(a_moved_matrix_runs_on_the_callers_stream) {
  const Matrix on_host(example_csr(reals({1, -2, 3})).to(Device::cpu()));
  const Arg x(reals({1, 2, 3}));
  const Arg y = sevens({2});
  const Arg grad_values = sevens({3});
  expect_status(spgrad_matmul(on_host, x, y), SPGRAD_DEVICE_ERROR, "cuda:0");

  const OwnStream stream;
  expect_ok(spgrad_set_cuda_stream(1, stream.get()));
  MatrixHandle moved;
  MatrixHandle frozen;
  expect_ok(spgrad_matrix_to_device(on_host, 1, moved.out()));
  expect_ok(spgrad_matrix_freeze(moved, frozen.out()));
  expect_ok(spgrad_linear(x, frozen, nullptr, SPGRAD_ACTIVATION_RELU, y));
  expect_ok(spgrad_matmul_backward(moved, x, y, nullptr, grad_values));
  expect_ok(spgrad_synchronize(1));
  expect_ok(spgrad_set_cuda_stream(1, nullptr));

  BOOST_TEST(spgrad_cuda_available() == 1);
  BOOST_TEST(info_of(frozen).device == 1);
  expect_values(y.tensor, {0, 6});
  expect_values(grad_values.tensor, {0, 0, 12});
}

BOOST_AUTO_TEST_CASE(device_memory_crosses_dlpack) {
  TensorHandle copy;
  DLManagedTensor* managed = nullptr;
  expect_ok(
      spgrad_tensor_copy(Arg(tensor<double>({1, 2, 3, 4}, {2, 2}).transpose()), 1, copy.out()));
  BOOST_TEST_REQUIRE(spgrad_tensor_to_dlpack(copy, &managed) == SPGRAD_OK);
  BOOST_TEST(managed->dl_tensor.device.device_type == kDLCUDA);
  BOOST_TEST(managed->dl_tensor.data == view_of(copy).data);
  const Tensor back = from_dlpack(managed);
  BOOST_TEST(back.device() == Device::cuda());
  BOOST_TEST(back.is_contiguous());
  expect_values(back, {1, 3, 2, 4});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
