#pragma once

#include <optional>

#include "src/cpu/spmm/row_slices.hpp"

namespace spgrad::detail::cpu {

// One matrix whose values never change, so that they too can be laid out for the kernels.
class PackedMatrix {
 public:
  // `values` are contiguous and of no half type. They and the pattern must outlive it.
  PackedMatrix(const CsrView& pattern, const Matrices& values);

  // out = epilogue(A @ x). The operands may be of a half type if the values are float32.
  void multiply(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const;

 private:
  CsrView pattern_;
  Matrices values_;
  std::optional<RowSlices<float>> float_slices_;
  std::optional<RowSlices<double>> double_slices_;
};

}  // namespace spgrad::detail::cpu
