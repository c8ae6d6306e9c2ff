// The checks that ops share. None reads data, so every device gives the same errors.
#pragma once

#include <spgrad/scalar.hpp>
#include <spgrad/tensor.hpp>

#include "src/backend/formula.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail {

void check_same_device(const Tensor& a, const Tensor& b);
// One dtype and one device: nothing is promoted or moved.
void check_alike(const Tensor& a, const Tensor& b);
void check_not_integer(DType dtype);
void check_not_complex(DType dtype);
void check_real_floating(DType dtype);
void check_supports(Op op, DType dtype);
// A conversion may round, but not drop imaginary parts.
void check_convertible(DType from, DType to);
// For access to the elements as a C++ type.
void check_element_type(DType dtype, DType asked);

// Integers, on the CPU or on the device of the tensor that they index.
void check_index_tensor(const Tensor& index, Device device);

// The shape that the two broadcast to.
Shape check_broadcast(const Shape& a, const Shape& b);
void check_broadcasts_to(const Shape& from, const Shape& to);

// The scalar, if the dtype can hold it.
Number check_scalar(const Scalar& scalar, DType dtype);

}  // namespace spgrad::detail
