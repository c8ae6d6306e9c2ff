// Bad arguments: each gives a typed error that opens with the op's name, and changes nothing.
// The op table has already tried every op on the dtypes it refuses and on mixed operands.
#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <limits>
#include <span>
#include <spgrad/spgrad.hpp>
#include <typeinfo>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

constexpr std::int64_t huge = std::numeric_limits<std::int64_t>::max();

// Arguments for calls that fail. After each test they are as they were.
struct Untouched {
  Tensor x = reals({1, 2, 3, 4, 5, 6}, {2, 3});
  Tensor v = reals({2, 3, 5});
  Tensor whole = tensor<std::int32_t>({1, 2});
  CsrTensor a = example_csr(v);

  void teardown() const {
    expect_tensor(x, {2, 3}, {1, 2, 3, 4, 5, 6});
    expect_values(v, {2, 3, 5});
    expect_values(whole, {1, 2});
    for (const Tensor& t : {x, v, whole}) BOOST_TEST((t.version() == 0U && !t.requires_grad()));
  }
};

Tensor shaped(const Shape& shape) { return zeros(shape, {DType::float64, test_device()}); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(errors, Untouched)

BOOST_AUTO_TEST_CASE(factories) {
  EXPECT_ERROR(ShapeError, "tensor", tensor<float>({1, 2, 3}, {2, 2}));
  EXPECT_ERROR(ShapeError, "empty", empty({-1}));
  EXPECT_ERROR(ShapeError, "zeros", zeros({2, -3, -1}));
  EXPECT_ERROR(ShapeError, "ones", ones(std::vector<std::int64_t>(17, 1)));
  EXPECT_ERROR(ShapeError, "full", full({huge, 4}, 1));
  EXPECT_ERROR(ShapeError, "eye", eye(-1));
  EXPECT_ERROR(DTypeError, "randn", randn({2}, 1, {DType::int32}));

  float element = 0;
  EXPECT_ERROR(ShapeError, "borrow", borrow(&element, {-1}));
  EXPECT_ERROR(ShapeError, "borrow", borrow(&element, {1, 1}, {1}));
  EXPECT_ERROR(ShapeError, "borrow", borrow(&element, {3}, {huge}));
  BOOST_CHECK_THROW(borrow(static_cast<float*>(nullptr), {1}), Error);
}

BOOST_AUTO_TEST_CASE(a_device_that_is_not_there) {
  const Device missing = Device::cuda(cuda_available() ? 1000 : 0);
  EXPECT_ERROR(DeviceError, "zeros", zeros({1}, {.device = missing}));
  EXPECT_ERROR(DeviceError, "to", x.to(missing));
  EXPECT_ERROR(DeviceError, "to", a.to(missing));
}

BOOST_AUTO_TEST_CASE(reading_a_tensor_without_data) {
  const Tensor meta = zeros({1}, {DType::int64, Device::meta()});
  EXPECT_ERROR(DeviceError, "to_vector", meta.to_vector<float>());
  EXPECT_ERROR(DeviceError, "item", meta.item<float>());
  EXPECT_ERROR(DeviceError, "data", meta.data<std::int64_t>());
  EXPECT_ERROR(DeviceError, "to", meta.to(Device::cpu()));
  EXPECT_ERROR(DeviceError, "coo", coo(meta, {0}, reals({1}), {1, 1}));
  EXPECT_ERROR(DeviceError, "index_put_", v.index_put_({meta}, reals({1})));
}

BOOST_AUTO_TEST_CASE(reading_and_writing_elements) {
  const Tensor transposed = ones({2, 2}).transpose();
  const Tensor complex = ones({1}, {DType::complex64});
  EXPECT_ERROR(ShapeError, "item", x.item<double>());
  EXPECT_ERROR(ShapeError, "item", shaped({0}).item<double>());
  EXPECT_ERROR(ShapeError, "data", transposed.data<float>());
  EXPECT_ERROR(DTypeError, "data", whole.data<float>());
  EXPECT_ERROR(DTypeError, "write", x.write<float>([](std::span<float>) {}));
  EXPECT_ERROR(DTypeError, "to_vector", complex.to_vector<float>());
  expect_mentions(EXPECT_ERROR(DTypeError, "to", complex.to(DType::float32)), {"real"});
}

BOOST_AUTO_TEST_CASE(views) {
  expect_mentions(EXPECT_ERROR(ShapeError, "reshape", x.reshape({4})), {"[2, 3]", "[4]"});
  EXPECT_ERROR(ShapeError, "reshape", x.reshape({-1, 4}));
  EXPECT_ERROR(ShapeError, "reshape", x.reshape({-1, -1}));
  EXPECT_ERROR(ShapeError, "reshape", x.reshape({-2, -3}));
  EXPECT_ERROR(ShapeError, "reshape", x.reshape({huge, huge, 6}));  // 6, if it wraps
  EXPECT_ERROR(ShapeError, "reshape", shaped({0}).reshape({0, -1}));
  EXPECT_ERROR(ShapeError, "expand", x.expand({4, 3}));
  EXPECT_ERROR(ShapeError, "expand", x.expand({3}));
  EXPECT_ERROR(ShapeError, "expand", x.expand({-1, 2, 3}));
  EXPECT_ERROR(ShapeError, "expand", x.expand({huge, 2, 3}));
  EXPECT_ERROR(ShapeError, "squeeze", x.squeeze(0));
  EXPECT_ERROR(ShapeError, "unsqueeze", shaped(std::vector<std::int64_t>(16, 1)).unsqueeze(0));
  EXPECT_ERROR(ShapeError, "permute", x.permute({0}));
  BOOST_CHECK_THROW(x.permute({0, -2}), Error);
  BOOST_CHECK_THROW(x.slice(0, 0, 2, 0), Error);
  BOOST_CHECK_THROW(x.slice(0, 2, 0, -1), Error);
}

BOOST_AUTO_TEST_CASE(dimensions_out_of_range) {
  for (const int dim : {2, -3, std::numeric_limits<int>::min()}) {
    EXPECT_ERROR(IndexError, "transpose", x.transpose(0, dim));
    EXPECT_ERROR(IndexError, "permute", x.permute({0, dim}));
    EXPECT_ERROR(IndexError, "slice", x.slice(dim, 0, 1));
    EXPECT_ERROR(IndexError, "select", x.select(dim, 0));
    EXPECT_ERROR(IndexError, "squeeze", x.squeeze(dim));
    EXPECT_ERROR(IndexError, "unsqueeze", v.unsqueeze(dim));
    EXPECT_ERROR(IndexError, "sum", sum(x, dim));
    EXPECT_ERROR(IndexError, "mean", mean(x, dim));
  }
  EXPECT_ERROR(IndexError, "transpose", v.transpose());
  EXPECT_ERROR(IndexError, "select", x.select(1, 3));
  EXPECT_ERROR(IndexError, "select", x.select(1, -4));
}

BOOST_AUTO_TEST_CASE(shapes_that_do_not_broadcast) {
  const Tensor y = shaped({2});
  expect_mentions(EXPECT_ERROR(ShapeError, "add", x + y), {"[2, 3]", "[2]"});
  EXPECT_ERROR(ShapeError, "sub", x - y);
  EXPECT_ERROR(ShapeError, "mul", x * y);
  EXPECT_ERROR(ShapeError, "div", x / y);
  EXPECT_ERROR(ShapeError, "copy_", x.copy_(y));
  EXPECT_ERROR(ShapeError, "add_", v.add_(x));  // a target never grows
}

BOOST_AUTO_TEST_CASE(scalars_that_the_dtype_cannot_hold) {
  const Complex i(0, 1);
  EXPECT_ERROR(DTypeError, "mul", x * i);
  EXPECT_ERROR(DTypeError, "fill_", x.fill_(i));
  EXPECT_ERROR(DTypeError, "add_", x.add_(v, i));
  EXPECT_ERROR(DTypeError, "addmm", addmm(shaped({2}), a, v, {.alpha = i}));
  EXPECT_ERROR(DTypeError, "sub", 0.5 - whole);
  EXPECT_ERROR(DTypeError, "add_", whole.add_(whole, 0.5));
  EXPECT_ERROR(DTypeError, "fill_", whole.fill_(std::numeric_limits<double>::quiet_NaN()));
  EXPECT_ERROR(DTypeError, "full", full({1}, 1e30, {DType::int64}));
  EXPECT_ERROR(DTypeError, "addmm", addmm(whole, eye(2, {DType::int32}), whole, {.beta = 0.5}));
}

BOOST_AUTO_TEST_CASE(indexing) {
  const Tensor nine = reals({9});
  const Tensor first = integers({0});
  // The good index comes first, so a write that checks as it goes would leave a mark.
  EXPECT_ERROR(IndexError, "index_put_", x.index_put_({integers({0, 2})}, nine));
  EXPECT_ERROR(IndexError, "index_put_", x.index_put_({first, integers({0, -4})}, nine, true));
  EXPECT_ERROR(IndexError, "index_put", index_put(x, {integers({huge})}, nine));
  EXPECT_ERROR(DTypeError, "index_put_", x.index_put_({reals({0})}, nine));
  EXPECT_ERROR(ShapeError, "index_put_", x.index_put_({first}, shaped({2})));
  EXPECT_ERROR(ShapeError, "index_put",
               index_put(x, {integers({0, 1}), integers({0, 1, 2})}, nine));
  BOOST_CHECK_THROW(x.index_put_({first, first, first}, nine), Error);
}

BOOST_AUTO_TEST_CASE(csr_patterns) {
  const auto both_refuse = [&](const std::type_info& type, const Indices& offsets,
                               const Indices& cols, const Shape& size, Where where = Where()) {
    expect_error(
        type, "csr", [&] { csr(offsets, cols, v, size); }, where);
    expect_error(
        type, "csr_from_unsorted", [&] { csr_from_unsorted(offsets, cols, v, size); }, where);
  };
  both_refuse(typeid(IndexError), {1, 2, 3}, {0, 2, 1}, {2, 3});
  both_refuse(typeid(IndexError), {0, 1, 2}, {0, 2, 1}, {2, 3});
  both_refuse(typeid(IndexError), {0, -1, 3}, {0, 1, 2}, {2, 3});
  both_refuse(typeid(IndexError), {0, huge, 3}, {0, 1, 2}, {2, 3});
  both_refuse(typeid(IndexError), {0, 2, 3}, {0, 3, 1}, {2, 3});
  both_refuse(typeid(IndexError), {0, 2, 3}, {-1, 2, 1}, {2, 3});
  both_refuse(typeid(IndexError), {0, 2, 3}, {0, 2, 1LL << 32}, {2, 3});  // 0, if it is narrowed
  both_refuse(typeid(ShapeError), {0, 3}, {0, 1, 2}, {2, 3});
  both_refuse(typeid(ShapeError), {0, 1, 2}, {0, 1}, {2, 3});
  both_refuse(typeid(ShapeError), {0, 2, 3}, {0, 2, 1}, {1, 2, 3});
  both_refuse(typeid(ShapeError), {0, 2, 3}, {0, 2, 1}, {2, 1LL << 31});
  expect_mentions(EXPECT_ERROR(IndexError, "csr", csr({0, 2, 3}, {2, 0, 1}, v, {2, 3})),
                  {"csr_from_unsorted"});
}

BOOST_AUTO_TEST_CASE(coo_patterns) {
  const std::vector<std::uint64_t> beyond_int64{0, 0, ~0ULL};
  EXPECT_ERROR(IndexError, "coo", coo({0, 0, 2}, {0, 1, 2}, v, {2, 3}));
  EXPECT_ERROR(IndexError, "coo", coo({0, 0, 1}, {0, -1, 2}, v, {2, 3}));
  EXPECT_ERROR(IndexError, "coo", coo(beyond_int64, {0, 1, 2}, v, {2, 3}));
  EXPECT_ERROR(ShapeError, "coo", coo({0, 0}, {0, 1, 2}, v, {2, 3}));
  EXPECT_ERROR(ShapeError, "coo", coo({0, 0}, {0, 1}, v, {2, 3}));
  EXPECT_ERROR(ShapeError, "coo", coo({0}, {0}, shaped({}), {2, 3}));
  EXPECT_ERROR(ShapeError, "coo", coo({0}, {0}, shaped({1}), {-2, 3}));
  EXPECT_ERROR(ShapeError, "coo", coo({0}, {0}, shaped({1}), {1LL << 31, 3}));
  EXPECT_ERROR(ShapeError, "coo", coo(integers({0}).unsqueeze(0), {0}, shaped({1}), {2, 3}));
  EXPECT_ERROR(DTypeError, "coo", coo(reals({0}), {0}, shaped({1}), {2, 3}));
}

BOOST_AUTO_TEST_CASE(sparse_conversions) {
  EXPECT_ERROR(ShapeError, "with_values", a.with_values(shaped({3, 2})));
  EXPECT_ERROR(ShapeError, "with_values", a.with_values(shaped({})));
  EXPECT_ERROR(ShapeError, "to_csr", to_csr(v));
  EXPECT_ERROR(ShapeError, "to_coo", to_coo(v));
}

BOOST_AUTO_TEST_CASE(a_product_error_explains_itself) {
  const CsrTensor square = to_csr(eye(8));
  BOOST_TEST(EXPECT_ERROR(ShapeError, "matmul", matmul(square, zeros({4, 7, 5}))) ==
             "matmul: cannot multiply a CSR matrix [8, 8] by a tensor [4, 7, 5]: "
             "8 columns against 7 rows");
  expect_mentions(EXPECT_ERROR(ShapeError, "matmul", matmul(zeros({5, 7}), square.to_coo())),
                  {"COO", "[5, 7]", "[8, 8]", "7 columns against 8 rows"});
}

BOOST_AUTO_TEST_CASE(products) {
  const auto check = [&](const auto& m, const auto& batch_of_2) {
    EXPECT_ERROR(ShapeError, "matmul", matmul(m, x));
    EXPECT_ERROR(ShapeError, "matmul", matmul(m, shaped({2})));
    EXPECT_ERROR(ShapeError, "matmul", matmul(m, shaped({})));
    EXPECT_ERROR(ShapeError, "matmul", matmul(v, m));
    EXPECT_ERROR(ShapeError, "matmul", matmul(shaped({}), m));
    EXPECT_ERROR(ShapeError, "matmul", matmul(batch_of_2, shaped({3, 3, 1})));
    EXPECT_ERROR(ShapeError, "addmm", addmm(shaped({}), m, x));
    EXPECT_ERROR(ShapeError, "addmm", addmm(v, m, v, {.beta = 0}));
    EXPECT_ERROR(ShapeError, "addmm", addmm(shaped({2, 2}), m, v));  // c can't widen the product
    EXPECT_ERROR(ShapeError, "linear", linear(shaped({3, 2}), m));
    EXPECT_ERROR(ShapeError, "linear", linear(x, m, v));
  };
  check(a, a.with_values(x));
  check(a.to_coo(), a.to_coo().with_values(x));
  check(x, shaped({2, 2, 3}));

  EXPECT_ERROR(ShapeError, "matmul_out", matmul_out(x, a, shaped({2, 3})));
  EXPECT_ERROR(ShapeError, "matmul_out", matmul_out(x, a, shaped({3, 1})));
  EXPECT_ERROR(ShapeError, "sddmm", sddmm(a, shaped({2, 4}), shaped({5, 3})));
  EXPECT_ERROR(ShapeError, "sddmm", sddmm(a, shaped({3, 4}), shaped({4, 3})));
  EXPECT_ERROR(ShapeError, "sddmm", sddmm(a, shaped({2, 4}), shaped({4, 2})));
  EXPECT_ERROR(ShapeError, "sddmm", sddmm(a, shaped({2}), shaped({3})));
  EXPECT_ERROR(ShapeError, "sddmm", sddmm(a, shaped({2, 2, 4}), shaped({3, 4, 3})));
}

BOOST_AUTO_TEST_CASE(gradients) {
  const Tensor w = leaf({1, 2});
  Tensor y = w * 2;
  EXPECT_ERROR(DTypeError, "requires_grad_", whole.requires_grad_());
  EXPECT_ERROR(AutogradError, "requires_grad_", y.requires_grad_(false));
  EXPECT_ERROR(AutogradError, "backward", sum(x).backward());
  EXPECT_ERROR(AutogradError, "backward", y.backward());
  EXPECT_ERROR(ShapeError, "backward", y.backward(v));
  EXPECT_ERROR(DTypeError, "backward", y.backward(y.detach().to(DType::float32)));
  EXPECT_ERROR(AutogradError, "backward", sum(y.to(DType::complex128)).backward());
  EXPECT_ERROR(DeviceError, "backward", y.backward(y.detach().to(Device::meta())));
  EXPECT_ERROR(AutogradError, "grad", grad(y, {w}));
  EXPECT_ERROR(AutogradError, "grad", grad(sum(y), {x}));
  BOOST_TEST(!w.grad());
  sum(y).backward();  // none of those has spent the graph
  expect_grad(w, {2, 2});
}

// Otherwise the mode would decide which error a wrong call gets.
BOOST_AUTO_TEST_CASE(arguments_are_checked_before_the_graph) {
  const Tensor edited = leaf({1, 2, 3}) * 2;
  const Tensor complex = edited.to(DType::complex128);
  for (const Tensor& result : {edited, complex}) result.detach().fill_(1);
  EXPECT_ERROR(AutogradError, "pow", pow(edited, 2));
  EXPECT_ERROR(DTypeError, "pow", pow(edited, Complex(0, 1)));
  EXPECT_ERROR(DTypeError, "spmm_reduce",
               spmm_reduce(example_csr(complex.detach()), complex, Reduce::max));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
