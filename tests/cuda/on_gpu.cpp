// Points the suites at the first GPU, or skips them all.
#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <iostream>
#include <spgrad/spgrad.hpp>

#include "support/fixtures.hpp"

namespace spgrad::test {

struct OnGpu {
  static void setup() {
    constexpr int skipped = 77;
    try {
      empty({}, {.device = Device::cuda()});
    } catch (const DeviceError& error) {
      if (cuda_available()) throw;  // a GPU that is there and doesn't work is a failure
      std::cout << "skipped: " << error.what() << '\n';
      std::exit(skipped);
    }
    set_test_device(Device::cuda());
  }
};

BOOST_TEST_GLOBAL_FIXTURE(OnGpu);

}  // namespace spgrad::test
