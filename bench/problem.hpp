#pragma once

#include <optional>
#include <spgrad/tensor.hpp>
#include <string>
#include <vector>

#include "cases.hpp"
#include "reference.hpp"
#include "workloads.hpp"

namespace spgrad::bench {

// A task on a matrix, with its operands and its right answers. On the CPU all contenders use these
// very buffers, so that none gains from alignment or from how its pages happen to map to the
// caches.
class Problem {
 public:
  // The matrix must outlive the problem.
  Problem(const Matrix& a, Task task, Device device);

  const Matrix& matrix() const { return *matrix_; }
  const Task& task() const { return task_; }
  const Tensor& x() const { return x_; }
  // Room for a @ x.
  const Tensor& y() const { return y_; }
  // In training only.
  const Tensor& grad_y() const { return grad_y_.value(); }

  // Says what is wrong with `outputs`: y, then in training the gradients of the values and of x.
  std::optional<std::string> check(const std::vector<Tensor>& outputs) const;

 private:
  const Matrix* matrix_;
  Task task_;
  Tensor x_;
  Tensor y_;
  std::optional<Tensor> grad_y_;
  std::vector<Expected> expected_;
};

}  // namespace spgrad::bench
