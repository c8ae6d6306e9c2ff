// The dense functions, against <cmath> and <complex> in long double.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iomanip>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

using Wide = long double;
using WideComplex = std::complex<Wide>;
using Function = std::function<Tensor(const Tensor&)>;

constexpr Wide ulps = 4;

// Every binade of T with either sign, its special values, and closely spaced points where functions
// bend, overflow and underflow.
template <class T>
std::vector<T> whole_range() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> sizes{0,
                       Limits::infinity(),
                       Limits::quiet_NaN(),
                       Limits::max(),
                       Limits::min(),
                       Limits::denorm_min()};
  Random random(1);
  const auto fraction = [&] { return static_cast<T>(random.below(1LL << 53)) * T(0x1p-53); };
  for (int power = Limits::min_exponent - Limits::digits; power < Limits::max_exponent; ++power) {
    sizes.push_back(std::ldexp(T(1), power));
    sizes.push_back(std::ldexp(1 + fraction(), power));
  }
  for (int power = 1; power < Limits::digits; ++power) {
    sizes.push_back(1 + std::ldexp(T(1), -power));
    sizes.push_back(1 - std::ldexp(T(1), -power));
  }
  for (const T end : {T(2), T(40), -std::log(Limits::denorm_min()) + 2}) {
    for (int i = 0; i < 2000; ++i) sizes.push_back(end * (static_cast<T>(i) + fraction()) / 2000);
  }
  std::vector<T> points;
  for (const T size : sizes) points.insert(points.end(), {size, -size});
  return points;
}

template <class T>
bool is_near(T actual, Wide exact, Wide allowed_ulps) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact)) return std::isnan(actual);
  if (actual == static_cast<T>(exact))
    return exact != 0 || std::signbit(actual) == std::signbit(exact);
  const Wide ulp = std::max<Wide>(std::abs(exact) * Limits::epsilon(), Limits::denorm_min());
  return std::isfinite(exact) && std::abs(actual - exact) <= allowed_ulps * ulp;
}

struct RealCase {
  std::string label;
  Function function;
  std::function<Wide(Wide)> exact;
  // By how much the formula magnifies a rounding of its argument.
  Wide (*condition)(Wide) = [](Wide /*x*/) { return Wide(1); };
};

template <class T>
void check_real(const RealCase& c) {
  const std::vector<T> points = whole_range<T>();
  const Tensor all = tensor(points).to(test_device());
  const auto check = [&](std::int64_t begin, std::int64_t end) {
    const std::vector<T> results = c.function(all.slice(0, begin, end)).template to_vector<T>();
    for (std::int64_t i = begin; i < end; ++i) {
      const T x = points[i];
      if (is_near(results[i - begin], c.exact(x), ulps * c.condition(x))) continue;
      return text(std::setprecision(17), "at ", x, " it is ", results[i - begin], ", not ",
                  c.exact(x));
    }
    return std::string();
  };
  std::string complaint = check(0, std::ssize(points));
  // Every tail of a vector loop, with special values in it and without.
  for (std::int64_t length = 1; length <= 40 && complaint.empty(); ++length) {
    complaint =
        check(0, length) + check(std::ssize(points) - 5000, std::ssize(points) - 5000 + length);
  }
  expect(complaint.empty(), complaint);
}

void check_reals(const RealCase& c) {
  subcase(c.label + " in float32", [&] { check_real<float>(c); });
  subcase(c.label + " in float64", [&] { check_real<double>(c); });
}

using ComplexFunction = std::function<WideComplex(WideComplex)>;

