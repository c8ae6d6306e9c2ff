#pragma once

#include "src/core/function_ref.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail {

// How the trailing dimensions of a view make a matrix. Those before them are its batch.
enum class Form {
  matrix,      // [..., rows, cols]
  transposed,  // [..., cols, rows]
  row,         // [..., cols]
  column       // [..., rows]
};

struct Operand {
  const View& view;
  Form form;
};

// The first matrix of the batch.
Matrices as_matrix(const View& view, Form form);

// Calls a kernel over the batch of `out`, to which the batches of `a` and `b` broadcast. Batch
// dimensions are merged where strides allow, so that the kernel is usually called once.
void for_each_batch(const Operand& out, const Operand& a, const Operand& b,
                    FunctionRef<void(const Matrices&, const Matrices&, const Matrices&)> kernel);

// Whether it would be called more than once.
bool takes_several_calls(const Operand& out, const Operand& a, const Operand& b);

}  // namespace spgrad::detail
