// The sparse algebra where random operands can't show it: worked cases, costs and errors.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <limits>
#include <numeric>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/random_matrices.hpp"

namespace spgrad::test {
namespace {

template <class F>
void in_each_layout(const F& body) {
  subcase("CSR", [&] { body.template operator()<CsrTensor>(); });
  subcase("COO", [&] { body.template operator()<CooTensor>(); });
}

// [[a, _, b], [_, c, _]]
template <Sparse S>
S example(const Tensor& values) {
  return build<S>({2, 3, {0, 0, 1}, {0, 2, 1}}, values);
}

void expect_triplets(const CooTensor& a, const std::vector<Index>& rows,
                     const std::vector<Index>& cols, const std::vector<Complex>& values,
                     Where where = Where()) {
  expect_indices(a.row_indices(), rows, where);
  expect_indices(a.col_indices(), cols, where);
  expect_values(a.values(), values, where);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(algebra_cases)

// ---- Worked cases

BOOST_AUTO_TEST_CASE(batch_dimensions_are_summed_selected_and_sliced) {
  in_each_layout([]<class S>() {
    const S a = example<S>(reals({1, 2, 3, 10, 20, 30}, {2, 3}));
    expect_tensor(sum(a, 0), {2, 3}, {11, 0, 22, 0, 33, 0});
    expect_tensor(index_select(a, 0, {-1, 0, 1}).values(), {3, 3},
                  {10, 20, 30, 1, 2, 3, 10, 20, 30});
    expect_tensor(a.slice(0, 1, 5).values(), {1, 3}, {10, 20, 30});
  });
}

// In float32, 2^24 + 1 is 2^24.
BOOST_AUTO_TEST_CASE(sums_accumulate_in_float64_as_dense_ones_do) {
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::complex64}) {
    const Tensor values = reals({0x1p24, 1, -0x1p24}).to(dtype);
    const CsrTensor row = csr({0, 3}, {0, 1, 2}, values, {1, 3});
    const Tensor items = reals({0x1p24, -0x1p24, 1, 0}, {2, 2}).to(dtype);
    for (const Tensor& total :
         {sum(values), sum(row), sum(row, -1), sum(row.to_coo(), -1), sum(row.transpose(), -2),
          sum(coo({0}, {0}, values.unsqueeze(1), {1, 1}), 0),
          sum(coo({0, 0}, {0, 0}, items, {1, 1}), 0)}) {
      BOOST_TEST(total.dtype() == dtype);
      expect_values(total, {1});
    }
  }
}

BOOST_AUTO_TEST_CASE(scalars_and_block_diag_keep_duplicates_and_order) {
  const CooTensor a = coo({1, 0, 1}, {0, 1, 0}, reals({2, 4, 6}), {2, 2});
  expect_triplets(-(3 * a / 2), {1, 0, 1}, {0, 1, 0}, {-3, -6, -9});
  expect_triplets(block_diag({a, a * 2}), {1, 0, 1, 3, 2, 3}, {0, 1, 0, 2, 3, 2},
                  {2, 4, 6, 4, 8, 12});
}

BOOST_AUTO_TEST_CASE(a_result_never_shares_its_operands_values) {
  in_each_layout([]<class S>() {
    const S a = example<S>(reals({2, 3, 5}));
    for (const S& same : {tril(a, 9), triu(a, -9), a.slice(0, 0, 2), index_select(a, 0, {0, 1}),
                          prune(a), prune(a, TopK{9}), block_diag({a}), diag<S>(a.values())}) {
      expect_values(same.values(), {2, 3, 5});
      same.values().fill_(0);
    }
    expect_values(a.values(), {2, 3, 5});
  });
}

BOOST_AUTO_TEST_CASE(an_unstored_entry_takes_no_part) {
  in_each_layout([]<class S>() {
    const S a = example<S>(leaf({2, 4, 8}));
    const Tensor holes = leaf({2, nan, 2, inf, 2, 0}, {2, 3});
    expect_values((a * holes).values(), {4, 8, 16});
    const S quotient = a / holes;
    expect_values(quotient.values(), {1, 2, 4});
    expect_values(grad(sum(quotient), {holes})[0], {-0.5, 0, -1, 0, -2, 0});

    // [[1, NaN, _], [Inf, _, _]]
    const S b = build<S>({2, 3, {0, 0, 1}, {0, 1, 0}}, leaf({1, nan, inf}));
    expect_values((a - b).values(), {1, nan, 4, -inf, 8});
    expect_values((a * b).values(), {2});
    expect_values(grad(sum(a * b), {a.values()})[0], {1, 0, 0});
    expect_values(tril(b, -1).values(), {inf});
    expect_values(diagonal(b), {1, 0});

    const S scales = diag<S>(reals({1, inf, 1}));
    expect_values(matmul(a, scales).values(), {2, 4, inf});
    expect_values(grad(sum(matmul(a, scales)), {a.values()})[0], {1, 1, inf});
    expect_values(spmm_reduce(a, reals({1, nan, 1}), Reduce::max), {4, nan});
    expect_values(spmm_reduce(a, reals({1, inf, 1}), Reduce::mean), {3, inf});
  });
}

BOOST_AUTO_TEST_CASE(the_first_extreme_or_nan_gets_the_gradient) {
  in_each_layout([]<class S>() {
    const S a = build<S>({2, 3, {0, 0, 0}, {0, 1, 2}}, reals({1, 1, 1}));
    for (const Reduce reduce : {Reduce::max, Reduce::min}) {
      const double far = reduce == Reduce::max ? inf : -inf;
      const Tensor x = leaf({7, 1, -far, 0, 7, nan, -far, far, 7, nan, -far, far}, {3, 4});
      const Tensor y = spmm_reduce(a, x, reduce);
      expect_values(y, {7, nan, -far, far, 0, 0, 0, 0});
      expect_values(grad(sum(y), {x})[0], {1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 0});
    }
  });
}

BOOST_AUTO_TEST_CASE(softmax_does_not_overflow_and_prune_keeps_nan) {
  in_each_layout([]<class S>() {
    const S a = example<S>(reals({1e4, 1e4, -1e4, -inf, 3, 0}, {2, 3}));
    expect_values(softmax(a).values(), {0.5, 0.5, 1, 0, 1, 1});
    const S b = example<S>(reals({-9, nan, 0}));
    expect_values(prune(b).values(), {-9, nan});
    expect_values(prune(b, inf).values(), {nan});
  });
}

BOOST_AUTO_TEST_CASE(integers_stay_exact) {
  in_each_layout([]<class S>() {
    constexpr Index odd = 9007199254740993;  // no double holds it
    const S a = example<S>(integers({odd - 1, odd, 1}));
    const S one = example<S>(integers({1, 1, 1}));
    expect_equal((a * one + one).values(), integers({odd, odd + 1, 2}));
    expect_equal(matmul(a, one.transpose()).values(), integers({2 * odd - 1, 1}));
    expect_equal(spmm_reduce(a, integers({1, 1, 1}), Reduce::max), integers({odd, 1}));
    expect_equal(prune(a, TopK{1}).values(), integers({odd}));
  });
}

// ---- Cost

BOOST_AUTO_TEST_CASE(the_symbolic_step_is_reused_while_both_patterns_live) {
  in_each_layout([]<class S>() {
    const S a = build<S>({2, 2, {1, 0, 0}, {1, 0, 1}}, reals({1, 2, 3}));
    const S b = build<S>({2, 2, {0, 1, 1}, {0, 0, 1}}, reals({4, 5, 6}));
    const auto check = [&](S (*op)(const S&, const S&)) {
      const S first = op(a, b);
      const S again = op(a * 2, b * 2);
      BOOST_TEST((first.col_indices().data() == again.col_indices().data()));
      expect_equal(again.values(), op(2 * a.transpose().transpose(), b * 2).values());
    };
    check([](const S& x, const S& y) { return matmul(x, y); });
    check([](const S& x, const S& y) { return x + y; });
    check([](const S& x, const S& y) { return x - y; });
    check([](const S& x, const S& y) { return x * y; });
  });
}

BOOST_AUTO_TEST_CASE(a_new_pattern_never_gets_a_dead_ones_plan) {
  in_each_layout([]<class S>() {
    const S a = diag<S>(reals({1, 2, 3}));
    // The allocator is likely to give each `b` the address of the last.
    for (Index place = 0; place < 9; ++place) {
      const S b = build<S>({3, 3, {place / 3}, {place % 3}}, reals({5}));
      expect_equal(matmul(a, b).to_dense(), matmul(a.to_dense(), b.to_dense()));
      expect_equal((a + b).to_dense(), a.to_dense() + b.to_dense());
    }
  });
}

BOOST_AUTO_TEST_CASE(results_do_not_depend_on_the_thread_count) {
  const auto results_on = [](int threads) {
    constexpr Index n = 20'000;
    const RestoreRuntime restore;
    set_num_threads(threads);
    Random random(1);
    const auto draw = [&] {
      return build<CsrTensor>(scattered(random, n, n, 4 * n), randn({2, 4 * n}, random.below(n)))
          .requires_grad_();
    };
    const CsrTensor a = draw();
    const CsrTensor b = draw();
    const Tensor x = randn({n, 4}, 1).requires_grad_();
    std::vector<std::vector<float>> results;
    for (const Tensor& y : {matmul(a, b).values(), (a - b).values(), (a * x.select(1, 0)).values(),
                            softmax(a).values(), sum(a, -2), spmm_reduce(a, x, Reduce::max),
                            spmm_reduce(a, x, Reduce::mean), prune(a, TopK{n}).values()}) {
      results.push_back(y.to_vector<float>());
      for (const Tensor& gradient : grad(sum(y * y), {a.values(), b.values(), x})) {
        results.push_back(gradient.to_vector<float>());
      }
    }
    return results;
  };
  const auto serial = results_on(1);
  for (const int threads : {2, 7}) BOOST_TEST((results_on(threads) == serial));
}

BOOST_AUTO_TEST_CASE(coo_costs_its_entries_whatever_its_shape) {
  constexpr Index n = std::numeric_limits<std::int32_t>::max();
  constexpr Index last = n - 1;
  const RestoreRuntime restore;
  set_allocation_limit(1 << 20);
  const CooTensor a = coo({last, 0, last, 5}, {0, last, 0, 5}, leaf({1, 2, 3, 7}), {n, n});
  const CooTensor b = coo({last, last}, {last, 0}, reals({10, 20}), {n, n});
  expect_triplets(a + b, {0, 5, last, last}, {last, 5, 0, last}, {2, 7, 24, 10});
  expect_triplets(a - b, {0, 5, last, last}, {last, 5, 0, last}, {2, 7, -16, -10});
  expect_triplets(a * b, {last}, {0}, {80});
  expect_triplets(tril(a), {5, last}, {5, 0}, {7, 4});
  expect_triplets(triu(a, last), {0}, {last}, {2});
  expect_triplets(a.slice(0, 1, n), {4, last - 1}, {5, 0}, {7, 4});
  expect_triplets(a.slice(1, 0, n, 2), {0, last}, {last / 2, 0}, {2, 4});
  expect_triplets(index_select(a, 0, {-1, 0}), {0, 1}, {0, last}, {4, 2});
  expect_triplets(index_select(a, 1, {-1, 0}), {0, last}, {0, 1}, {2, 4});
  expect_triplets(prune(a, 3), {5, last}, {5, 0}, {7, 4});
  expect_triplets(prune(a, TopK{1}), {5}, {5}, {7});
  sum(tril(a * b + a)).backward();
  expect_grad(a.values(), {21, 0, 21, 1});
}

BOOST_AUTO_TEST_CASE(a_product_too_large_for_memory_is_refused) {
  in_each_layout([]<class S>() {
    const auto column_of = [](Index n) {
      Entries at{n, 1, std::vector<Index>(n), std::vector<Index>(n)};
      std::iota(at.rows.begin(), at.rows.end(), 0);
      return build<S>(at, ones({n}, {DType::float32, test_device()}));
    };
    const S huge = column_of(1'000'000);  // 10¹² entries: even counting them would take too long
    EXPECT_ERROR(MemoryError, "matmul", matmul(huge, huge.transpose()));

    const S column = column_of(600);
    const S row = column.transpose();
    {
      const RestoreRuntime restore;
      set_allocation_limit(1 << 20);
      EXPECT_ERROR(MemoryError, "matmul", matmul(column, row));
    }
    BOOST_TEST(matmul(column, row).nnz() == 600 * 600);  // the failure was not cached
  });
}

// ---- Errors. The op table covers dtypes and devices.

BOOST_AUTO_TEST_CASE(errors_are_typed_and_name_the_op) {
  in_each_layout([]<class S>() {
    const S a = example<S>(reals({2, 3, 5}));
    const S tall = a.transpose();
    const S two = example<S>(reals({1, 2, 3, 4, 5, 6}, {2, 3}));
    const S three = index_select(two, 0, {0, 1, 0});
    expect_mentions(EXPECT_ERROR(ShapeError, "add", a + tall), {"[2, 3]", "[3, 2]"});
    expect_mentions(EXPECT_ERROR(ShapeError, "matmul", matmul(a, a)), {"[2, 3]"});
    EXPECT_ERROR(ShapeError, "sub", two - three);
    EXPECT_ERROR(ShapeError, "mul", a * tall);
    EXPECT_ERROR(ShapeError, "mul", a * reals({1, 2}));
    EXPECT_ERROR(ShapeError, "mul",
                 a.slice(0, 0, 1) * a.to_dense());  // a pattern doesn't broadcast
    EXPECT_ERROR(ShapeError, "div", a / reals({1, 2}));
    EXPECT_ERROR(ShapeError, "matmul", matmul(two, three.transpose()));
    EXPECT_ERROR(ShapeError, "spmm_reduce", spmm_reduce(a, reals({1, 2}), Reduce::max));
    EXPECT_ERROR(ShapeError, "diag", diag<S>(reals({1}, {})));
    EXPECT_ERROR(ShapeError, "sparse_eye", sparse_eye<S>(-1));
    EXPECT_ERROR(ShapeError, "sparse_eye", sparse_eye<S>(Index{1} << 31));
    EXPECT_ERROR(ShapeError, "block_diag", block_diag(std::vector<S>{}));
    EXPECT_ERROR(ShapeError, "block_diag", block_diag({two, three}));
    EXPECT_ERROR(IndexError, "sum", sum(a, 2));
    EXPECT_ERROR(IndexError, "slice", a.slice(-3, 0, 1));
    EXPECT_ERROR(IndexError, "index_select", index_select(a, 0, {2}));
    EXPECT_ERROR(IndexError, "index_select", index_select(a, 1, {-4}));
    EXPECT_ERROR(IndexError, "index_select", index_select(two, 0, {2}));
    EXPECT_ERROR(DTypeError, "index_select", index_select(a, 0, reals({0})));
  });
  const CooTensor wide = coo({0}, {0}, reals({1}), {1, Index{1} << 30});
  EXPECT_ERROR(ShapeError, "block_diag", block_diag({wide, wide}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