// On a grid that spans T's range and both sides of the cut, wherever the result is finite.
template <class T>
void check_complex(const Function& function, const ComplexFunction& exact, T reach) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> parts;
  for (const T size :
       {T(0), 1 / reach, T(1e-4), T(0.3), T(1), T(2.5), T(20), T(200), T(1000), reach}) {
    if (size <= reach) parts.insert(parts.end(), {size, -size});
  }
  std::vector<std::complex<T>> points;
  for (const T real : parts) {
    for (const T imag : parts) points.emplace_back(real, imag);
  }
  const auto results = function(tensor(points).to(test_device())).template to_vector<Complex>();
  std::string complaint;
  for (std::size_t i = 0; i < points.size() && complaint.empty(); ++i) {
    const WideComplex wanted = exact(points[i]);
    if (!(std::abs(wanted) < Limits::max())) continue;
    const Wide slack = 4 * ulps * std::abs(wanted) * Limits::epsilon() + Limits::min();
    if (std::abs(WideComplex(results[i]) - wanted) <= slack) continue;
    complaint = text("at ", points[i], " it is ", results[i], ", not ", wanted);
  }
  expect(complaint.empty(), complaint);
}

void check_complexes(const std::string& label, const Function& function,
                     const ComplexFunction& exact, bool whole_range = true) {
  subcase(label + " in complex64",
          [&] { check_complex(function, exact, whole_range ? 1e37F : 20); });
  subcase(label + " in complex128",
          [&] { check_complex(function, exact, whole_range ? 1e307 : 20); });
}

