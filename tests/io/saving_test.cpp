#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <iterator>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "binary_files.hpp"
#include "scratch_files.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using namespace spgrad::test;

std::string bits_of(const Tensor& x) {
  const Tensor dense = x.contiguous();
  return {static_cast<const char*>(detail::expose("test", dense).data),
          static_cast<std::size_t>(x.numel()) * element_size(x.dtype())};
}

// Every 16-bit pattern in turn for a half dtype, else random bits. Text keeps no NaN's payload, so
// for it no element has a full exponent.
Tensor any_bits(std::int64_t count, DType dtype, bool for_text) {
  Random random(1);
  const std::size_t size = element_size(dtype);
  std::vector<std::uint16_t> words(static_cast<std::size_t>(count) * size / 2);
  for (std::size_t i = 0; i < words.size(); ++i) {
    words[i] = static_cast<std::uint16_t>(size == 2 ? i : random.below(65536));
    const int exponent = dtype == DType::float16 ? 0x7c00 : 0x7f80;
    if (for_text && (words[i] & exponent) == exponent) words[i] &= 0x83ff;
  }
  return detail::copy_elements(words.data(), static_cast<std::size_t>(count), dtype, {count});
}

std::ptrdiff_t files_in(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

// Writes fail past `bytes`, as they do on a full disk.
class SmallDisk {
 public:
  explicit SmallDisk(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit small{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  ~SmallDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

// Root may write anywhere, so it acts as nobody for a while.
class Unprivileged {
 public:
  Unprivileged() { BOOST_REQUIRE(!was_root_ || seteuid(65534) == 0); }
  ~Unprivileged() { BOOST_CHECK(!was_root_ || seteuid(0) == 0); }

 private:
  bool was_root_ = geteuid() == 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(saving_files, Scratch)

BOOST_AUTO_TEST_CASE(every_bit_comes_back) {
  const CsrTensor full = to_csr(ones({128, 512}));
  for (const DType dtype : all_dtypes) {
    BOOST_TEST_INFO_SCOPE(dtype);
    const Tensor finite = any_bits(full.nnz(), dtype, true);
    save(folder() / "a.mtx", finite.reshape({128, 512}));
    BOOST_CHECK(bits_of(load_dense(folder() / "a.mtx", dtype)) == bits_of(finite));
    save(folder() / "a.mtx.gz", full.with_values(finite));
    BOOST_CHECK(bits_of(load_csr(folder() / "a.mtx.gz", dtype).values()) == bits_of(finite));
    if (dtype == DType::bfloat16) continue;

    const Tensor values = any_bits(full.nnz(), dtype, false);
    save(folder() / "a.npy", values);
    BOOST_CHECK(bits_of(load_dense(folder() / "a.npy")) == bits_of(values));
    save(folder() / "a.npz", full.with_values(values));
    BOOST_CHECK(bits_of(load_csr(folder() / "a.npz").values()) == bits_of(values));
  }
}

BOOST_AUTO_TEST_CASE(text_has_the_fewest_digits_that_read_back) {
  const fs::path path = folder() / "a.mtx";
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Tensor values = tensor<float>({0.1F, -0.0F, -infinity, NAN, 7.038531e-26F, 3.4028235e38F});
  save(path, values);
  BOOST_TEST(content_of(path) ==
             "%%MatrixMarket matrix array real general\n6 1\n"
             "0.1\n-0\n-inf\nnan\n7.038530691851209e-26\n3.4028235e+38\n");
  BOOST_CHECK(bits_of(load_dense(path, DType::float32)) == bits_of(values));
}

BOOST_AUTO_TEST_CASE(order_duplicates_and_stored_zeros_are_kept) {
  const CooTensor matrix = coo({2147483646, 0, 0}, {0, 1, 1}, leaf({0, 2, 3}), {2147483647, 4});
  for (const char* name : {"a.npz", "a.mtx", "A.MTX.GZ"}) {
    save(folder() / name, matrix);
    const CooTensor loaded = load_coo(folder() / name);
    BOOST_TEST(loaded.shape() == matrix.shape());
    expect_indices(loaded.row_indices(), {2147483646, 0, 0});
    expect_indices(loaded.col_indices(), {0, 1, 1});
    expect_values(loaded.values(), {0, 2, 3});
  }
}

BOOST_AUTO_TEST_CASE(any_strides_and_empty_shapes) {
  const Tensor x = Random(2).tensor({3, 4}, {DType::float64});
  Restrider restrider;
  for (const char* name : {"a.npy", "a.mtx"}) {
    for (const Strides strides : all_strides) {
      save(folder() / name, restrider.copy(x, strides));
      expect_equal(load_dense(folder() / name), x);
    }
  }
  for (const Shape& shape : {Shape{0, 0}, Shape{0, 3}, Shape{3, 0}, Shape{2, 2}}) {
    const Tensor none = zeros(shape, {DType::float64});
    save(folder() / "a.npy", none);
    save(folder() / "a.mtx", none);
    save(folder() / "a.npz", to_csr(none));
    save(folder() / "a.mtx.gz", to_coo(none));
    for (const char* name : {"a.npy", "a.mtx", "a.npz", "a.mtx.gz"}) {
      expect_equal(load_dense(folder() / name), none);
    }
  }
}

BOOST_AUTO_TEST_CASE(what_a_format_cannot_hold_leaves_no_file) {
  const auto refused = [&](const char* name, const auto& x, const char* remedy) {
    expect_mentions(EXPECT_ERROR(FileError, "save", save(folder() / name, x)), {name, remedy});
  };
  const CsrTensor matrix = to_csr(eye(2));
  refused("a.npy", eye(2, {DType::bfloat16}), "convert to float32");
  refused("a.npz", matrix.to(DType::bfloat16), "convert to float32");
  refused("a.npz", matrix.with_values(ones({3, 2})), "batch [3, 2, 2]");
  refused("a.mtx", matrix.with_values(ones({1, 2})), "batch [1, 2, 2]");
  refused("a.mtx", ones({2, 2, 2}), "as .npy");
  refused("a.mtx", ones({}), "as .npy");
  refused("a.npy", matrix, "as .npz");
  refused("a.npz", eye(2), "as .npy");
  refused("a.txt", eye(2), "extension");
  EXPECT_ERROR(DeviceError, "save", save(folder() / "a.npz", matrix.to(Device::meta())));
  BOOST_TEST(files_in(folder()) == 0);
}

BOOST_AUTO_TEST_CASE(a_full_disk_leaves_the_old_file_whole) {
  const auto fails_cleanly = [&](const char* name, const auto& x) {
    const fs::path path = folder() / name;
    save(path, x);
    const std::string before = content_of(path);
    for (const std::size_t room : {std::size_t{0}, before.size() / 2, before.size() - 1}) {
      const auto save_in_room = [&] {
        const SmallDisk disk(room);
        save(path, x);
      };
      expect_mentions(EXPECT_ERROR(FileError, "save", save_in_room()), {"free space"});
      BOOST_CHECK(content_of(path) == before);
      BOOST_TEST(files_in(folder()) == 1);
    }
    fs::remove(path);
  };
  const Tensor x = randn({100, 100}, 3);
  fails_cleanly("a.npy", x);
  fails_cleanly("a.mtx", x);
  fails_cleanly("a.mtx.gz", to_csr(x));
  fails_cleanly("a.npz", to_csr(x));
}

BOOST_AUTO_TEST_CASE(unwritable_paths_are_errors) {
  const auto refused = [&](const fs::path& path, const char* cause) {
    expect_mentions(EXPECT_ERROR(FileError, "save", save(path, eye(3))), {cause});
  };
  refused(folder() / "absent/a.npy", "make its folder");
  fs::create_symlink("loop.npy", folder() / "loop.npy");
  refused(folder() / "loop.npy", "cannot create");
  BOOST_REQUIRE(mkfifo((folder() / "pipe.npy").c_str(), 0600) == 0);
  refused(folder() / "pipe.npy", "a pipe");

  const fs::path path = folder() / "a.npy";
  save(path, eye(2));
  for (const auto& [folder_mode, file_mode] : {std::pair(0777, 0444), std::pair(0555, 0666)}) {
    fs::permissions(folder(), static_cast<fs::perms>(folder_mode));
    fs::permissions(path, static_cast<fs::perms>(file_mode));
    const Unprivileged user;
    refused(path, "may write");
  }
  fs::permissions(folder(), fs::perms::owner_all);
  expect_equal(load_dense(path), eye(2));
}

BOOST_AUTO_TEST_CASE(permissions_and_links_survive) {
  const fs::path link = folder() / "latest.npy";
  const fs::path target = folder() / "runs/first";
  fs::create_directory(folder() / "runs");
  fs::create_symlink("runs/first", link);
  const mode_t before = umask(027);
  save(link, eye(2));
  umask(before);
  BOOST_TEST(static_cast<int>(fs::status(target).permissions()) == 0640);

  fs::permissions(target, static_cast<fs::perms>(0664));
  save(link, eye(3));
  BOOST_TEST(fs::is_symlink(link));
  BOOST_TEST(static_cast<int>(fs::status(target).permissions()) == 0664);
  expect_equal(load_dense(target), eye(3));
}

BOOST_AUTO_TEST_SUITE_END()
