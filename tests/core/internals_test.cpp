// Invariants that the public API can't show.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cmath>

#include "sparse/ops/parts.hpp"
#include "src/backend/formula.hpp"
#include "src/core/strides.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

// Each value survives a round trip, and each midpoint between neighbours goes to the even one.
template <class Half>
void check_rounding(std::uint16_t infinity) {
  const auto value_of = [](unsigned bits) {
    Half half{};
    half.bits = static_cast<std::uint16_t>(bits);
    return static_cast<float>(half);
  };
  int wrong = 0;
  const auto check = [&](float value, unsigned bits) {
    if (Half(value).bits != bits || Half(-value).bits != (bits | 0x8000U)) ++wrong;
  };
  for (unsigned bits = 0; bits < infinity; ++bits) {
    const float value = value_of(bits);
    const float gap = bits + 1 < infinity ? value_of(bits + 1) - value : value - value_of(bits - 1);
    const float middle = value + gap / 2;
    check(value, bits);
    check(middle, bits + bits % 2);
    check(std::nextafter(middle, 0.0F), bits);
    check(std::nextafter(middle, INFINITY), bits + 1);
  }
  check(INFINITY, infinity);
  BOOST_TEST(wrong == 0);
  BOOST_TEST(std::isinf(value_of(infinity)));
  BOOST_TEST(std::isnan(static_cast<float>(Half(NAN))));
}

detail::View view_with(const Shape& shape, const Shape& strides) {
  return {nullptr, DType::float32, shape, strides};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(internals)

BOOST_AUTO_TEST_CASE(half_types_round_to_nearest_even) {
  check_rounding<Float16>(0x7c00);
  check_rounding<BFloat16>(0x7f80);
  BOOST_TEST(Float16(1.0F).bits == 0x3c00);
  BOOST_TEST(Float16(0x1p-24F).bits == 1);
  BOOST_TEST(Float16(65504.0F).bits == 0x7bff);
  BOOST_TEST(BFloat16(1.0F).bits == 0x3f80);
}

BOOST_AUTO_TEST_CASE(interleaved_strides_overlap_only_if_they_collide) {
  BOOST_TEST(!detail::overlaps_itself(view_with({2, 3}, {3, 2})));
  BOOST_TEST(detail::overlaps_itself(view_with({3, 4}, {3, 2})));
  BOOST_TEST(!detail::overlaps_itself(view_with({1, 4}, {0, -1})));
}

BOOST_AUTO_TEST_CASE(conversions_in_a_loop_reuse_their_patterns) {
  CooTensor a = coo({1, 0, 1}, {2, 0, 2}, reals({1, 2, 3}), {2, 3}).coalesce();
  const detail::Pattern* first = parts_of(a).pattern.get();
  for (int turn = 0; turn < 4; ++turn) a = a.transpose().to_csr().to_coo();
  BOOST_TEST(parts_of(a).pattern.get() == first);
  expect_values(a.values(), {2, 4});
}

BOOST_AUTO_TEST_CASE(a_running_sum_keeps_few_of_its_intermediate_patterns) {
  std::vector<CooTensor> terms;
  terms.reserve(100);
  for (std::int64_t i = 0; i < 100; ++i) terms.push_back(coo({0}, {i}, reals({1}), {1, 100}));
  std::vector<std::weak_ptr<const detail::Pattern>> made;
  CooTensor total = terms[0];
  for (const CooTensor& term : terms) {
    total = total + term;
    made.emplace_back(parts_of(total).pattern);
  }
  const auto alive = std::ranges::count_if(made, [](const auto& weak) { return !weak.expired(); });
  BOOST_TEST(alive <= 2 * detail::PairCache::max_chain + 2);
  BOOST_TEST(sum(total).item<double>() == 101);
}

BOOST_AUTO_TEST_CASE(a_dispatch_that_matches_nothing_throws) {
  const auto ignore = [](auto /*element*/) {};
  BOOST_CHECK_THROW(detail::visit_dtype_where<is_complex>(DType::int32, ignore), DTypeError);
  BOOST_CHECK_THROW(detail::visit_dtype(static_cast<DType>(99), ignore), DTypeError);
  BOOST_CHECK_THROW(detail::visit_formula<detail::Int32>({detail::Op::exp}, ignore), DTypeError);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
