// What every row of the op table must satisfy, on any device that holds data.
#pragma once

#include <spgrad/device.hpp>

#include "support/op_table.hpp"

namespace spgrad::test {

/// Runs one of the checks below on each row. A failure names its row.
void check_every_op(void (*check)(const Op&, Device), Device device);

/// The gradients match finite differences, whichever inputs require them.
void check_gradients(const Op& op, Device device);
/// So do the gradients of the gradients.
void check_second_gradients(const Op& op, Device device);
/// The values depend neither on the mode, nor on the mode that the inputs were made in, nor on
/// `requires_grad`; and the bookkeeping is what the mode asks for.
void check_modes(const Op& op, Device device);
/// Each dtype agrees with float64 or complex128 on the CPU, forward and backward, or is refused.
void check_dtypes(const Op& op, Device device);
/// The strides of the inputs and of the output's gradient make no difference.
void check_strides(const Op& op, Device device);
/// Mixed dtypes or devices are an error that names both.
void check_mixed_inputs(const Op& op, Device device);
/// `meta` gives the same shapes, dtypes and errors, for good inputs and bad.
void check_meta(const Op& op, Device device);

/// The result of `op`, then the gradient of each input if it has one, for a seeded gradient of the
/// result. An in-place op overwrites `inputs[0]`.
Tensors result_and_gradients(const Op& op, const Tensors& inputs);

}  // namespace spgrad::test
