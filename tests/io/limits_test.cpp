// FileLimits, and files that ask for far more than they hold.
#include <sys/resource.h>
#include <sys/stat.h>

#include <boost/test/unit_test.hpp>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <spgrad/spgrad.hpp>
#include <string>
#include <thread>
#include <vector>

#include "binary_files.hpp"
#include "scratch_files.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using namespace spgrad::test;

constexpr std::size_t mebibyte = std::size_t{1} << 20;

std::string repeated(const std::string& piece, std::size_t times) {
  std::string text;
  for (std::size_t i = 0; i < times; ++i) text += piece;
  return text;
}

// Lets the process grow by 128 MiB. Unlike set_allocation_limit, that binds zlib and libzip too.
class SmallMemory : public Scratch {
 public:
  SmallMemory() {
    set_num_threads(2);  // as stacks count
    set_allocation_limit(room);
    getrlimit(RLIMIT_DATA, &before_);
#ifndef SPGRAD_SANITIZED  // a sanitizer holds on to freed memory
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmData:") continue;
    rlim_t kibibytes = 0;
    BOOST_REQUIRE((status >> kibibytes).good());
    const rlimit small{1024 * kibibytes + room, before_.rlim_max};
    BOOST_REQUIRE(setrlimit(RLIMIT_DATA, &small) == 0);
#endif
  }
  ~SmallMemory() { setrlimit(RLIMIT_DATA, &before_); }

  // Offers `start`, then `filler` over and over. Returns how much went in before the refusal.
  std::size_t refuses_endless(const std::string& start, const std::string& filler,
                              const char* cause, const FileLimits& limits = {}) const {
    const fs::path pipe = folder() / "pipe";
    fs::remove(pipe);
    BOOST_REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
    const std::string block = repeated(filler, 1 + 4096 / filler.size());
    std::size_t sent = 0;
    std::jthread writer([&] {
      sigset_t broken_pipe;
      sigemptyset(&broken_pipe);
      sigaddset(&broken_pipe, SIGPIPE);
      pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
      std::ofstream out(pipe, std::ios::binary);
      for (out << start; out << block;) sent += block.size();
    });
    expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(pipe, {}, limits)), {cause});
    writer.join();
    return sent;
  }

 private:
  static constexpr std::size_t room = 128 * mebibyte;

  RestoreRuntime restore_;
  rlimit before_{};
};

#ifndef SPGRAD_SANITIZED
// Takes all the memory that SmallMemory leaves, and gives it back a page at a time.
class Hoard {
 public:
  Hoard() {
    constexpr std::size_t page = 4096;
    blocks_.reserve(1024 * mebibyte / page);  // a bound, in case the system ignores the limit
    while (blocks_.size() < blocks_.capacity()) {
      void* block = std::malloc(page);
      if (block == nullptr) break;
      blocks_.push_back(block);
    }
  }
  ~Hoard() {
    while (give_back()) continue;
  }

  bool give_back() {
    if (blocks_.empty()) return false;
    std::free(blocks_.back());
    blocks_.pop_back();
    return true;
  }

 private:
  std::vector<void*> blocks_;
};

// Repeats `call` with more and more memory until it works. Any other error than these escapes.
void expect_only_memory_errors(Call call) {
  int errors = 0;
  for (Hoard hoard; hoard.give_back();) {
    try {
      call();
      break;
    } catch (const MemoryError&) {
      ++errors;
    } catch (const std::bad_alloc&) {  // there was no room even for a message
    }
  }
  BOOST_TEST(errors > 0);
}
#endif

}  // namespace

BOOST_FIXTURE_TEST_SUITE(file_limits, Scratch)

