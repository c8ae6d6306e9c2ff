// What the readers give to the loaders.
#pragma once

#include <spgrad/tensor.hpp>
#include <variant>

#include "sparse/pattern/pattern.hpp"

namespace spgrad::detail::io {

// A sparse matrix as its file lists it: in any order and with any duplicates, but within its shape.
// Nothing else refers to the arrays, so they can become the result's.
struct Entries {
  Shape shape;  // [rows, columns]
  Pattern::Coordinates rows, cols;
  Tensor values;  // [nnz], contiguous
};

// A tensor in the layout that its file has.
using Stored = std::variant<Tensor, Entries>;

}  // namespace spgrad::detail::io
