// What the files that hold the op table's rows share.
#pragma once

#include <complex>
#include <spgrad/dense_ops.hpp>
#include <vector>

#include "support/op_table.hpp"

/// A row's function of its inputs, `x`.
#define RUN(...) [](const Tensors& x) -> Tensor { return __VA_ARGS__; }

namespace spgrad::test::op_rows {

using enum Takes;
using enum Gives;
using Rows = std::vector<Op>;

template <DType Result>
DType always(DType /*input*/) {
  return Result;
}

inline DType real_dtype(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

inline Scaling scaled() { return {.alpha = 2, .beta = -3}; }
inline constexpr std::complex<double> z(2, -1);

/// Each op with a sparse operand or result, in each layout.
Rows sparse_rows();
/// Each solver, by each method.
Rows solver_rows();

}  // namespace spgrad::test::op_rows