BOOST_AUTO_TEST_CASE(claimed_sizes_allocate_nothing) {
  const RestoreRuntime restore;
  set_allocation_limit(mebibyte);
  const std::string claim = npy("<f8", "1000000000, 1000000", std::string(100, '\0'));
  const std::string json = "{" + record("a", "1000000,1000000", "0,4000000000000") + "}";
  for (const std::string& content : {claim, safetensors(json, "")}) {
    refuses(content, 0, "truncated");
    refuses(gzipped(content), 0, "FileLimits::decompressed_bytes");
  }
  refuses(csr_with({{"data", claim}}), 0, "truncated");
  refuses(gzipped(npy("<f8", "1000000000,", std::string(100, '\0'))), 0, "truncated");
  refuses(gzipped("%%MatrixMarket matrix coordinate real general\n9 9 1000000000\n1 1 1\n"), 3,
          "ends after 1 of");
  refuses(csr_with({{"shape", npy_ints({2147483647, 3})}}), 0, "'indptr' has the length 3");
  refuses("\x93NUMPY" + u16(2) + u32(UINT32_MAX), 0, "FileLimits::header_bytes");
}

BOOST_AUTO_TEST_CASE(each_limit_is_exact_and_the_callers_to_set) {
  const auto needs = [&](const std::string& content, auto field, std::int64_t amount,
                         const char* name) {
    const fs::path path = file(content);
    FileLimits limits;
    limits.*field = amount;
    BOOST_TEST(load_csr(path, {}, limits).nnz() == 1);
    limits.*field = amount - 1;
    expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(path, {}, limits)),
                    {"limit of " + std::to_string(amount - 1), name});
  };
  const std::string text = "%%MatrixMarket matrix coordinate real general\n9 2 1\n1 1 1\n";
  const std::string json = "{" + record("a", "1,1", "0,4") + "}";
  const std::string tensor = safetensors(json, bytes<float>({1}));
  needs(text + std::string(60, '%'), &FileLimits::line_bytes, 60, "line_bytes");
  needs(text + std::string(3'000'000, '%'), &FileLimits::line_bytes, 3'000'000, "line_bytes");
  needs(tensor, &FileLimits::header_bytes, json.size(), "header_bytes");
  needs(tensor, &FileLimits::nesting, 3, "nesting");
  needs(gzipped(text), &FileLimits::decompressed_bytes, text.size(), "decompressed_bytes");
  needs(text, &FileLimits::shape_bytes, 80, "shape_bytes");
  for (const std::size_t length : {60, 300'000}) {  // within a block of text, and across several
    const std::string comments = "% c\n" + std::string(length - 4, '\n');
    for (const std::size_t place :
         {std::size_t{0}, text.find("9 2"), text.find("1 1"), text.size()}) {
      needs(std::string(text).insert(place, comments), &FileLimits::comment_bytes, length,
            "comment_bytes");
    }
  }
  // The arrays of a SciPy matrix may be longer, and have more dimensions, than the matrix.
  const std::string blocks = csr_with({{"format", npy("|S3", "", "bsr")},
                                       {"shape", npy_ints({9, 2})},
                                       {"data", npy("<f4", "1, 1, 1", bytes<float>({1}))},
                                       {"indices", npy_ints({0})},
                                       {"indptr", npy_ints({0, 1, 1, 1, 1, 1, 1, 1, 1, 1})}});
  const std::string row = bytes<char>({1, 0, 0, 0, 0, 0, 0, 0, 0});
  for (const std::string& content :
       {text, blocks, npy("|i1", "1, 9", row), zipped({{"a.npy", npy("|i1", "9, 1", row)}}),
        safetensors("{" + record("a", "1,9", "0,9", "I8") + "}", row)}) {
    needs(content, &FileLimits::extent, 9, "FileLimits::extent");
    needs(content, &FileLimits::rank, 2, "FileLimits::rank");
  }
  expect_mentions(
      EXPECT_ERROR(FileError, "load_dense", load_dense(file(text), {}, {.shape_bytes = 223})),
      {"takes 224 bytes", "load_coo"});  // 18 elements and 10 row offsets
  BOOST_TEST(load_dense(file(text), {}, {.shape_bytes = 224}).numel() == 18);
}

