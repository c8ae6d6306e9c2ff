// Work and memory stay in proportion to the problem. Both are counted in bytes allocated.
#include <array>
#include <boost/test/unit_test.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/linear_systems.hpp"
#include "support/random_matrices.hpp"
#include "watched_heap.hpp"

namespace spgrad::test {
namespace {

constexpr std::int64_t megabyte = 1 << 20;

std::int64_t bytes_allocated_by(Call call) {
  release_scratch();
  const ThreadLimit alone(1);
  const HeapWatch watch;
  call();
  return watch.bytes();
}

template <class Run>
void expect_linear(const Run& run, Where where = Where()) {
  const std::int64_t small = bytes_allocated_by([&] { run(500); });
  const std::int64_t large = bytes_allocated_by([&] { run(4000); });
  expect(large < 10 * small, text("8 times the size took ", large, " bytes against ", small),
         where);
}

// 0, step, 2 step, ...
std::vector<Index> multiples(Index count, Index step) {
  std::vector<Index> list(count);
  for (Index i = 0; i < count; ++i) list[i] = i * step;
  return list;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(growth)

BOOST_AUTO_TEST_CASE(grad_does_not_walk_the_history_of_its_inputs) {
  expect_linear([](Index steps) {
    const Tensor start = leaf({1});
    Tensor y = start;
    for (Index i = 0; i < steps; ++i)
      y = y - grad(sum(y * y), {y}, {.create_graph = true})[0] * 1e-4;
    expect_close(grad(sum(y), {start})[0], y.detach());
  });
}

BOOST_AUTO_TEST_CASE(backward_through_many_small_pieces_of_one_tensor) {
  const std::vector<Tensor (*)(const Tensor&, Index)> ways{
      [](const Tensor& x, Index i) { return x.select(1, i); },
      [](const Tensor& x, Index i) { return x.slice(1, i, i + 1); },
      [](const Tensor& x, Index i) { return x.transpose().select(0, i); },
      [](const Tensor& x, Index i) { return x.reshape({-1}).slice(0, i, x.numel(), x.shape()[1]); },
      [](const Tensor& x, Index i) {
        return x.select(0, 0).select(0, i) + x.select(0, 1).select(0, i);
      },
      [](const Tensor& x, Index i) {
        return x.expand({4, -1, -1}).select(2, i) / 4;
      },
      [](const Tensor& x, Index i) { return index_select(x.transpose(), 0, {i}); },
      [](const Tensor& x, Index i) { return index_select(x, 1, {i}); }};
  for (std::size_t way = 0; way < ways.size(); ++way) {
    subcase(text("way ", way), [&] {
      expect_linear([&](Index n) {
        const Tensor x = ones({2, n}, float64()).requires_grad_();
        Tensor loss = zeros({}, float64());
        for (Index i = 0; i < n; ++i) loss = loss + sum(ways[way](x, i));
        const Tensor first = grad(loss * loss, {x}, {.create_graph = true})[0];
        expect_equal(first, full({2, n}, 4 * n, float64()));
        expect_equal(grad(sum(first), {x})[0], full({2, n}, 4 * n, float64()));
      });
    });
  }
}

BOOST_AUTO_TEST_CASE(cached_patterns_have_a_budget_and_can_be_released) {
  constexpr Index n = 800'000;
  const CooTensor large = coo(multiples(n, 0), multiples(n, 1), ones({n}), {41, n});
  std::vector<CooTensor> small;
  for (Index row = 1; row <= 40; ++row) small.push_back(coo({row}, {0}, ones({1}), {41, n}));
  release_scratch();
  const std::int64_t before = live_bytes();
  for (const CooTensor& one : small) BOOST_TEST((large + one).nnz() == n + 1);
  BOOST_TEST(live_bytes() - before < 64 * megabyte);
  BOOST_TEST(release_scratch() > std::size_t{8} * n);
  BOOST_TEST(live_bytes() - before < megabyte);

  // Results that are asked for again stay, though together they are above that budget.
  const auto add_some = [&] {
    std::vector<const void*> patterns(8);
    for (int i = 0; i < 8; ++i) patterns[i] = (large + small[i]).col_indices().data();
    return patterns;
  };
  const RestoreRuntime restore;
  set_allocation_limit(8192 * megabyte);
  add_some();
  const auto patterns = add_some();
  BOOST_TEST(live_bytes() - before > 64 * megabyte);
  BOOST_TEST(add_some() == patterns);
  set_allocation_limit(512 * megabyte);
  add_some();
  BOOST_TEST(live_bytes() - before < 64 * megabyte);
}

BOOST_AUTO_TEST_CASE(only_a_loop_keeps_the_memory_of_its_factors,
                     *boost::unit_test::precondition(keeps_blocks)) {
  const RestoreRuntime restore;
  set_allocation_limit(1024 * megabyte);
  const ThreadLimit alone(1);
  const CsrTensor a = laplacian(190, 191, {DType::float64}, 1).to_csr();  // 13 MB of factors
  release_scratch();
  const std::int64_t before = live_bytes();
  factorize(a);
  BOOST_TEST(live_bytes() - before < 10 * megabyte);
  factorize(a);
  {
    const HeapWatch watch;
    factorize(a);
    BOOST_TEST(watch.bytes() < 8 * megabyte);
  }
  BOOST_TEST(release_scratch() > std::size_t{10} * megabyte);
  set_allocation_limit(64 * megabyte);
  factorize(a);
  BOOST_TEST(live_bytes() - before < 10 * megabyte);
}

// Two matrices take turns on one pattern, as in a splitting scheme.
BOOST_AUTO_TEST_CASE(recorded_solves_share_their_factors) {
  constexpr Index n = 2500;
  constexpr Index steps = 40;
  const CsrTensor a = laplacian(50, 50, {DType::float64}, 1).to_csr().requires_grad_();
  const CsrTensor twice = a * 2;
  sum(solve(a, ones({n}, {DType::float64}))).backward();
  release_scratch();
  const std::int64_t before = live_bytes();
  {
    Tensor u = ones({n}, {DType::float64});
    for (Index step = 0; step < steps; ++step) u = solve(twice, solve(a, u) * 2);
    expect_near(u, ones({n}), 1e-12);
    // Each factorisation takes about 0.7 MB.
    BOOST_TEST(live_bytes() - before < 3 * megabyte + 3 * steps * n * 8);
    expect_near(sum(grad(sum(u), {a.values()})[0] * a.values()), full({}, -2.0 * steps * n), 1e-6);
  }
  release_scratch();
  BOOST_TEST(live_bytes() - before < megabyte / 4);
}

BOOST_AUTO_TEST_CASE(a_checkpoint_keeps_its_input_and_not_its_factors) {
  constexpr Index n = 2500;
  constexpr Index steps = 20;
  const CsrTensor a = laplacian(50, 50, {DType::float64}, 1).to_csr().requires_grad_();
  const TensorFunction step = [&](const Tensors& u) {
    return solve(a.with_values(a.values() * (1 + mean(u[0] * u[0]))), u[0]);
  };
  const auto run = [&](bool checkpoints) {
    release_scratch();
    const std::int64_t before = live_bytes();
    Tensor u = ones({n}, {DType::float64});
    for (Index i = 0; i < steps; ++i) u = checkpoints ? checkpoint(step, {u}) : step({u});
    const Tensor gradient = grad(sum(u), {a.values()}, {.retain_graph = true})[0];
    release_scratch();
    return std::pair(gradient, live_bytes() - before - 8 * a.nnz());
  };
  const auto [expected, plain_bytes] = run(false);
  const auto [gradient, bytes] = run(true);
  expect_near(gradient, expected, 1e-12);
  BOOST_TEST(plain_bytes > steps * megabyte / 2);
  BOOST_TEST(bytes < steps * 8 * n * 3 / 2);  // not even one more vector for each step
}

BOOST_AUTO_TEST_CASE(a_checkpoint_pays_only_for_the_slice_that_it_captures) {
  expect_linear([](Index steps) {
    const Tensor controls = ones({steps, 8}, float64()).requires_grad_();
    Tensor u = zeros({8}, float64());
    for (Index i = 0; i < steps; ++i) {
      u = checkpoint([&, i](const Tensors& x) { return x[0] + controls.select(0, i); }, {u});
    }
    expect_equal(grad(sum(u), {controls})[0], controls.detach());
  });
}

BOOST_AUTO_TEST_CASE(sparse_times_sparse_follows_its_terms) {
  constexpr Index terms = 3000;
  for (const auto& spread : {std::array<Index, 3>{1, 1, 30'000},
                             {1, 30'000, 1},
                             {30'000, 1, 1},
                             {30'000, 30'000, 30'000}}) {
    const Index m = terms * spread[0];
    const Index k = terms * spread[1];
    const Index n = terms * spread[2];
    const Tensor values = tensor(multiples(terms, 1)).to(DType::float64);
    const CooTensor a =
        coo(std::vector(terms, m - 1), multiples(terms, spread[1]), values.clone(), {m, k})
            .requires_grad_();
    const CooTensor b =
        coo(multiples(terms, spread[1]), multiples(terms, spread[2]), values + 1, {k, n})
            .requires_grad_();
    const std::int64_t bytes = bytes_allocated_by([&] {
      const CooTensor c = matmul(a, b);
      expect_indices(c.row_indices(), std::vector(terms, m - 1));
      expect_indices(c.col_indices(), multiples(terms, spread[2]));
      expect_equal(c.values(), values * (values + 1));
      sum(c.values()).backward();
    });
    BOOST_TEST(bytes < 4 * megabyte);
    expect_equal(a.values().grad().value(), values + 1);
    expect_equal(b.values().grad().value(), values);
  }
}

BOOST_AUTO_TEST_CASE(a_product_reads_only_the_rows_that_it_uses) {
  constexpr Index entries = 100;
  constexpr Index depth = 200'000;
  const Tensor places = tensor(multiples(entries, depth / entries));
  for (const DType dtype : {DType::bfloat16, DType::float16, DType::float32, DType::complex64}) {
    Random random(1);
    const Tensor used = random.tensor({entries, 16}, {DType::int32}).to(dtype);
    const Tensor x = index_put(zeros({depth, 16}, {dtype}), {places}, used);
    const Tensor by_column = x.transpose().contiguous();
    const CsrTensor a =
        coo(multiples(entries, 1), places, full({entries}, 2, {dtype}), {entries, depth})
            .to_csr()
            .requires_grad_();
    const CooTensor flipped = a.detach().to_coo().transpose();
    const FrozenMatrix frozen = freeze(a);
    std::vector<std::pair<Tensor, Tensor>> results;
    const std::int64_t bytes = bytes_allocated_by([&] {
      results.emplace_back(matmul(a, x), used * 2);
      results.emplace_back(matmul(a, x.select(1, 3)), used.select(1, 3) * 2);
      results.emplace_back(matmul(by_column, flipped), used.transpose() * 2);
      results.emplace_back(linear(by_column, a), used.transpose() * 2);
      results.emplace_back(linear(by_column, frozen), used.transpose() * 2);
      results.emplace_back(matmul(frozen, x), used * 2);
      results.emplace_back(addmm(used, a, x), used * 3);
      results.emplace_back(grad(matmul(a, x), {a.values()}, ones(used.shape(), {dtype}))[0],
                           sum(used, 1));
      results.emplace_back(sddmm(a, ones(used.shape(), {dtype}), by_column).values(), sum(used, 1));
      results.emplace_back(index_select(by_column.transpose(), 0, places), used);
    });
    for (const auto& [actual, expected] : results) expect_equal(actual, expected);
    expect(bytes < depth * 2, text(dtype, " took ", bytes, " bytes"));
  }
}

BOOST_AUTO_TEST_CASE(a_frozen_layer_with_70_percent_zeros_is_smaller_than_a_dense_one) {
  const ThreadLimit alone(1);
  for (const Shape& size : std::vector<Shape>{{512, 512}, {2048, 200}, {100, 3000}}) {
    for (const int percent : {30, 26, 20, 12, 5}) {
      Random random(percent);
      std::vector<double> elements(size[0] * size[1]);
      for (double& element : elements) element = random.below(100) < percent ? 1 : 0;
      for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
        const Tensor dense = tensor(elements).reshape(size).to(dtype);
        const Tensor x = ones({3, size[1]}, {dtype});
        release_scratch();
        const std::int64_t before = live_bytes();
        const FrozenMatrix weight = freeze(to_csr(dense));
        expect_equal(linear(x, weight), linear(x, dense));
        release_scratch();
        const std::int64_t bytes = live_bytes() - before;
        expect(bytes < dense.numel() * static_cast<std::int64_t>(element_size(dtype)),
               text(size, " ", dtype, " at ", percent, "% takes ", bytes, " bytes"));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(tiles_cost_nothing_for_empty_rows_or_columns) {
  constexpr Index size = 4'000'000;
  std::vector<Index> columns;
  for (Index row = 0; row < 30; ++row) {
    for (const Index column : multiples(50, size / 50)) columns.push_back(column + row / 3);
  }
  const CsrTensor wide = csr(multiples(31, 50), columns, ones({1500}), {30, size});
  const Tensor x = ones({size});
  BOOST_TEST(bytes_allocated_by([&] { expect_equal(matmul(wide, x), ones({30}) * 50); }) <
             megabyte);
  // Its row offsets take 8 bytes for each row.
  const CooTensor tall =
      coo(multiples(1000, size / 1000), multiples(1000, 1), ones({1000}), {size, 1000});
  BOOST_TEST(bytes_allocated_by([&] { freeze(tall); }) < 12 * size);
}

BOOST_AUTO_TEST_CASE(warm_calls_on_a_frozen_layer_allocate_nothing) {
  const ThreadLimit alone(1);
  Random random(1);
  const Tensor dense = relu(random.tensor({96, 600}, {DType::float32}));
  for (const DType dtype : {DType::float16, DType::float32}) {
    const FrozenMatrix weight = freeze(to_csr(dense.to(dtype)));
    for (const Index batch : {1, 16, 130}) {
      const Tensor x = ones({batch, 600}, {dtype});
      const Tensor y = empty({batch, 96}, {dtype});
      linear_out(y, x, weight);
      const HeapWatch watch;
      linear_out(y, x, weight);
      const std::int64_t allocations = watch.allocations();
      BOOST_TEST(allocations == 0);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
