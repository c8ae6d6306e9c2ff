#pragma once

#include <optional>
#include <spgrad/tensor.hpp>
#include <string>
#include <vector>

#include "cases.hpp"
#include "fingerprint.hpp"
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

  // In half precision, with values that the dtype holds exactly.
  const Matrix& matrix() const { return narrowed_ ? *narrowed_ : *matrix_; }
  const Task& task() const { return task_; }
  const Tensor& x() const { return x_; }
  // Room for a @ x.
  const Tensor& y() const { return y_; }
  // In training only.
  const Tensor& grad_y() const { return grad_y_.value(); }

  // Says what is wrong with `outputs`: y, then in training the gradients of the values and of x.
  // An output with the fingerprint of one that has passed is not compared again.
  std::optional<std::string> check(const std::vector<Tensor>& outputs);

 private:
  const Matrix* matrix_;
  Task task_;
  std::optional<Matrix> narrowed_;
  Tensor x_;
  Tensor y_;
  std::optional<Tensor> grad_y_;
  std::vector<Expected> expected_;
  std::vector<std::vector<Fingerprint>> passed_;  // for each output
};

}  // namespace spgrad::bench