BOOST_AUTO_TEST_CASE(a_costly_shape_is_refused_before_its_entries_are_parsed) {
  const std::string text = general("999 2 1\nnot an entry\n");
  refuses(text, 0, "FileLimits::shape_bytes", {}, {.shape_bytes = 7999});
  expect_mentions(
      EXPECT_ERROR(FileError, "load_dense", load_dense(file(text), {}, {.shape_bytes = 8000})),
      {"FileLimits::shape_bytes"});
}

BOOST_AUTO_TEST_CASE(comments_count_only_while_no_entry_comes) {
  const std::string gap(100'000, '\n');
  const fs::path path = file(gap + "%%MatrixMarket vector array real general\n" + gap + "2\n" +
                             gap + "5\n" + gap + "6\n" + gap);
  expect_values(load_dense(path, {}, {.comment_bytes = gap.size()}), {5, 6});
}

BOOST_AUTO_TEST_CASE(the_directory_of_an_archive_is_its_header) {
  Members members(4000);  // 46 bytes each, and a name
  for (std::size_t i = 0; i < members.size(); ++i) members[i].first = std::to_string(i) + ".npy";
  const fs::path path = file(zipped(members));
  BOOST_TEST(tensor_names(path, {.header_bytes = 220'000}).size() == members.size());
  expect_mentions(
      EXPECT_ERROR(FileError, "tensor_names", tensor_names(path, {.header_bytes = 200'000})),
      {"zip directory", "FileLimits::header_bytes"});
}

BOOST_AUTO_TEST_CASE(the_members_of_an_archive_share_one_limit) {
  const fs::path path = folder() / "a.npz";
  save(path, to_coo(ones({100, 100})));  // three arrays of 40,000 bytes
  BOOST_TEST(load_coo(path, {}, {.decompressed_bytes = 121'000}).nnz() == 10'000);
  expect_mentions(
      EXPECT_ERROR(FileError, "load_coo", load_coo(path, {}, {.decompressed_bytes = 100'000})),
      {"FileLimits::decompressed_bytes"});
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(files_in_small_memory, SmallMemory)

BOOST_AUTO_TEST_CASE(endless_input_is_read_only_up_to_a_limit) {
  const FileLimits limits;
  constexpr std::size_t buffered = 2 * mebibyte;  // by the pipe, and by the reader's threads
  const std::string many = general("9 9 1000000000000\n");
  BOOST_TEST(refuses_endless("", std::string(1, '\0'), "line_bytes") <
             limits.line_bytes + buffered);
  BOOST_TEST(refuses_endless(many + "1 1 ", "7", "line_bytes") < limits.line_bytes + buffered);
  for (const std::string& start : {std::string(), general(""), many + "1 1 1\n"}) {
    BOOST_TEST(refuses_endless(start, "% " + std::string(70, '-') + '\n', "comment_bytes") <
               limits.comment_bytes + buffered);
  }
  BOOST_TEST(refuses_endless(general("9 9 9\n"), "1 1 1\n", "more entries") < buffered);
  BOOST_TEST(refuses_endless(npy("<f8", "1, 1", ""), "7", "more data") < buffered);
  BOOST_TEST(refuses_endless(u32(0) + u32(1) + "{", " ", "header_bytes") < buffered);
}

BOOST_AUTO_TEST_CASE(a_gzip_bomb_is_never_unpacked_whole) {
  const auto bomb = [](const std::string& start, const std::string& filler) {  // of a GiB
    return gzipped(start) + repeated(gzipped(repeated(filler, mebibyte / filler.size())), 1024);
  };
  const FileLimits lowered{.decompressed_bytes = 8 * mebibyte};
  refuses(bomb("", " "), 1, "FileLimits::line_bytes");
  refuses(bomb(general("9 9 1\n"), "1 1 1\n"), 4, "more entries");
  refuses(bomb(npy("<f8", "1, 1", ""), "7"), 0, "more data");
  refuses(bomb(general("9 9 1000000000\n"), "1 1 1\n"), 0, "decompressed_bytes", {}, lowered);
  refuses(bomb(npy("|i1", "1024, 1048576", ""), "7"), 0, "decompressed_bytes", {}, lowered);
  // Within the limits it is a sound file, which may still be too large for the machine.
  EXPECT_ERROR(MemoryError, "load_dense",
               load_dense(file(bomb(npy("<f8", "134217728,", ""), "7"))));
}

BOOST_AUTO_TEST_CASE(a_zip_member_is_held_to_its_claims) {
  ZipMember member = deflated("a.npy", npy("|i1", "1, 4000000000", std::string(mebibyte, '\0')));
  member.size = 4'100'000'000;
  refuses(zip_of({member}), 0, "decompressed_bytes", {}, {.decompressed_bytes = 4'000'000'000});
  refuses(zip_of({member}), 0, "truncated");

  member = deflated("a.npy", npy("|i1", "1, 1", std::string(mebibyte, '\0')));
  member.size -= mebibyte - 1;
  refuses(zip_of({member}), 0, "corrupt");
}

BOOST_AUTO_TEST_CASE(a_huge_shape_alone_costs_nothing) {
  const std::string most = "2147483647";
  const std::string square = most + " " + most;
  EXPECT_ERROR(MemoryError, "load_csr", load_csr(file(general(most + " 1 0\n"))));
  set_allocation_limit(SIZE_MAX);  // which leaves the refusal to FileLimits
  for (const std::string& content :
       {general(square + " 1\n1 1 1\n"),
        "%%MatrixMarket matrix coordinate real symmetric\n" + square + " 1\n2 1 1\n",
        "%%MatrixMarket matrix array real general\n" + most + " 0\n", npy("<f8", most + ", 0", ""),
        safetensors("{" + record("a", most + ",0", "0,0") + "}", ""),
        csr_with({{"format", npy("|S3", "", "csc")}, {"shape", npy_ints({INT32_MAX, 2})}})}) {
    refuses(content, 0, "FileLimits::shape_bytes");
    BOOST_TEST(load_coo(file(content)).shape()[0] == INT32_MAX);
  }
  expect_mentions(
      EXPECT_ERROR(FileError, "load_dense", load_dense(file(general("40000 40000 1\n1 1 1\n")))),
      {"FileLimits::shape_bytes"});
  BOOST_TEST(load_dense(file(general(most + " 0 0\n"))).numel() == 0);
}

#ifndef SPGRAD_SANITIZED
BOOST_AUTO_TEST_CASE(a_lack_of_memory_is_not_blamed_on_the_file) {
  set_num_threads(1);
  const CsrTensor matrix = to_csr(ones({100, 100}));
  for (const char* name : {"a.npz", "a.mtx.gz"}) {
    subcase(name, [&] {
      const fs::path path = folder() / name;
      expect_only_memory_errors([&] { save(path, matrix); });
      expect_only_memory_errors([&] { load_csr(path); });
      expect_equal(load_dense(path, matrix.dtype()), matrix.to_dense());
    });
  }
  const fs::path archive = file(gzipped(tarred({{"a.mtx", general("1 1 1\n1 1 1\n")}})));
  expect_only_memory_errors([&] { load_csr(archive); });
}
#endif

BOOST_AUTO_TEST_CASE(deep_json_needs_no_stack) {
  const std::string deep = safetensors(R"({"__metadata__":)" + std::string(mebibyte, '['), "");
  refuses(deep, 0, "FileLimits::nesting");
  refuses(deep, 0, "not JSON", {}, {.nesting = SIZE_MAX});
}

BOOST_AUTO_TEST_SUITE_END()
