// The handle of either layout.
#include <boost/test/unit_test.hpp>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {

BOOST_AUTO_TEST_SUITE(any_sparse)

BOOST_AUTO_TEST_CASE(it_shares_the_tensor_that_it_holds) {
  const CsrTensor a = example_csr(reals({2, 3, 5}));
  const AnySparse any = a;
  BOOST_TEST((any.layout() == SparseLayout::csr));
  BOOST_TEST(any.as_csr().row_offsets().data() == a.row_offsets().data());
  BOOST_TEST(text(any) == text(a));
  any.values().mul_(2);
  expect_values(a.values(), {4, 6, 10});

  const AnySparse other = any.to_coo();
  BOOST_TEST((other.transpose().layout() == SparseLayout::coo));
  BOOST_TEST(other.as_coo().row_indices()[2] == 1);
  BOOST_CHECK_THROW(any.as_coo(), Error);
  BOOST_CHECK_THROW(other.as_csr(), Error);
}

BOOST_AUTO_TEST_CASE(products_and_solves_take_either_layout) {
  const CooTensor listed = coo({1, 0, 1}, {1, 0, 1}, reals({1, 2, 3}), {2, 2});
  for (AnySparse a : std::vector<AnySparse>{listed.to_csr(), listed.clone()}) {
    const Tensor x = reals({2, 8});
    expect_values(matmul(freeze(a), x), {4, 32});
    expect_close(solve(a, x), reals({1, 2}));
    sum(matmul(a.requires_grad_(), x)).backward();
    expect_close(sum(*a.values().grad() * a.values()), sum(reals({4, 32})));
  }
}

BOOST_AUTO_TEST_CASE(mixed_layouts_give_a_valid_tensor_of_the_first) {
  const AnySparse a = diag(reals({1, 2}));
  const AnySparse b = coo({1, 0, 1}, {0, 1, 0}, reals({3, 4, 5}), {2, 2});
  expect_values((a + b).as_csr().values(), {1, 4, 8, 2});
  expect_values((b - a).as_coo().values(), {-1, 4, 8, -2});
  expect_values(matmul(a, b).as_csr().values(), {4, 16});
  expect_values(block_diag({a, b}).as_csr().values(), {1, 2, 4, 8});
  expect_values(block_diag({b, a}).as_coo().values(), {3, 4, 5, 1, 2});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
