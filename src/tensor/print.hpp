#pragma once

#include <cstdint>
#include <spgrad/tensor.hpp>
#include <string>
#include <vector>

namespace spgrad::detail {

// The indices below `extent` to show: all, or with `abridge` the first and last few around a -1.
std::vector<std::int64_t> shown_indices(std::int64_t extent, bool abridge);

// The elements in nested brackets. Lines after the first are indented by `indent`.
std::string elements_text(const Tensor& tensor, std::size_t indent);

// "float32 [2, 3]" with the given shape, then whatever about the tensor isn't the default.
std::string properties_text(const Tensor& tensor, const Shape& shape);

}  // namespace spgrad::detail