// Of each row of `x`, [rows, columns].
Tensor plain_log_softmax(const Tensor& x) {
  std::vector<double> elements = x.to_vector<double>();
  const std::int64_t width = x.shape().back();
  for (auto row = elements.begin(); row != elements.end(); row += width) {
    Wide total = 0;
    for (std::int64_t j = 0; j < width; ++j) total += std::exp(Wide(row[j]));
    for (std::int64_t j = 0; j < width; ++j) row[j] = static_cast<double>(row[j] - std::log(total));
  }
  return tensor(elements, x.shape());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(functions)

// ---- Elementwise

BOOST_AUTO_TEST_CASE(real_functions_are_accurate_over_their_whole_range) {
  check_reals({"exp", spgrad::exp, [](Wide x) { return std::exp(x); }});
  check_reals({"log", spgrad::log, [](Wide x) { return std::log(x); }});
  check_reals({"log1p", spgrad::log1p, [](Wide x) { return std::log1p(x); }});
  check_reals({"sin", spgrad::sin, [](Wide x) { return std::sin(x); }});
  check_reals({"cos", spgrad::cos, [](Wide x) { return std::cos(x); }});
  check_reals(
      {"softplus", softplus, [](Wide x) { return x > 1000 ? x : std::log1p(std::exp(x)); }});
  // Where the sigmoid is subnormal, x magnifies its rounding.
  check_reals({"silu", silu, [](Wide x) { return x < -1e4 ? -0.0L : x / (1 + std::exp(-x)); },
               [](Wide x) { return x < -80 && x > -800 ? -x : 1; }});
  check_reals({"sqrt", spgrad::sqrt, [](Wide x) { return std::sqrt(x); }});
  check_reals({"tanh", spgrad::tanh, [](Wide x) { return std::tanh(x); }});
  check_reals({"abs", spgrad::abs, [](Wide x) { return std::abs(x); }});
  check_reals({"sigmoid", sigmoid, [](Wide x) { return 1 / (1 + std::exp(-x)); }});
  check_reals({"leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.375); },
               [](Wide x) { return x > 0 ? x : 0.375L * x; }});
  check_reals({"gelu", gelu, [](Wide x) { return x * std::erfc(-x / std::sqrt(2.0L)) / 2; },
               [](Wide x) { return x < 0 && x > -40 ? 1 + x * x : 1; }});
  for (const double exponent : {0.0, 1.0, 2.0, 3.0, -1.0, -2.0, 0.5, -0.5, 2.25}) {
    check_reals({text("pow to ", exponent), [=](const Tensor& x) { return pow(x, exponent); },
                 [=](Wide x) { return std::pow(x, Wide(exponent)); }});
  }
}

BOOST_AUTO_TEST_CASE(complex_functions_take_the_principal_branch) {
  check_complexes("exp", spgrad::exp, [](WideComplex x) { return std::exp(x); });
  check_complexes("log", spgrad::log, [](WideComplex x) { return std::log(x); });
  check_complexes("sin", spgrad::sin, [](WideComplex x) { return std::sin(x); });
  check_complexes("cos", spgrad::cos, [](WideComplex x) { return std::cos(x); });
  check_complexes("log1p", spgrad::log1p, [](WideComplex x) {
    return std::abs(x) < 1e-3 ? x * (1.0L - x * (0.5L - x * (1 / 3.0L - x * (0.25L - x / 5.0L))))
                              : std::log(WideComplex(1 + x.real(), x.imag()));
  });
  check_complexes("sqrt", spgrad::sqrt, [](WideComplex x) { return std::sqrt(x); });
  check_complexes("tanh", spgrad::tanh, [](WideComplex x) { return std::tanh(x); });
  check_complexes("abs", spgrad::abs, [](WideComplex x) { return std::abs(x); });
  check_complexes("sigmoid", sigmoid, [](WideComplex x) { return 1.0L / (1.0L + std::exp(-x)); });
  // pow's error grows with the logarithm of its base.
  for (const Complex exponent : {Complex(2), Complex(0.5), Complex(1.5, -1)}) {
    check_complexes(
        text("pow to ", exponent), [=](const Tensor& x) { return pow(x, exponent); },
        [=](WideComplex x) { return std::pow(x, WideComplex(exponent)); }, false);
  }
}

BOOST_AUTO_TEST_CASE(gradients_are_finite_at_kinks_and_far_out) {
  const auto slopes = [](const Function& function, const std::vector<double>& points) {
    const Tensor x = leaf(points);
    return grad(sum(function(x)), {x})[0];
  };
  expect_values(slopes(spgrad::abs, {-2, 0, 3, -inf}), {-1, 0, 1, -1});
  expect_values(slopes([](const Tensor& x) { return leaky_relu(x, 0.25); }, {-2, 0, 3}),
                {0.25, 0.25, 1});
  expect_values(slopes([](const Tensor& x) { return pow(x, 0); }, {0, 3}), {0, 0});
  expect_values(slopes([](const Tensor& x) { return pow(x, 1); }, {0, 3}), {1, 1});
  expect_values(slopes([](const Tensor& x) { return pow(x, 2); }, {0, -3}), {0, -6});
  expect_values(slopes(spgrad::tanh, {-1e4, 0, 1e4}), {0, 1, 0});
  expect_values(slopes(sigmoid, {-1e4, 0, 1e4}), {0, 0.25, 0});
  expect_values(slopes(gelu, {-1e200, 0, 1e200}), {0, 0.5, 1});
  expect_values(slopes(silu, {-inf, -1e4, 0, 1e4, inf}), {0, 0, 0.5, 1, 1});
  expect_values(slopes(softplus, {-inf, 0, inf}), {0, 0.5, 1});
  const auto slope_of = [](const Function& function) {
    return [=](const Tensor& x) { return grad(sum(function(x)), {x}, {.create_graph = true})[0]; };
  };
  expect_values(slopes(slope_of(silu), {-inf, 0, inf}), {0, 0.5, 0});
  expect_values(slopes(slope_of(gelu), {-1e200, 1e200}), {0, 0});
  const Tensor origin = zeros({1}, {DType::complex128, test_device()}).requires_grad_();
  expect_values(grad(abs(origin), {origin})[0], {0});
}

BOOST_AUTO_TEST_CASE(gelu_of_an_infinity_is_as_in_pytorch) {
  const Tensor x = leaf({-inf, inf});
  expect_values(gelu(x), {nan, inf});
  expect_values(grad(sum(gelu(x)), {x})[0], {nan, nan});
}

BOOST_AUTO_TEST_CASE(abs_of_integers_is_exact_and_wraps) {
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  expect_equal(abs(integers({-9007199254740993, 0, lowest})),
               integers({9007199254740993, 0, lowest}));
}

// ---- Along a dimension

BOOST_AUTO_TEST_CASE(softmax_matches_its_definition_at_every_width) {
  for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
    for (std::int64_t width = 1; width <= 41; ++width) {
      subcase(text(dtype, ", width ", width), [&] {
        const Tensor x = 3 * randn({5, width == 41 ? 5000 : width}, width, {dtype, test_device()});
        const Tensor expected = plain_log_softmax(x);
        expect_close(log_softmax(x), expected);
        expect_close(softmax(x), exp(expected));
        expect_close(softmax(x.transpose().clone(), 0), exp(expected).transpose());
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(softmax_takes_large_logits_and_masks) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor x =
        reals({1e30, 1e30, -inf, -1e30, -inf, -1e30, 0, -2000, -inf, 1, nan, 2}, {4, 3}).to(dtype);
    const double half = std::log(0.5);
    expect_values(softmax(x), {0.5, 0.5, 0, 0.5, 0, 0.5, 1, 0, 0, nan, nan, nan});
    expect_close(log_softmax(x.slice(0, 0, 2)),
                 reals({half, half, -inf, half, -inf, half}, {2, 3}));
    expect_values(log_softmax(x.slice(0, 2, 4)), {0, -2000, -inf, nan, nan, nan});
  }
  const Tensor masked = leaf({0, -inf, 0});
  expect_values(grad(softmax(masked).select(0, 0), {masked})[0], {0.25, 0, -0.25});
}

BOOST_AUTO_TEST_CASE(cross_entropy_is_the_mean_negative_log_likelihood) {
  const Tensor logits = randn({4, 7}, 1, float64());
  const auto logs = plain_log_softmax(logits).to_vector<double>();
  const Tensor expected = reals({-(logs[6] + logs[7] + logs[17] + logs[24]) / 4}, {});
  const Tensor labels = integers({6, 0, 3, 3});
  expect_close(cross_entropy(logits, labels), expected);
  expect_close(cross_entropy(logits.reshape({2, 2, 7}), labels.reshape({2, 2}).to(DType::int32)),
               expected);
  expect_values(cross_entropy(zeros({0, 7}, float64()), integers({})), {0});

  const Tensor extreme = leaf({5000, 0, -inf, 0, 5000, -inf}, {2, 3});
  const Tensor loss = cross_entropy(extreme, integers({1, 1}));
  loss.backward();
  expect_values(loss, {2500});
  expect_grad(extreme, {0.5, -0.5, 0, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(argmax_gives_the_first_maximum_or_nan) {
  const Tensor x = reals({1, 7, 7, -inf, -inf, -inf, inf, nan, nan, -0.0, 0, -1}, {4, 3});
  expect_equal(argmax(x), integers({1, 0, 1, 0}));
  expect_equal(argmax(x, 0), integers({2, 2, 2}));
  expect_values(argmax(integers({9007199254740992, 9007199254740993})), {1});
  for (std::int64_t first = 0; first < 40; ++first) {
    const Tensor row = zeros({40}, {DType::float32, test_device()});
    row.slice(0, first, 40, 3).fill_(1);
    BOOST_TEST(argmax(row).item<std::int64_t>() == first);
  }
}

BOOST_AUTO_TEST_CASE(cat_and_index_select_place_each_element) {
  const Tensor x = reals({1, 2, 3, 4, 5, 6}, {2, 3});
  expect_tensor(cat({x, reals({7, 8, 9}, {1, 3})}), {3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  expect_tensor(cat({reals({7, 8}, {2, 1}), reals({}, {2, 0}), x}, -1), {2, 4},
                {7, 1, 2, 3, 8, 4, 5, 6});
  expect_tensor(index_select(x, 0, {-1, 0, 1}), {3, 3}, {4, 5, 6, 1, 2, 3, 4, 5, 6});
  expect_tensor(index_select(x, 1, integers({2, 2})), {2, 2}, {3, 3, 6, 6});
  expect_tensor(index_select(x.reshape({1, 3, 2}), 1, {2, 0}), {1, 2, 2}, {5, 6, 1, 2});
}

// ---- Random numbers. The bounds are five standard deviations wide.

BOOST_AUTO_TEST_CASE(dropout_zeroes_at_its_rate_and_scales_the_rest) {
  constexpr std::int64_t n = 40'000;
  for (const double p : {0.0, 0.5, 0.75, 0.9375, 1.0}) {
    subcase(text("p = ", p), [&] {
      const Tensor x = ones({n}, float64()).requires_grad_();
      const Tensor y = dropout(x, p, 7);
      const auto elements = y.to_vector<double>();
      const auto dropped = std::count(elements.begin(), elements.end(), 0.0);
      BOOST_TEST(std::abs(dropped - n * p) <= 5 * std::sqrt(n * p * (1 - p)));
      if (p < 1)
        BOOST_TEST(std::count(elements.begin(), elements.end(), 1 / (1 - p)) == n - dropped);
      expect_equal(grad(sum(y), {x})[0], y);
    });
  }
  expect_values(dropout(reals({nan, inf}), 1, 7), {0, 0});
}

BOOST_AUTO_TEST_CASE(the_seed_alone_picks_what_dropout_drops) {
  constexpr std::int64_t n = 200'000;
  const RestoreRuntime restore;
  set_num_threads(1);
  const Tensor first = dropout(ones({n}), 0.5, 7);
  set_num_threads(5);
  expect_equal(dropout(ones({n}, {.device = test_device()}), 0.5, 7), first);
  for (const DType dtype : {DType::bfloat16, DType::float64, DType::complex64}) {
    expect_close(dropout(ones({37}, {dtype, test_device()}), 0.5, 7), first.slice(0, 0, 37));
  }
  // Independent masks have a mean product of 1, with a variance of 3 / n. A step's seed is often
  // the last one's plus 1, which must not merely shift the mask.
  const Tensor next = dropout(ones({n}), 0.5, 8);
  for (const std::int64_t shift : {-1, 0, 1}) {
    const Tensor both = first.slice(0, 1, n - 1) * next.slice(0, 1 + shift, n - 1 + shift);
    BOOST_TEST(std::abs(mean(both).item<double>() - 1) < 5 * std::sqrt(3.0 / n));
  }
}

BOOST_AUTO_TEST_CASE(rand_is_uniform_and_below_1_in_every_dtype) {
  constexpr std::int64_t n = 40'000;  // enough for a half that is rounded to nearest to reach 1
  for (const DType dtype : all_dtypes) {
    subcase(text(dtype), [&] {
      const Options options{dtype, test_device()};
      if (is_integer(dtype)) {
        EXPECT_ERROR(DTypeError, "rand", rand({n}, 1, options));
        return;
      }
      const Tensor x = rand({n}, 1, options);
      BOOST_TEST(x.dtype() == dtype);
      expect_equal(x, rand({n}, 1, {dtype}));
      BOOST_TEST((x.to_vector<Complex>() != rand({n}, 2, options).to_vector<Complex>()));
      for (const Tensor& part : {real(x), is_complex(dtype) ? imag(x) : x}) {
        const auto samples = part.to_vector<double>();
        const auto below = [&](double bound) {
          return std::count_if(samples.begin(), samples.end(), [=](double s) { return s < bound; });
        };
        for (const double q : {0.0, 0.125, 0.5, 0.875, 1.0}) {
          BOOST_TEST(std::abs(below(q) - n * q) <= 5 * std::sqrt(n * q * (1 - q)));
        }
      }
    });
  }
}

BOOST_AUTO_TEST_CASE(ranges_are_exact_at_both_ends) {
  expect_equal(arange(3, {DType::int64, test_device()}), integers({0, 1, 2}));
  expect_tensor(arange(0), {0}, {});
  expect_values(max(arange(257, {DType::bfloat16})), {256});
  expect_equal(linspace(1, -1, 5, float64()), reals({1, 0.5, 0, -0.5, -1}));
  expect_values(linspace(0.1, 0.7, 50, float64()).slice(0, 0, 50, 49), {0.1, 0.7});
  expect_values(linspace(-1e308, 1e308, 2, float64()), {-1e308, 1e308});
  expect_values(linspace(-1e308, 1e308, 3, float64()), {-1e308, 0, 1e308});
  expect_tensor(linspace(2, 3, 1), {1}, {2});
  expect_tensor(linspace(2, 3, 0), {0}, {});
  BOOST_TEST(linspace(0, 1, 9, {.device = Device::meta()}).numel() == 9);
}

BOOST_AUTO_TEST_CASE(stack_adds_a_dimension) {
  const Tensors pairs{reals({1, 2}), reals({3, 4}), reals({5, 6})};
  expect_tensor(stack(pairs), {3, 2}, {1, 2, 3, 4, 5, 6});
  expect_tensor(stack(pairs, -1), {2, 3}, {1, 3, 5, 2, 4, 6});
  expect_equal(zeros_like(integers({4, 5})), integers({0, 0}));
  expect_equal(ones_like(pairs[0]), reals({1, 1}));
}

// ---- Errors. The op table covers dtypes and devices.

BOOST_AUTO_TEST_CASE(errors_are_typed_and_name_the_op) {
  const Tensor x = ones({2, 3}, float64());
  for (const double p : {-0.1, 1.1, nan}) EXPECT_ERROR(Error, "dropout", dropout(x, p, 1));
  EXPECT_ERROR(IndexError, "softmax", softmax(x, 2));
  EXPECT_ERROR(IndexError, "log_softmax", log_softmax(x, -3));
  EXPECT_ERROR(IndexError, "argmax", argmax(x, 2));
  EXPECT_ERROR(ShapeError, "argmax", argmax(x.slice(1, 0, 0)));
  EXPECT_ERROR(ShapeError, "cross_entropy", cross_entropy(x, integers({0, 1, 2})));
  EXPECT_ERROR(IndexError, "cross_entropy", cross_entropy(x, integers({0, 3})));
  EXPECT_ERROR(DTypeError, "cross_entropy", cross_entropy(x, reals({0, 1})));
  EXPECT_ERROR(ShapeError, "cat", cat({}));
  EXPECT_ERROR(ShapeError, "cat", cat({x, x.transpose()}));
  EXPECT_ERROR(ShapeError, "cat", cat({x, reals({1, 2, 3})}));
  EXPECT_ERROR(IndexError, "cat", cat({x, x}, 2));
  EXPECT_ERROR(IndexError, "index_select", index_select(x, 0, {2}));
  EXPECT_ERROR(IndexError, "index_select", index_select(x, 1, {-4}));
  EXPECT_ERROR(ShapeError, "stack", stack({}));
  EXPECT_ERROR(ShapeError, "stack", stack({x, x.slice(0, 0, 1)}));
  EXPECT_ERROR(IndexError, "stack", stack({x, x}, 3));
  EXPECT_ERROR(ShapeError, "arange", arange(-1));
  EXPECT_ERROR(DTypeError, "arange", arange(258, {DType::bfloat16}));
  EXPECT_ERROR(ShapeError, "linspace", linspace(0, 1, -1));
  EXPECT_ERROR(DTypeError, "linspace", linspace(0, 1, 2, {DType::int64}));
  EXPECT_ERROR(Error, "linspace", linspace(0, inf, 2));
  EXPECT_ERROR(ShapeError, "rand", rand({-1}, 1));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
