// Every route of the transposition, against a plain sort.
#include "sparse/pattern/transposition.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <numeric>
#include <set>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "sparse/pattern/pattern.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

using detail::Pattern;
using Sorting = detail::TranspositionStrategy;

// `columns_of(row)` gives a row's columns, in order.
template <class Columns>
Pattern::Ptr pattern_by_rows(std::int64_t rows, std::int64_t cols, const Columns& columns_of) {
  Pattern::Offsets offsets{0};
  Pattern::Coordinates columns;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const std::int64_t column : columns_of(row)) {
      columns.push_back(static_cast<std::int32_t>(column));
    }
    offsets.push_back(std::ssize(columns));
  }
  return Pattern::compressed(rows, cols, std::move(offsets), std::move(columns));
}

// Up to 8 entries in a row, at column(). Every fifth row is empty, as are the first and last few.
template <class Column>
Pattern::Ptr ragged_pattern(Random& random, std::int64_t rows, std::int64_t cols,
                            const Column& column) {
  return pattern_by_rows(rows, cols, [&](std::int64_t row) {
    std::set<std::int64_t> columns;
    if (row < 3 || row >= rows - 3 || row % 5 == 0) return columns;
    for (std::int64_t left = random.below(9); left > 0; --left) columns.insert(column());
    return columns;
  });
}

struct SortedByColumn {
  std::vector<std::int64_t> offsets, rows, places;

  explicit SortedByColumn(const Pattern& a) : offsets(a.cols() + 1), places(a.nnz()) {
    const std::int32_t* columns = a.col_indices().data();
    const std::int32_t* source_rows = a.row_indices().data();
    std::iota(places.begin(), places.end(), 0);
    std::stable_sort(places.data(), places.data() + a.nnz(),
                     [=](std::int64_t x, std::int64_t y) { return columns[x] < columns[y]; });
    for (const std::int64_t place : places) {
      rows.push_back(source_rows[place]);
      ++offsets[columns[place] + 1];
    }
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  }
};

template <class I>
bool sorts_to(const Pattern& a, const Sorting& strategy, const SortedByColumn& expected) {
  std::vector<std::int32_t> rows(a.nnz(), -1);
  std::vector<I> places(a.nnz());
  const auto offsets = detail::transpose_entries<I>(a.view(), strategy, rows, places);
  return std::ranges::equal(offsets, expected.offsets) && std::ranges::equal(rows, expected.rows) &&
         std::ranges::equal(places, expected.places);
}

void check_every_sorting(const Pattern::Ptr& a) {
  using enum Sorting::Route;
  const SortedByColumn expected(*a);
  for (const int threads : {1, 2, 7}) {
    for (const Sorting strategy : {Sorting{cached, threads},
                                   {streamed, threads},
                                   {bucketed, threads, 0},
                                   {bucketed, threads, 5},
                                   {bucketed, threads, Sorting::max_bucket_bits}}) {
      BOOST_TEST_CONTEXT(a->rows()
                         << " x " << a->cols() << ", route " << static_cast<int>(strategy.route)
                         << ", " << threads << " threads, " << strategy.bucket_bits << " bits") {
        BOOST_TEST(sorts_to<std::uint32_t>(*a, strategy, expected));
        BOOST_TEST(sorts_to<std::int64_t>(*a, strategy, expected));  // as above 2^32 entries
      }
    }
  }
}

void check_transposed(const Pattern& a) {
  const SortedByColumn expected(a);
  BOOST_TEST(std::ranges::equal(a.transposed().row_offsets(), expected.offsets));
  BOOST_TEST(std::ranges::equal(a.transposed().col_indices(), expected.rows));
  a.transpose_map().visit([&](const auto* places) {
    BOOST_TEST(std::equal(expected.places.begin(), expected.places.end(), places));
  });
}

// Sets the number of threads for a scope, even above the number of cores.
struct SortingThreads {
  const int before = num_threads();
  explicit SortingThreads(int count) { set_num_threads(count); }
  ~SortingThreads() { set_num_threads(before); }
};

// Just above the size at which the route starts to depend on the pattern: five entries in a row.
constexpr std::int64_t large_side = 425'000;

}  // namespace

BOOST_AUTO_TEST_SUITE(transposition)

BOOST_AUTO_TEST_CASE(patterns_with_few_entries_or_none) {
  const auto nothing = [](std::int64_t) { return std::vector<std::int64_t>(); };
  check_every_sorting(pattern_by_rows(0, 0, nothing));
  check_every_sorting(pattern_by_rows(0, 40, nothing));
  check_every_sorting(pattern_by_rows(40, 0, nothing));
  check_every_sorting(pattern_by_rows(40, 40, nothing));
  check_every_sorting(pattern_by_rows(2, 33, [](std::int64_t r) { return std::vector{32 - r}; }));
}

BOOST_AUTO_TEST_CASE(square_tall_and_wide_patterns) {
  Random random(1);
  for (const std::int64_t cols : {1, 32, 1000, (1 << 17) + 5}) {
    check_every_sorting(ragged_pattern(random, 1000, cols, [&] { return random.below(cols); }));
  }
}

BOOST_AUTO_TEST_CASE(skewed_columns_with_empty_ones_at_both_ends) {
  Random random(2);
  check_every_sorting(ragged_pattern(random, 6000, 5000, [&] {
    return 100 + random.below(1 + random.below(1 + random.below(1 + random.below(4000))));
  }));
  check_every_sorting(ragged_pattern(random, 6000, 5000, [] { return 2500; }));
}

BOOST_AUTO_TEST_CASE(rows_that_several_threads_share) {
  std::vector<std::int64_t> all((1 << 16) + 1);
  std::iota(all.begin(), all.end(), 0);
  check_every_sorting(pattern_by_rows(3, std::ssize(all), [&](std::int64_t row) {
    return std::span(all).first(row == 1 ? all.size() : 2);
  }));
}

BOOST_AUTO_TEST_CASE(small_and_hypersparse_patterns_need_no_buckets) {
  Random random(3);
  const SortingThreads threads(4);
  const auto small = ragged_pattern(random, 20'000, 500, [&] { return random.below(500); });
  BOOST_TEST((choose_transposition(small->view()).route == Sorting::Route::cached));
  BOOST_TEST(choose_transposition(small->view()).threads > 1);
  check_transposed(*small);
  check_transposed(*ragged_pattern(random, 50, 100'000, [&] { return random.below(100'000); }));
}

BOOST_AUTO_TEST_CASE(a_large_random_pattern_goes_in_buckets) {
  Random random(4);
  const auto a = pattern_by_rows(large_side, large_side, [&](std::int64_t) {
    std::vector<std::int64_t> columns{0, 1, 2, 3, 4};
    for (std::int64_t& c : columns) c = c * (large_side / 5) + random.below(large_side / 5);
    return columns;
  });
  const SortingThreads threads(3);
  BOOST_TEST((choose_transposition(a->view()).route == Sorting::Route::bucketed));
  check_transposed(*a);
}

BOOST_AUTO_TEST_CASE(a_large_mesh_is_streamed_unless_that_leaves_most_threads_idle) {
  const auto a = pattern_by_rows(large_side, large_side + 1000, [](std::int64_t r) {
    return std::vector{r, r + 499, r + 500, r + 501, r + 1000};
  });
  const SortingThreads few(2);
  BOOST_TEST((choose_transposition(a->view()).route == Sorting::Route::streamed));
  check_transposed(*a);
  const SortingThreads many(32);
  BOOST_TEST((choose_transposition(a->view()).route == Sorting::Route::bucketed));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
