// Every op of the public API, as data. A row gets each check of op_checks.hpp.
#pragma once

#include <spgrad/tensor.hpp>
#include <string>
#include <vector>

#include "support/fixtures.hpp"

namespace spgrad::test {

/// The dtypes that an op takes. Any other is a DTypeError.
enum class Takes { all, no_integers, no_complex, real_floats, only_complex, single_or_double };

/// How an op's result relates to its inputs.
enum class Gives {
  new_memory,
  new_if_complex,  ///< The input itself if its dtype is real.
  new_from_data,   ///< New memory whose shape depends on the elements, so not on `meta`.
  new_constant,    ///< New memory, outside the graph.
  view,            ///< The first input's memory.
  detached_view,   ///< The same, outside the graph.
  in_place,        ///< The first input, overwritten.
};

struct Op {
  /// The name that the op's errors open with, then what sets this row apart: "sum by dimension".
  std::string label;
  Takes takes;
  /// One for each input. The inputs share a dtype and a device.
  std::vector<Shape> shapes;
  /// A sparse operand is built from an input that holds its values; a sparse result is given by its
  /// `values()` or `to_dense()`.
  Tensor (*run)(const Tensors&);
  Gives gives = Gives::new_memory;
  /// The result's dtype, given the inputs'.
  DType (*result_dtype)(DType) = [](DType dtype) { return dtype; };
  /// If not, asking for one is an AutogradError.
  bool has_second_derivative = true;

  std::string name() const { return label.substr(0, label.find(' ')); }
  bool accepts(DType dtype) const;
  bool differentiable() const {
    return gives != Gives::in_place && gives != Gives::detached_view &&
           gives != Gives::new_constant;
  }
  /// Seeded inputs: the same elements on every call and device, always in new memory.
  Tensors inputs(Options options) const;
};

const std::vector<Op>& op_table();

}  // namespace spgrad::test
