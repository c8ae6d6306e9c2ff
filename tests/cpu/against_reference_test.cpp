// The tuned CPU back end against the reference, on every instruction set that this machine has.
#include <bit>
#include <boost/test/unit_test.hpp>
#include <complex>
#include <limits>

#include "sparse/pattern/pattern.hpp"
#include "src/cpu/simd/micro_kernels.hpp"
#include "src/cpu/spmm/row_blocks.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/op_checks.hpp"
#include "tests/backend/reference.hpp"
#include "tests/cpu/targets_and_operands.hpp"

namespace spgrad::test {
namespace {

template <class T>
void check_spmm() {
  Operands<T> make;
  const CsrTensor a = make.matrix(150, 37);
  for (const std::int64_t n : widths()) {
    const Tensor x = make.dense({37, n});
    const Tensor rows = make.dense({n, 37});
    Tensor out = make.dense({150, n});
    expect_like_reference(text("width ", n), [&] {
      matmul_out(out.fill_(99), a, x);
      return out.clone();
    });
    expect_like_reference(text("linear on ", n), [&] { return linear(rows, a); });
  }
  const CsrTensor heads = make.matrix(150, 37, {3});
  for (const std::int64_t n : {1, 2, 3, 5, 7, 8, 13, 16, 31, 32, 70}) {
    for (const std::int64_t batch : {2, 4, 8, 13, 32, 67}) {
      if (batch * n > 470) continue;
      const Tensor x = make.dense({batch, 37, n});
      const Tensor columns = make.column_major({batch, 37, n});
      expect_like_reference(text(batch, " x ", n), [&] { return matmul(a, x); });
      expect_like_reference(text(batch, " x ", n, " by column"),
                            [&] { return matmul(a, columns); });
    }
    const Tensor x = make.dense({3, 37, n});
    expect_like_reference(text("batched values, ", n), [&] { return matmul(heads, x); });
  }
}

// A graph: most rows have a few entries or none, and some have many.
template <class T>
void check_sorted_rows() {
  constexpr std::int64_t rows = 4200;
  constexpr std::int64_t cols = 500;
  Random random(3);
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int64_t> columns;
  for (std::int64_t r = 0; r < rows; ++r) {
    const std::int64_t gap = random.below(30) == 0 ? 20 : 2 * cols;
    for (auto c = random.below(gap); c < cols; c += 1 + random.below(gap)) columns.push_back(c);
    offsets.push_back(std::ssize(columns));
  }
  Operands<T> make;
  const CsrTensor a = csr(offsets, columns, make.dense({std::ssize(columns)}), {rows, cols});
  const detail::CsrView pattern = parts_of(a).pattern->view();
  BOOST_REQUIRE(detail::cpu::RowBlocks::of(pattern).block(pattern, 0).by_length != nullptr);
  for (const std::int64_t n : {1, 2, 3, 5, 8, 12, 16, 17, 32}) {
    const Tensor x = make.dense({cols, n});
    expect_like_reference(text("width ", n), [&] { return matmul(a, x); });
  }
  const Tensor batch = make.dense({4, cols, 3});
  expect_like_reference("a batch", [&] { return matmul(a, batch); });
}

template <class T>
void check_frozen() {
  Operands<T> make;
  const auto check = [&](const CsrTensor& a, std::int64_t n) {
    const Tensor x = make.dense({a.shape()[1], n});
    const Tensor rows = make.dense({n, a.shape()[1]});
    const Tensor bias = make.dense({a.shape()[0]});
    // Only a row that stores this column may see it.
    rows.select(1, 0).fill_(std::numeric_limits<double>::quiet_NaN());
    const std::string label = text(a.shape(), " by ", n);
    expect_like_reference("matmul of " + label, [&] { return matmul(freeze(a), x); });
    expect_like_reference("linear of " + label,
                          [&] { return linear(rows, freeze(a), bias, Activation::relu); });
  };
  const CsrTensor small = make.matrix(150, 37);
  for (const std::int64_t n : widths()) check(small, n);
  // One vector has a layout of its own, which splits long rows and has two widths of index.
  check(make.matrix(301, 300), 1);
  check(make.matrix(5, 65'600), 1);
  // A stencil's rows need no gathering, but for those at its edges.
  const Tensor band = tril(triu(to_csr(ones({70, 70}, {dtype_of<T>()})), -2), 3).to_dense();
  const CsrTensor stencil = to_csr(band);
  check(stencil.with_values(make.dense({stencil.nnz()})), 1);
}

template <class Half>
void check_halves() {
  constexpr DType dtype = dtype_of<Half>();
  std::vector<Half> all(1 << 16);
  for (std::size_t i = 0; i < all.size(); ++i) all[i].bits = static_cast<std::uint16_t>(i);
  expect_like_reference("widening", [&] { return tensor(all).to(DType::float32); });
  // Each point halfway between two neighbours, and the floats on either side of it.
  const Tensor wide = tensor(all).to(DType::float64);
  const Tensor ties = (wide.slice(0, 0, -1) + wide.slice(0, 1, 1 << 16)) / 2;
  for (const double nudge : {1.0, 1 - 0x1p-23, 1 + 0x1p-23, 1.01}) {
    const Tensor floats = (ties * nudge).to(DType::float32);
    expect_like_reference(text("narrowing ", nudge), [&] { return floats.to(dtype); });
  }

  const Tensor nans = tensor(std::vector<float>(20, std::bit_cast<float>(0xffc12000U)));
  on_every_target([&] {
    const Tensor narrowed = nans.to(dtype);
    BOOST_TEST(narrowed.data<Half>()[0].bits == (dtype == DType::float16 ? 0xfe00 : 0xffc0));
  });

  Operands<float> make;
  const CsrTensor a = make.matrix(150, 37).to(dtype);
  for (const std::int64_t n : widths()) {
    const Tensor x = make.dense({n % 3 + 1, 37, n}).to(dtype);
    const Tensor rows = make.dense({n, 37}).to(dtype);
    expect_like_reference(text("width ", n), [&] { return matmul(a, x); });
    expect_like_reference(text("linear on ", n), [&] { return linear(rows, a); });
  }
}

template <class T>
void check_sddmm() {
  Operands<T> make;
  const CsrTensor a = make.matrix(150, 67);
  for (const std::int64_t k : widths()) {
    const Tensor u = make.dense({150, k});
    const Tensor v = k % 2 == 0 ? make.dense({k, 67}) : make.column_major({k, 67});
    expect_like_reference(text("depth ", k), [&] { return sddmm(a, u, v).values(); });
  }
}

template <class T>
void check_complex() {
  using Number = std::complex<T>;
  Operands<Number> make;
  const CsrTensor a = make.matrix(150, 37);
  for (const std::int64_t n : widths()) {
    const Tensor x = make.dense({n % 2 + 1, 37, n});
    const Tensor u = make.dense({150, n});
    expect_like_reference(text("width ", n), [&] { return matmul(a, x); });
    expect_like_reference(text("depth ", n), [&] { return sddmm(a, u, x.transpose()).values(); });
  }
}

template <class T>
void check_gemm_and_copy() {
  Operands<T> make;
  const std::vector<Shape> sizes{{1, 1, 1},  {1, 300, 9},  {7, 5, 33},   {11, 257, 1},
                                 {5, 16, 7}, {149, 9, 17}, {15, 3, 131}, {150, 260, 130}};
  for (const Shape& size : sizes) {
    const Tensor a = make.dense({size[0], size[1]});
    const Tensor a_columns = make.column_major({size[0], size[1]});
    const Tensor b = make.dense({size[1], size[2]});
    const Tensor b_columns = make.column_major({size[1], size[2]});
    expect_like_reference(text("by row ", size), [&] { return matmul(a, b); });
    expect_like_reference(text("by column ", size), [&] { return matmul(a_columns, b_columns); });
  }
  for (const std::int64_t rows : {1, 2, 3, 4, 5, 8, 9, 16, 17, 35}) {
    for (const std::int64_t cols : {1, 2, 3, 4, 7, 8, 9, 16, 33}) {
      const Tensor x = make.column_major({rows, cols});
      expect_like_reference(text("transpose ", rows, " x ", cols), [&] { return x.clone(); });
    }
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(backends)

BOOST_AUTO_TEST_CASE(the_reference_gives_the_worked_example) {
  const OnReference reference;
  const Tensor values = leaf({2, 3, 5});
  const Tensor x = leaf({1, 2, 3, 4, 5, 6}, {3, 2});
  const Tensor y = matmul(example_csr(values), x);
  expect_tensor(y, {2, 2}, {17, 22, 15, 20});
  sum(y * reals({1, 2, 3, 4}, {2, 2})).backward();
  expect_grad(values, {5, 17, 25});
  expect_grad(x, {2, 4, 15, 20, 3, 6});
  expect_tensor(matmul(x.transpose(), x), {2, 2}, {35, 44, 44, 56});
  expect_tensor(example_coo(values).to_dense(), {2, 3}, {2, 0, 3, 0, 5, 0});
}

BOOST_AUTO_TEST_CASE(each_target_has_kernels_of_its_own) {
  std::vector<const void*> tables;
  on_every_target([&] {
    const void* table = &detail::cpu::micro_kernels<float>();
    expect(std::find(tables.begin(), tables.end(), table) == tables.end(), "a repeated table");
    tables.push_back(table);
  });
  BOOST_TEST_MESSAGE("instruction sets run: " << tables.size());
  BOOST_TEST(!tables.empty());
}

BOOST_AUTO_TEST_CASE(every_op_matches_the_reference) {
  const auto check = [](const Op& op, Device device) {
    for (const DType dtype : all_dtypes) {
      if (!op.accepts(dtype)) continue;
      const auto run = [&] { return result_and_gradients(op, op.inputs({dtype, device})); };
      const Tensors expected = [&] {
        const OnReference reference;
        return run();
      }();
      on_every_target([&] {
        const Tensors actual = run();
        for (std::size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i]);
      });
    }
  };
  check_every_op(check, Device::cpu());
}

BOOST_AUTO_TEST_CASE(spmm_matches_the_reference) {
  check_spmm<float>();
  check_spmm<double>();
}

BOOST_AUTO_TEST_CASE(rows_taken_by_length_match_the_reference) {
  check_sorted_rows<float>();
  check_sorted_rows<double>();
}

BOOST_AUTO_TEST_CASE(an_operand_beyond_the_cache_matches_the_reference) {
  Operands<float> make;
  const CsrTensor a = make.matrix(100, 2000);
  const Tensor x = make.dense({2000, 200});
  expect_like_reference("in panels", [&] { return matmul(a, x); });
}

BOOST_AUTO_TEST_CASE(half_types_match_the_reference) {
  check_halves<Float16>();
  check_halves<BFloat16>();
}

BOOST_AUTO_TEST_CASE(complex_products_match_the_reference) {
  check_complex<float>();
  check_complex<double>();
}

BOOST_AUTO_TEST_CASE(frozen_products_match_the_reference) {
  check_frozen<float>();
  check_frozen<double>();
}

BOOST_AUTO_TEST_CASE(sddmm_matches_the_reference) {
  check_sddmm<float>();
  check_sddmm<double>();
}

BOOST_AUTO_TEST_CASE(gemm_and_transposition_match_the_reference) {
  check_gemm_and_copy<float>();
  check_gemm_and_copy<double>();
}

BOOST_AUTO_TEST_CASE(threaded_dense_kernels_match_the_reference) {
  const RestoreRuntime restore;
  set_num_threads(5);
  Operands<float> make;
  const Tensor x = make.dense({7, 4500, 5});
  const Tensor y = make.column_major({7, 4500, 5});
  const Tensor wide = make.dense({300, 333});
  expect_like_reference("strided", [&] { return x * y; });
  expect_like_reference("broadcast", [&] { return wide - wide.slice(1, 0, 1); });
  expect_like_reference("permuted", [&] { return x.permute({1, 0, 2}).clone(); });
  expect_like_reference("sum", [&] { return sum(x); });
  expect_like_reference("sum of wide rows", [&] { return sum(wide, 0); });
  for (const int dim : {0, 1, 2}) {
    expect_like_reference(text("sum along ", dim), [&] { return sum(x, dim); });
  }
  const CsrTensor a = make.matrix(400, 300, {2});
  expect_like_reference("gather", [&] { return a.transpose().values(); });
  expect_like_reference("scatter", [&] { return a.to_dense(); });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
