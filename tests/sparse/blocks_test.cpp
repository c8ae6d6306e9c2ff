// Matrices that are cut out of others, or put together: submatrix, kron, bmat and hermitian.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <numeric>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <type_traits>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/random_matrices.hpp"

namespace spgrad::test {
namespace {

constexpr Index largest_extent = INT32_MAX;

void expect_entries(const AnySparse& a, const Shape& shape, const std::vector<Index>& rows,
                    const std::vector<Index>& cols, const std::vector<Complex>& values,
                    Where where = Where()) {
  expect(a.shape() == shape, text("the shape is ", a.shape()), where);
  const CooTensor listed = a.to_coo();
  expect_indices(listed.row_indices(), rows, where);
  expect_indices(listed.col_indices(), cols, where);
  expect_values(listed.values(), values, where);
}

CsrTensor without_entries(Index rows, Index cols) {
  return coo({}, {}, reals({}), {rows, cols}).to_csr();
}

// Against the nonzeros of the dense submatrix, in their order. All of a's values are positive.
void check_submatrix(const CsrTensor& a, const std::vector<Index>& rows,
                     const std::vector<Index>& cols) {
  const CooTensor expected =
      to_coo(index_select(index_select(a.to_dense(), 0, rows), 1, cols).detach());
  const CooTensor actual = submatrix(a, rows, cols).to_coo();
  BOOST_TEST(actual.shape() == expected.shape());
  BOOST_TEST(std::ranges::equal(actual.row_indices(), expected.row_indices()));
  BOOST_TEST(std::ranges::equal(actual.col_indices(), expected.col_indices()));
  expect_equal(actual.values(), expected.values());
}

std::vector<Index> drawn_indices(Random& random, Index extent, Index count) {
  std::vector<Index> indices(count);
  for (Index& index : indices) index = random.below(extent);
  return indices;
}

std::vector<Index> without_repeats(const std::vector<Index>& indices, Index extent) {
  std::vector<bool> seen(extent);
  std::vector<Index> distinct;
  for (const Index index : indices) {
    if (!seen[index]) distinct.push_back(index);
    seen[index] = true;
  }
  return distinct;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(sparse_blocks)

// ---- submatrix. The example is [[1, _, 2], [_, 3, _]].

BOOST_AUTO_TEST_CASE(submatrix_takes_indices_in_any_order_and_with_repeats) {
  const Tensor values = leaf({1, 2, 3});
  const CsrTensor part = submatrix(example_csr(values), {1, 0, -2}, {2, 1, 0, -1});
  expect_entries(part, {3, 4}, {0, 1, 1, 1, 2, 2, 2}, {1, 0, 2, 3, 0, 2, 3}, {3, 2, 1, 2, 2, 1, 2});
  expect_values(grad(sum(part), {values})[0], {2, 4, 1});
  expect_entries(submatrix(example_coo(values), {}, {0}), {0, 1}, {}, {}, {});
  expect_entries(submatrix(example_coo(values), {0}, {}), {1, 0}, {}, {}, {});
}

BOOST_AUTO_TEST_CASE(submatrix_sorts_rows_of_every_length) {
  Random random(1);
  for (const Index per_row : {3, 40, 300}) {
    const CsrTensor a = build<CsrTensor>(scattered(random, 60, 700, 60 * per_row),
                                         abs(random.tensor({60 * per_row}, float64())));
    for (const Index count : {5, 200, 1500}) {
      subcase(text(per_row, " in a row, ", count, " columns"), [&] {
        const std::vector<Index> rows = drawn_indices(random, 60, 70);
        std::vector<Index> cols = drawn_indices(random, 700, count);
        check_submatrix(a, rows, cols);
        check_submatrix(a, rows, without_repeats(cols, 700));
        std::ranges::sort(cols);
        check_submatrix(a, rows, cols);
        check_submatrix(a, rows, without_repeats(cols, 700));
      });
    }
  }
}

// Sorting by such columns takes several digits, and these rows fill several batches.
BOOST_AUTO_TEST_CASE(submatrix_by_a_permutation_and_by_its_inverse_changes_nothing) {
  constexpr Index size = 20'011;  // a prime
  Random random(3);
  const CsrTensor a =
      build<CsrTensor>(scattered(random, 700, size, 30'000), random.tensor({30'000}, float64()));
  std::vector<Index> rows(700);
  std::iota(rows.rbegin(), rows.rend(), 0);
  std::vector<Index> forward(size);
  std::vector<Index> inverse(size);
  for (Index i = 0; i < size; ++i) inverse[forward[i] = i * 7919 % size] = i;
  const CsrTensor back = submatrix(submatrix(a, rows, forward), rows, inverse);
  BOOST_TEST(std::ranges::equal(back.row_offsets(), a.row_offsets()));
  BOOST_TEST(std::ranges::equal(back.col_indices(), a.col_indices()));
  expect_equal(back.values(), a.values());
}

// The same entries and columns, spread over 2³¹ rows and columns, give the same result.
BOOST_AUTO_TEST_CASE(submatrix_costs_nothing_for_the_shape) {
  Random random(2);
  const Entries at = scattered(random, 50, 400, 3000);
  const Tensor values = random.tensor({3000}, float64());
  const std::vector<Index> rows = drawn_indices(random, 50, 30);
  const std::vector<Index> cols = drawn_indices(random, 400, 300);
  const auto spread = [](std::vector<Index> indices) {
    for (Index& index : indices) index = index * index * 13'000;
    return indices;
  };
  const RestoreRuntime restore;
  set_allocation_limit(1 << 20);
  const CooTensor huge =
      coo(spread(at.rows), spread(at.cols), values, {largest_extent, largest_extent});
  expect_equal(submatrix(huge, spread(rows), spread(cols)).to_dense(),
               submatrix(build<CsrTensor>(at, values), rows, cols).to_dense());
}

BOOST_AUTO_TEST_CASE(submatrix_names_a_bad_index) {
  const CsrTensor a = example_csr(reals({1, 2, 3}));
  expect_mentions(EXPECT_ERROR(IndexError, "submatrix", submatrix(a, {0, 2}, {0})), {"rows[1]"});
  expect_mentions(EXPECT_ERROR(IndexError, "submatrix", submatrix(a, {0}, {-4})), {"cols[0]"});
  const RestoreRuntime restore;
  set_allocation_limit(1 << 20);
  const std::vector<Index> repeated(1000, 0);
  EXPECT_ERROR(MemoryError, "submatrix", submatrix(a, repeated, repeated));
}

// ---- kron

BOOST_AUTO_TEST_CASE(kron_has_a_block_for_each_entry) {
  const CooTensor a = example_coo(leaf({1, 2, 3}));
  const CooTensor b = coo({1, 0, 1}, {0, 1, 0}, leaf({40, 10, 60}), {2, 2});  // [[_, 10], [100, _]]
  const CooTensor product = kron(a, b);
  expect_entries(product, {4, 6}, {0, 0, 1, 1, 2, 3}, {1, 5, 0, 4, 3, 2},
                 {10, 20, 100, 200, 30, 300});
  const Tensors gradients = grad(sum(product), {a.values(), b.values()});
  expect_values(gradients[0], {110, 110, 110});
  expect_values(gradients[1], {6, 6, 6});
  expect_entries(kron(a.to_csr(), without_entries(5, 0)), {10, 0}, {}, {}, {});
}

BOOST_AUTO_TEST_CASE(kron_refuses_a_result_that_is_too_large) {
  const auto corner = [](Index n) { return coo({n - 1}, {0}, reals({2}), {n, 1}); };
  expect_entries(kron(corner(46340), corner(46340)), {2147395600, 1}, {2147395599}, {0}, {4});
  expect_mentions(EXPECT_ERROR(ShapeError, "kron", kron(corner(65536), corner(32768))),
                  {"2147483648"});
  const CsrTensor identity = sparse_eye(1000, float64());
  const RestoreRuntime restore;
  set_allocation_limit(1 << 20);
  EXPECT_ERROR(MemoryError, "kron", kron(identity, identity));
}

// ---- bmat

BOOST_AUTO_TEST_CASE(bmat_builds_a_saddle_point_matrix) {
  const CsrTensor a = diag(reals({4, 5}));
  const CsrTensor b = csr({0, 2}, {0, 1}, reals({1, 2}), {1, 2});
  expect_entries(bmat({{a, b.transpose()}, {b, std::nullopt}}), {3, 3}, {0, 0, 1, 1, 2, 2},
                 {0, 2, 1, 2, 0, 1}, {4, 1, 5, 2, 1, 2});
  expect_entries(bmat({{without_entries(2, 0), a}, {std::nullopt, without_entries(1, 2)}}), {3, 2},
                 {0, 1}, {0, 1}, {4, 5});
}

BOOST_AUTO_TEST_CASE(bmat_takes_braced_lists_of_each_layout) {
  const auto check = []<class S>(const S& a, const S& b) {
    static_assert(std::is_same_v<decltype(bmat({{a, b}})), S>);
    expect_tensor(bmat({{a}}).to_dense(), {1, 1}, {1});
    expect_tensor(bmat({{a, b}}).to_dense(), {1, 2}, {1, 2});
    expect_tensor(bmat({{a}, {b}}).to_dense(), {2, 1}, {1, 2});
    expect_tensor(bmat({{a, b}, {b, a}}).to_dense(), {2, 2}, {1, 2, 2, 1});
    expect_tensor(bmat({{std::nullopt, a}, {b, {}}}).to_dense(), {2, 2}, {0, 1, 2, 0});
    const std::vector<std::vector<std::optional<S>>> blocks{{a, b, a}};
    expect_tensor(bmat(blocks).to_dense(), {1, 3}, {1, 2, 1});
  };
  const CsrTensor one = diag(reals({1}));
  const CooTensor two = coo({0, 0}, {0, 0}, reals({5, -3}), {1, 1});
  check(one, two.to_csr());
  check(one.to_coo(), two);
  check(AnySparse(one), AnySparse(two));
  const AnySparse mixed = bmat({{std::nullopt, two}, {one, one}});
  BOOST_TEST((mixed.layout() == SparseLayout::coo));
  expect_entries(mixed, {2, 2}, {0, 1, 1}, {1, 0, 1}, {2, 1, 1});
}

BOOST_AUTO_TEST_CASE(bmat_says_which_block_is_wrong) {
  const auto refusal = [](const std::vector<std::vector<std::optional<CooTensor>>>& blocks) {
    return EXPECT_ERROR(ShapeError, "bmat", bmat(blocks));
  };
  const CooTensor a = example_coo(reals({1, 2, 3}));
  const CooTensor tall = coo({}, {}, reals({}), {largest_extent, 3});
  expect_mentions(refusal({}), {"no blocks"});
  expect_mentions(refusal({{a, a}, {a}}), {"row 1 has 1", "std::nullopt"});
  expect_mentions(refusal({{a}, {std::nullopt}}), {"row 1", "no matrix"});
  expect_mentions(refusal({{a, std::nullopt}}), {"column 1", "no matrix"});
  expect_mentions(refusal({{a, a.transpose()}}), {"blocks[0][1] is [3, 2]", "2 rows"});
  expect_mentions(refusal({{a}, {a.transpose()}}), {"blocks[1][0] is [3, 2]", "3 columns"});
  expect_mentions(refusal({{tall}, {a}}), {"2147483649"});
}

// ---- hermitian

// [[1, NaN, _], [2, _, _], [3, 4, 5]]
BOOST_AUTO_TEST_CASE(hermitian_ignores_the_other_triangle) {
  const CsrTensor a = csr({0, 2, 3, 6}, {0, 1, 0, 0, 1, 2}, leaf({1, nan, 2, 3, 4, 5}), {3, 3});
  for (const CsrTensor& whole :
       {hermitian(a, Triangle::lower), hermitian(a.transpose(), Triangle::upper)}) {
    expect_entries(whole, {3, 3}, {0, 0, 0, 1, 1, 2, 2, 2}, {0, 1, 2, 0, 2, 0, 1, 2},
                   {1, 2, 3, 2, 4, 3, 4, 5});
    expect_values(grad(sum(whole), {a.values()})[0], {1, 0, 2, 2, 2, 1});
  }
  expect_entries(hermitian(a, Triangle::upper), {3, 3}, {0, 0, 1, 2}, {0, 1, 0, 2},
                 {1, nan, nan, 5});
  expect_mentions(
      EXPECT_ERROR(ShapeError, "hermitian", hermitian(a.slice(0, 0, 2), Triangle::lower)),
      {"[2, 3]", "square"});
}

BOOST_AUTO_TEST_CASE(hermitian_conjugates_and_has_a_real_diagonal) {
  const Tensor values = tensor<Complex>({{1, nan}, {2, inf}, {4, 5}}).to(test_device());
  const Index last = largest_extent - 1;
  const CooTensor a = coo({0, last, last}, {0, 0, last}, values, {last + 1, last + 1});
  expect_entries(hermitian(a, Triangle::lower), a.shape(), {0, 0, last, last}, {0, last, 0, last},
                 {1, {2, -inf}, {2, inf}, 4});
}

BOOST_AUTO_TEST_CASE(new_values_get_the_same_pattern) {
  const CsrTensor a = csr({0, 1, 3}, {0, 0, 1}, reals({1, 2, 3}), {2, 2});
  const CsrTensor whole = hermitian(a, Triangle::lower);
  BOOST_TEST(hermitian(a * 2, Triangle::lower).col_indices().data() == whole.col_indices().data());
  const CsrTensor product = kron(a, whole);
  BOOST_TEST(kron(a * 2, whole).col_indices().data() == product.col_indices().data());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
