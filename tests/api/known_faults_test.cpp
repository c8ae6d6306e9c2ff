// Faults that other libraries have shipped, each on an input small enough to work out on paper.
// `_` is an entry that isn't stored. Most use
//
//   A = [[2, _, 3], [_, 5, _]]   X = [[1, 2], [3, 4], [5, 6]]
//   loss = sum([[1, 2], [3, 4]] * (A @ X))
#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

Tensor a_values() { return reals({2, 3, 5}); }
Tensor x_matrix() { return reals({1, 2, 3, 4, 5, 6}, {3, 2}); }
Tensor x_and_ten_x() { return reals({1, 2, 3, 4, 5, 6, 10, 20, 30, 40, 50, 60}, {2, 3, 2}); }
Tensor loss_of(const Tensor& product) { return sum(reals({1, 2, 3, 4}, {2, 2}) * product); }

// Gives `body` the function that builds A from its values, in each layout.
template <class F>
void with_each_builder(const F& body) {
  subcase("CSR", [&] { body(example_csr); });
  subcase("COO", [&] { body(example_coo); });
}

// Gives `body` a function that converts CSR to each layout.
template <class F>
void as_each_layout(const F& body) {
  subcase("CSR", [&] { body([](const CsrTensor& a) { return a; }); });
  subcase("COO", [&] { body([](const CsrTensor& a) { return a.to_coo(); }); });
}

