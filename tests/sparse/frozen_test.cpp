// Frozen matrices against the matrices that they were made from. The op table has their gradient
// checks, and tests/cpu runs them on each instruction set.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/random_matrices.hpp"

namespace spgrad::test {
namespace {

using Bias = std::optional<Tensor>;

// Whole numbers, so that every order of summation gives the same bits.
Tensor whole(Random& random, const Shape& shape, DType dtype = DType::float32) {
  const auto part = [&] { return random.tensor(shape, {DType::int32}).to(dtype); };
  const Tensor first = part();
  return is_complex(dtype) ? first + part() * Complex(0, 1) : first;
}

CooTensor whole_matrix(Random& random, const Entries& at, DType dtype = DType::float32,
                       Shape batch = {}) {
  batch.push_back(std::ssize(at.rows));
  return build<CooTensor>(at, whole(random, batch, dtype));
}

// Most rows are short, every fifth is empty, and two are nearly full.
Entries skewed(Random& random, Index height, Index width, Index nnz) {
  Entries at = scattered(random, height, width, nnz);
  for (Index& row : at.rows) {
    if (random.one_in(2)) row = random.one_in(2) ? 1 : height / 2;
    if (row % 5 == 4) --row;
  }
  return at;
}

// An output whose old elements would show in the result if they were read, or left.
Tensor stale_like(const Tensor& y) {
  return full(y.shape(), is_integer(y.dtype()) ? 77 : nan, {y.dtype()});
}

template <Sparse S>
void expect_matmul(const S& a, const FrozenMatrix& frozen, const Tensor& x) {
  subcase(text("matmul by ", x.shape()), [&] {
    const Tensor expected = matmul(a, x);
    expect_equal(matmul(frozen, x), expected);
    const Tensor out = stale_like(expected);
    matmul_out(out, frozen, x);
    expect_equal(out, expected);
  });
}

template <Sparse S>
void expect_linear(const S& a, const FrozenMatrix& frozen, const Tensor& x, const Bias& bias) {
  subcase(text("linear of ", x.shape(), ", bias ", bias ? text(bias->shape()) : "none"), [&] {
    Tensor expected = linear(x, a, bias);
    for (const Activation activation : {Activation::none, Activation::relu}) {
      if (activation == Activation::relu && is_complex(x.dtype())) break;
      if (activation == Activation::relu) expected = relu(expected);
      expect_equal(linear(x, frozen, bias, activation), expected);
      const Tensor out = stale_like(expected);
      linear_out(out, x, frozen, bias, activation);
      expect_equal(out, expected);
    }
    if (is_complex(x.dtype()) || is_integer(x.dtype())) return;
    // A half type is rounded only once, after the activation.
    const DType wide = x.dtype() == DType::float64 ? x.dtype() : DType::float32;
    const Tensor sums = linear(x.to(wide), a.to(wide), bias ? Bias(bias->to(wide)) : Bias());
    for (const Activation activation : {Activation::gelu, Activation::silu}) {
      expected = (activation == Activation::gelu ? gelu(sums) : silu(sums)).to(x.dtype());
      expect_equal(linear(x, frozen, bias, activation), expected);
      const Tensor out = stale_like(expected);
      linear_out(out, x, frozen, bias, activation);
      expect_equal(out, expected);
    }
  });
}

// Both ops in both forms, for each number of vectors.
template <Sparse S>
void expect_products(Random& random, const S& a, const std::vector<Index>& counts) {
  const FrozenMatrix frozen = freeze(a);
  const Index cols = a.shape().back();
  const Tensor bias = whole(random, {a.shape()[a.shape().size() - 2]}, a.dtype());
  const Tensor vector = whole(random, {cols}, a.dtype());
  expect_matmul(a, frozen, vector);
  expect_linear(a, frozen, vector, {});
  expect_linear(a, frozen, vector, bias);
  for (const Index count : counts) {
    const Tensor x = whole(random, {count, cols}, a.dtype());
    expect_matmul(a, frozen, x.transpose().contiguous());
    expect_linear(a, frozen, x, bias);
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(frozen_products, RestoreRuntime)

BOOST_AUTO_TEST_CASE(a_worked_example) {
  const FrozenMatrix a = freeze(coo({1, 0, 0, 1}, {1, 2, 0, 1}, reals({1, 3, 2, 4}), {2, 3}));
  BOOST_TEST(a.shape() == (Shape{2, 3}));
  BOOST_TEST(a.nnz() == 3);
  BOOST_TEST(a.dtype() == DType::float64);
  BOOST_TEST(a.device() == Device::cpu());
  const Tensor x = reals({1, 10, 100});
  expect_tensor(matmul(a, x), {2}, {302, 50});
  expect_tensor(linear(x, a, reals({1, -60})), {2}, {303, -10});
  expect_tensor(linear(x, a, reals({1, -60}), Activation::relu), {2}, {303, 0});
}

BOOST_AUTO_TEST_CASE(every_dtype_in_both_layouts) {
  Random random(1);
  for (const DType dtype : all_dtypes) {
    subcase(text(dtype), [&] {
      const CooTensor a = whole_matrix(random, scattered(random, 21, 13, 90), dtype);
      BOOST_TEST(freeze(a).dtype() == dtype);
      BOOST_TEST(freeze(a).nnz() == a.to_csr().nnz());
      expect_products(random, a, {1, 3, 17});
      expect_products(random, a.to_csr(), {1, 5, 70});
    });
  }
}

BOOST_AUTO_TEST_CASE(empty_and_nearly_empty_matrices) {
  Random random(2);
  const std::vector<Shape> sizes{{0, 0, 0}, {0, 4, 0}, {4, 0, 0},   {4, 3, 0},
                                 {1, 1, 1}, {3, 9, 2}, {700, 2, 5}, {2, 700, 5}};
  for (const DType dtype : {DType::float16, DType::float32, DType::int64}) {
    for (const Shape& size : sizes) {
      subcase(text(dtype, size), [&] {
        const Entries at = scattered(random, size[0], size[1], size[2]);
        expect_products(random, whole_matrix(random, at, dtype), {0, 1, 3});
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(rows_are_packed_in_groups_of_any_size) {
  Random random(3);
  for (const Index rows : {1, 7, 8, 9, 247, 248, 249, 256, 497}) {
    subcase(text(rows, " rows"), [&] {
      expect_products(random, whole_matrix(random, scattered(random, rows, 6, 3 * rows + 20)), {2});
    });
  }
}

BOOST_AUTO_TEST_CASE(long_and_skewed_rows) {
  Random random(4);
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const Index length : {127, 128, 129, 257, 1500}) {
      subcase(text(dtype, ", rows of ", length), [&] {
        expect_products(random, to_csr(whole(random, {3, length}, dtype)), {2});
        const Entries at = skewed(random, 300, length, 8 * length);
        expect_products(random, whole_matrix(random, at, dtype), {9});
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(columns_on_both_sides_of_16_bits) {
  Random random(5);
  for (const Index cols : {65'535, 65'536, 65'537}) {
    subcase(text(cols, " columns"), [&] {
      // More entries than columns, or one vector would not take its own route.
      Entries at = skewed(random, 21, cols, 100'000);
      at.cols.back() = cols - 1;
      const CooTensor a = whole_matrix(random, at);
      BOOST_TEST(freeze(a).nnz() > cols);
      expect_products(random, a, {2});
    });
  }
}

BOOST_AUTO_TEST_CASE(batches_of_operands_and_of_values) {
  Random random(6);
  const Entries at = scattered(random, 9, 7, 30);
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::complex128}) {
    for (const Shape& batch : {Shape{}, Shape{1}, Shape{3}, Shape{2, 1}}) {
      subcase(text(dtype, ", values in a batch of ", batch), [&] {
        const CooTensor a = whole_matrix(random, at, dtype, batch);
        const FrozenMatrix frozen = freeze(a);
        BOOST_TEST(frozen.shape() == a.shape());
        const Tensor bias = whole(random, {9}, dtype);
        for (const Tensor& x : {whole(random, {1, 1, 7}, dtype), whole(random, {3, 1, 7}, dtype),
                                whole(random, {2, 3, 5, 7}, dtype),
                                whole(random, {3, 2, 5, 7}, dtype).transpose(0, 1),
                                whole(random, {4, 7}, dtype).expand({3, 4, 7}),
                                whole(random, {0, 1, 1, 2, 7}, dtype)}) {
          expect_matmul(a, frozen, x.transpose());
          expect_linear(a, frozen, x, bias);
        }
        expect_products(random, a, {});
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(every_operand_may_have_any_strides) {
  Random random(7);
  Restrider restrider;
  for (const DType dtype : {DType::float16, DType::float32}) {
    const CooTensor a = whole_matrix(random, scattered(random, 11, 11, 50), dtype);
    const Tensor bias = whole(random, {11}, dtype);
    for (const Shape& shape : {Shape{11}, Shape{11, 11}, Shape{2, 11, 11}}) {
      const Tensor x = whole(random, shape, dtype);
      for (const Strides given : all_strides) {
        const FrozenMatrix frozen = freeze(a.with_values(restrider.copy(a.values(), given)));
        for (const Strides wanted : all_strides) {
          subcase(text(dtype, shape, ", from ", given, " to ", wanted), [&] {
            const Tensor out = restrider.copy(stale_like(x), wanted);
            matmul_out(out, frozen, restrider.copy(x, given));
            expect_equal(out, matmul(a, x));
            linear_out(out, restrider.copy(x, given), frozen, restrider.copy(bias, given),
                       Activation::relu);
            expect_equal(out, relu(linear(x, a, bias)));
          });
        }
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_bias_of_any_shape_that_broadcasts) {
  Random random(8);
  for (const DType dtype : {DType::float16, DType::float32, DType::int32}) {
    const CooTensor a = whole_matrix(random, scattered(random, 4, 6, 14), dtype);
    // As many rows as features, so that a bias along the wrong one would fit.
    const Tensor x = whole(random, {2, 4, 6}, dtype);
    for (const Shape& shape :
         std::vector<Shape>{{}, {1}, {4}, {1, 4}, {4, 1}, {4, 4}, {2, 1, 1}, {2, 4, 4}}) {
      expect_linear(a, freeze(a), x, whole(random, shape, dtype));
    }
    for (const Tensor& bias : {whole(random, {}, dtype), whole(random, {1}, dtype).expand({4})}) {
      expect_linear(a, freeze(a), x, bias);
      expect_linear(a, freeze(a), whole(random, {6}, dtype), bias);
    }
  }
}

BOOST_AUTO_TEST_CASE(nan_and_infinity_meet_only_stored_entries) {
  // Rows of unequal length, which packing pads. The last stores a zero.
  const CsrTensor a =
      csr({0, 3, 4, 4, 5, 6}, {0, 1, 2, 1, 2, 2}, reals({1, 1, 1, 2, -3, 0}), {5, 3});
  for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
    const FrozenMatrix frozen = freeze(a.to(dtype));
    const Tensor x = reals({nan, 5, inf}).to(dtype);
    const Tensor bias = ones({5}, {dtype});
    expect_values(matmul(frozen, x), {nan, 10, 0, -inf, nan});
    expect_values(linear(x, frozen, bias, Activation::relu), {nan, 11, 1, 0, nan});
    for (const Index count : {2, 19}) {
      expect_equal(linear(x.expand({count, 3}).clone(), frozen, bias, Activation::relu),
                   reals({nan, 11, 1, 0, nan}).to(dtype).expand({count, 5}));
    }
    // The scratch that held those must not leak into the next call.
    expect_values(
        matmul(freeze(csr({0, 2, 3}, {0, 1, 0}, ones({3}, {dtype}), {2, 2})), ones({2}, {dtype})),
        {2, 1});
  }
}

BOOST_AUTO_TEST_CASE(a_half_type_is_rounded_once) {
  // In float16, 2048 + 1 is 2048.
  const Tensor values = reals({2048, 1}).to(DType::float16);
  const FrozenMatrix a = freeze(coo({0, 0}, {0, 0}, values, {1, 1}));
  for (const Shape& shape : {Shape{1}, Shape{3, 1}}) {
    const Tensor x = ones(shape, {DType::float16});
    for (const Shape& bias : {Shape{}, Shape{1}}) {
      expect_equal(linear(x, a, full(bias, -2048, {DType::float16})), x);
    }
  }
}

BOOST_AUTO_TEST_CASE(neither_threads_nor_modes_change_a_bit) {
  Random random(9);
  const Entries at = skewed(random, 900, 700, 150'000);
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
    const FrozenMatrix a = freeze(build<CooTensor>(at, random.tensor({150'000}, {dtype})));
    const Tensor bias = random.tensor({900}, {dtype}).requires_grad_();
    for (const Shape& shape : {Shape{700}, Shape{19, 700}}) {
      const Tensor x = random.tensor(shape, {dtype}).requires_grad_();
      const auto results = [&](int threads, Mode mode) {
        set_num_threads(threads);
        const ScopedMode scope(mode);
        return Tensors{linear(x, a, bias, Activation::relu),
                       matmul(a, shape.size() == 1 ? x : x.transpose())};
      };
      const Tensors expected = results(1, Mode::no_grad);
      for (const auto& [threads, mode] :
           {std::pair{1, Mode::grad}, std::pair{2, Mode::inference}, std::pair{7, Mode::grad}}) {
        const Tensors actual = results(threads, mode);
        subcase(text(dtype, shape, ", ", threads, " threads, ", mode), [&] {
          expect_equal(actual[0], expected[0]);
          expect_equal(actual[1], expected[1]);
        });
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(frozen_snapshots)

BOOST_AUTO_TEST_CASE(later_writes_do_not_reach_a_snapshot) {
  for (const DType dtype : all_dtypes) {
    Tensor values = reals({2, 3, 5}).to(dtype);
    const std::vector frozen{freeze(example_csr(values)), freeze(example_coo(values))};
    values.fill_(0);
    for (const FrozenMatrix& a : frozen) {
      expect_values(matmul(a, ones({3}, {dtype})), {5, 5});
      expect_values(matmul(a, ones({3, 2}, {dtype})), {5, 5, 5, 5});
    }
  }
}

BOOST_AUTO_TEST_CASE(a_snapshot_outlives_its_source_and_a_graph_outlives_the_snapshot) {
  const Tensor x = leaf({1, 2, 3, 4, 5, 6}, {3, 2});
  const auto from_borrowed = [] {
    std::vector<double> memory{2, 3, 5};
    const FrozenMatrix a = freeze(example_csr(borrow(memory.data(), {3})));
    memory.assign(3, nan);
    return a;
  };
  const Tensor y = matmul(from_borrowed(), x);
  expect_values(y, {17, 22, 15, 20});
  sum(y).backward();
  expect_grad(x, {2, 2, 5, 5, 3, 3});
}

BOOST_AUTO_TEST_CASE(a_snapshot_is_a_constant_whatever_mode_made_it) {
  for (const Mode mode : all_modes) {
    const Tensor values = leaf({2, 3, 5});
    const FrozenMatrix a = [&] {
      const ScopedMode scope(mode);
      return freeze(example_csr(values * 1));
    }();
    BOOST_TEST(!matmul(a, reals({1, 1, 1})).requires_grad());
    const Tensor x = leaf({1, 10, 100});
    const Tensor y = matmul(a, x);
    const Tensor slope = grad(sum(y * y), {x}, {.create_graph = true})[0];
    sum(slope).backward();
    expect_grad(x, {20, 50, 30});
    BOOST_TEST(!values.grad());
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(frozen_outputs, RestoreRuntime)

BOOST_AUTO_TEST_CASE(a_refused_call_changes_nothing) {
  const FrozenMatrix a = freeze(example_csr(reals({2, 3, 5})));
  const Tensor x = reals({1, 10, 100});
  const Tensor out = reals({7, 8});
  const Tensor on_meta = x.to(Device::meta());

  EXPECT_ERROR(ShapeError, "matmul_out", matmul_out(out, a, reals({1, 2})));
  EXPECT_ERROR(ShapeError, "matmul_out", matmul_out(out, a, reals({1}, {})));
  EXPECT_ERROR(ShapeError, "matmul_out", matmul_out(out.unsqueeze(1), a, x));
  EXPECT_ERROR(DTypeError, "matmul_out", matmul_out(out, a, x.to(DType::float32)));
  EXPECT_ERROR(DeviceError, "matmul_out", matmul_out(out, a, on_meta));
  EXPECT_ERROR(AutogradError, "matmul_out", matmul_out(out, a, leaf({1, 2, 3})));
  EXPECT_ERROR(AutogradError, "matmul_out", matmul_out(out.slice(0, 0, 1).expand({2}), a, x));
  EXPECT_ERROR(AutogradError, "matmul_out",
               matmul_out(borrow(out.data<double>().data(), {2}), a, x));

  EXPECT_ERROR(ShapeError, "linear_out", linear_out(out, reals({1, 2}), a));
  EXPECT_ERROR(ShapeError, "linear_out", linear_out(out, x.unsqueeze(0), a));
  EXPECT_ERROR(ShapeError, "linear_out", linear_out(out, x, a, x));
  EXPECT_ERROR(ShapeError, "linear_out", linear_out(out, x, a, reals({1, 2}, {1, 2})));
  EXPECT_ERROR(DTypeError, "linear_out", linear_out(out, x, a, ones({2})));
  EXPECT_ERROR(DeviceError, "linear_out", linear_out(out, x, a, on_meta.slice(0, 0, 2)));
  EXPECT_ERROR(AutogradError, "linear_out", linear_out(out, x, a, leaf({1, 2})));

  expect_values(out, {7, 8});
  BOOST_TEST((out.version() == 0U));
}

BOOST_AUTO_TEST_CASE(the_output_may_overlap_the_operand_and_the_bias) {
  Random random(10);
  const CooTensor a = whole_matrix(random, scattered(random, 300, 300, 2000));
  const FrozenMatrix frozen = freeze(a);
  for (const Shape& shape : {Shape{300}, Shape{300, 5}}) {
    const Tensor x = whole(random, shape);
    const Tensor expected = matmul(a, x);
    matmul_out(x, frozen, x);
    expect_equal(x, expected);
  }
  for (const Index count : {1, 5}) {
    // Borrowed apart, so that only their addresses show the overlap.
    std::vector<float> memory = whole(random, {count + 1, 300}).to_vector<float>();
    const Tensor x = borrow(memory.data(), {count, 300});
    const Tensor bias = borrow(memory.data() + 3, {300});
    const Tensor out = borrow(memory.data() + 40, {count, 300});
    const Tensor expected = relu(linear(x, a, bias));
    linear_out(out, x, frozen, bias, Activation::relu);
    expect_equal(out, expected);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
