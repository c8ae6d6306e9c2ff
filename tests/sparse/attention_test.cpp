// Attention over a pattern: worked cases, the edges of the softmax, and errors.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/random_matrices.hpp"

namespace spgrad::test {
namespace {

// [[x, _, x], [_, _, _], [_, x, _]]. Its values are never read.
CsrTensor three_edges() { return csr({0, 2, 2, 3}, {0, 2, 1}, reals({nan, 0, inf}), {3, 3}); }

// With d = 1 and queries of 1, the keys are the scores.
Tensor attend_to_scores(const Tensor& scores, const Tensor& values) {
  const Tensor q = ones({3, 1}, {scores.dtype(), scores.device()});
  return attention(three_edges(), q, scores.unsqueeze(1), values.unsqueeze(1));
}

CooTensor only_positions(const Entries& at) {
  return build<CooTensor>(at, zeros({std::ssize(at.rows)}, float64()));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(sparse_attention)

// Row 0 has the scores 0 and 2 log 3. Over √4, they give the weights 1/4 and 3/4.
BOOST_AUTO_TEST_CASE(a_worked_example) {
  const Tensor q = reals({1, 1, 0, 0, 5, 5, 5, 5, 7, 7, 7, 7}, {3, 4});
  const Tensor k = reals({0, 0, 9, 9, 1, 2, 3, 4, std::log(3), std::log(3), 0, 0}, {3, 4});
  const Tensor v = leaf({4, 0, 5, 6, 8, -4}, {3, 2});
  const Tensor y = attention(three_edges(), q, k, v);
  expect_close(y, reals({7, -3, 0, 0, 5, 6}, {3, 2}));
  expect_close(grad(sum(y), {v})[0], reals({0.25, 0.25, 1, 1, 0.75, 0.75}, {3, 2}));
}

BOOST_AUTO_TEST_CASE(a_repeated_position_counts_once) {
  const CooTensor edges = only_positions({1, 2, {0, 0, 0, 0}, {1, 0, 1, 1}});
  expect_values(attention(edges, reals({1}, {1, 1}), reals({3, 3}, {2, 1}), reals({2, 4}, {2, 1})),
                {3});
}

BOOST_AUTO_TEST_CASE(it_agrees_with_dense_attention_under_a_mask) {
  Random random(1);
  Entries at = scattered(random, 70, 50, 900);
  for (Index row = 0; row < at.height; ++row) {  // a dense softmax needs an entry in each row
    at.rows.push_back(row);
    at.cols.push_back(row % at.width);
  }
  const CsrTensor edges = only_positions(at).to_csr();
  const Tensor mask = log(edges.with_values(ones({edges.nnz()}, float64())).to_dense());
  // Heads are cut from the features, and two batches of queries share them.
  const Tensor q =
      random.tensor({2, 70, 3, 9}, float64()).transpose(1, 2).detach().requires_grad_();
  const Tensor k = random.tensor({50, 3, 9}, float64()).transpose(0, 1).detach().requires_grad_();
  const Tensor v = random.tensor({50, 5}, float64()).requires_grad_();
  const Tensor upstream = random.tensor({2, 3, 70, 5}, float64());

  const Tensor expected = matmul(softmax(matmul(q, k.transpose()) / 3 + mask), v);
  const Tensor actual = attention(edges, q, k, v);
  expect_close(actual, expected);
  const Tensors expected_gradients = grad(expected, {q, k, v}, upstream);
  const Tensors gradients = grad(actual, {q, k, v}, upstream);
  for (std::size_t i = 0; i < 3; ++i) expect_close(gradients[i], expected_gradients[i]);
}

BOOST_AUTO_TEST_CASE(the_batch_of_the_pattern_broadcasts_too) {
  const CsrTensor two = three_edges().with_values(zeros({2, 3}, float64()));
  const Tensor same = ones({3, 1}, float64());
  expect_tensor(attention(two, same, same, reals({2, 5, 4}, {3, 1})), {2, 3, 1},
                {3, 0, 5, 3, 0, 5});
}

BOOST_AUTO_TEST_CASE(extents_may_be_0) {
  const Tensor none = zeros({3, 0}, float64());
  const Tensor v = leaf({2, 5, 4}, {3, 1});
  expect_tensor(attention(three_edges(), none, none, v), {3, 1}, {3, 0, 5});  // equal weights

  const Tensor empty_result = attention(three_edges(), v, v, none);
  expect_tensor(empty_result, {3, 0}, {});
  expect_values(grad(sum(empty_result), {v})[0], {0, 0, 0});

  const Tensor no_keys = zeros({0, 1}, float64());
  expect_tensor(attention(only_positions({3, 3, {}, {}}), v, v, v), {3, 1}, {0, 0, 0});
  expect_tensor(attention(only_positions({3, 0, {}, {}}), v, no_keys, no_keys), {3, 1}, {0, 0, 0});
  expect_tensor(attention(only_positions({0, 3, {}, {}}), no_keys, v, v), {0, 1}, {});
}

BOOST_AUTO_TEST_CASE(huge_scores_and_values_do_not_overflow) {
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
    const auto attend = [&](const std::vector<double>& scores, const std::vector<double>& values) {
      return attend_to_scores(reals(scores).to(dtype), reals(values).to(dtype));
    };
    expect_values(attend({1e30, -1e30, 1e30}, {2, 5, 4}), {3, 0, 5});
    expect_values(attend({-3e38, 0, 3e38}, {2, 5, 4}), {4, 0, 5});
    expect_values(attend({0, 0, 0}, {0x1p127, 1, 0x1p127}), {0x1p127, 0, 1});
  }
}

// As in `softmax`, a score of -∞ has no weight, and +∞ or NaN spoils its own row.
BOOST_AUTO_TEST_CASE(an_infinity_or_a_nan_stays_in_its_row) {
  const Tensor v = reals({2, 5, 4});
  expect_values(attend_to_scores(reals({-inf, 0, 1}), v), {4, 0, 5});
  expect_values(attend_to_scores(reals({inf, 0, 1}), v), {nan, 0, 5});
  expect_values(attend_to_scores(reals({1, 0, nan}), v), {nan, 0, 5});
  expect_values(attend_to_scores(reals({1, nan, 1}), v), {3, 0, nan});
  expect_values(attend_to_scores(reals({1, -inf, 1}), v), {3, 0, nan});
  expect_values(attend_to_scores(reals({1, 1, 1}), reals({2, inf, 4})), {3, 0, inf});
}

// The scores are 90,000 and 90,300, and the largest float16 is 65,504.
BOOST_AUTO_TEST_CASE(half_types_compute_in_float32) {
  const Tensor k = reals({300, 0, 301}, {3, 1}).to(DType::float16).requires_grad_();
  const Tensor v = reals({2, 5, 4}, {3, 1}).to(DType::float16);
  const Tensor y = attention(three_edges(), full({3, 1}, 300, {v.dtype(), v.device()}), k, v);
  BOOST_TEST(y.dtype() == DType::float16);
  expect_values(y, {4, 0, 5});
  expect_values(grad(sum(y), {k})[0], {0, 0, 0});
}

BOOST_AUTO_TEST_CASE(a_hypersparse_pattern_reads_only_its_own_keys) {
  constexpr Index most = INT32_MAX;
  const CooTensor edges = only_positions({5000, most, {4999, 7, 7}, {most - 1, 3, 9}});
  const Options halves{DType::float16, test_device()};
  const Tensor keys = full({1, 2}, 3, halves).expand({most, 2});
  const RestoreRuntime restore;
  set_allocation_limit(1 << 20);
  const Tensor y = attention(edges, ones({5000, 2}, halves), keys, keys);
  expect_values(index_select(y, 0, {7, 8, 4999}), {3, 3, 0, 0, 3, 3});
  expect_values(sum(y), {12});
}

BOOST_AUTO_TEST_CASE(errors_give_the_shapes_that_fit) {
  const CsrTensor edges = example_csr(reals({1, 1, 1}));
  const auto of = [](const Shape& shape) { return ones(shape, float64()); };
  const auto refusal = [&](const Shape& q, const Shape& k, const Shape& v) {
    return EXPECT_ERROR(ShapeError, "attention", attention(edges, of(q), of(k), of(v)));
  };
  expect_mentions(refusal({2, 4}, {4, 3}, {3, 5}), {"k is [4, 3]", "[..., 3, d]"});
  expect_mentions(refusal({2, 4}, {3, 5}, {3, 5}), {"q is [2, 4]"});
  expect_mentions(refusal({2, 4}, {3, 4}, {3}), {"v is [3]", "[..., 3, e]"});
  expect_mentions(refusal({6, 2, 4}, {3, 4}, {7, 3, 5}), {"[6]", "[7]"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
