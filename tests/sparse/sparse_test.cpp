// CSR and COO tensors: their patterns, their conversions and what they share.
#include <array>
#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <string>
#include <type_traits>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

template <class T>
concept HasStrides = requires(T x) {
  x.strides();
};
template <class T>
concept Expands = requires(T x) {
  x.expand(Shape{1});
};

static_assert(Strided<Tensor> && !Sparse<Tensor> && HasStrides<Tensor> && Expands<Tensor>);

template <class S>
constexpr bool is_a_sparse_handle = Sparse<S> && !Strided<S> && !HasStrides<S> && !Expands<S> &&
                                    std::is_assignable_v<S&, S> && !std::is_assignable_v<S, S>;
static_assert(is_a_sparse_handle<CsrTensor> && is_a_sparse_handle<CooTensor>);

// [[_, 2, _], [8, _, 5]], out of order, with 5 stored as 1 + 4.
CooTensor raw_coo() { return coo({1, 0, 1, 1}, {2, 1, 2, 0}, reals({1, 2, 4, 8}), {2, 3}); }

template <class F>
void with_each_example(const F& body) {
  subcase("CSR", [&] { body(example_csr(reals({2, 3, 5}))); });
  subcase("COO", [&] { body(example_coo(reals({2, 3, 5}))); });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(sparse_tensors)

BOOST_AUTO_TEST_CASE(batch_dimensions_come_from_the_values) {
  const CsrTensor a = example_csr(integers({1, 2, 3, 4, 5, 6}).reshape({2, 1, 3}));
  BOOST_TEST((a.shape() == Shape{2, 1, 2, 3}));
  BOOST_TEST((a.nnz() == 3 && a.dtype() == DType::int64 && a.device() == test_device()));
  expect_tensor(a.to_dense(), {2, 1, 2, 3}, {1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0});
  BOOST_TEST((a.with_values(reals({1, 2, 3})).shape() == Shape{2, 3}));
}

BOOST_AUTO_TEST_CASE(indices_are_any_list_of_integers) {
  const auto columns_from = [](const Indices& cols) {
    const CooTensor a = coo({0, 0}, cols, reals({1, 1}), {1, 300});
    expect_indices(a.col_indices(), {200, 1});
  };
  columns_from({200, 1});
  columns_from(std::vector<int>{200, 1});
  columns_from(std::vector<std::size_t>{200, 1});
  columns_from(std::array<std::uint8_t, 2>{200, 1});
  columns_from(std::array<std::int16_t, 2>{200, 1});
  columns_from(tensor<std::int32_t>({200, 1}));
  columns_from(integers({200, 7, 1}).slice(0, 0, 3, 2));
}

BOOST_AUTO_TEST_CASE(csr_columns_may_fall_only_where_a_row_starts) {
  const std::vector<int> offsets{0, 0, 2, 2, 2, 3, 5, 5};  // empty rows first, between and last
  for (int digits = 0; digits < 243; ++digits) {           // every list of five columns below 3
    const std::vector<int> c{digits % 3, digits / 3 % 3, digits / 9 % 3, digits / 27 % 3,
                             digits / 81};
    const auto build = [&] { return csr(offsets, c, reals({1, 2, 3, 4, 5}), {7, 3}); };
    if (c[0] < c[1] && c[3] < c[4]) {
      BOOST_TEST(build().nnz() == 5);
    } else {
      EXPECT_ERROR(IndexError, "csr", build());
    }
  }
}

BOOST_AUTO_TEST_CASE(the_pattern_owns_its_indices) {
  Tensor rows = integers({0, 1});
  std::vector<std::int32_t> cols{1, 0};
  const CooTensor a = coo(rows, cols, reals({1, 2}), {2, 2});
  rows.fill_(99);
  cols.assign(2, 99);
  expect_values(a.to_dense(), {0, 1, 2, 0});
}

BOOST_AUTO_TEST_CASE(coo_keeps_the_callers_order_and_duplicates) {
  const CooTensor a = raw_coo();
  for (const CooTensor& same : {a, a.to_coo(), a.clone(), a.transpose().transpose()}) {
    expect_indices(same.row_indices(), {1, 0, 1, 1});
    expect_indices(same.col_indices(), {2, 1, 2, 0});
    expect_values(same.values(), {1, 2, 4, 8});
  }
  expect_tensor(a.to_dense(), {2, 3}, {0, 2, 0, 8, 0, 5});
  expect_tensor(a.transpose().to_dense(), {3, 2}, {0, 8, 2, 0, 0, 5});
}

BOOST_AUTO_TEST_CASE(every_route_to_a_sorted_matrix_agrees) {
  const Tensor dense = raw_coo().to_dense();
  const CsrTensor unsorted =
      csr_from_unsorted({0, 1, 4}, {1, 2, 0, 2}, reals({2, 1, 8, 4}), {2, 3});
  for (const CsrTensor& a : {raw_coo().to_csr(), to_csr(dense), unsorted, unsorted.to_csr()}) {
    expect_indices(a.row_offsets(), {0, 1, 3});
    expect_indices(a.col_indices(), {1, 0, 2});
    expect_values(a.values(), {2, 8, 5});
  }
  for (const CooTensor& a : {raw_coo().coalesce(), to_coo(dense), unsorted.to_coo()}) {
    expect_indices(a.row_indices(), {0, 1, 1});
    expect_indices(a.col_indices(), {1, 0, 2});
    expect_values(a.values(), {2, 8, 5});
  }
}

BOOST_AUTO_TEST_CASE(a_transposed_csr_matrix_is_sorted) {
  const CsrTensor a = example_csr(reals({2, 3, 5})).transpose();
  BOOST_TEST((a.shape() == Shape{3, 2}));
  expect_indices(a.row_offsets(), {0, 1, 2, 3});
  expect_indices(a.col_indices(), {0, 1, 0});
  expect_values(a.values(), {2, 5, 3});
}

BOOST_AUTO_TEST_CASE(only_the_documented_calls_share_values) {
  // The data is sorted and diagonal, so that sharing would be possible every time.
  const Tensor v = reals({1, 2});
  const CsrTensor a = csr({0, 1, 2}, {0, 1}, v, {2, 2});
  const CooTensor b = coo({0, 1}, {0, 1}, v, {2, 2});
  const std::array shared{a.values(),
                          b.values(),
                          a.detach().values(),
                          b.with_values(v).values(),
                          a.to(v.dtype()).values(),
                          b.to(v.device()).values()};
  const std::array copies{
      a.clone().values(),    a.transpose().values(),
      a.to_csr().values(),   a.to_coo().values(),
      b.clone().values(),    b.transpose().values(),
      b.to_csr().values(),   b.to_coo().values(),
      b.coalesce().values(), csr_from_unsorted({0, 1, 2}, {0, 1}, v, {2, 2}).values()};
  v.detach().fill_(0);
  for (const Tensor& values : shared) expect_values(values, {0, 0});
  for (const Tensor& values : copies) expect_values(values, {1, 2});
}

BOOST_AUTO_TEST_CASE(new_values_share_the_pattern) {
  with_each_example([](const auto& a) {
    for (const auto& b : {a.with_values(ones({3})), a.clone(), a.to(DType::int32), a.detach()}) {
      BOOST_TEST(b.col_indices().data() == a.col_indices().data());
    }
  });
}

BOOST_AUTO_TEST_CASE(no_plan_remembers_values) {
  for (const Mode mode : all_modes) {
    const ScopedMode scope(mode);
    const CooTensor a = raw_coo();
    for (const double scale : {1, 2, 4}) {
      expect_values(matmul(a, reals({1, 1, 1})), {2 * scale, 13 * scale});
      expect_values(matmul(reals({1, 1}), a), {8 * scale, 2 * scale, 5 * scale});
      expect_values(a.to_csr().values(), {2 * scale, 8 * scale, 5 * scale});
      a.values().mul_(2);
    }
  }
}

BOOST_AUTO_TEST_CASE(stored_zeros_stay_stored) {
  const CooTensor a = coo({0, 1, 1}, {0, 1, 1}, reals({0, 3, -3}), {2, 2});
  expect_values(a.coalesce().values(), {0, 0});
  expect_values(a.to_csr().transpose().to_coo().values(), {0, 0});
  expect_values(sddmm(a, reals({0, 0}, {2, 1}), reals({0, 0}, {1, 2})).values(), {0, 0});
  BOOST_TEST(to_csr(a.to_dense()).nnz() == 0);
}

BOOST_AUTO_TEST_CASE(a_dense_batch_stores_what_is_nonzero_in_any_item) {
  const CooTensor a = to_coo(reals({1, 0, -0.0, 0, 0, 0, 0, nan}, {2, 2, 2}));
  expect_indices(a.row_indices(), {0, 1});
  expect_indices(a.col_indices(), {0, 1});
  expect_tensor(a.values(), {2, 2}, {1, 0, 0, nan});
  BOOST_TEST(to_csr(tensor<Complex>({{0, 1}, {0, 0}}, {1, 2})).nnz() == 1);
}

BOOST_AUTO_TEST_CASE(a_matrix_may_have_no_rows_columns_or_entries) {
  for (const Shape& size : {Shape{0, 0}, Shape{0, 3}, Shape{3, 0}, Shape{3, 2}}) {
    const std::vector<int> none;
    const CooTensor a = coo(none, none, reals({}), size);
    const CsrTensor b = a.coalesce().to_csr().transpose().transpose();
    expect_indices(b.row_offsets(),
                   std::vector<std::int64_t>(static_cast<std::size_t>(size[0]) + 1));
    expect_equal(b.to_dense(), zeros(size, {DType::float64}));
    BOOST_TEST((to_coo(a.to_dense()).shape() == size));
  }
}

BOOST_AUTO_TEST_CASE(the_gradient_has_the_pattern) {
  with_each_example([](auto a) {
    BOOST_TEST((!a.requires_grad() && !a.grad()));
    sum(matmul(a.requires_grad_(), reals({1, 10, 100}))).backward();
    BOOST_TEST((a.values().requires_grad() && !a.detach().requires_grad()));
    expect_tensor(a.grad().value().to_dense(), {2, 3}, {1, 0, 100, 0, 10, 0});
    a.zero_grad();
    BOOST_TEST((!a.grad() && !a.values().grad()));
  });
}

BOOST_AUTO_TEST_CASE(each_duplicate_gets_the_whole_gradient) {
  const CooTensor a = raw_coo().requires_grad_();
  sum(matmul(a, reals({1, 10, 100}))).backward();
  expect_grad(a.values(), {100, 10, 100, 1});
  expect_mentions(EXPECT_ERROR(AutogradError, "grad", a.grad()), {"values().grad()"});

  const CooTensor unsorted = coo({1, 0}, {0, 1}, leaf({1, 1}), {2, 2});
  sum(matmul(unsorted, reals({1, 10}))).backward();
  expect_values(unsorted.grad().value().values(), {1, 10});
}

BOOST_AUTO_TEST_CASE(the_largest_coo_matrix_costs_only_its_entries) {
  constexpr std::int64_t n = std::numeric_limits<std::int32_t>::max();
  const RestoreRuntime restore;
  set_allocation_limit(1 << 20);
  const CooTensor a = coo({n - 1, 0, n - 1}, {5, n - 1, 5}, leaf({1, 2, 4}), {n, n});
  const CooTensor b = a.clone().to_coo().transpose().coalesce();
  expect_indices(b.row_indices(), {5, n - 1});
  expect_indices(b.col_indices(), {n - 1, 0});
  expect_values(b.values(), {5, 2});
  b.values().backward(reals({10, 20}));
  expect_grad(a.values(), {10, 20, 10});
  expect_mentions(text(a), {"2147483646", "[2147483647, 2147483647]"});
  EXPECT_ERROR(MemoryError, "row_offsets", a.to_csr().row_offsets());
}

BOOST_AUTO_TEST_CASE(printing_shows_entries_dtype_and_shape) {
  with_each_example([](const auto& a) {
    expect_mentions(text(a.with_values(reals({2.5, -7, 11}))),
                    {"2.5", "-7", "11", "float64", "[2, 3]"});
    expect_mentions(text(a.with_values(ones({4, 3}))), {"[4, 2, 3]"});
    expect_mentions(text(a.to(Device::meta())), {"meta", "[2, 3]"});
  });
  const std::string large = text(to_csr(ones({100, 100})));
  expect_mentions(large, {"...", "[100, 100]"});
  BOOST_TEST(large.size() < 1000U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
