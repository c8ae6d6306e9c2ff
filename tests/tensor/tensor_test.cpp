// Dense tensors: the values that the op table takes on trust, and the rules on numbers.
#include <array>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <cstdint>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

template <class T>
concept LendsData = requires {
  std::declval<T>().template data<float>();
};

// `x.slice(...) = y` would rebind a temporary and write nothing; a temporary's data would dangle.
static_assert(std::is_assignable_v<Tensor&, Tensor> && !std::is_assignable_v<Tensor, Tensor>);
static_assert(LendsData<const Tensor&> && !LendsData<Tensor>);
static_assert(!std::is_default_constructible_v<Tensor>);
static_assert(!std::is_copy_constructible_v<NoGrad> &&
              !std::is_copy_constructible_v<InferenceMode>);

namespace beside_std {
using spgrad::empty;
using std::empty;
static_assert(std::is_same_v<decltype(empty({2, 3})), Tensor>);
static_assert(std::is_same_v<decltype(empty(std::vector<std::int64_t>())), bool>);
}  // namespace beside_std

Tensor two_by_three() { return reals({1, 2, 3, 4, 5, 6}, {2, 3}); }

template <class T>
void check_integers_wrap() {
  constexpr T max = std::numeric_limits<T>::max();
  constexpr T min = std::numeric_limits<T>::min();
  const auto of = [](const std::vector<T>& values) { return tensor(values).to(test_device()); };
  expect_equal(of({max}) + 1, of({min}));
  expect_equal(of({min}) - of({1}), of({max}));
  expect_equal(of({max}) * of({max}), of({1}));
  expect_equal(-of({min}), of({min}));
  expect_equal(sum(of({max, 2}), 0, true), of({min + 1}));
  expect_equal(of({max}).add_(of({max}), 2), of({max - 2}));
  expect_equal(index_put(of({max}), {integers({0})}, of({1}), true), of({min}));

  const CooTensor a = coo({0, 0}, {0, 1}, of({max, 3}), {1, 2});
  expect_equal(matmul(a, of({2, 1})), of({1}));
  expect_equal(matmul(a.to_dense(), of({2, 1})), of({1}));
  expect_equal(addmm(of({1}), a, of({0, 1}), {.alpha = 1, .beta = max}), of({min + 2}));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(tensors)

BOOST_AUTO_TEST_CASE(factories_make_every_dtype) {
  for (const DType dtype : all_dtypes) {
    const Options options{dtype, test_device()};
    expect_tensor(zeros({2}, options), {2}, {0, 0});
    expect_tensor(ones({}, options), {}, {1});
    expect_tensor(full({1, 2}, -3, options), {1, 2}, {-3, -3});
    expect_tensor(eye(2, options), {2, 2}, {1, 0, 0, 1});
    expect_tensor(eye(0, options), {0, 0}, {});
    for (const Device device : {test_device(), Device::meta()}) {
      for (const Tensor& x : {empty({2, 2}, {dtype, device}), zeros({2, 2}, {dtype, device}),
                              full({2, 2}, 3, {dtype, device}), eye(2, {dtype, device})}) {
        BOOST_TEST((x.dtype() == dtype && x.device() == device && x.numel() == 4));
      }
    }
  }
  BOOST_TEST(zeros({1}).dtype() == DType::float32);
}

BOOST_AUTO_TEST_CASE(randn_is_seeded_and_standard) {
  const Tensor x = randn({40'000}, 7, {DType::float64, test_device()});
  expect_equal(x, randn({40'000}, 7, {DType::float64}));
  BOOST_TEST(x.select(0, 0).item<double>() != randn({}, 8, {DType::float64}).item<double>());
  BOOST_TEST(std::abs(mean(x).item<double>()) < 0.03);
  BOOST_TEST(std::abs(mean(x * x).item<double>() - 1) < 0.04);
  BOOST_TEST(std::abs(mean(x * x * x * x).item<double>() - 3) < 0.3);
}

BOOST_AUTO_TEST_CASE(tensor_copies_and_borrow_does_not) {
  std::vector<float> memory{1, 2, 3, 4};
  const Tensor copied = tensor(memory);
  Tensor borrowed = borrow(memory.data(), {2, 2});
  memory[0] = 9;
  expect_values(copied, {1, 2, 3, 4});
  BOOST_TEST(borrowed.data<float>().data() == memory.data());
  borrowed.mul_(2);
  BOOST_TEST(memory[3] == 8);
  expect_values(borrow(&memory[3], {2, 2}, {0, -3}), {8, 18, 8, 18});
}

BOOST_AUTO_TEST_CASE(views_pick_the_right_elements) {
  const Tensor x = two_by_three();
  expect_tensor(x.reshape({-1, 2}), {3, 2}, {1, 2, 3, 4, 5, 6});
  expect_tensor(x.transpose(), {3, 2}, {1, 4, 2, 5, 3, 6});
  expect_tensor(x.transpose().reshape({6}), {6}, {1, 4, 2, 5, 3, 6});
  expect_tensor(x.unsqueeze(0).permute({2, 0, 1}), {3, 1, 2}, {1, 4, 2, 5, 3, 6});
  expect_tensor(x.select(1, -1), {2}, {3, 6});
  expect_tensor(x.select(1, 0).unsqueeze(-1).expand({1, -1, 2}), {1, 2, 2}, {1, 1, 4, 4});
  expect_tensor(x.slice(0, 1, 2).squeeze(0), {3}, {4, 5, 6});
  expect_tensor(x.slice(1, -100, 100, 2), {2, 2}, {1, 3, 4, 6});
  expect_tensor(x.slice(1, -2, -1), {2, 1}, {2, 5});
  expect_tensor(x.slice(1, 2, 1), {2, 0}, {});
  constexpr auto far = std::numeric_limits<std::int64_t>::max();
  expect_tensor(x.slice(0, -far - 1, far, far), {1, 3}, {1, 2, 3});
}

BOOST_AUTO_TEST_CASE(views_share_memory_and_copies_do_not) {
  const Tensor x = two_by_three();
  const std::array shared{x.reshape({6}), x.transpose(),    x.slice(1, 0, 2).reshape({2, 2, 1}),
                          x.contiguous(), x.to(x.dtype()),  x.to(x.device()),
                          conj(x),        real(x).detach(), x.expand({2, 2, 3})};
  const std::array copies{x.clone(), x.transpose().contiguous(), x.transpose().reshape({6}),
                          x.to(DType::float32)};
  x.detach().fill_(0);
  for (const Tensor& view : shared) expect_values(sum(view), {0});
  for (const Tensor& copy : copies) expect_values(sum(copy), {21});
}

BOOST_AUTO_TEST_CASE(strides_and_contiguity) {
  const Tensor x = zeros({2, 3, 4});
  BOOST_TEST((x.strides() == Shape{12, 4, 1}));
  BOOST_TEST((x.slice(2, 0, 4, 2).transpose(0, 1).strides() == Shape{4, 12, 2}));
  BOOST_TEST((x.select(0, 0).expand({5, 3, 4}).strides() == Shape{0, 4, 1}));
  BOOST_TEST(x.select(0, 1).is_contiguous());
  BOOST_TEST(x.slice(0, 0, 1).transpose(0, 1).is_contiguous());
  BOOST_TEST(!x.select(1, 1).is_contiguous());
  BOOST_TEST(!x.transpose().is_contiguous());
  BOOST_TEST(x.transpose().clone().is_contiguous());
}

BOOST_AUTO_TEST_CASE(rank_16_works) {
  std::vector<std::int64_t> extents(16, 1);
  extents.front() = 2;
  extents.back() = 3;
  const Tensor x = two_by_three().reshape(extents);
  expect_values(sum(x.transpose(0, -1) * 2, -1), {10, 14, 18});
  expect_values(matmul(x, example_csr(reals({2, 3, 5})).transpose()), {11, 10, 26, 25});
}

BOOST_AUTO_TEST_CASE(arithmetic_broadcasts) {
  const Tensor row = reals({1, 2, 4});
  const Tensor column = reals({8, 16}, {2, 1});
  expect_tensor(row + column, {2, 3}, {9, 10, 12, 17, 18, 20});
  expect_tensor(row - column, {2, 3}, {-7, -6, -4, -15, -14, -12});
  expect_tensor(row * column, {2, 3}, {8, 16, 32, 16, 32, 64});
  expect_tensor(column / row, {2, 3}, {8, 4, 2, 16, 8, 4});
  expect_tensor(row + reals({}, {0, 1}), {0, 3}, {});
  expect_values(1 + row + 2, {4, 5, 7});
  expect_values(10 - row - 1, {8, 7, 5});
  expect_values(2 * -row * 3, {-6, -12, -24});
  expect_values(8 / row / 2, {4, 2, 1});
  expect_values(reals({1, 0, -1}) / 0, {inf, nan, -inf});
}

BOOST_AUTO_TEST_CASE(in_place_arithmetic) {
  Tensor x = two_by_three();
  expect_values(x.add_(reals({1, 2, 3}), -2).mul_(3), {-3, -6, -9, 6, 3, 0});
  x.select(1, 1).fill_(7);
  x.slice(1, 0, 3, 2).copy_(reals({1, 2}));
  expect_values(x, {1, 7, 2, 1, 7, 2});
}

BOOST_AUTO_TEST_CASE(relu_keeps_nan_and_is_flat_at_0) {
  expect_values(relu(reals({nan, -inf, inf})), {nan, 0, inf});
  const Tensor x = leaf({-1, 0, 2});
  expect_values(relu(x), {0, 0, 2});
  relu(x).backward(reals({inf, 5, 5}));
  expect_grad(x, {0, 0, 5});
}

BOOST_AUTO_TEST_CASE(complex_numbers) {
  const Tensor z = tensor<Complex>({{1, 2}, {3, -4}}).to(test_device());
  expect_values(conj(z), {{1, -2}, {3, 4}});
  expect_equal(real(z), reals({1, 3}));
  expect_equal(imag(z), reals({2, -4}));
  expect_equal(imag(reals({1, nan})), reals({0, 0}));
  expect_values(z * z, {{-3, 4}, {-7, -24}});
  expect_values(z / Complex(0, 1), {{2, -1}, {-4, -3}});
}

BOOST_AUTO_TEST_CASE(reductions) {
  const Tensor x = two_by_three();
  expect_tensor(sum(x), {}, {21});
  expect_tensor(sum(x, 0), {3}, {5, 7, 9});
  expect_tensor(sum(x, -1, true), {2, 1}, {6, 15});
  expect_tensor(mean(x), {}, {3.5});
  expect_tensor(mean(x, 0, true), {1, 3}, {2.5, 3.5, 4.5});

  const Tensor nothing = reals({}, {2, 0});
  expect_tensor(sum(nothing), {}, {0});
  expect_tensor(mean(nothing), {}, {0});
  expect_tensor(mean(nothing, 1), {2}, {0, 0});
  expect_tensor(sum(nothing, 0), {0}, {});
}

BOOST_AUTO_TEST_CASE(index_put_follows_numpy) {
  const Tensor x = two_by_three();
  const std::vector<Tensor> places{integers({0, -1, 0}), integers({1, 2, 1})};
  expect_values(index_put(x, places, reals({10, 20, 30})), {1, 30, 3, 4, 5, 20});
  expect_values(index_put(x, places, reals({10, 20, 30}), true), {1, 42, 3, 4, 5, 26});
  expect_values(index_put(x, {integers({1})}, reals({7, 8, 9})), {1, 2, 3, 7, 8, 9});
  expect_values(index_put(x, {integers({0, 1}).unsqueeze(1), integers({0, 2})}, reals({8, 9})),
                {8, 2, 9, 8, 5, 9});
  expect_equal(index_put(x, {integers({})}, reals({7})), two_by_three());
}

BOOST_AUTO_TEST_CASE(printing_shows_elements_dtype_and_shape) {
  expect_mentions(text(reals({1.5, -2, 3, 44}, {2, 2})), {"1.5", "-2", "44", "float64", "[2, 2]"});
  expect_mentions(text(integers({9007199254740993})), {"9007199254740993", "int64"});
  expect_mentions(text(full({}, 0.25, {DType::bfloat16})), {"0.25", "bfloat16"});
  expect_mentions(text(zeros({0, 3})), {"[0, 3]"});
  expect_mentions(text(zeros({2}, {.device = Device::meta()})), {"meta", "[2]"});
  BOOST_TEST(text(Shape{4, 8, 5}, Shape{}, Device::cpu(), Device::cuda(1)) ==
             "[4, 8, 5][]cpucuda:1");

  const std::string large = text(reals({7}).expand({1'000'000, 1'000'000}));
  expect_mentions(large, {"...", "[1000000, 1000000]"});
  BOOST_TEST(large.size() < 1000U);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(numbers)

BOOST_AUTO_TEST_CASE(halves_round_to_nearest_even) {
  expect_values(reals({2049, 2051, 65519, 65520, 0x1p-24, 0x1p-25, -inf, nan}).to(DType::float16),
                {2048, 2052, 65504, inf, 0x1p-24, 0, -inf, nan});
  expect_values(reals({257, 259, 1e39, nan}).to(DType::bfloat16), {256, 260, inf, nan});
  BOOST_TEST(Float16(1).bits == 0x3c00);
  BOOST_TEST(BFloat16(-2).bits == 0xc000);
  BOOST_TEST(static_cast<float>(Float16(0.1F)) == 0x1.998p-4F);
}

BOOST_AUTO_TEST_CASE(floats_become_integers_by_truncation_and_saturate) {
  expect_values(reals({2.9, -2.9, 1e10, -inf}).to(DType::int32), {2, -2, 0x1p31 - 1, -0x1p31});
  using Limits = std::numeric_limits<std::int64_t>;
  expect_equal(reals({0x1p63, -1e30}).to(DType::int64), integers({Limits::max(), Limits::min()}));
  BOOST_TEST(!leaf({1}).to(DType::int32).requires_grad());
}

BOOST_AUTO_TEST_CASE(an_int64_scalar_stays_exact) {
  constexpr std::int64_t odd = 9007199254740993;
  BOOST_TEST(full({}, odd, {DType::int64}).item<std::int64_t>() == odd);
  expect_equal(integers({1}) * odd, integers({odd}));
  expect_equal(integers({0}).add_(integers({1}), odd), integers({odd}));
  expect_equal(integers({3}) * 2.0, integers({6}));
}

BOOST_AUTO_TEST_CASE(integers_wrap) {
  check_integers_wrap<std::int32_t>();
  check_integers_wrap<std::int64_t>();
}

// Added one by one in their own precision, ones would stop counting at 2048, or at 256.
BOOST_AUTO_TEST_CASE(halves_accumulate_in_float32) {
  constexpr std::int64_t n = 4096;
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    subcase(text(dtype), [&] {
      const Options options{dtype, test_device()};
      const Tensor x = ones({n}, options);
      const Tensor one = ones({1}, options).requires_grad_();
      const CsrTensor row = to_csr(x.unsqueeze(0));
      const Tensor same_place = zeros({n}, {DType::int64});
      const CooTensor repeated = coo(same_place, same_place, x, {1, 1});

      expect_values(sum(x), {n});
      expect_values(sum(ones({n, 2}, options), 0), {n, n});
      expect_values(mean(x * 32), {32});  // the sum is beyond float16
      expect_values(index_put(zeros({1}, options), {same_place}, x, true), {n});
      expect_values(matmul(x, x), {n});
      expect_values(matmul(row, x), {n});
      expect_values(matmul(x, row.transpose()), {n});
      expect_values(matmul(repeated, one), {n});
      expect_values(repeated.to_dense(), {n});
      expect_values(repeated.coalesce().values(), {n});
      expect_values(sddmm(repeated, x.unsqueeze(0), x.unsqueeze(1)).values(), {n});
      expect_values(grad(sum(one * x), {one})[0], {n});
      expect_values(grad(sum(matmul(coo({0}, {0}, one, {1, 1}), x.reshape({n, 1, 1}))), {one})[0],
                    {n});
    });
  }
}

BOOST_AUTO_TEST_CASE(entries_that_are_not_stored_take_no_part) {
  // [[_, 2, _], [_, _, _], [_, 3, _]]: only row 1 of a right operand is ever read.
  const auto check = [](const auto& a, std::int64_t width) {
    const Options options{a.dtype(), a.device()};
    const auto rows = [&](const std::vector<double>& values) {
      return reals(values, {3, 1}).to(a.dtype()).expand({3, width}).clone();
    };
    const Tensor x = rows({nan, 1, inf}).requires_grad_();
    const Tensor upstream = rows({1, nan, 1});
    const Tensor y = matmul(a, x);
    const auto gradients = grad(y, {a.values(), x}, upstream);
    expect_equal(y, rows({2, 0, 3}));
    expect_equal(gradients[0], full({2}, width, options));
    expect_equal(gradients[1], rows({0, 5, 0}));
    expect_equal(matmul(upstream.transpose(), a), rows({0, 5, 0}).transpose());
    expect_equal(sddmm(a, upstream, x.transpose()).values(), full({2}, width, options));
  };
  for (const DType dtype : all_dtypes) {
    if (is_integer(dtype)) continue;
    for (const std::int64_t width : {1, 3, 8, 17, 70}) {
      const Tensor values = reals({2, 3}).to(dtype).requires_grad_();
      subcase(text(dtype, ", width ", width), [&] {
        check(csr({0, 1, 1, 2}, {1, 1}, values, {3, 3}), width);
        check(coo({0, 2}, {1, 1}, values, {3, 3}), width);
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(a_stored_zero_does_take_part) {
  expect_values(matmul(example_csr(reals({0, 1, 1})), reals({inf, 1, 1})), {nan, 1});
}

BOOST_AUTO_TEST_CASE(matmul_out_never_reads_its_output) {
  const Tensor out = reals({nan, inf});
  matmul_out(out, csr({0, 0, 1}, {0}, reals({2}), {2, 1}), reals({3}));
  expect_values(out, {0, 6});
}

BOOST_AUTO_TEST_CASE(no_term_of_a_half_product_is_rounded) {
  const auto halves = [](const std::vector<double>& values, const Shape& shape) {
    return reals(values, shape).to(DType::float16).requires_grad_();
  };
  // Each term is past float16's range, and each sum within it.
  const CooTensor twice = coo({0, 0}, {0, 0}, halves({40000, 40000}, {2}), {1, 1});
  expect_values(matmul(twice, halves({0.25}, {1})), {20000});

  const CsrTensor heads = csr({0, 1}, {0}, halves({40000, -40000}, {2, 1}), {1, 1});
  const Tensor x = halves({1}, {1, 1});
  const Tensor twos = halves({2, 2}, {2, 1, 1}).detach();
  expect_values(grad(matmul(heads, x), {x}, twos)[0], {0});
  const Tensor sampled = sddmm(heads, x, heads.to_dense().detach()).values();
  expect_values(grad(sampled, {x}, twos.squeeze(2))[0], {0});

  const CsrTensor small = csr({0, 1}, {0}, halves({0x1p-10}, {1}).detach(), {1, 1});
  const Tensor large = halves({1024}, {1, 1}).detach();
  expect_values(grad(addmm(large, small, x, {.alpha = 100}), {x}, large)[0], {100});
  expect_values(grad(addmm(large, small.to_dense(), x, {.alpha = 100}), {x}, large)[0], {100});
}

BOOST_AUTO_TEST_CASE(a_conversion_to_int_saturates) {
  const std::vector<int> expected{INT32_MAX, INT32_MAX, INT32_MIN, 0};
  BOOST_TEST(reals({3e9, inf, -inf, nan}).to(DType::int32).to_vector<int>() == expected);
}

BOOST_AUTO_TEST_CASE(an_infinite_gradient_of_imag_has_no_real_part) {
  const Tensor z = ones({1}, {DType::complex128, test_device()}).requires_grad_();
  imag(z).backward(reals({inf}));
  expect_values(real(z.grad().value()), {0});
}

BOOST_AUTO_TEST_CASE(a_value_is_not_read_as_a_type_that_cannot_hold_it) {
  const Tensor large = integers({std::int64_t{1} << 32});
  expect_mentions(EXPECT_ERROR(DTypeError, "item", large.item<int>()), {"4294967296", "32 bits"});
  EXPECT_ERROR(DTypeError, "to_vector", large.to_vector<int>());
  EXPECT_ERROR(DTypeError, "item", large.item<unsigned>());
  EXPECT_ERROR(DTypeError, "item", integers({-1}).item<std::size_t>());
  expect_mentions(
      EXPECT_ERROR(DTypeError, "to_vector", integers({127, 128}).to_vector<std::int8_t>()),
      {"element 1"});
  for (const double value : {nan, inf, 0x1p63, -0x1p64}) {
    EXPECT_ERROR(DTypeError, "item", reals({value}).item<std::int64_t>());
  }
  EXPECT_ERROR(DTypeError, "item", reals({1e300}).item<float>());
  EXPECT_ERROR(DTypeError, "item", integers({70'000}).item<Float16>());

  BOOST_TEST(integers({INT32_MIN}).item<int>() == INT32_MIN);
  BOOST_TEST(integers({UINT32_MAX}).item<unsigned>() == UINT32_MAX);
  BOOST_TEST(reals({0x1p63}).item<std::uint64_t>() == std::uint64_t{1} << 63);
  BOOST_TEST(reals({-128.9}).item<std::int8_t>() == -128);
  BOOST_TEST(reals({-inf}).item<float>() == -inf);
  BOOST_TEST(large.item<bool>());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
