#include "support/checks.hpp"

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <cmath>
#include <cstddef>
#include <exception>
#include <iomanip>
#include <spgrad/solvers.hpp>

namespace spgrad::test {
namespace {

// A few roundings for the halves, which accumulate in float32; a long sum's worth for the others.
double tolerance(DType dtype) {
  if (is_integer(dtype)) return 0;
  if (dtype == DType::float16) return 0x1p-8;
  if (dtype == DType::bfloat16) return 0x1p-5;
  return dtype == DType::float32 || dtype == DType::complex64 ? 2e-5 : 1e-13;
}

bool within(double a, double b, double slack) {
  return a == b || std::abs(a - b) <= slack || (std::isnan(a) && std::isnan(b));
}

bool within(Complex a, Complex b, double slack) {
  return within(a.real(), b.real(), slack) && within(a.imag(), b.imag(), slack);
}

bool within(std::int64_t a, std::int64_t b, double /*slack*/) { return a == b; }

// How two lists differ, or nothing.
template <class T>
std::string difference(const std::vector<T>& actual, const std::vector<T>& expected,
                       double slack = 0) {
  if (actual.size() != expected.size()) {
    return text(actual.size(), " elements, expected ", expected.size());
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (within(actual[i], expected[i], slack)) continue;
    return text(std::setprecision(17), "element ", i, " is ", actual[i], ", expected ",
                expected[i]);
  }
  return {};
}

void expect_none(const std::string& complaint, Where where) {
  expect(complaint.empty(), complaint, where);
}

void expect_shape(const Tensor& actual, const Shape& shape, Where where) {
  expect(actual.shape() == shape, text("shape ", actual.shape(), ", expected ", shape), where);
}

void expect_dtype(const Tensor& actual, DType dtype, Where where) {
  expect(actual.dtype() == dtype, text("dtype ", actual.dtype(), ", expected ", dtype), where);
}

void expect_within(const Tensor& actual, const Tensor& expected, double relative, Where where) {
  expect_shape(actual, expected.shape(), where);
  if (is_integer(actual.dtype()) && is_integer(expected.dtype())) {  // a double would drop bits
    expect_none(difference(actual.to_vector<std::int64_t>(), expected.to_vector<std::int64_t>()),
                where);
    return;
  }
  const auto values = expected.to_vector<Complex>();
  double scale = 1;
  for (const Complex value : values) {
    const double size = std::max(std::abs(value.real()), std::abs(value.imag()));
    if (std::isfinite(size)) scale = std::max(scale, size);
  }
  expect_none(difference(actual.to_vector<Complex>(), values, relative * scale), where);
}

}  // namespace

void expect_values(const Tensor& actual, const std::vector<Complex>& values, Where where) {
  expect_none(difference(actual.to_vector<Complex>(), values), where);
}

void expect_tensor(const Tensor& actual, const Shape& shape, const std::vector<Complex>& values,
                   Where where) {
  expect_shape(actual, shape, where);
  expect_values(actual, values, where);
}

void expect_grad(const Tensor& leaf, const std::vector<Complex>& values, Where where) {
  const auto gradient = leaf.grad();
  expect(gradient.has_value(), "the leaf has no gradient", where);
  if (!gradient) return;
  expect_dtype(*gradient, leaf.dtype(), where);
  expect_tensor(*gradient, leaf.shape(), values, where);
}

void expect_equal(const Tensor& actual, const Tensor& expected, Where where) {
  expect_dtype(actual, expected.dtype(), where);
  expect_within(actual, expected, 0, where);
}

void expect_close(const Tensor& actual, const Tensor& expected, Where where) {
  expect_within(actual, expected, tolerance(actual.dtype()), where);
}

void expect_indices(std::span<const std::int32_t> actual, const std::vector<std::int64_t>& expected,
                    Where where) {
  expect_none(difference(std::vector<std::int64_t>(actual.begin(), actual.end()), expected), where);
}

void expect_indices(std::span<const std::int64_t> actual, const std::vector<std::int64_t>& expected,
                    Where where) {
  expect_none(difference(std::vector<std::int64_t>(actual.begin(), actual.end()), expected), where);
}

std::string expect_error(const std::type_info& type, const std::string& op, Call call,
                         Where where) {
  const std::string wanted = text("expected ", boost::core::demangle(type.name()), " from ", op);
  try {
    call();
  } catch (const std::exception& error) {
    std::string message = error.what();
    const bool is_refinement =
        typeid(error) == typeid(ConvergenceError) && type == typeid(SolveError);
    expect((typeid(error) == type || is_refinement) && message.starts_with(op + ": "),
           text(wanted, ", got ", boost::core::demangle(typeid(error).name()), ": ", message),
           where);
    return message;
  }
  expect(false, wanted + ", but nothing was thrown", where);
  return {};
}

void expect_mentions(const std::string& message, const std::vector<std::string>& fragments,
                     Where where) {
  for (const std::string& fragment : fragments) {
    expect(message.find(fragment) != std::string::npos,
           text(std::quoted(fragment), " is missing from: ", message), where);
  }
}

}  // namespace spgrad::test
