// Assertions on tensors and errors. They are plain functions, which cost the compiler far less than
// Boost.Test's macros. Like those, they are for the main thread only.
#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <spgrad/tensor.hpp>
#include <sstream>
#include <string>
#include <typeinfo>
#include <vector>

namespace spgrad::test {

using Complex = std::complex<double>;

/// As a default argument, the caller's place in the source.
struct Where {
  explicit Where(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(in_file), line(at_line) {}

  const char* file;
  int line;
};

/// A reference to a callable, for use as a parameter. Cheaper to compile than `std::function`.
class Call {
 public:
  template <class F>
  Call(const F& callable)
      : callable_(&callable), invoke_([](const void* f) { (*static_cast<const F*>(f))(); }) {}

  void operator()() const { invoke_(callable_); }

 private:
  const void* callable_;
  void (*invoke_)(const void*);
};

/// The arguments, printed one after another.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// Fails the current test with `complaint` unless `condition` holds. The test goes on.
void expect(bool condition, const std::string& complaint, Where where = Where());

/// Runs one of a test's many cases. Failures carry `label`, and an exception ends this case alone.
void subcase(const std::string& label, Call body);

// ---- Values. NaN matches NaN.

/// The elements, in row-major order, are exactly these.
void expect_values(const Tensor& actual, const std::vector<Complex>& values, Where where = Where());
/// The same, and the shape too.
void expect_tensor(const Tensor& actual, const Shape& shape, const std::vector<Complex>& values,
                   Where where = Where());
/// `leaf.grad()` is there, has the leaf's shape and dtype, and holds exactly these elements.
void expect_grad(const Tensor& leaf, const std::vector<Complex>& values, Where where = Where());
/// The shapes, dtypes and elements are equal.
void expect_equal(const Tensor& actual, const Tensor& expected, Where where = Where());
/// The shapes are equal, and the elements differ by no more than rounding in `actual`'s dtype
/// explains, relative to the largest expected one. The dtypes and devices may differ.
void expect_close(const Tensor& actual, const Tensor& expected, Where where = Where());

void expect_indices(std::span<const std::int32_t> actual, const std::vector<std::int64_t>& expected,
                    Where where = Where());
void expect_indices(std::span<const std::int64_t> actual, const std::vector<std::int64_t>& expected,
                    Where where = Where());

// ---- Errors

/// `call` throws exactly `type`, with a message that opens with "op: ". Returns the message.
/// A ConvergenceError counts as a SolveError.
std::string expect_error(const std::type_info& type, const std::string& op, Call call,
                         Where where = Where());
/// `message` contains each of `fragments`.
void expect_mentions(const std::string& message, const std::vector<std::string>& fragments,
                     Where where = Where());

}  // namespace spgrad::test

/// `expect_error` on an expression.
#define EXPECT_ERROR(Type, op, ...) \
  ::spgrad::test::expect_error(typeid(Type), op, [&] { static_cast<void>(__VA_ARGS__); })
