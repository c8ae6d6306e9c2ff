#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <complex>
#include <cstdint>
#include <limits>
#include <numeric>
#include <spgrad/spgrad.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "scratch_files.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using Complex = std::complex<double>;

// One column of 1, 2, ..., `size`, under a size line that claims `claimed` entries.
std::string counting(int size, int claimed) {
  std::string text = general(std::to_string(size) + " 1 " + std::to_string(claimed) + '\n');
  for (int i = 1; i <= size; ++i) text += std::to_string(i) + " 1 " + std::to_string(i) + '\n';
  return text;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(matrix_market, Scratch)

BOOST_AUTO_TEST_CASE(each_field_has_its_own_dtype) {
  reads(general("2 3 2\n1 3 0.5\n2 1 -4\n"), {0, 0, 0.5, -4, 0, 0});
  reads(mtx("coordinate pattern general", "1 2 1\n1 2\n"), {0, 1});
  reads<std::int64_t>(mtx("coordinate integer general", "1 2 1\n1 2 -7\n"), {0, -7});
  reads<Complex>(mtx("coordinate complex general", "1 2 1\n1 2 3 -4\n"), {0, {3, -4}});
}

BOOST_AUTO_TEST_CASE(every_dtype_can_be_asked_for) {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64,
                            DType::complex64, DType::complex128, DType::int32, DType::int64}) {
    reads<Complex>(mtx("coordinate real symmetric", "2 2 1\n2 1 3.0\n"), {0, 3, 3, 0}, dtype);
    reads<Complex>(mtx("array complex general", "2 2\n1 0\n2 0\n3 0\n4 0"), {1, 3, 2, 4}, dtype);
  }
}

BOOST_AUTO_TEST_CASE(vectors_are_one_column) {
  reads("%%MatrixMarket vector array real general\n2\n5\n6\n", {5, 6});
  const auto path = file("%%MatrixMarket vector coordinate real general\n3 1\n2 5\n");
  BOOST_TEST(load_dense(path).shape() == Shape({3, 1}));
  BOOST_TEST(load_dense(path).to_vector<int>() == std::vector({0, 5, 0}), per_element());
}

BOOST_AUTO_TEST_CASE(matrices_may_be_empty) {
  reads(general("1 2 0\n"), {0, 0});
  reads(general("0 0 0"), {});
  reads(mtx("array real general", "0 3\n"), {});
  reads(mtx("array real skew-symmetric", "1 1\n"), {0});
}

BOOST_AUTO_TEST_CASE(coo_keeps_the_order_and_csr_sorts_and_sums) {
  const auto path = file(general("2 2 4\n2 2 1\n1 2 0\n2 1 2\n2 2 4\n"));
  BOOST_TEST(load_coo(path).values().to_vector<int>() == std::vector({1, 0, 2, 4}), per_element());
  BOOST_TEST(load_csr(path).values().to_vector<int>() == std::vector({0, 2, 5}), per_element());
  BOOST_TEST(load_csr(file(mtx("array real general", "2 1\n0\n3\n"))).nnz() == 1);
}

BOOST_AUTO_TEST_CASE(csr_is_the_same_from_any_order_on_any_threads) {
  const test::RestoreRuntime restore;
  test::Random random(1);
  // Rows of every length from none to thousands, with duplicates in the longer ones.
  constexpr int size = 20'000;
  std::vector<std::int64_t> rows(size), cols(size);
  for (auto& row : rows) row = 2 * (400 / (1 + random.below(400)));
  for (auto& col : cols) col = random.below(3000);
  const Tensor values = random.tensor({size}, {DType::float64});
  const fs::path path = folder() / "a.mtx";
  for (const bool by_row : {false, true}) {
    if (by_row) std::ranges::sort(rows);
    const CooTensor matrix = coo(rows, cols, values, {802, 3000});
    const CsrTensor expected = matrix.to_csr();
    save(path, matrix);
    for (const int threads : {1, 2, 5}) {
      set_num_threads(threads);
      const CsrTensor loaded = load_csr(path);
      BOOST_CHECK(std::ranges::equal(loaded.row_offsets(), expected.row_offsets()));
      BOOST_CHECK(std::ranges::equal(loaded.col_indices(), expected.col_indices()));
      BOOST_CHECK(loaded.values().to_vector<double>() == expected.values().to_vector<double>());
    }
  }
}

