// The real library where there is no GPU, whether or not it was built with CUDA.
#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <spgrad/spgrad.hpp>
#include <string>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {

// CUDA reads this once, which is why these tests have an executable to themselves.
struct HideGpus {
  static void setup() { setenv("CUDA_VISIBLE_DEVICES", "", 1); }
};

BOOST_TEST_GLOBAL_FIXTURE(HideGpus);

BOOST_AUTO_TEST_SUITE(without_a_gpu)

BOOST_AUTO_TEST_CASE(cuda_is_not_available) { expect(!cuda_available(), "CUDA is available"); }

BOOST_AUTO_TEST_CASE(every_way_to_the_device_says_why_it_fails) {
  const Tensor x = reals({2, 3, 5});
  for (const std::string& message : {
           EXPECT_ERROR(DeviceError, "to", x.to(Device::cuda())),
           EXPECT_ERROR(DeviceError, "to", example_csr(x).to(Device::cuda())),
           EXPECT_ERROR(DeviceError, "zeros", zeros({1}, {.device = Device::cuda()})),
           EXPECT_ERROR(DeviceError, "CudaStream", CudaStream(nullptr)),
           EXPECT_ERROR(DeviceError, "synchronize", synchronize()),
       }) {
    expect_mentions(message, {"no GPU can be used", "use the cpu device",
                              SPGRAD_WITH_CUDA ? "CUDA reports" : "built without CUDA"});
  }
  expect_values(matmul(example_csr(x), x), {19, 15});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
