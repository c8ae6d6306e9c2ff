// Saving from the device under test.
#include <boost/test/unit_test.hpp>
#include <spgrad/spgrad.hpp>

#include "scratch_folder.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/states.hpp"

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

BOOST_AUTO_TEST_CASE(a_state_with_any_strides) {
  Restrider restrider;
  StateDict state{{"leaf", example_coo(leaf({5, 6, 7}))},
                  {"on the host", ones({2})},
                  {"expanded", reals({1, 2}).expand({3, 2})}};
  for (const Strides strides : all_strides) {
    const Tensor x =
        restrider.copy(Random(1).tensor({2, 3}, {DType::complex64, test_device()}), strides);
    state.emplace(text("dense ", strides), x);
    state.emplace(text("batch ", strides), example_csr(x));
  }
  save_state(folder() / "state", state);
  const StateDict loaded = load_state(folder() / "state");
  expect_same_state(loaded, state);
  const auto& matrix = std::get<CooTensor>(loaded.at("leaf"));
  BOOST_TEST(matrix.device() == Device::cpu());
  BOOST_TEST(!matrix.requires_grad());
}

BOOST_AUTO_TEST_SUITE_END()
