#include "problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <spgrad/factories.hpp>
#include <utility>

#include "support/random.hpp"

namespace spgrad::bench {
namespace {

Shape dense_shape(const Task& task, std::int64_t rows) {
  if (task.layer()) return {task.batch, rows};
  if (task.batch > 1) return {task.batch, rows, task.width};
  return task.width > 1 ? Shape{rows, task.width} : Shape{rows};
}

Tensor random_operand(const Task& task, std::int64_t rows, std::uint64_t seed) {
  Tensor operand = empty(dense_shape(task, rows), {.dtype = DType::float64});
  operand.write<double>([seed](std::span<double> elements) {
    Random random(seed);
    for (double& element : elements) element = random.value();
  });
  return operand.to(task.dtype);
}

// The most that an element of a @ x or of its transposed product can be.
double largest_sum(const Matrix& a) {
  std::vector<double> of_row(a.rows);
  std::vector<double> of_col(a.cols);
  for (std::int32_t row = 0; row < a.rows; ++row) {
    for (std::int32_t entry = a.row_offsets[row]; entry < a.row_offsets[row + 1]; ++entry) {
      of_row[row] += std::abs(a.values[entry]);
      of_col[a.col_indices[entry]] += std::abs(a.values[entry]);
    }
  }
  return std::max(std::ranges::max(of_row), std::ranges::max(of_col));
}

// Rounding the values first leaves the check only the product's own error to allow for.
Matrix narrowed(Matrix a, DType dtype) {
  if (dtype == DType::float16) {
    // So that results neither overflow nor vanish.
    const double scale = 0x1p14 / std::max(largest_sum(a), 0x1p-900);
    for (double& value : a.values) value *= scale;
  }
  a.values = tensor(a.values).to(dtype).to_vector<double>();
  return a;
}

Fingerprint fingerprint_of(const Tensor& host) {
  const auto of = [](auto elements) { return fingerprint(std::as_bytes(elements)); };
  if (host.dtype() == DType::float16) return of(host.data<Float16>());
  if (host.dtype() == DType::bfloat16) return of(host.data<BFloat16>());
  return host.dtype() == DType::float32 ? of(host.data<float>()) : of(host.data<double>());
}

}  // namespace

Problem::Problem(const Matrix& a, Task task, Device device)
    : matrix_(&a),
      task_(std::move(task)),
      x_(random_operand(task_, a.cols, 4).to(device)),
      y_(zeros(dense_shape(task_, a.rows), {task_.dtype, device})) {
  if (task_.half_precision()) narrowed_ = narrowed(a, task_.dtype);
  expected_.push_back(expected_product(matrix(), task_, x_));
  if (task_.training()) {
    grad_y_ = random_operand(task_, a.rows, 5).to(device);
    expected_.push_back(expected_values_gradient(matrix(), task_, *grad_y_, x_));
    expected_.push_back(expected_product(transposed(matrix()), task_, *grad_y_));
  }
  passed_.resize(expected_.size());
}

std::optional<std::string> Problem::check(const std::vector<Tensor>& outputs) {
  constexpr std::array names{"the product", "the values' gradient", "the dense gradient"};
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    const Tensor host = outputs.at(i).detach().to(Device::cpu()).contiguous();
    const Fingerprint print = fingerprint_of(host);
    if (std::ranges::find(passed_[i], print) != passed_[i].end()) continue;
    if (const auto wrong = mismatch(host, expected_[i])) {
      return fmt::format("in {}, {}", names.at(i), *wrong);
    }
    passed_[i].push_back(print);
  }
  return std::nullopt;
}

}  // namespace spgrad::bench
