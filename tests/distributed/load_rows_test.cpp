// Each rank writes a copy of every file for itself, and compares its rows with load_csr's.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <filesystem>
#include <fstream>
#include <string>

#include "distributed/ranks.hpp"
#include "io/binary_files.hpp"
#include "io/scratch_folder.hpp"

using namespace spgrad;
using namespace spgrad::test;

namespace {

namespace fs = std::filesystem;

std::string matrix_market(const std::string& kind, const std::string& body) {
  return text("%%MatrixMarket matrix ", kind, '\n', body);
}

// Its entries are in no order and repeat, and under a symmetry they lie in both triangles.
std::string random_file(Random& random, const std::string& format, const std::string& field,
                        const std::string& symmetry, std::int64_t rows) {
  const bool is_general = symmetry == "general";
  const std::int64_t cols = is_general ? random.below(rows + 4) : rows;
  std::string body;
  std::int64_t count = 0;
  const auto add = [&](std::int64_t row, std::int64_t col) {
    if (row == col && symmetry == "skew-symmetric") return;
    if (format == "coordinate") body += text(row + 1, ' ', col + 1);
    if (field != "pattern") body += text(' ', random.below(7) - 3, field == "integer" ? "" : "e-1");
    const bool is_real = row == col && symmetry == "hermitian";
    if (field == "complex") body += text(' ', is_real ? 0 : random.below(3) - 1);
    body += random.one_in(9) ? "\n% a comment\n" : "\n";
    ++count;
  };
  if (format == "array") {
    for (std::int64_t col = 0; col < cols; ++col) {
      for (std::int64_t row = is_general ? 0 : col; row < rows; ++row) add(row, col);
    }
  }
  for (std::int64_t i = 0; format == "coordinate" && i < rows * cols / 2; ++i) {
    std::int64_t row = random.below(rows);
    std::int64_t col = random.below(cols);
    if (!is_general && (row < col) != ((row + col) % 3 == 0)) std::swap(row, col);
    add(row, col);
  }
  return matrix_market(
      text(format, ' ', field, ' ', symmetry),
      text(rows, ' ', cols, format == "array" ? "" : text(' ', count), '\n', body));
}

void expect_same_rows(const CsrTensor& mine, const CsrTensor& whole, mpi::Range rows) {
  const CsrTensor expected = whole.slice(0, rows.begin, rows.end);
  expect(mine.shape() == expected.shape(), text("the shape is ", mine.shape()));
  expect(std::ranges::equal(mine.row_offsets(), expected.row_offsets()), "the offsets differ");
  expect(std::ranges::equal(mine.col_indices(), expected.col_indices()), "the columns differ");
  expect_equal(mine.values(), expected.values());
}

struct RowFiles : io_test::ScratchFolder {
  fs::path file(const std::string& content) const {
    fs::path path = folder() / "matrix";
    std::ofstream(path, std::ios::binary) << content;
    return path;
  }

  void loads(const std::string& content, std::optional<DType> dtype = {}) {
    const fs::path path = file(content);
    const CsrTensor whole = load_csr(path, dtype);
    expect_same_rows(mpi::load_rows(MPI_COMM_WORLD, path, dtype), whole,
                     mpi::even_share(MPI_COMM_WORLD, whole.shape()[0]));
    const mpi::Range rows = random_share(random, whole.shape()[0]);
    expect_same_rows(mpi::load_rows(MPI_COMM_WORLD, path, rows, dtype), whole, rows);
  }

  std::string refusal(const std::string& content, std::optional<DType> dtype = {},
                      const FileLimits& limits = {}) const {
    return EXPECT_ERROR(FileError, "mpi::load_rows",
                        mpi::load_rows(MPI_COMM_WORLD, file(content), dtype, limits));
  }

  // Every rank says what load_csr does. The folder's name may be another rank's.
  void refuses_alike(const std::string& content, const std::string& cause,
                     std::optional<DType> dtype = {}) const {
    const std::string said = EXPECT_ERROR(FileError, "load_csr", load_csr(file(content), dtype));
    expect_mentions(refusal(content, dtype), {cause, said.substr(said.find("/matrix'"))});
  }

  // The ranks can go on.
  void teardown() { loads(io_test::general("2 2 1\n2 1 5\n")); }

