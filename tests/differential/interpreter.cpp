// Runs the differential test's programs. Each line of input is one call, or null to start afresh:
//
//   {"result": "t2", "op": "matmul", "arguments": ["t0", "t1"], "guards": ["NoGrad"]}
//
// Each line of output has the names of the results, or the error, and then every variable's state.
#include <iostream>
#include <span>
#include <typeinfo>

#include "calls.hpp"

namespace spgrad::differential {
namespace {

using nlohmann::json;

// In hexadecimal, so that a change of one bit shows.
std::string elements_of(const Tensor& tensor) {
  return with_element_type(tensor.dtype(), [&]<class T>(T) {
    constexpr std::string_view digits = "0123456789abcdef";
    const std::vector<T> elements = tensor.to_vector<T>();
    std::string text;
    for (const std::byte byte : std::as_bytes(std::span(elements))) {
      text += digits[std::to_integer<int>(byte) / 16];
      text += digits[std::to_integer<int>(byte) % 16];
    }
    return text;
  });
}

json list_of(const auto& integers) {
  return std::vector<std::int64_t>(integers.begin(), integers.end());
}

json describe(const Tensor& tensor) {
  json state;
  state["dtype"] = name(tensor.dtype());
  state["shape"] = list_of(tensor.shape());
  state["strides"] = list_of(tensor.strides());
  state["elements"] = elements_of(tensor);
  state["requires_grad"] = tensor.requires_grad();
  const auto version = tensor.version();
  state["version"] = version ? json(*version) : json();
  const auto gradient = tensor.grad();
  state["grad"] = gradient ? describe(*gradient) : json();
  return state;
}

template <Sparse S>
json describe(const S& matrix) {
  json state;
  state["shape"] = list_of(matrix.shape());
  state["cols"] = list_of(matrix.col_indices());
  if constexpr (std::same_as<S, CsrTensor>) {
    state["offsets"] = list_of(matrix.row_offsets());
  } else {
    state["rows"] = list_of(matrix.row_indices());
  }
  state["values"] = describe(matrix.values());
  return state;
}

// The other kinds show only through the calls that use them.
json describe(const auto& /*opaque*/) { return {}; }

std::string_view type_of(const Error& error) {
  const std::type_info& type = typeid(error);
  if (type == typeid(ShapeError)) return "ShapeError";
  if (type == typeid(DTypeError)) return "DTypeError";
  if (type == typeid(IndexError)) return "IndexError";
  if (type == typeid(AutogradError)) return "AutogradError";
  if (type == typeid(SolveError)) return "SolveError";
  return "Error";
}

// Inside the request's guards from number `depth` on, each nested in the one before.
std::vector<Value> guarded_call(const json& request, const Variables& variables,
                                std::size_t depth = 0) {
  const json& guards = request.at("guards");
  if (depth == guards.size()) return call(request.at("op"), request.at("arguments"), variables);
  if (guards[depth] == "NoGrad") {
    const NoGrad guard;
    return guarded_call(request, variables, depth + 1);
  }
  const InferenceMode guard;
  return guarded_call(request, variables, depth + 1);
}

json answer(const json& request, Variables& variables) {
  json reply{{"results", json::array()}, {"variables", json::object()}};
  try {
    std::string result_name = request.at("result");
    for (const Value& result : guarded_call(request, variables)) {
      variables.emplace(result_name, result);
      reply["results"].push_back(result_name);
      result_name += '_';
    }
  } catch (const Error& error) {
    reply["error"] = {{"type", type_of(error)}, {"message", error.what()}};
  }
  for (const auto& [variable, value] : variables) {
    reply["variables"][variable] = std::visit([](const auto& x) { return describe(x); }, value);
  }
  return reply;
}

void serve() {
  Variables variables;
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    if (request.is_null()) {
      variables.clear();
    } else {
      std::cout << answer(request, variables).dump() << '\n' << std::flush;
    }
  }
}

}  // namespace
}  // namespace spgrad::differential

int main() try { spgrad::differential::serve(); } catch (const std::exception& error) {
  std::cerr << "spgrad_interpreter: " << error.what() << '\n';
  return 1;
}
