// The public API, called by name with arguments in JSON.
#pragma once

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <spgrad/spgrad.hpp>
#include <string>
#include <variant>
#include <vector>

namespace spgrad::differential {

// The program's own memory, for `borrow`.
using Buffer = std::shared_ptr<std::vector<double>>;
using Value =
    std::variant<Tensor, CsrTensor, CooTensor, FrozenMatrix, Factorization, Buffer, Scalar>;
using Variables = std::map<std::string, Value>;

// Gives the call's results. Where a tensor is due, an argument is the name of a variable.
std::vector<Value> call(const std::string& op, const nlohmann::json& arguments,
                        const Variables& variables);

// Calls `function` with a zero of the dtype's element type.
template <class Function>
auto with_element_type(DType dtype, Function function) {
  if (dtype == DType::int64) return function(std::int64_t{});
  if (dtype == DType::complex128) return function(std::complex<double>{});
  return function(double{});
}

}  // namespace spgrad::differential