// Runs `product` in each mode, with a matrix from `make` that was built inside that mode, outside
// it, and outside it with `requires_grad`.
template <class Make, class Product>
void in_each_mode(const Make& make, const Product& product) {
  for (const Mode mode : all_modes) {
    subcase(text(mode), [&] {
      const auto constant = make();
      const auto trained = make().requires_grad_();
      const ScopedMode scope(mode);
      BOOST_TEST(!product(make()).requires_grad());
      BOOST_TEST(!product(constant).requires_grad());
      BOOST_TEST(product(trained).requires_grad() == (mode == Mode::grad));
    });
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(known_faults)

BOOST_AUTO_TEST_CASE(the_running_example) {
  with_each_builder([](auto make_a) {
    const auto a = make_a(a_values()).requires_grad_();
    const Tensor x = x_matrix().requires_grad_();
    const Tensor y = matmul(a, x);
    loss_of(y).backward();
    expect_tensor(y, {2, 2}, {17, 22, 15, 20});
    expect_grad(a.values(), {5, 17, 25});
    expect_grad(x, {2, 4, 15, 20, 3, 6});
  });
}

// pytorch#98004
BOOST_AUTO_TEST_CASE(a_batch_multiplies_in_every_mode) {
  with_each_builder([](auto make_a) {
    in_each_mode([&] { return make_a(a_values()); },
                 [](const auto& a) {
                   const Tensor y = matmul(a, x_and_ten_x());
                   expect_tensor(y, {2, 2, 2}, {17, 22, 15, 20, 170, 220, 150, 200});
                   return y;
                 });
  });
}

// pytorch#98004, with the report's shapes
BOOST_AUTO_TEST_CASE(csr_8_by_8_times_a_batch_4_8_5) {
  const Options options{DType::float32, test_device()};
  const Tensor x = randn({4, 8, 5}, 1, options);
  in_each_mode([&] { return to_csr(2 * eye(8, options)); },
               [&](const CsrTensor& a) {
                 const Tensor y = matmul(a, x);
                 expect_equal(y, 2 * x);
                 return y;
               });
}

// pytorch#98004
BOOST_AUTO_TEST_CASE(batching_neither_copies_nor_densifies_the_matrix) {
  constexpr std::int64_t n = 4045;
  constexpr std::int64_t per_row = 24;  // 0.6% filled
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int64_t> cols;
  for (std::int64_t row = 0; row < n; ++row) {
    for (std::int64_t j = 0; j < per_row; ++j) cols.push_back(row % 100 + j * 160);
    offsets.push_back(std::ssize(cols));
  }
  const Tensor values = ones({n * per_row}, float64()).requires_grad_();
  const CsrTensor a = csr(offsets, cols, values, {n, n});
  const Tensor x = ones({32, n, 1}, float64()).requires_grad_();

  // The matrix would take 131 MB dense, and its values 25 MB repeated for each item.
  const RestoreRuntime restore;
  set_allocation_limit(8 << 20);
  const Tensor y = matmul(a, x);
  sum(y).backward();
  expect_equal(y, full({32, n, 1}, per_row, float64()));
  expect_grad(values, std::vector<Complex>(n * per_row, 32));
}

// pytorch#14489
BOOST_AUTO_TEST_CASE(the_gradient_sums_over_a_broadcast_batch) {
  with_each_builder([](auto make_a) {
    const auto a = make_a(a_values()).requires_grad_();
    loss_of(matmul(a, x_and_ten_x())).backward();
    expect_grad(a.values(), {55, 187, 275});
  });
}

// pytorch#41128
BOOST_AUTO_TEST_CASE(backward_allocates_nothing_of_rows_by_columns) {
  constexpr std::int64_t n = 1'000'000;
  const RestoreRuntime restore;
  set_allocation_limit(32 << 20);
  const CooTensor a = coo({0, n - 1}, {0, 1}, leaf({2, 3}), {n, n});
  const Tensor x = zeros({n}, float64());
  x.slice(0, 0, 2).copy_(reals({7, 11}));
  sum(matmul(a, x)).backward();
  expect_grad(a.values(), {7, 11});
}

// pytorch#98929
BOOST_AUTO_TEST_CASE(the_constructor_keeps_the_graph) {
  with_each_builder([](auto make_a) {
    const Tensor w = leaf({1, 1.5, 2.5});
    loss_of(matmul(make_a(2 * w), x_matrix())).backward();
    expect_grad(w, {10, 34, 50});
  });
}

// pytorch#36436
BOOST_AUTO_TEST_CASE(a_product_has_a_second_derivative) {
  with_each_builder([](auto make_a) {
    const auto a = make_a(a_values()).requires_grad_();
    const Tensor x = x_matrix().requires_grad_();
    const Tensor dx = grad(loss_of(matmul(a, x)), {x}, {.create_graph = true})[0];
    const Tensor penalty = sum(dx * dx) / 2;
    penalty.backward();
    expect_values(penalty, {345});
    expect_grad(a.values(), {10, 15, 125});
  });
}

// pytorch#22778
BOOST_AUTO_TEST_CASE(an_edit_through_the_values_is_seen) {
  with_each_builder([](auto make_a) {
    Tensor v = a_values();
    const Tensor x = x_matrix().requires_grad_();
    const Tensor loss = loss_of(matmul(make_a(v), x));
    {
      const NoGrad no_grad;
      v.add_(reals({1}));
    }
    EXPECT_ERROR(AutogradError, "backward", loss.backward());
    BOOST_TEST(!x.grad());
  });
}

// candle#1949
BOOST_AUTO_TEST_CASE(the_stride_of_a_size_1_dimension_is_ignored) {
  const Tensor row =
      zeros({2, 24}, float64()).slice(0, 0, 1).slice(1, 0, 3).copy_(reals({1, 3, 5}));
  BOOST_TEST((row.strides() == Shape{24, 1}));
  BOOST_TEST(row.is_contiguous());
  with_each_builder([&](auto make_a) {
    const auto a = make_a(a_values());
    expect_tensor(matmul(row, a.transpose()), {1, 2}, {17, 15});
    expect_tensor(matmul(row, a.to_dense().transpose()), {1, 2}, {17, 15});
    expect_tensor(matmul(a, row.transpose()), {2, 1}, {17, 15});
  });
}

// candle#1949, with the report's shape
BOOST_AUTO_TEST_CASE(shape_1_2048_with_strides_16384_1_multiplies) {
  const Tensor row = ones({1, 16384}, float64()).slice(1, 0, 2048);
  BOOST_TEST((row.strides() == Shape{16384, 1}));
  BOOST_TEST(row.is_contiguous());
  expect_tensor(matmul(row, ones({2048, 2}, float64())), {1, 2}, {2048, 2048});
}

// Nx on LibTorch
BOOST_AUTO_TEST_CASE(int64_addmm_works) {
  const Tensor c = integers({100, 200});
  const Tensor x = x_matrix().to(DType::int64);
  const Tensor expected = integers({117, 222, 115, 220}).reshape({2, 2});
  with_each_builder([&](auto make_a) {
    const auto a = make_a(integers({2, 3, 5}));
    expect_equal(addmm(c, a, x), expected);
    expect_equal(addmm(c, a.to_dense(), x), expected);
  });
}

// pytorch#31672
BOOST_AUTO_TEST_CASE(int64_index_put_accumulates) {
  Tensor x = zeros({2, 2}, {DType::int64, test_device()});
  const std::vector<Tensor> places{integers({0, 1, 1}), integers({0, 0, 0})};
  expect_values(index_put(x, places, integers({1, 1, 1}), true), {1, 0, 2, 0});
  expect_values(x.index_put_(places, integers({1, 1, 1}), true), {1, 0, 2, 0});
  // The report's error named another op.
  EXPECT_ERROR(DTypeError, "index_put_", x.index_put_(places, reals({1, 1, 1}), true));
}

// jax#8577
BOOST_AUTO_TEST_CASE(integers_never_pass_through_double) {
  const Tensor odd = integers({9007199254740993});
  const Tensor one = integers({1});
  expect_equal(matmul(csr({0, 1}, {0}, odd, {1, 1}), one), odd);
  expect_equal(matmul(coo({0}, {0}, odd, {1, 1}), one), odd);
  expect_equal(matmul(odd.reshape({1, 1}), one), odd);
}

// pytorch#84960
BOOST_AUTO_TEST_CASE(meta_refuses_the_dtypes_that_a_real_device_does) {
  const auto errors_on = [](Device device) {
    const Tensor bias = ones({2}, {DType::float32, device});
    const Tensor weight = ones({3, 2}, {DType::float32, device});
    const CsrTensor input = example_csr(ones({3}, {DType::float16, device}));
    return EXPECT_ERROR(DTypeError, "addmm", addmm(bias, input, weight)) + '\n' +
           EXPECT_ERROR(DTypeError, "addmm", addmm(bias, input.to_dense(), weight));
  };
  const std::string on_cpu = errors_on(Device::cpu());
  expect_mentions(on_cpu, {"float16", "float32"});
  BOOST_TEST(errors_on(Device::meta()) == on_cpu);
  BOOST_TEST(errors_on(test_device()) == on_cpu);
}

// kokkos-kernels#2188
BOOST_AUTO_TEST_CASE(beta_0_does_not_keep_nan) {
  const auto check = [](const auto& a) {
    const Tensor c = leaf({nan, inf, -inf, nan}, {2, 2});
    const Tensor y = addmm(c, a, x_matrix(), {.alpha = 2, .beta = 0});
    loss_of(y).backward();
    expect_values(y, {34, 44, 30, 40});
    expect_grad(c, {0, 0, 0, 0});
  };
  check(example_csr(a_values()));
  check(example_coo(a_values()));
  check(example_csr(a_values()).to_dense());
}

// rocSPARSE#246
BOOST_AUTO_TEST_CASE(an_inner_size_of_0_still_writes_the_output) {
  const Tensor c = full({2, 2}, 7, float64());
  const Tensor x = zeros({0, 2}, float64());
  const auto check = [&](const auto& a) {
    expect_values(addmm(c, a, x, {.beta = 0}), {0, 0, 0, 0});
    expect_values(addmm(c, a, x, {.beta = 2}), {14, 14, 14, 14});
  };
  const CsrTensor a = csr({0, 0, 0}, std::vector<int>{}, reals({}), {2, 0});
  check(a);
  check(a.to_coo());
  check(a.to_dense());
  matmul_out(c, a, x);
  expect_values(c, {0, 0, 0, 0});
}

// cola#107
BOOST_AUTO_TEST_CASE(coo_to_csr_moves_the_values_with_their_indices) {
  const CsrTensor a = coo({1, 0, 1}, {2, 0, 0}, reals({5, 1, 7}), {2, 3}).to_csr();
  expect_indices(a.row_offsets(), {0, 1, 3});
  expect_indices(a.col_indices(), {0, 0, 2});
  expect_values(a.values(), {1, 7, 5});
  expect_values(matmul(a, reals({1, 10, 100})), {1, 507});
}

// pytorch#60277
BOOST_AUTO_TEST_CASE(a_repeated_csr_column_is_refused_or_summed) {
  const Tensor v = reals({1, 2, 4});
  expect_mentions(EXPECT_ERROR(IndexError, "csr", csr({0, 3}, {1, 1, 1}, v, {1, 2})),
                  {"csr_from_unsorted"});
  expect_values(matmul(csr_from_unsorted({0, 3}, {1, 1, 1}, v, {1, 2}), reals({10, 100})), {700});
}

// Theano#627
BOOST_AUTO_TEST_CASE(gradients_come_back_in_the_callers_order) {
  const Tensor v = leaf({5, 7});
  const auto check = [&](const auto& a) {
    const Tensor y = matmul(a, reals({0, 10, 100}));
    expect_values(y, {500});
    expect_values(grad(y, {v})[0], {100, 0});
  };
  check(csr_from_unsorted({0, 2}, {2, 0}, v, {1, 3}));
  check(coo({0, 0}, {2, 0}, v, {1, 3}));
}

// scipy#8778
BOOST_AUTO_TEST_CASE(a_bad_index_is_refused_at_construction) {
  expect_mentions(EXPECT_ERROR(IndexError, "csr", csr({0, 1}, {2}, reals({1}), {1, 2})), {"[0]"});
  expect_mentions(EXPECT_ERROR(IndexError, "coo", coo({0}, {2}, reals({1}), {1, 2})), {"[0]"});
  expect_mentions(EXPECT_ERROR(IndexError, "csr", csr({0, 2, 1}, {0}, reals({1}), {2, 2})),
                  {"row_offsets["});
}

// jax#8889
BOOST_AUTO_TEST_CASE(an_elementwise_product_merges_duplicates_first) {
  const CooTensor m = coo({0, 0, 0}, {1, 0, 1}, leaf({2, 7, 3}), {1, 2});
  const CooTensor square = m * m;
  sum(square).backward();
  expect_indices(square.col_indices(), {0, 1});
  expect_values(square.values(), {49, 25});
  expect_grad(m.values(), {10, 14, 10});
}

// scipy#9318
BOOST_AUTO_TEST_CASE(addition_keeps_stored_zeros) {
  as_each_layout([](auto as) {
    const Tensor v = leaf({0, 4});
    const auto s = as(csr({0, 2}, {0, 1}, v, {1, 2}));
    const Tensor y = matmul(s + s, reals({3, 5}));
    y.backward();
    expect_values(y, {40});
    expect_grad(v, {6, 10});
    const auto same = s.clone();
    expect_values((s - same).values(), {0, 0});
  });
}

// pytorch#102493
BOOST_AUTO_TEST_CASE(sparse_times_sparse_has_gradients) {
  as_each_layout([](auto as) {
    const Tensor p = leaf({1, 2, 3});
    const Tensor q = leaf({4, 5, 6});
    const auto pq =
        matmul(as(csr({0, 2, 3}, {0, 1, 1}, p, {2, 2})), as(csr({0, 1, 3}, {0, 0, 1}, q, {2, 2})));
    sum(pq.values()).backward();
    expect_tensor(pq.to_dense(), {2, 2}, {14, 12, 15, 18});
    expect_grad(p, {4, 11, 11});
    expect_grad(q, {1, 5, 5});
  });
}

// pytorch#90836
BOOST_AUTO_TEST_CASE(an_empty_product_has_valid_offsets) {
  as_each_layout([](auto as) {
    const CsrTensor product = matmul(as(csr({0, 1}, {0}, reals({4}), {1, 2})),
                                     as(csr({0, 0, 1}, {0}, reals({9}), {2, 1})))
                                  .to_csr();
    expect_indices(product.row_offsets(), {0, 0});
    expect_tensor(product.to_dense(), {1, 1}, {0});
  });
}

// dgl#761
BOOST_AUTO_TEST_CASE(an_empty_row_reduces_to_0) {
  as_each_layout([](auto as) {
    const auto a = as(csr({0, 2, 2}, {0, 1}, reals({1, 1}), {2, 2}));
    const auto check = [&](Reduce reduce, double first, const std::vector<Complex>& dx) {
      const Tensor x = leaf({-3, -5});
      const Tensor y = spmm_reduce(a, x, reduce);
      sum(y).backward();
      expect_values(y, {first, 0});
      expect_grad(x, dx);
    };
    check(Reduce::max, -3, {1, 0});
    check(Reduce::min, -5, {0, 1});
    check(Reduce::mean, -4, {0.5, 0.5});
  });
}

// pytorch#104193
BOOST_AUTO_TEST_CASE(the_items_of_a_batch_may_differ_in_nnz) {
  as_each_layout([](auto as) {
    const Tensor three = leaf({1, 2, 3});
    const Tensor none = leaf({});
    const Tensor one = leaf({4});
    const auto batch = block_diag({as(csr({0, 2, 3}, {0, 1, 1}, three, {2, 2})),
                                   as(csr({0, 0, 0}, std::vector<int>{}, none, {2, 2})),
                                   as(csr({0, 0, 1}, {0}, one, {2, 2}))});
    const Tensor y = matmul(batch, reals({1, 10, 1, 10, 1, 10}));
    sum(y).backward();
    expect_values(y, {21, 30, 0, 0, 0, 4});
    expect_grad(three, {1, 10, 10});
    expect_grad(none, {});
    expect_grad(one, {1});
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