  Random random{3};
  RestoreRuntime restore;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(mpi_load_rows, RowFiles)

BOOST_AUTO_TEST_CASE(every_kind_of_file) {
  for (const std::string format : {"coordinate", "array"}) {
    for (const std::string field : {"real", "integer", "complex", "pattern"}) {
      if (format == "array" && field == "pattern") continue;
      for (const std::string symmetry : {"general", "symmetric", "skew-symmetric", "hermitian"}) {
        for (const std::int64_t rows : {random.below(3), 3 + random.below(12)}) {
          const std::string content = random_file(random, format, field, symmetry, rows);
          subcase(content, [&] { loads(content); });
        }
      }
    }
  }
  loads("%%MatrixMarket vector coordinate real general\n5 2\n4 1.5\n1 2\n");
  loads("%%MatrixMarket vector array real general\n3\n1\n0\n2\n");
}

BOOST_AUTO_TEST_CASE(every_dtype) {
  const std::string content = random_file(random, "coordinate", "integer", "skew-symmetric", 9);
  for (const DType dtype : all_dtypes) loads(content, dtype);
  const std::string extremes =
      matrix_market("array real general", "3 2\n1e-60\nnan\n-0\n1\n5e-324\ninf\n");
  for (const DType dtype : {DType::float32, DType::float64, DType::complex128})
    loads(extremes, dtype);
}

BOOST_AUTO_TEST_CASE(many_blocks_on_several_threads) {
  set_num_threads(2);
  loads(random_file(random, "coordinate", "real", "symmetric", 250));
  loads(random_file(random, "array", "real", "skew-symmetric", 320));
}

BOOST_AUTO_TEST_CASE(gzip_and_tar) {
  const std::string wanted = random_file(random, "coordinate", "real", "symmetric", 11);
  const std::string companion = matrix_market("array real general", "1 1\n7\n");
  loads(io_test::gzipped(wanted));
  // The companion, which is read first, lacks the rows that the ranks name.
  loads(io_test::gzipped(io_test::tarred({{"a/a_b.mtx", companion},
                                          {"a/a.mtx.gz", io_test::gzipped(wanted)},
                                          {"a/a_x.mtx", companion}})));
  expect_mentions(refusal(io_test::tarred({{"a.mtx", wanted}, {"b.mtx", wanted}})),
                  {"unpack it and load one of"});
}

BOOST_AUTO_TEST_CASE(ranges_may_overlap_and_leave_gaps) {
  const fs::path path = file(random_file(random, "coordinate", "real", "symmetric", 12));
  const mpi::Range rows{2 + my_rank() % 2, 7};
  expect_same_rows(mpi::load_rows(MPI_COMM_WORLD, path, rows), load_csr(path), rows);
}

BOOST_AUTO_TEST_CASE(the_rows_make_a_matrix) {
  const fs::path path = file(random_file(random, "coordinate", "real", "symmetric", 12));
  const mpi::Matrix a(MPI_COMM_WORLD, mpi::load_rows(MPI_COMM_WORLD, path));
  const Tensor x = random.tensor({12, 2}, float64());
  expect_close(mpi::matmul(a, rows_of(x, a.column_range())),
               rows_of(matmul(load_csr(path), x), a.row_range()));
}

BOOST_AUTO_TEST_CASE(memory_follows_the_rows) {
  // An array with an element for each row, column or entry would be far above the limit.
  constexpr std::int64_t size = 2'000'000'000, listed = 300'000;
  std::string body = text(size, ' ', size, ' ', listed + 1, "\n1 ", size, " 7\n");
  for (std::int64_t i = 2; i < listed + 2; ++i) {
    body += std::to_string(i) + ' ' + std::to_string(i - 1) + " 1\n";
  }
  const fs::path path = file(matrix_market("coordinate integer symmetric", body));
  set_allocation_limit(1 << 19);
  EXPECT_ERROR(MemoryError, "load_coo", load_coo(path));
  const std::int64_t begin = 1000 * std::int64_t{my_rank()};
  const CsrTensor band = mpi::load_rows(MPI_COMM_WORLD, path, {begin, begin + 1000});
  expect(band.shape() == Shape{1000, size} && band.nnz() == 2000, text(band.nnz(), " entries"));

  std::string elements = "400 400\n";
  for (int i = 0; i < 400 * 400; ++i) elements += "1.250000e+00\n";
  file(matrix_market("array real general", elements));
  EXPECT_ERROR(MemoryError, "load_csr", load_csr(path));
  expect_equal(mpi::load_rows(MPI_COMM_WORLD, path, {5, 15}).values(),
               full({4000}, 1.25, float64()));
}

BOOST_AUTO_TEST_CASE(a_malformed_file) {
  refuses_alike("", "empty");
  refuses_alike(io_test::general("8 8\n"), "line 2");
  refuses_alike(io_test::general("8 8 2\n1 1 1\n8 8 one\n"), "line 4");
  refuses_alike(io_test::general("8 8 2\n1 1 1\n9 8 1\n"), "line 4");
  refuses_alike(io_test::general("8 8 1\n1 1 1\n8 8 1\n"), "more entries");
  refuses_alike(io_test::general("8 8 3\n1 1 1\n8 8 1\n"), "ends after 2");
  refuses_alike(io_test::general("8 8 1\n8 8 1e60\n"), "line 3", DType::float32);
}

BOOST_AUTO_TEST_CASE(faults_that_only_some_ranks_see) {
  // Each rank's own rows have a fault, and the last rank's comes first.
  refuses_alike(matrix_market("coordinate pattern symmetric",
                              "8 8 8\n8 7\n%\n7 8\n6 5\n5 6\n4 3\n3 4\n2 1\n1 2\n"),
                "line 5");
  refuses_alike(matrix_market("coordinate real skew-symmetric", "8 8 3\n2 1 1\n8 8 1\n1 1 1\n"),
                "line 4");
  refuses_alike(matrix_market("array complex hermitian", "2 2\n1 0\n0 0\n1 1\n"), "line 5");
  refuses_alike(io_test::general("8 8 2\n8 2 3e38\n8 2 3e38\n"), "row 8 and column 2",
                DType::float32);
}

BOOST_AUTO_TEST_CASE(ranks_with_different_files) {
  const std::string usual = io_test::general("8 8 2\n1 1 1\n8 8 1\n");
  const fs::path path = is_last_rank() ? folder() / "absent" : file(usual);
  expect_mentions(EXPECT_ERROR(FileError, "mpi::load_rows", mpi::load_rows(MPI_COMM_WORLD, path)),
                  {"absent", "cannot open"});
  if (rank_count() == 1) return;
  const auto if_last_has = [&](const std::string& body) {
    return refusal(is_last_rank() ? io_test::general(body) : usual);
  };
  expect_mentions(if_last_has("9 8 2\n1 1 1\n8 8 1\n"), {"general 9 8 2", "general 8 8 2"});
  expect_mentions(if_last_has("8 8 2\n1 1 -1\n8 8 -1\n"), {"checksum"});
  expect_mentions(if_last_has("8 8 2\n1 2 1\n8 8 1\n"), {"checksum"});
  EXPECT_ERROR(DTypeError, "mpi::load_rows",
               mpi::load_rows(MPI_COMM_WORLD, file(usual),
                              is_last_rank() ? DType::float32 : DType::float64));
  loads(is_last_rank() ? io_test::gzipped(usual + "% the same matrix\n") : usual);
}

BOOST_AUTO_TEST_CASE(a_range_outside_the_matrix) {
  const fs::path path = file(io_test::general("8 8 0\n"));
  for (const mpi::Range wrong : {mpi::Range{-1, 2}, {3, 2}, {4, 9}, {INT64_MIN, INT64_MAX}}) {
    const mpi::Range rows = is_last_rank() ? wrong : mpi::Range{0, 8};
    expect_mentions(
        EXPECT_ERROR(IndexError, "mpi::load_rows", mpi::load_rows(MPI_COMM_WORLD, path, rows)),
        {"has 8"});
  }
}

BOOST_AUTO_TEST_CASE(other_formats_and_limits) {
  expect_mentions(refusal(io_test::csr_with({})), {"not Matrix Market", "load_csr"});
  expect_mentions(refusal(io_test::npy_ints({1, 2})), {"not Matrix Market"});
  const std::string tall = io_test::general("1000 1 0\n");
  expect_mentions(refusal(tall, {}, {.shape_bytes = 100}), {"shape_bytes"});
  expect_mentions(refusal(tall, {}, {.extent = 999}), {"line 2", "extent"});
  // Only this rank's rows count.
  const CsrTensor few =
      mpi::load_rows(MPI_COMM_WORLD, file(tall), {0, 9}, {}, {.shape_bytes = 100});
  expect(few.shape() == Shape{9, 1}, text("the shape is ", few.shape()));
}

BOOST_AUTO_TEST_SUITE_END()
