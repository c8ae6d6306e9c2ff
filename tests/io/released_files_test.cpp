// What a release has saved opens whole in every later one.
#include "released_files.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <filesystem>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <string>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/states.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using namespace spgrad::test;

// Calls `check(path, dtype, asked)` on each file of a layout. Only text needs to be told its dtype.
template <class Check>
void for_each_released(const std::string& layout, const std::string& binary, const Check& check) {
  const auto folder = std::filesystem::path(SPGRAD_IO_TESTS) / "saved_by_0.1.0";
  for (const DType dtype : all_dtypes) {
    for (const std::string& extension : {std::string(".mtx"), std::string(".mtx.gz"), binary}) {
      if (extension == binary && dtype == DType::bfloat16) continue;
      const std::string file = text(layout, '_', name(dtype), extension);
      const auto asked = extension == binary ? std::nullopt : std::optional(dtype);
      subcase(file, [&] { check(folder / file, dtype, asked); });
    }
  }
}

template <class S>
void expect_same_matrix(const S& actual, const S& expected) {
  BOOST_TEST(actual.shape() == expected.shape());
  BOOST_CHECK(std::ranges::equal(actual.col_indices(), expected.col_indices()));
  expect_equal(actual.values(), expected.values());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(released_files)

BOOST_AUTO_TEST_CASE(dense_tensors_open_whole) {
  for_each_released("dense", ".npy", [](const auto& path, DType dtype, auto asked) {
    expect_equal(load_dense(path, asked), released_dense(dtype));
  });
}

BOOST_AUTO_TEST_CASE(csr_matrices_open_whole) {
  for_each_released("csr", ".npz", [](const auto& path, DType dtype, auto asked) {
    const CsrTensor loaded = load_csr(path, asked), saved = released_csr(dtype);
    expect_same_matrix(loaded, saved);
    BOOST_CHECK(std::ranges::equal(loaded.row_offsets(), saved.row_offsets()));
  });
}

BOOST_AUTO_TEST_CASE(coo_matrices_open_whole) {
  for_each_released("coo", ".npz", [](const auto& path, DType dtype, auto asked) {
    const CooTensor loaded = load_coo(path, asked), saved = released_coo(dtype);
    expect_same_matrix(loaded, saved);
    BOOST_CHECK(std::ranges::equal(loaded.row_indices(), saved.row_indices()));
  });
}

BOOST_AUTO_TEST_CASE(states_open_whole) {
  const auto folder = std::filesystem::path(SPGRAD_IO_TESTS) / "saved_by_0.2.0";
  expect_same_state(load_state(folder / "state.safetensors"), released_state());

  const Tensor x = full({2}, 256, {DType::bfloat16}).requires_grad_();
  AdamW resumed({x});
  resumed.load_state(load_state(folder / "adamw.safetensors"));
  released_step(resumed, x);
  const StateDict state = resumed.state();
  expect_values(std::get<Tensor>(state.at("optimizer.0.first_moment")), {1.5, -3});
  expect_values(std::get<Tensor>(state.at("optimizer.0.master_copy")), {255.5, 256.5});
}

BOOST_AUTO_TEST_SUITE_END()
