// The GPU gives what the CPU gives: for every op, and past each limit of the vendor's libraries.
#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <functional>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/op_checks.hpp"

namespace spgrad::test {
namespace {

constexpr std::int64_t too_many_items = 65'535 + 2;
constexpr std::int64_t too_many_columns = 65'535 * 16 + 3;

// Small whole numbers, so that a sum is exact in any order. They repeat with a long, odd period,
// so that a piece in the wrong place shows.
Tensor whole_numbers(const Shape& shape, DType dtype, std::uint64_t seed) {
  constexpr std::int64_t period = 1009;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return Random(seed)
      .tensor({period}, {DType::int32})
      .expand({count / period + 1, period})
      .reshape({-1})
      .slice(0, 0, count)
      .reshape(shape)
      .to(dtype);
}

// Compared by the library, on the CPU: expect_equal is slow for millions of elements.
void expect_identical(const Tensor& actual, const Tensor& expected) {
  const Tensor host = actual.detach().to(Device::cpu());
  const bool same = host.shape() == expected.shape() &&
                    to_coo((host - expected.detach()).reshape({1, host.numel()})).nnz() == 0;
  if (!same) expect_equal(host, expected);
}

using Function = std::function<Tensor(const Tensors&)>;

// The result and each gradient are exactly the CPU's.
void expect_as_on_cpu(const std::vector<Shape>& shapes, const Function& function,
                      DType dtype = DType::float32) {
  const auto run_on = [&](Device device) {
    Tensors inputs;
    for (const Shape& shape : shapes) {
      inputs.push_back(
          whole_numbers(shape, dtype, inputs.size()).to(device).requires_grad_(!is_integer(dtype)));
    }
    const Tensor result = function(inputs);
    if (is_integer(dtype)) return Tensors{result};
    Tensors all = grad(result, inputs, whole_numbers(result.shape(), dtype, 9).to(device));
    all.insert(all.begin(), result);
    return all;
  };
  const Tensors expected = run_on(Device::cpu());
  const Tensors actual = run_on(Device::cuda());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    subcase(text(dtype, ", last shape ", shapes.back(), ", result or gradient ", i),
            [&] { expect_identical(actual[i], expected[i]); });
  }
}

Tensor sparse_product(const Tensors& x) { return matmul(example_csr(x[0]), x[1]); }
Tensor dense_product(const Tensors& x) { return matmul(x[0], x[1]); }
Tensor sampled_product(const Tensors& x) {
  return sddmm(example_csr(ones({3}, {.device = x[0].device()})), x[0], x[1]).values();
}

// A contiguous view of x's shape that starts one element into its memory.
Tensor unaligned(const Tensor& x) {
  const std::int64_t count = x.numel();
  const Tensor twice = x.reshape({1, count}).expand({2, count}).clone().reshape({-1});
  return twice.slice(0, 1, count + 1).reshape(x.shape());
}

// What an op does with a dtype: the dtype of its result, or its error.
std::string table_entry(const Op& op, DType dtype, Device device) {
  try {
    return text(op.run(op.inputs({dtype, device})).dtype());
  } catch (const DTypeError& error) {
    return error.what();
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(same_as_the_cpu)

BOOST_AUTO_TEST_CASE(the_table_of_ops_and_dtypes_is_the_same_on_cpu_cuda_and_meta) {
  check_every_op(
      [](const Op& op, Device cuda) {
        for (const DType dtype : all_dtypes) {
          const std::string on_cpu = table_entry(op, dtype, Device::cpu());
          expect((on_cpu == name(op.result_dtype(dtype))) == op.accepts(dtype), on_cpu);
          for (const Device device : {cuda, Device::meta()}) {
            if (device == Device::meta() && op.gives == Gives::new_from_data) continue;
            const std::string entry = table_entry(op, dtype, device);
            expect(entry == on_cpu, text(dtype, " on ", device, ": ", entry, "; on cpu: ", on_cpu));
          }
        }
      },
      Device::cuda());
}

BOOST_AUTO_TEST_CASE(every_result_and_gradient) {
  check_every_op(
      [](const Op& op, Device cuda) {
        for (const DType dtype : all_dtypes) {
          if (!op.accepts(dtype)) continue;
          subcase(text(dtype), [&] {
            const Tensors expected = result_and_gradients(op, op.inputs({dtype}));
            const Tensors actual = result_and_gradients(op, op.inputs({dtype, cuda}));
            for (std::size_t i = 0; i < expected.size(); ++i) {
              expect(actual.at(i).device() == cuda && actual[i].dtype() == expected[i].dtype(),
                     text("got ", actual[i].dtype(), " on ", actual[i].device()));
              expect_close(actual[i], expected[i]);
            }
          });
        }
      },
      Device::cuda());
}

// A kernel's threads run in no order, so none may read what another writes.
BOOST_AUTO_TEST_CASE(an_operand_may_overlap_its_target) {
  const Tensor x = reals({1, 2, 3, 4});
  x.slice(0, 1, 4).copy_(x.slice(0, 0, 3));
  expect_values(x, {1, 1, 2, 3});
  x.slice(0, 0, 3).add_(x.slice(0, 1, 4));
  expect_values(x, {2, 3, 5, 3});
  matmul_out(x.slice(0, 0, 2), example_csr(x.slice(0, 0, 3)), x.slice(0, 1, 4));
  expect_values(x, {15, 25, 5, 3});
}

BOOST_AUTO_TEST_CASE(gradients_cross_between_devices) {
  const Tensor values = tensor<double>({2, 3, 5}).requires_grad_();
  const Tensor y = matmul(example_csr(values).to(Device::cuda()), reals({1, 10, 100}));
  sum(y.to(Device::cpu())).backward();
  expect_grad(values, {1, 100, 10});
  expect(values.grad().value().device() == Device::cpu(), "the gradient stayed on the GPU");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(vendor_limits)

// Widths on both sides of the one from which a batch is strided, with rows aligned and not.
BOOST_AUTO_TEST_CASE(each_route_of_a_batch) {
  for (const DType dtype : {DType::float16, DType::float32, DType::float64, DType::complex128}) {
    for (const std::int64_t width : {1, 3, 4, 32, 33, 64}) {
      expect_as_on_cpu({{3}, {5, 3, width}}, sparse_product, dtype);
      expect_as_on_cpu({{5, 3}, {5, 3, width}}, sparse_product, dtype);
      expect_as_on_cpu({{5, 3}, {3, width}}, sparse_product, dtype);
      expect_as_on_cpu({{5, 2, width}, {width, 3}}, sampled_product, dtype);
      expect_as_on_cpu({{2, 3}, {5, 3, width}}, dense_product, dtype);
    }
  }
}

BOOST_AUTO_TEST_CASE(contiguous_views_that_are_not_aligned) {
  const auto shifted = [](Tensor (*product)(const Tensors&)) {
    return [product](const Tensors& x) { return product({unaligned(x[0]), unaligned(x[1])}); };
  };
  for (const DType dtype : {DType::float32, DType::float64, DType::complex64}) {
    for (const Shape& shape : {Shape{3}, Shape{3, 4}, Shape{2, 3, 32}}) {
      expect_as_on_cpu({{3}, shape}, shifted(sparse_product), dtype);
      expect_as_on_cpu({{2, 3}, shape}, shifted(dense_product), dtype);
    }
    expect_as_on_cpu({{2, 4}, {4, 3}}, shifted(sampled_product), dtype);
  }
}

BOOST_AUTO_TEST_CASE(an_output_view_leaves_its_neighbours_alone) {
  for (const std::int64_t first : {0, 1, 4}) {
    const auto run_on = [&](Device device) {
      Tensor all = full({3, 8}, -1, {.device = device});
      const CsrTensor a = example_csr(tensor<float>({2, 3, 5}).to(device));
      matmul_out(all.slice(0, 0, 2).slice(1, first, first + 4), a,
                 ones({3, 4}, {.device = device}));
      return all;
    };
    expect_equal(run_on(Device::cuda()), run_on(Device::cpu()));
  }
}

BOOST_AUTO_TEST_CASE(the_stride_of_a_size_1_dimension_may_be_anything) {
  const auto first_row = [](const Tensor& x) { return x.slice(0, 0, 1).slice(1, 0, 3); };
  expect_as_on_cpu({{3}, {2, 7}}, [&](const Tensors& x) {
    return matmul(example_csr(x[0]), first_row(x[1]).transpose());
  });
  expect_as_on_cpu({{2}, {8, 1}}, [](const Tensors& x) {
    return matmul(csr({0, 1, 2}, {0, 0}, x[0], {2, 1}), x[1].transpose());
  });
  expect_as_on_cpu({{2, 7}, {3, 1}},
                   [&](const Tensors& x) { return matmul(first_row(x[0]), x[1]); });
  expect_as_on_cpu({{2, 1}, {2, 7}}, [&](const Tensors& x) {
    return sampled_product({x[0], first_row(x[1])});
  });
}

BOOST_AUTO_TEST_CASE(empty_operands) {
  for (const Shape& size : {Shape{0, 3}, Shape{2, 0}, Shape{2, 3}}) {
    expect_as_on_cpu({{0}, {size[1], 4}}, [&](const Tensors& x) {
      return matmul(csr(std::vector<int>(size[0] + 1), {}, x[0], size), x[1]);
    });
    expect_as_on_cpu({size, {size[1], 4}}, dense_product);
  }
  expect_as_on_cpu({{3}, {3, 0}}, sparse_product);
  expect_as_on_cpu({{3}, {0, 3, 4}}, sparse_product);
  expect_as_on_cpu({{0, 3}, {3, 4}}, sparse_product);
  expect_as_on_cpu({{2, 0}, {0, 3}}, sampled_product);
}

BOOST_AUTO_TEST_CASE(beta_0_ignores_nan_on_each_route) {
  const Options options{.device = Device::cuda()};
  const CsrTensor a = example_csr(ones({3}, options));
  for (const Shape& shape : {Shape{3}, Shape{3, 4}, Shape{2, 3, 2}, Shape{2, 3, 32}}) {
    const Tensor x = ones(shape, options);
    const Tensor expected = matmul(a.to(Device::cpu()), x.to(Device::cpu()));
    const Tensor out = full(expected.shape(), std::numeric_limits<double>::quiet_NaN(), options);
    expect_equal(addmm(out, a, x, {.beta = 0}), expected);
    matmul_out(out, a, x);
    expect_equal(out, expected);
  }
}

BOOST_AUTO_TEST_CASE(more_than_65535_items) {
  expect_as_on_cpu({{3}, {too_many_items, 3, 1}}, sparse_product);
  expect_as_on_cpu({{too_many_items, 3}, {too_many_items, 3, 2}}, sparse_product);
  expect_as_on_cpu({{too_many_items, 2, 1}, {too_many_items, 1, 3}}, sampled_product);
  expect_as_on_cpu({{too_many_items, 2, 2}, {too_many_items, 2, 1}}, dense_product);
}

// Wide items go as a strided batch, and narrow ones side by side.
BOOST_AUTO_TEST_CASE(a_batch_too_long_for_either_route) {
  for (const std::int64_t width : {17, 32}) {
    expect_as_on_cpu({{1}, {too_many_items, 1, width}}, [](const Tensors& x) {
      return matmul(coo({0}, {0}, x[0], {1, 1}), x[1]);
    });
  }
}

BOOST_AUTO_TEST_CASE(more_than_1048560_columns) {
  expect_as_on_cpu({{3}, {3, too_many_columns}}, sparse_product);
}

BOOST_AUTO_TEST_CASE(sddmm_deeper_than_1048560) {
  expect_as_on_cpu({{2, too_many_columns}, {too_many_columns, 3}}, sampled_product);
}

// Each of these sums is exact in float32, so only the final rounding is left.
BOOST_AUTO_TEST_CASE(half_types_round_once) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const CsrTensor full_rows = to_csr(ones({2, 3000}, {dtype}));
    expect_as_on_cpu(
        {{6000}, {3000, 5}},
        [&](const Tensors& x) { return matmul(full_rows.with_values(x[0]), x[1]); }, dtype);
    expect_as_on_cpu({{2, 3000}, {3000, 3}}, sampled_product, dtype);
    expect_as_on_cpu({{2, 3000}, {3000, 3}}, dense_product, dtype);
  }
}

BOOST_AUTO_TEST_CASE(integer_products_are_exact_and_wrap) {
  for (const DType dtype : {DType::int32, DType::int64}) {
    // Odd, and too long for the significand of the floating-point type of that size.
    const std::int64_t large = (std::int64_t{1} << (dtype == DType::int32 ? 29 : 61)) + 1;
    const auto scaled = [&](Tensor (*product)(const Tensors&)) {
      return [=](const Tensors& x) { return product({x[0] * large, x[1]}); };
    };
    expect_as_on_cpu({{2, 3}, {2, 3, 5}}, scaled(sparse_product), dtype);
    expect_as_on_cpu({{2, 7}, {2, 7, 3}}, scaled(sampled_product), dtype);
    expect_as_on_cpu({{2, 7}, {2, 7, 3}}, scaled(dense_product), dtype);
  }
}

BOOST_AUTO_TEST_CASE(long_sums) {
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::complex64, DType::int64}) {
    for (const std::int64_t length : {64, 65, 4097, 270'001}) {
      expect_as_on_cpu(
          {{length}}, [](const Tensors& x) { return sum(x[0]); }, dtype);
    }
    expect_as_on_cpu(
        {{2, 4097, 3}}, [](const Tensors& x) { return sum(x[0], 1); }, dtype);
  }
  // In float32, the ones would be lost against the first element.
  const Tensor x = ones({100'001}, {.device = Device::cuda()});
  x.slice(0, 0, 1).fill_(1 << 25);
  expect_values(sum(x), {(1 << 25) + 100'000});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
