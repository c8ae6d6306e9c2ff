#include "src/core/block_shelf.hpp"

#include <boost/test/unit_test.hpp>
#include <memory>
#include <vector>

namespace spgrad::test {
namespace {

using detail::BlockShelf;
using detail::LargeBlock;

BlockShelf::Time second(int count) { return BlockShelf::Time(std::chrono::seconds(count)); }

// Block i expires in second i + 1.
struct FilledShelf {
  explicit FilledShelf(const std::vector<std::size_t>& capacities) {
    for (const std::size_t capacity : capacities) blocks.push_back({capacity, true});
    int expiry = 0;
    for (LargeBlock& block : blocks) shelf->put(&block, second(++expiry));
  }

  std::vector<std::ptrdiff_t> trim(std::size_t budget, int now) {
    std::vector<std::ptrdiff_t> dropped;
    for (LargeBlock* block = shelf->trim(budget, second(now)); block; block = block->next) {
      dropped.insert(dropped.begin(), block - blocks.data());
    }
    return dropped;
  }

  std::vector<LargeBlock> blocks;
  std::unique_ptr<BlockShelf> shelf = std::make_unique<BlockShelf>();
};

using Places = std::vector<std::ptrdiff_t>;

}  // namespace

BOOST_AUTO_TEST_SUITE(block_shelf)

BOOST_AUTO_TEST_CASE(it_gives_the_newest_of_the_smallest_that_fit) {
  FilledShelf filled({120, 99, 120, 150, 151});
  for (const int place : {2, 0, 3}) BOOST_TEST(filled.shelf->take(100) == &filled.blocks[place]);
  BOOST_TEST(filled.shelf->take(100) == nullptr);
  BOOST_TEST(filled.shelf->bytes() == 99U + 151U);
}

BOOST_AUTO_TEST_CASE(it_drops_the_expired_and_then_the_oldest) {
  FilledShelf filled({10, 20, 30, 40, 50});
  BOOST_TEST(filled.trim(150, 0) == Places{});
  BOOST_TEST(filled.trim(150, 2) == (Places{0, 1}));
  BOOST_TEST(filled.trim(89, 2) == (Places{2, 3}));
  BOOST_TEST(filled.shelf->take(50) == &filled.blocks[4]);
  BOOST_TEST(filled.shelf->bytes() == 0U);
}

BOOST_AUTO_TEST_CASE(a_full_one_makes_room_for_one_more) {
  FilledShelf filled(std::vector<std::size_t>(BlockShelf::max_count, 1));
  BOOST_TEST(filled.trim(BlockShelf::max_count, 0) == Places{0});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
