#pragma once

#include <map>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>
#include <string>
#include <variant>

namespace spgrad {

/// Named tensors: a model's, an optimiser's, or both.
using StateDict = std::map<std::string, std::variant<Tensor, CsrTensor, CooTensor>>;

}  // namespace spgrad
