// spgrad's side of model_peers.py, which sends it cases and asks for their times.
#include <functional>
#include <iostream>
#include <map>
#include <spgrad/spgrad.hpp>
#include <sstream>

#include "encoder_layer.hpp"
#include "support/program.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

constexpr std::string_view usage = R"(Usage: spgrad-bench-models

It is started by bench/model_peers.py, and answers each line of its input:

  OP DTYPE THREADS RESULT INPUT...  With tabs between them. Runs the op on those files, saves its
                                    result, and prints "ready"
  COUNT                             Runs that op COUNT times more, and prints the seconds
)";

using Paths = std::vector<std::string>;
using Tensors = std::vector<Tensor>;
using Work = std::function<Tensor()>;

// clang-format off
const std::map<std::string, TensorFunction, std::less<>>& dense_ops() {
  static const std::map<std::string, TensorFunction, std::less<>> ops = {
    {"add", [](const Tensors& x) { return x[0] + x.at(1); }},
    {"argmax", [](const Tensors& x) { return argmax(x[0]); }},
    {"dropout", [](const Tensors& x) { return dropout(x[0], 0.5, 1); }},
    {"gelu", [](const Tensors& x) { return gelu(x[0]); }},
    {"index_select", [](const Tensors& x) { return index_select(x[0], 1, {3, 1, 4, 1, 5}); }},
    {"layer_norm", [](const Tensors& x) { return layer_norm(x[0], x.at(1), x.at(2)); }},
    {"linear", [](const Tensors& x) { return linear(x[0], x.at(1)); }},
    {"log_softmax", [](const Tensors& x) { return log_softmax(x[0], 0); }},
    {"matmul", [](const Tensors& x) { return matmul(x[0], x.at(1)); }},
    {"norm", [](const Tensors& x) { return norm(x[0]); }},
    {"relu", [](const Tensors& x) { return relu(x[0]); }},
    {"sin", [](const Tensors& x) { return sin(x[0]); }},
    {"softmax", [](const Tensors& x) { return softmax(x[0]); }},
    {"sum", [](const Tensors& x) { return sum(x[0], 0); }},
    {"tanh", [](const Tensors& x) { return tanh(x[0]); }},
    {"transpose", [](const Tensors& x) { return x[0].transpose().contiguous(); }},
    {"where", [](const Tensors& x) { return where(x[0], x.at(1), x.at(2)); }},
  };
  return ops;
}
// clang-format on

Tensors load_all(const Paths& paths, DType dtype) {
  Tensors tensors;
  for (const std::string& path : paths) tensors.push_back(load_dense(path).to(dtype));
  return tensors;
}

// The inputs are parameters [count, size] and their gradients.
Work adam_step(const Tensors& inputs) {
  Tensors parameters;
  for (std::int64_t i = 0; i < inputs[0].shape()[0]; ++i) {
    parameters.push_back(inputs[0].select(0, i).clone().requires_grad_());
    sum(parameters.back() * inputs.at(1).select(0, i)).backward();
  }
  return [adam = std::make_shared<Adam>(parameters), first = parameters.front()] {
    adam->step();
    return first;
  };
}

Work prepare(std::string_view op, DType dtype, const Paths& paths) {
  if (op == "encoder") {
    return [layer = EncoderLayer(paths.at(0), {.dtype = dtype}),
            x = load_dense(paths.at(1)).to(dtype)] { return layer(x); };
  }
  if (op == "submatrix") {
    return [a = load_csr(paths.at(0), dtype), nodes = load_dense(paths.at(1))] {
      return submatrix(a, nodes, nodes).values();
    };
  }
  const Tensors inputs = load_all(paths, dtype);
  if (op == "adam") return adam_step(inputs);

  constexpr std::string_view converted = "converted ";
  const bool converts = op.starts_with(converted);
  const auto found = dense_ops().find(op.substr(converts ? converted.size() : 0));
  if (found == dense_ops().end()) throw std::invalid_argument("there is no op " + std::string(op));
  const TensorFunction& function = found->second;
  if (!converts) return [&function, inputs] { return function(inputs); };
  return [&function, inputs, dtype] {
    Tensors wide;
    for (const Tensor& input : inputs) wide.push_back(input.to(DType::float32));
    const Tensor result = function(wide);
    return is_integer(result.dtype()) ? result : result.to(dtype);
  };
}

DType dtype_named(std::string_view name) {
  if (name == "float16") return DType::float16;
  if (name == "bfloat16") return DType::bfloat16;
  if (name == "float32") return DType::float32;
  throw std::invalid_argument("there is no dtype " + std::string(name));
}

void serve(Arguments arguments) {
  if (!arguments.empty()) throw std::invalid_argument("unexpected argument " + arguments[0]);
  Work work;
  for (std::string line; std::getline(std::cin, line);) {
    Paths words;
    std::istringstream fields(line);
    for (std::string word; std::getline(fields, word, '\t');) words.push_back(word);
    if (words.size() > 4) {
      set_num_threads(std::stoi(words[2]));
      work = prepare(words[0], dtype_named(words[1]), {words.begin() + 4, words.end()});
      save(words[3], work().detach().to(DType::float32));
      std::cout << "ready\n" << std::flush;
      continue;
    }
    const InferenceMode inference;
    const Stopwatch stopwatch;
    for (int count = std::stoi(line); count > 0; --count) work();
    std::cout << stopwatch.seconds() << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-models", usage, argc, argv, serve);
}