BOOST_AUTO_TEST_CASE(duplicates_whose_sum_overflows_are_refused) {
  const auto twice = [](const std::string& a, const std::string& b) {
    return mtx("coordinate complex general", "2 1 3\n2 1 " + a + "\n1 1 1 0\n2 1 " + b);
  };
  for (const auto& [dtype, value] :
       {std::pair(DType::int32, "-2e9 0"), std::pair(DType::int64, "5e18 0"),
        std::pair(DType::float16, "4e4 0"), std::pair(DType::bfloat16, "2e38 0"),
        std::pair(DType::float32, "2e38 0"), std::pair(DType::float64, "-1e308 0"),
        std::pair(DType::complex64, "1 2e38"), std::pair(DType::complex128, "1e308 1")}) {
    const fs::path path = file(twice(value, value));
    check_refused(path, 0, "sum of the duplicates in row 2 and column 1", dtype);
    BOOST_CHECK_THROW(load_dense(path, dtype), FileError);
    BOOST_TEST(load_coo(path, dtype).nnz() == 3);
  }
  reads<std::int32_t>(twice("2147483646 0", "1 0"), {1, INT32_MAX}, DType::int32);
  reads(twice("inf 0", "1 0"), {1, std::numeric_limits<double>::infinity()}, DType::float16);
  reads(general("1 1 3\n1 1 6e4\n1 1 6e4\n1 1 -6e4\n"), {60'000}, DType::float16);
  // Two of these fit, but not their images.
  refuses(mtx("coordinate integer skew-symmetric", "2 2 2\n2 1 -2147483647\n2 1 -1\n"), 0,
          "row 1 and column 2", DType::int32);
}

BOOST_AUTO_TEST_CASE(many_duplicates_are_summed_accurately) {
  constexpr int count = 1'000'000;
  std::string text = general("1 1 " + std::to_string(count) + '\n');
  for (int i = 0; i < count; ++i) text += "1 1 0.01\n";
  const fs::path path = file(text);
  for (const DType dtype : {DType::float32, DType::complex64, DType::float16, DType::bfloat16}) {
    const double term = tensor<double>({0.01}).to(dtype).item<Complex>().real();
    const Tensor sum = tensor<double>({term * count}).to(dtype);
    test::expect_equal(load_csr(path, dtype).values(), sum);
    test::expect_equal(load_dense(path, dtype), sum.reshape({1, 1}));
  }
}

BOOST_AUTO_TEST_CASE(a_banner_that_is_commented_out_is_a_comment) {
  const std::string old = "%" + mtx("coordinate real symmetric", "");
  reads(old + general("2 2 1\n2 1 5\n"), {0, 0, 5, 0});
  refuses(old + "2 2 1\n2 1 5\n", 2, "before any banner");
}

// merge-spmm#5
BOOST_AUTO_TEST_CASE(symmetric_files_neither_lose_nor_double_entries) {
  const auto symmetric = mtx("coordinate real symmetric", "2 2 2\n1 1 4\n2 1 7\n");
  reads(symmetric, {4, 7, 7, 0});
  BOOST_TEST(load_coo(file(symmetric)).nnz() == 3);
  const auto skew = mtx("coordinate real skew-symmetric", "2 2 1\n2 1 7\n");
  reads(skew, {0, -7, 7, 0});
  BOOST_TEST(load_coo(file(skew)).nnz() == 2);
}

BOOST_AUTO_TEST_CASE(every_symmetry_is_mirrored) {
  reads<Complex>(mtx("coordinate complex hermitian", "2 2 1\n2 1 1 2\n"), {0, {1, -2}, {1, 2}, 0});
  reads<Complex>(mtx("coordinate complex symmetric", "2 2 1\n2 1 1 2\n"), {0, {1, 2}, {1, 2}, 0});
  reads<Complex>(mtx("array complex hermitian", "2 2\n1 0\n2 3\n4 0\n"), {1, {2, -3}, {2, 3}, 4});
  reads(mtx("array real symmetric", "2 2\n1\n2\n3\n"), {1, 2, 2, 3});
  reads(mtx("array real skew-symmetric", "3 3\n1\n2\n3\n"), {0, -1, -2, 1, 0, -3, 2, 3, 0});
  reads(mtx("coordinate pattern symmetric", "3 3 2\n2 1\n2 3\n"), {0, 1, 0, 1, 0, 1, 0, 1, 0});
}

BOOST_AUTO_TEST_CASE(what_breaks_a_symmetry_is_refused) {
  refuses(mtx("coordinate real symmetric", "3 3 4\n1 1 1\n\n3 1 5\n2 1 7\n% c\n1 2 7\n"), 8,
          "(1, 2) is the mirror image of the one on line 6");
  refuses(mtx("array real symmetric", "2 2\n1\n2\n2\n3\n"), 6, "both triangles");
  refuses(mtx("coordinate real symmetric", "2 3 0\n"), 2, "2 rows and 3 columns");
  refuses(mtx("coordinate real skew-symmetric", "2 2 2\n1 1 0\n2 2 1\n"), 4, "is zero");
  refuses(mtx("array complex hermitian", "2 2\n1 0\n2 3\n4 1\n"), 5, "is real");
}

BOOST_AUTO_TEST_CASE(one_mirrored_pair_is_found_among_many_entries_on_either_side) {
  constexpr int size = 200, count = size * (size - 1) / 2;
  std::string entries;
  for (int i = 2; i <= size; ++i) {
    for (int j = 1; j < i; ++j) {
      const bool is_above = (i + j) % 2 == 0;
      entries += test::text(is_above ? j : i, ' ', is_above ? i : j, '\n');
    }
  }
  const auto with = [&](int extra, const char* lines) {
    return mtx("coordinate pattern symmetric",
               test::text(size, ' ', size, ' ', count + extra, '\n', entries, lines));
  };
  BOOST_TEST(load_csr(file(with(2, "3 2\n5 5\n"))).nnz() == 2 * count + 1);
  refuses(with(2, "2 3\n3 1\n"), count + 3, "(2, 3) is the mirror image of the one on line 5");
}

// ginkgo#1557
BOOST_AUTO_TEST_CASE(an_ordinary_untidy_file_is_read) {
  reads(" %%MatrixMarket matrix coordinate real general\r\n1 1 1\r\n1 1 +2.5E0", {2.5});
}

BOOST_AUTO_TEST_CASE(how_the_text_was_saved_makes_no_difference) {
  for (const bool good : {true, false}) {
    const std::string text = general(good ? "2 1 2\n1 1 3\n2 1 4\n" : "2 1 2\n1 1 3\n2 1 x\n");
    const std::string crlf = replaced(text, '\n', "\r\n");
    for (const std::string& saved :
         {crlf, replaced(text, '\n', "\r"), replaced(text, ' ', "\t "), "\xef\xbb\xbf" + text,
          text + '\x1a', replaced(text, '\n', " % caf\xe9\n"), widened(crlf, 2, false),
          widened(text, 2, true), widened(text, 4, false), widened(text, 4, true), gzipped(crlf)}) {
      good ? reads(saved, {3, 4}) : refuses(saved, 4, "'x' is not a number");
    }
  }
  reads("\n% MatrixMarket file\n%matrixmarket MATRIX Array REAL General\n#\n\n1 1\n%\n\n5\n%", {5});
}

BOOST_AUTO_TEST_CASE(wide_comments_may_hold_any_code_unit) {
  for (const std::size_t width : {2, 4}) {
    for (const bool big_endian : {false, true}) {
      // A letter, a surrogate pair, each surrogate alone, and no character at all. The period is
      // odd, so that some chunk ends after each.
      std::string units;
      for (const std::uint32_t unit : {0xe9U, 0xd83dU, 0xde00U, 0xde00U, 0xd83dU, 0x20U, ~0U}) {
        std::string spelling = u32(unit).substr(0, width);
        if (big_endian) std::ranges::reverse(spelling);
        units += spelling;
      }
      std::string text = widened(single("7 %"), width, big_endian);
      for (int i = 0; i < 100'000; ++i) text += units;  // within line_bytes, which counts units
      reads(text, {7});
      refuses(widened(single("7"), width, big_endian) + units, 3, "is not a number");
    }
  }
}

BOOST_AUTO_TEST_CASE(bad_headers_are_refused) {
  refuses("", 0, "is empty");
  refuses("% only this\n", 1, "without a banner");
  refuses("\n2 2 0\n", 2, "before any banner");
  refuses(mtx("coordinate float general", "1 1 0\n"), 1, "field is 'float'");
  refuses(mtx("coordinate real", "1 1 0\n"), 1, "symmetry is missing");
  refuses(mtx("coordinate real general symmetric", "1 1 0\n"), 1, "goes on with 'symmetric'");
  refuses("%%MatrixMarket\xc2\xa0matrix array real general\n1 1\n", 1, "plain blanks");
  refuses(mtx("array pattern general", "1 1\n"), 1, "can't be 'pattern'");
  refuses(general("% c\n"), 2, "before its size line");
  refuses(general("2 2\n"), 2, "too few numbers");
  refuses(mtx("array real general", "2 2 4\n"), 2, "too many numbers");
  refuses(general("2 -2 0\n"), 2, "columns is '-2'");
  refuses(general("2147483648 1 0\n"), 2, "from 0 to 2147483647");
}

BOOST_AUTO_TEST_CASE(bad_entries_are_refused) {
  refuses(general("2 2 2\n1 1 1\n1 0 1\n"), 4, "0-based");
  refuses(general("2 3 1\n3 2 1\n"), 3, "row index 3 is outside the 2 rows");
  refuses(general("2 2 1\n1 -1 1\n"), 3, "column index -1");
  refuses(general("2 2 1\n1 1.5 1\n"), 3, "'1.5' for its column index");
  refuses(general("2 2 2\n1 1\n2 2\n"), 3, "ends early");
  refuses(general("2 2 1\n1 1 3 4\n"), 3, "goes on with '4'");
  refuses(general("2 2 2\n1 1 1\n"), 3, "after 1 of the 2 entries that line 2 declares");
  refuses(general("2 2 1\n1 1 1\n\n2 2 1\nx\n"), 5, "more entries than the 1");
}

BOOST_AUTO_TEST_CASE(entries_that_all_contradict_the_banner_put_the_blame_on_it) {
  const auto blames = [&](const char* kind, const char* body, const std::string& right) {
    refuses(mtx(kind, body), 3, "the banner is wrong");
    refuses(mtx(kind, body), 3, "write '" + right + "' in the banner");
  };
  blames("coordinate pattern general", "2 2 2\n1 1 0.5\n% c\n2 2 1D3\n", "real");
  blames("coordinate pattern symmetric", "2 2 2\n1 1 1 0\n2 1 1 2\n", "complex");
  blames("coordinate real general", "2 2 2\n1 1\n2 2\n", "pattern");
  blames("coordinate complex general", "2 2 2\n1 1 5\n2 2 6\n", "real");
  blames("array real general", "2 1\n1 2\n3 4\n", "complex");
  refuses(mtx("array integer general", "1 1\n0.5\n"), 3, "'real' for 'integer' in the banner");

  refuses(mtx("coordinate pattern general", "2 2 2\n1 1 0.5\n2 2\n"), 3, "correct the line");
  refuses(mtx("coordinate pattern general", "2 2 1\n1 1 yes\n"), 3, "correct the line");
  refuses(mtx("array real general", "2 2\n1 2\n3 4\n"), 3, "correct the line");
}

BOOST_AUTO_TEST_CASE(another_format_is_answered_with_a_list_of_ours) {
  const std::string harwell_boeing =
      "Two by two                                                              TINY\n"
      "             3             1             1             1             0\n"
      "RUA                        2             2             2             0\n";
  for (const std::string& content :
       {harwell_boeing, gzipped(harwell_boeing), "1" + harwell_boeing, std::string("a,b\n1,2\n"),
        std::string("# edges\n0 1\n"), std::string("MATLAB 5.0 MAT-file"),
        std::string("\x89HDF\r\n"), std::string("BZh91AY"), std::string(R"({"rows": 2})"),
        std::string("<!DOCTYPE html>"), std::string(1 << 21, '\1'), zipped({{"a.txt", ""}})}) {
    const fs::path path = file(content);
    for (const std::string& message :
         {EXPECT_ERROR(FileError, "load_csr", load_csr(path)),
          EXPECT_ERROR(FileError, "load_coo", load_coo(path, "a")),
          EXPECT_ERROR(FileError, "tensor_names", tensor_names(path))}) {
      test::expect_mentions(
          message, {"no format that spgrad reads", "Matrix Market", ".npy", ".npz", "safetensors"});
    }
  }
  refuses("version https://git-lfs.github.com/spec/v1\n", 0, "git lfs pull");
}

BOOST_AUTO_TEST_CASE(claimed_sizes_allocate_nothing) {
  refuses(general("9 9 9000000000000000000\n1 1 1\n"), 3, "ends after 1 of");
  refuses(mtx("array real symmetric", "2147483647 2147483647\n1\n"), 3, "ends after 1 of");
  const auto path = file(general("2147483647 2147483647 1\n2147483647 1 1\n"));
  BOOST_TEST(load_coo(path).row_indices()[0] == 2147483646);
}

BOOST_AUTO_TEST_CASE(lines_have_a_cap) {
  const std::string longest(std::size_t{1} << 20, '%');
  reads(general(longest + "\n1 1 1\n1 1 2\n"), {2});
  refuses(general(longest + "%\n1 1 1\n1 1 2\n"), 2, "longer than the limit");
}

BOOST_AUTO_TEST_CASE(what_is_no_text_file_is_named) {
  check_refused(folder() / "absent.mtx", 0, "cannot open it");
  check_refused(folder(), 0, "cannot read it");
  refuses("PK\x03\x04", 0, "zip archive");
  refuses(gzipped(std::string(257, '\0') + "ustar" + std::string(250, '\0')), 0, "tar archive");
  refuses(widened(single("1"), 2, false) + '5', 0, "inside a character");
}

BOOST_AUTO_TEST_CASE(gzip_must_be_whole) {
  const std::string packed = gzipped(single("25"));
  reads(packed + std::string(100, '\0'), {25});
  reads(gzipped(single("2")) + gzipped("5"), {25});
  for (std::size_t size = 2; size < packed.size(); ++size) {
    refuses(packed.substr(0, size), 0, "truncated");
  }
  std::string wrong_checksum = packed;
  wrong_checksum[packed.size() - 8] ^= 1;
  refuses(wrong_checksum, 0, "corrupt");
  refuses(packed + "text", 0, "corrupt");
}

BOOST_AUTO_TEST_CASE(long_files_keep_their_order_and_line_numbers) {
  constexpr int size = 200'000;
  const std::string text = counting(size, size);
  std::vector<int> expected(size);
  std::iota(expected.begin(), expected.end(), 1);
  const test::RestoreRuntime restore;
  set_num_threads(4);
  for (const std::string& saved : {text, gzipped(text), widened(text, 2, false)}) {
    BOOST_CHECK(load_coo(file(saved)).values().to_vector<int>() == expected);
  }
  refuses(counting(size, size - 50'000), size - 50'000 + 3, "more entries");
  refuses(text, 65520 + 2, "'65520'", DType::float16);  // the first of many, in many blocks
  const std::string packed = gzipped(text);
  refuses(packed.substr(0, packed.size() - 1), 0, "truncated");
  refuses(packed.substr(0, packed.size() - 1), 65520 + 2, "'65520'", DType::float16);
  {
    const InferenceMode inference;  // though another thread may allocate the result
    BOOST_TEST(load_coo(file(text)).values().is_inference());
  }

  // Whatever the size of a chunk, one of these has a CRLF across its end.
  const std::string blank_lines = replaced(std::string(2 * std::size_t{size}, '\n'), '\n', "\r\n");
  for (const char* shift : {"", " "}) {
    refuses(general("1 1 1\n" + (shift + blank_lines) + "x"), 2 * size + 3, "'x'");
  }
}

BOOST_AUTO_TEST_CASE(a_line_of_many_chunks_may_end_at_the_end_of_one) {
  for (const char* end : {"\n", "\r", "\r\n"}) {
    for (const int shift : {-2, -1, 0}) {
      const std::string comment(static_cast<std::size_t>((1 << 19) + shift), '%');
      refuses(comment + end + single("x"), 4, "'x'");
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
