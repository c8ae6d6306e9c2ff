#include "reference.hpp"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <span>

namespace spgrad::bench {
namespace {

// The classic bound for a sum of `terms` products whose magnitudes add up to `magnitude`, with room
// for the reference's own rounding, for values rounded to the dtype, and for underflow.
double tolerance(DType dtype, std::int64_t terms, double magnitude) {
  using Single = std::numeric_limits<float>;
  using Double = std::numeric_limits<double>;
  const double per_term = dtype == DType::float32 ? Single::epsilon() * magnitude + Single::min()
                                                  : Double::epsilon() * magnitude + Double::min();
  return static_cast<double>(terms + 2) * per_term;
}

template <class T>
std::optional<std::string> first_mismatch(std::span<const T> actual, const Expected& expected) {
  const std::size_t run = expected.values.size() / expected.tolerances.size();
  std::size_t i = 0;
  for (const double allowed : expected.tolerances) {
    for (const std::size_t end = i + run; i < end; ++i) {
      if (std::abs(actual[i] - expected.values[i]) <= allowed) continue;  // false for NaN
      return fmt::format("element {} is {}, not {}", i, actual[i], expected.values[i]);
    }
  }
  return std::nullopt;
}

}  // namespace

Expected expected_product(const Matrix& a, const Task& task, const Tensor& x) {
  const std::int64_t n = task.width;
  const auto dense = x.to_vector<double>();
  Expected y{std::vector<double>(n * task.batch * a.rows), {}};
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
  Expected gradient;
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
  const Tensor host = actual.detach().to(Device::cpu()).contiguous();
  return host.dtype() == DType::float32 ? first_mismatch(host.data<float>(), expected)
                                        : first_mismatch(host.data<double>(), expected);
}

}  // namespace spgrad::bench
