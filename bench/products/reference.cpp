#include "reference.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <span>

namespace spgrad::bench {
namespace {

// The classic bound for a sum of `terms` products whose magnitudes add up to `magnitude`, with room
// for the reference's own rounding, for values rounded to the dtype, and for underflow. Half
// precision is summed in float32.
double tolerance(DType dtype, std::int64_t terms, double magnitude) {
  using Single = std::numeric_limits<float>;
  using Double = std::numeric_limits<double>;
  const double per_term = dtype == DType::float64 ? Double::epsilon() * magnitude + Double::min()
                                                  : Single::epsilon() * magnitude + Single::min();
  const double least_step = dtype == DType::float16 ? 0x1p-24 : 0;
  return static_cast<double>(terms + 2) * per_term + least_step;
}

// The relative error of rounding a float32 sum to the dtype.
double last_rounding(DType dtype) {
  if (dtype == DType::float16) return 0x1p-11;
  return dtype == DType::bfloat16 ? 0x1p-8 : 0;
}

template <class T>
std::optional<std::string> first_mismatch(std::span<const T> actual, const Expected& expected) {
  const std::size_t run = expected.values.size() / expected.tolerances.size();
  std::size_t i = 0;
  for (const double allowed : expected.tolerances) {
    for (const std::size_t end = i + run; i < end; ++i) {
      const double right = expected.values[i];
      const double error = std::abs(actual[i] - right);
      if (error <= allowed + expected.relative * std::abs(right)) continue;  // false for NaN
      return fmt::format("element {} is {}, not {}", i, actual[i], right);
    }
  }
  return std::nullopt;
}

}  // namespace

Expected expected_product(const Matrix& a, const Task& task, const Tensor& x) {
  const std::int64_t n = task.width;
  const auto dense = x.to_vector<double>();
  Expected y{std::vector<double>(n * task.batch * a.rows), {}, last_rounding(task.dtype)};
  for (std::int64_t item = 0; item < task.batch; ++item) {
    for (std::int32_t row = 0; row < a.rows; ++row) {
      double* sums = &y.values[(item * a.rows + row) * n];
      double magnitude = 0;
      for (std::int32_t entry = a.row_offsets[row]; entry < a.row_offsets[row + 1]; ++entry) {
        const double value = a.values[entry];
        const double* terms = &dense[(item * a.cols + a.col_indices[entry]) * n];
        for (std::int64_t j = 0; j < n; ++j) sums[j] += value * terms[j];
        magnitude += std::abs(value);
      }
      const std::int64_t length = a.row_offsets[row + 1] - a.row_offsets[row];
      y.tolerances.push_back(tolerance(task.dtype, length, magnitude));
    }
  }
  return y;
}

Expected expected_values_gradient(const Matrix& a, const Task& task, const Tensor& grad_y,
                                  const Tensor& x) {
  const std::int64_t n = task.width;
  const auto left = grad_y.to_vector<double>();
  const auto right = x.to_vector<double>();
  Expected gradient{{}, {}, last_rounding(task.dtype)};
  for (std::int32_t row = 0; row < a.rows; ++row) {
    for (std::int32_t entry = a.row_offsets[row]; entry < a.row_offsets[row + 1]; ++entry) {
      double sum = 0;
      double magnitude = 0;
      for (std::int64_t item = 0; item < task.batch; ++item) {
        const double* u = &left[(item * a.rows + row) * n];
        const double* v = &right[(item * a.cols + a.col_indices[entry]) * n];
        for (std::int64_t j = 0; j < n; ++j) {
          sum += u[j] * v[j];
          magnitude += std::abs(u[j] * v[j]);
        }
      }
      gradient.values.push_back(sum);
      gradient.tolerances.push_back(tolerance(task.dtype, n * task.batch, magnitude));
    }
  }
  return gradient;
}

std::optional<std::string> mismatch(const Tensor& actual, const Expected& expected) {
  if (actual.numel() != std::ssize(expected.values)) {
    return fmt::format("it has {} elements, not {}", actual.numel(), expected.values.size());
  }
  if (actual.dtype() == DType::float64) return first_mismatch(actual.data<double>(), expected);
  const Tensor widened = actual.to(DType::float32);
  return first_mismatch(widened.data<float>(), expected);
}

}  // namespace spgrad::bench
