// How the words of a Matrix Market file become values.
#include <boost/test/unit_test.hpp>
#include <cfenv>
#include <clocale>
#include <cmath>
#include <cstdint>
#include <limits>
#include <locale>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "scratch_files.hpp"
#include "support/fixtures.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;

// Makes a decimal comma the process's, for C++ and, where such a locale is installed, for C.
class GermanLocale {
 public:
  GermanLocale() : before_(std::locale::global({std::locale::classic(), new Punctuation})) {
    std::setlocale(LC_ALL, "de_DE.UTF-8");
  }
  ~GermanLocale() { std::locale::global(before_); }

 private:
  struct Punctuation : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };

  std::locale before_;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(matrix_market_numbers, Scratch)

BOOST_AUTO_TEST_CASE(numbers_are_read_as_programs_write_them) {
  for (const char* spelling : {"1.5D2", "+.15d+3", "1500Q-1", "150.", "00150", "0.15+003"}) {
    reads(single(spelling), {150});
    reads<std::int64_t>(single(spelling), {150}, DType::int64);
  }
  reads(general("1.0 2e0 1\n+1 2.000e+00 1.5-102\n"), {0, 1.5e-102});
  reads(single("4.9406564584124654D-324"), {std::numeric_limits<double>::denorm_min()});
  reads(single("1e-99999999999999999999"), {0});
  reads(single("+Infinity"), {std::numeric_limits<double>::infinity()}, DType::float16);
  BOOST_TEST(std::isnan(load_dense(file(single("NaN"))).item<double>()));
}

BOOST_AUTO_TEST_CASE(reals_round_to_the_nearest_double) {
  test::Random random(1);
  std::vector<std::string> words{"0.5", "-0.0", "0e999", "9999999999999999999", "1e23", "1e0023"};
  for (int i = 0; i < 50'000; ++i) {
    std::string word(1 + random.below(21), '0');
    for (char& digit : word) digit += static_cast<char>(random.below(10));
    word.insert(random.below(std::ssize(word) + 1), ".");
    words.push_back((i % 2 == 0 ? "-" : "") + word + 'E' + std::to_string(random.below(300) - 150));

    // Halfway between two doubles, and a last digit to either side of that.
    const std::int64_t odd = (std::int64_t{1} << 53) + 2 * random.below(1 << 30) + 1;
    words.push_back(std::to_string(odd * 125 + i % 3 - 1) + "e-3");
    words.push_back(std::to_string((odd << i % 10) + i % 3 - 1));
  }
  std::string text = mtx("array real general", std::to_string(words.size()) + " 1\n");
  for (const std::string& word : words) text += word + '\n';
  const auto values = load_dense(file(text)).to_vector<double>();
  for (std::size_t i = 0; i < words.size(); ++i) {
    const double nearest = std::stod(words[i]);
    if (values[i] != nearest || std::signbit(values[i]) != std::signbit(nearest)) {
      BOOST_FAIL(words[i] << " is misread");
    }
  }
  BOOST_TEST(values.size() == words.size());
}

BOOST_AUTO_TEST_CASE(the_hosts_rounding_mode_plays_no_part) {
  const fs::path path = file(mtx("array real general", "2 1\n0.1\n3D-1\n"));
  for (const int mode : {FE_DOWNWARD, FE_UPWARD}) {
    std::fesetround(mode);
    const Tensor loaded = load_dense(path);
    const int mode_after = std::fegetround();
    std::fesetround(FE_TONEAREST);
    BOOST_TEST(mode_after == mode);
    BOOST_CHECK(loaded.to_vector<double>() == std::vector({0.1, 0.3}));
  }
}

BOOST_AUTO_TEST_CASE(the_hosts_locale_plays_no_part) {
  const GermanLocale german;
  const std::string text = general("1000 1 2\n1 1 1234.5\n1000 1 1.5D-2\n");
  const fs::path path = folder() / "a.mtx";
  save(path, load_coo(file(text)));
  BOOST_TEST(content_of(path) == general("1000 1 2\n1 1 1234.5\n1000 1 0.015\n"));
  refuses(single("2,5"), 3, "decimal comma");
  refuses(general(std::string(1000, '\n') + "x"), 1002, "not a number");
}

BOOST_AUTO_TEST_CASE(integers_of_every_length_end_at_their_last_digit) {
  const std::string digits = "987654321098765432";
  for (std::size_t length = 1; length <= digits.size(); ++length) {
    const std::string word = digits.substr(0, length);
    const std::int64_t value = std::stoll(word);
    const std::string start = mtx("array integer general", "2 1\n" + word);
    reads<std::int64_t>(std::string(start).append("\n-").append(word), {value, -value});
    for (const char* rest : {"/1234567\n", ":1234567\n", "\xb1 234567\n"}) {
      refuses(start + rest, 3, "is not a number");
    }
  }
}

BOOST_AUTO_TEST_CASE(no_part_of_a_word_is_taken_for_a_number) {
  for (const char* word :
       {"1.#INF", "5%", "0x10", "1e", "1-2", "1.2.3", "+-1", "-", ".", "1_000"}) {
    refuses(single(word), 3, "is not a number");
    refuses(single(word) + "\n% room for the fast path", 3, "is not a number");
    refuses(single(word), 3, "is not a number", DType::int64);
  }
  refuses(single("2,5"), 3, "decimal comma");
  refuses(single("\xe2\x88\x92"
                 "1"),
          3, "plain ASCII");
}

BOOST_AUTO_TEST_CASE(integers_stay_exact) {
  using Limits = std::numeric_limits<std::int64_t>;
  reads<std::int64_t>(mtx("array integer general",
                          "3 1\n9223372036854775807\n-9223372036854775808\n9007199254740993.0\n"),
                      {Limits::max(), Limits::min(), 9007199254740993});
}

BOOST_AUTO_TEST_CASE(values_that_the_dtype_cannot_hold_are_refused) {
  for (const char* value :
       {"9223372036854775808", "1e19", "0.5", "1.00000000000000000001", "inf"}) {
    refuses(single(value), 3, "ask for float64", DType::int64);
  }
  refuses(single("2147483648"), 3, "int32 can't hold", DType::int32);
  refuses(single("1e309"), 3, "no dtype can");
  refuses(single("1e39"), 3, "float32 can't hold", DType::float32);
  refuses(single("-1e39"), 3, "ask for complex128", DType::complex64);
  refuses(single("3.4e38"), 3, "bfloat16 can't hold", DType::bfloat16);
  refuses(single("65520"), 3, "float16 can't hold", DType::float16);
  reads(single("65519"), {65504}, DType::float16);
  refuses(mtx("array complex general", "2 1\n1 0\n1 2\n"), 4, "imaginary", DType::float64);
  refuses(mtx("array integer skew-symmetric", "2 2\n-2147483648\n"), 3, "mirror", DType::int32);
  refuses(mtx("coordinate integer skew-symmetric", "2 2 1\n1 2 -9223372036854775808"), 3, "mirror");
}

BOOST_AUTO_TEST_SUITE_END()
