// Expected results, from plain double-precision loops that share no code with any contender.
// Dense operands are contiguous, and their elements lie in [-1, 1].
#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/tensor.hpp>
#include <string>
#include <vector>

#include "cases.hpp"
#include "workloads.hpp"

namespace spgrad::bench {

// A result, and the most by which rounding can move it, whatever the order of its sums.
struct Expected {
  std::vector<double> values;
  std::vector<double> tolerances;  // each serves a run of `values`, and the runs are equally long
  double relative = 0;             // further error, as a fraction of each value
};

// a @ x
Expected expected_product(const Matrix& a, const Task& task, const Tensor& x);

// The gradient of a's values in a @ x.
Expected expected_values_gradient(const Matrix& a, const Task& task, const Tensor& grad_y,
                                  const Tensor& x);

// Describes the first element that is wrong, if any is. The tensor is contiguous, and on the CPU.
std::optional<std::string> mismatch(const Tensor& actual, const Expected& expected);

}  // namespace spgrad::bench
