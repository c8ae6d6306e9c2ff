// The CPU's attention kernel, on every instruction set, against the reference's three plain
// kernels.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <vector>

#include "tests/cpu/targets_and_operands.hpp"

namespace spgrad::test {
namespace {

CsrTensor with_row_lengths(const std::vector<std::int64_t>& lengths, std::int64_t cols) {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int64_t> columns;
  for (const std::int64_t length : lengths) {
    const std::int64_t first = offsets.back() % (cols - length + 1);
    for (std::int64_t c = 0; c < length; ++c) columns.push_back(first + c);
    offsets.push_back(std::ssize(columns));
  }
  return csr(offsets, columns, zeros({offsets.back()}), {std::ssize(lengths), cols});
}

// Rows that start and end in every lane, some empty and some of several vectors.
CsrTensor erratic_graph() {
  Random random(4);
  std::vector<std::int64_t> lengths(400);
  for (std::int64_t& length : lengths) length = random.below(random.one_in(8) ? 70 : 6);
  return with_row_lengths(lengths, 90);
}

void expect_like_plain_attention(const CsrTensor& pattern, const Tensor& q, const Tensor& k,
                                 const Tensor& v) {
  const Tensor expected = [&] {
    const OnReference reference;
    return attention(pattern, q.to(DType::float64), k.to(DType::float64), v.to(DType::float64));
  }();
  on_every_target([&] { expect_close(attention(pattern, q, k, v), expected); });
}

template <class T>
void check_widths(const CsrTensor& pattern, const std::vector<std::int64_t>& widths) {
  Operands<T> make;
  const std::int64_t cols = pattern.shape()[1];
  for (std::size_t i = 0; i < widths.size(); ++i) {
    const std::int64_t d = widths[i];
    const std::int64_t e = widths[(i + 1) % widths.size()];
    subcase(text(dtype_of<T>(), ", d = ", d, ", e = ", e), [&] {
      expect_like_plain_attention(pattern, make.dense({pattern.shape()[0], d}) / 4,
                                  make.dense({cols, d}), make.dense({cols, e}));
    });
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(fused_attention)

BOOST_AUTO_TEST_CASE(short_rows_of_every_width) {
  check_widths<float>(erratic_graph(), widths());
  check_widths<double>(erratic_graph(), widths());
}

// With so many keys the kernel reads ahead, and must stop at the pattern's last entry.
BOOST_AUTO_TEST_CASE(keys_that_outgrow_the_cache) {
  const CsrTensor pattern = with_row_lengths(std::vector<std::int64_t>(1501, 7), 40'000);
  check_widths<float>(pattern, {16, 64, 35});
}

// Up to ±64 a row's maximum is not subtracted.
BOOST_AUTO_TEST_CASE(scores_on_both_sides_of_the_limit) {
  const CsrTensor pattern = with_row_lengths({2048, 3, 1}, 2048);
  const Tensor v = Random(6).tensor({2048, 4}, {});
  for (const double score : {64.0, -64.0, 65.0, -65.0, 88.0, -104.0}) {
    const Tensor k = score - rand({2048, 1}, 1) * (score / 64);
    for (const double size : {1e-30, 1e30})
      expect_like_plain_attention(pattern, ones({3, 1}), k, v * size);
  }
}

BOOST_AUTO_TEST_CASE(long_rows_beside_short_ones) {
  for (const CsrTensor& pattern : {with_row_lengths({300, 0, 257, 1, 511, 256, 400, 333}, 600),
                                   with_row_lengths({3, 2049, 0, 17, 5000, 1}, 5000)}) {
    check_widths<float>(pattern, {1, 16, 35, 64});
    check_widths<double>(pattern, {1, 16, 35, 64});
  }
}

BOOST_AUTO_TEST_CASE(heads_with_any_strides) {
  Operands<float> make;
  expect_like_plain_attention(erratic_graph(), make.dense({2, 400, 3, 8}).transpose(1, 2),
                              make.column_major({3, 90, 8}), make.dense({2, 1, 90, 20}));
}

// Each row's weights are those of its own scores, however far above or below its neighbours' are.
BOOST_AUTO_TEST_CASE(rows_that_share_a_vector_stay_apart) {
  const CsrTensor pattern = erratic_graph();
  Random random(5);
  std::vector<double> factors(400);
  for (double& factor : factors) factor = random.pick<double>({1, -1, 0x1p10, -0x1p60, inf, nan});
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor k = random.tensor({90, 1}, {DType::int32}).to(dtype);
    expect_like_plain_attention(pattern, tensor(factors, {400, 1}).to(dtype), k,
                                random.tensor({90, 3}, {dtype}));
  }
}

// Added one by one in float32, these weights and terms would be off by parts in a thousand.
BOOST_AUTO_TEST_CASE(a_million_terms_keep_their_accuracy) {
  constexpr std::int64_t count = 1'000'000;
  const CsrTensor pattern = with_row_lengths({count}, count);
  const Tensor k = cat({ones({1, 1}), zeros({count - 1, 1})});
  const Tensor v = full({count, 2}, 0.7);
  on_every_target([&] {
    for (const double y : attention(pattern, ones({1, 1}), k, v).to_vector<double>())
      BOOST_TEST(std::abs(y - 0.7) < 2e-5);
  });
}

BOOST_AUTO_TEST_CASE(the_bits_do_not_depend_on_the_threads) {
  const RestoreRuntime restore;
  const CsrTensor pattern = erratic_graph();
  const Tensor q = randn({8, 400, 24}, 1);
  const Tensor k = randn({8, 90, 24}, 2);
  set_num_threads(1);
  const Tensor expected = attention(pattern, q, k, k);
  for (const int threads : {2, 3, 7}) {
    set_num_threads(threads);
    expect_equal(attention(pattern, q, k, k), expected);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
