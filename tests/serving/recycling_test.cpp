// Which large blocks are kept for reuse. See Note [Recycled blocks].
#include <boost/test/unit_test.hpp>
#include <future>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "watched_heap.hpp"

namespace spgrad::test {
namespace {

constexpr std::int64_t mib = 1 << 20;

Tensor block_of(std::int64_t bytes) { return empty({bytes / 4}); }
Tensor chain(const Tensor& x) { return tanh(x * 2 + 1) * x; }

// Leaves `count` blocks on the shelf, if they may stay.
void loop_over(int count, std::int64_t bytes) {
  for (int turn = 0; turn < 2; ++turn) {
    Tensors blocks;
    for (int i = 0; i < count; ++i) blocks.push_back(block_of(bytes));
  }
}

struct EmptyShelf : RestoreRuntime {
  EmptyShelf() {
    set_allocation_limit(4096 * mib);
    release_scratch();
    before = live_bytes();
  }

  // In whole MiB.
  std::int64_t held() const { return (live_bytes() - before + mib / 2) / mib; }

  ThreadLimit alone{1};
  std::int64_t before = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(recycled_blocks, EmptyShelf)

BOOST_AUTO_TEST_CASE(one_expression_leaves_nothing_behind) {
  chain(ones({mib}));
  BOOST_TEST(held() == 0);
}

BOOST_AUTO_TEST_CASE(threads_never_share_a_block) {
  std::vector<std::future<bool>> threads;
  for (int id = 1; id <= 4; ++id) {
    threads.push_back(std::async(std::launch::async, [id] {
      const ThreadLimit one(1);
      bool is_right = true;
      for (int turn = 0; turn < 200; ++turn) {
        const std::int64_t count = 40'000 + 1000 * (turn % 7);
        const Tensor y = full({count}, id) * 2 + 1;
        if (turn % 50 == id) release_scratch();
        is_right = is_right && sum(y).item<double>() == static_cast<double>(count * (2 * id + 1));
      }
      return is_right;
    }));
  }
  for (auto& thread : threads) BOOST_TEST(thread.get());
}

BOOST_AUTO_TEST_CASE(under_asan_every_block_is_freed) {
  loop_over(3, mib);
  BOOST_TEST(held() == (is_under_asan ? 0 : 3));
}

BOOST_AUTO_TEST_SUITE(in_use, *boost::unit_test::precondition(keeps_blocks))

BOOST_AUTO_TEST_CASE(a_warm_training_loop_allocates_nothing_large) {
  const Tensor w = ones({256}).requires_grad_();
  const auto step = [&](std::int64_t rows) { sum(chain(ones({rows, 256}) * w)).backward(); };
  for (int turn = 0; turn < 3; ++turn) step(1000);
  const HeapWatch watch;
  for (const std::int64_t rows : {1000, 1024, 950, 800}) step(rows);
  BOOST_TEST(watch.bytes() < mib / 2);
}

BOOST_AUTO_TEST_CASE(release_scratch_frees_them_and_starts_afresh) {
  loop_over(3, 4 * mib);
  BOOST_TEST(release_scratch() == std::size_t{12} * mib);
  block_of(4 * mib);
  BOOST_TEST(held() == 0);
}

BOOST_AUTO_TEST_CASE(they_share_a_sixteenth_of_the_allocation_limit) {
  set_allocation_limit(160 * mib);
  loop_over(5, 4 * mib);
  BOOST_TEST(held() == 8);
  release_scratch();
  loop_over(1, 12 * mib);
  BOOST_TEST(held() == 0);
}

BOOST_AUTO_TEST_CASE(they_make_way_for_other_work) {
  loop_over(8, 2 * mib);
  BOOST_TEST(held() == 16);
  const Tensor other = block_of(10 * mib);
  BOOST_TEST(held() == 16);
  const Tensor larger = block_of(30 * mib);
  BOOST_TEST(held() == 40);
}

BOOST_AUTO_TEST_CASE(a_loop_over_many_sizes_adds_at_most_a_quarter_to_its_peak) {
  for (int turn = 0; turn < 3; ++turn) {
    for (const int size : {32, 16, 8, 4, 2}) {
      const Tensor block = block_of(size * mib);
      BOOST_TEST(held() <= 40);
    }
  }
}

BOOST_AUTO_TEST_CASE(they_are_freed_before_memory_runs_out) {
  for (const std::int64_t bytes : {std::int64_t{400}, mib / 2}) {
    loop_over(4, 4 * mib);
    const Tensor x = block_of(bytes);
    // Each allocation fails in turn. Those of handles are a bad_alloc.
    int absorbed = 0;
    for (std::int64_t at = 0; at < 3; ++at) {
      try {
        const HeapWatch watch({at, false});
        x.clone();
        ++absorbed;
      } catch (const std::bad_alloc&) {
      }
    }
    BOOST_TEST(absorbed > 0);
    BOOST_TEST(held() <= 1);
  }
}

// Beyond 64 MiB the system may take an idle block's pages, but not once it has been written again.
BOOST_AUTO_TEST_CASE(a_very_large_block_holds_its_new_values) {
  for (const double turn : {1, 2, 3}) {
    const Tensor x = full({20 * mib}, turn);
    expect_values(cat({min(x).unsqueeze(0), max(x).unsqueeze(0)}, 0), {turn, turn});
  }
  BOOST_TEST(held() == 80);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
