#include "problem.hpp"

#include <fmt/core.h>

#include <array>
#include <spgrad/factories.hpp>
#include <utility>

#include "random.hpp"

namespace spgrad::bench {
namespace {

Shape dense_shape(const Task& task, std::int64_t rows) {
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

}  // namespace

Problem::Problem(const Matrix& a, Task task, Device device)
    : matrix_(&a),
      task_(std::move(task)),
      x_(random_operand(task_, a.cols, 4).to(device)),
      y_(zeros(dense_shape(task_, a.rows), {task_.dtype, device})) {
  expected_.push_back(expected_product(a, task_, x_));
  if (task_.training()) {
    grad_y_ = random_operand(task_, a.rows, 5).to(device);
    expected_.push_back(expected_values_gradient(a, task_, *grad_y_, x_));
    expected_.push_back(expected_product(transposed(a), task_, *grad_y_));
  }
}

std::optional<std::string> Problem::check(const std::vector<Tensor>& outputs) const {
  constexpr std::array names{"the product", "the values' gradient", "the dense gradient"};
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    if (const auto wrong = mismatch(outputs.at(i), expected_[i])) {
      return fmt::format("in {}, {}", names.at(i), *wrong);
    }
  }
  return std::nullopt;
}

}  // namespace spgrad::bench
