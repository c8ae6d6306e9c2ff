// Saving from the device under test.
#include <boost/test/unit_test.hpp>
#include <spgrad/spgrad.hpp>

#include "scratch_folder.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace spgrad;
using namespace spgrad::test;

BOOST_FIXTURE_TEST_SUITE(saving_from_devices, io_test::ScratchFolder)

BOOST_AUTO_TEST_CASE(a_strided_tensor) {
  for (const char* name : {"a.npy", "a.mtx"}) {
    save(folder() / name, leaf({1, 2, 3, 4, 5, 6}, {2, 3}).transpose());
    expect_tensor(load_dense(folder() / name), {3, 2}, {1, 4, 2, 5, 3, 6});
  }
}

BOOST_AUTO_TEST_CASE(a_sparse_matrix) {
  for (const char* name : {"a.npz", "a.mtx.gz"}) {
    save(folder() / name, example_csr(leaf({5, 6, 7})));
    expect_tensor(load_dense(folder() / name), {2, 3}, {5, 0, 6, 0, 7, 0});
  }
}

BOOST_AUTO_TEST_SUITE_END()
