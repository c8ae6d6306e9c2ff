// Matrix Market files in tar archives. Archives that a real library writes are in interop_test.py.
#include <spgrad/spgrad.h>

#include <boost/test/unit_test.hpp>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "binary_files.hpp"
#include "scratch_files.hpp"
#include "support/checks.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using namespace spgrad::test;

std::string one_entry(int value) { return general("1 1 1\n1 1 " + std::to_string(value) + '\n'); }

// As the SuiteSparse collection packs a matrix.
std::string collection() {
  return tarred({{"bus/", ""},
                 {"bus/bus_b.mtx", one_entry(2)},
                 {"bus/bus.mtx", one_entry(1)},
                 {"bus/bus_nodename.txt", "north\n"},
                 {"bus/bus_x.mtx", one_entry(3)}});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tar_files, Scratch)

BOOST_AUTO_TEST_CASE(without_a_name_the_main_matrix_loads) {
  reads(collection(), {1});
  reads(gzipped(collection()), {1}, DType::float32);
  reads(tarred({{"a/b.mtx", one_entry(2)}, {"./HB/long/long.mtx", one_entry(1)}}), {1});
  reads(tarred({{"a_b.mtx", one_entry(2)}, {"a.MTX", one_entry(1)}}), {1});
  reads(tarred({{"._a.mtx", "attributes"}, {"a.mtx.gz", gzipped(one_entry(1))}}), {1});
  reads(tar_member("no_magic.mtx", one_entry(1), '0', "") + tar_end(), {1});
}

BOOST_AUTO_TEST_CASE(a_member_goes_by_its_path_or_the_end_of_that) {
  const fs::path path = file(gzipped(collection()));
  BOOST_TEST(tensor_names(path) ==
             (std::vector<std::string>{"bus/bus.mtx", "bus/bus_b.mtx", "bus/bus_x.mtx"}));
  for (const char* name : {"bus/bus_b.mtx", "./bus/bus_b.mtx", "bus/bus_b", "bus_b.mtx", "bus_b"}) {
    expect_values(load_dense(path, name), {2});
  }
  expect_values(load_csr(path, "bus").values(), {1});
  expect_values(load_coo(path, "bus_x", DType::int32).values(), {3});
  expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(path, "b")), {"'bus/bus_b.mtx'"});
}

BOOST_AUTO_TEST_CASE(c_takes_the_same_names) {
  const fs::path path = file(gzipped(collection()));
  spgrad_matrix* matrix = nullptr;
  BOOST_TEST(spgrad_matrix_load(path.c_str(), SPGRAD_FLOAT64, &matrix) == SPGRAD_OK);
  spgrad_matrix_free(matrix);

  spgrad_tensor* side = nullptr;
  BOOST_REQUIRE(spgrad_tensor_load_with(path.c_str(), "bus_b", SPGRAD_FLOAT64, nullptr, &side) ==
                SPGRAD_OK);
  spgrad_view view{};
  BOOST_REQUIRE(spgrad_tensor_view(side, &view) == SPGRAD_OK);
  BOOST_TEST(*static_cast<const double*>(view.data) == 2);
  spgrad_tensor_free(side);
}

BOOST_AUTO_TEST_CASE(doubt_is_refused) {
  const std::string entry = one_entry(1);
  refuses(tarred({{"a.mtx", entry}, {"other.mtx", entry}}), 0, "name one of 'a.mtx', 'other.mtx'");
  refuses(tarred({{"a/a.mtx", entry}, {"b/b.mtx", entry}}), 0, "name one of");
  refuses(tarred({{"a.mtx", entry}, {"./a.mtx", entry}}), 0, "two members named 'a.mtx'");
  const fs::path path = file(tarred({{"x/a.mtx", entry}, {"y/a.mtx", one_entry(2)}}));
  expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(path, "a")), {"2 of its members"});
  expect_values(load_dense(path, "y/a"), {2});
}

BOOST_AUTO_TEST_CASE(only_the_wanted_member_must_be_sound) {
  const std::string bad = general("1 1 1\n1 1 x\n");
  reads(tarred({{"a/a_b.mtx", bad}, {"a/a.mtx", one_entry(1)}, {"a/a_x.mtx", bad}}), {1});
  refuses(tarred({{"a/a.mtx", bad}}), 3, "in the member 'a/a.mtx', 'x' is not a number");
  refuses(tar_member("a.mtx", "", '2') + tar_end(), 0, "it is a link");
}

BOOST_AUTO_TEST_CASE(an_archive_may_hold_no_matrix) {
  const std::string archive = tarred({{"a/a.rb", "Rutherford-Boeing"}});
  refuses(archive, 0, "download the Matrix Market version");
  BOOST_TEST(tensor_names(file(archive)).empty());
}

BOOST_AUTO_TEST_CASE(damage_shows_whichever_member_is_asked_for) {
  const std::string whole = collection();
  for (std::size_t size = tar_block; size <= whole.size() - tar_end().size(); size += 64) {
    refuses(whole.substr(0, size), 0, "truncated");
  }
  std::string damaged = whole;
  damaged[damaged.find("bus_x")] ^= 1;
  refuses(damaged, 0, "corrupt");

  const std::string packed = gzipped(whole + std::string(1 << 20, '\0'));
  refuses(packed.substr(0, packed.size() - 1), 0, "truncated");
  damaged = packed;
  damaged[packed.size() - 8] ^= 1;
  refuses(damaged, 0, "corrupt");
}

BOOST_AUTO_TEST_CASE(the_limits_hold_inside) {
  const std::string padded = one_entry(1) + std::string(100'000, '\n');
  const FileLimits limits{.decompressed_bytes = 50'000};
  refuses(gzipped(tarred({{"a.mtx", one_entry(1)}, {"a.txt", padded}})), 0, "decompressed_bytes",
          {}, limits);
  refuses(tarred({{"a.mtx.gz", gzipped(padded)}}), 0, "decompressed_bytes", {}, limits);
  refuses(collection(), 0, "header_bytes", {}, {.header_bytes = 1000});
}

BOOST_AUTO_TEST_SUITE_END()
