#include "calls.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "argument.hpp"

namespace spgrad::differential {
namespace {

using nlohmann::json;
using Results = std::vector<Value>;

template <class Function>
Results results_of(Function function) {
  using Result = decltype(function());
  if constexpr (std::is_void_v<Result> || std::is_reference_v<Result>) {
    function();  // in place
    return {};
  } else if constexpr (std::is_convertible_v<Result, Value>) {
    return {function()};
  } else {
    const auto several = function();
    return {several.begin(), several.end()};
  }
}

// Calls `function` on whichever types the values hold, if that compiles.
template <class Function, class... Values>
Results dispatch(Function function, Values... values) {
  return std::visit(
      [&](auto&... operands) -> Results {
        if constexpr (std::is_invocable_v<Function, decltype(operands)...>) {
          return results_of([&]() -> decltype(auto) { return function(operands...); });
        } else {
          throw std::invalid_argument("no overload takes these operands");
        }
      },
      values...);
}

Tensor make_tensor(const Argument& elements, const Shape& shape, DType dtype) {
  return with_element_type(dtype, [&]<class T>(T) {
    std::vector<T> values;
    for (std::size_t i = 0; i < elements.size(); ++i) {
      if constexpr (std::is_arithmetic_v<T>) {
        values.push_back(elements[i].as<T>());
      } else {
        values.push_back(elements[i].scalar().to_complex());
      }
    }
    return tensor(values, shape);
  });
}

Tensor borrow_from(const Buffer& buffer, std::int64_t offset, const Shape& shape, bool read_only) {
  double* data = buffer->data() + offset;
  return read_only ? borrow<const double>(data, shape) : borrow(data, shape);
}

void reverse_elements(Tensor x) {
  with_element_type(x.dtype(), [&]<class T>(T) {
    x.write<T>([](std::span<T> elements) { std::reverse(elements.begin(), elements.end()); });
  });
}

Tensor cube(const Tensor& x) {
  const auto forward = [&] { return x * x * x; };
  return custom_op("cube", {x}, forward, [](Backward& pass) {
    pass.set(0, pass.grad() * 3 * conj(pass.input(0) * pass.input(0)));
  });
}

Tensor checkpointed_product(const Tensor& x, const Tensor& y) {
  return checkpoint([](const std::vector<Tensor>& in) { return in[0] * in[1] * (in[0] + in[1]); },
                    {x, y});
}

// For a function that isn't holomorphic.
Tensor cubic_along(const Tensor& x, const Tensor& tangent) {
  return jvp([](const std::vector<Tensor>& in) { return in[0] * in[0] * conj(in[0]); }, {x},
             {tangent});
}

template <class Optimizer>
void take_steps(Optimizer optimizer, int count) {
  for (int i = 0; i < count; ++i) optimizer.step();
}

template <class Gradient>
Results if_any(const std::optional<Gradient>& gradient) {
  return gradient ? Results{*gradient} : Results{};
}

Results both_of(const Ranked& ranked) { return {ranked.values, ranked.indices}; }

GradOptions grad_options(const Argument& retain_graph, const Argument& create_graph) {
  return {.retain_graph = retain_graph.as<bool>(), .create_graph = create_graph.as<bool>()};
}

using Table = std::map<std::string, std::function<Results(const Argument&)>>;

// Rows of the table, in which `p` is the list of arguments. In the last two, `x` is argument 0 and
// `y` argument 1, with the types that they hold, so that one row serves all of an op's overloads.
// clang-format off
#define CALL(name, ...) \
  {name, [](const Argument& p) { return results_of([&]() -> decltype(auto) { return __VA_ARGS__; }); }}
#define ON_X(name, ...) \
  {name, [](const Argument& p) { \
    return dispatch([&](auto& x) -> decltype(__VA_ARGS__) { return __VA_ARGS__; }, p[0].value()); }}
#define ON_XY(name, ...) \
  {name, [](const Argument& p) { \
    return dispatch([&](auto& x, auto& y) -> decltype(__VA_ARGS__) { return __VA_ARGS__; }, \
                    p[0].value(), p[1].value()); }}
// clang-format on

Table constructors() {
  return {
      CALL("tensor", make_tensor(p[0], p[1].shape(), p[2].dtype())),
      CALL("full", full(p[0].shape(), p[1].scalar(), {p[2].dtype()})),
      CALL("eye", eye(p[0].as<int>(), {p[1].dtype()})),
      CALL("zeros_like", zeros_like(p[0].tensor())),
      CALL("ones_like", ones_like(p[0].tensor())),
      CALL("arange", arange(p[0].as<int>(), {p[1].dtype()})),
      CALL("linspace",
           linspace(p[0].as<double>(), p[1].as<double>(), p[2].as<int>(), {p[3].dtype()})),
      CALL("buffer", std::make_shared<std::vector<double>>(p[0].as<std::vector<double>>())),
      CALL("borrow", borrow_from(std::get<Buffer>(p[0].value()), p[1].as<int>(), p[2].shape(),
                                 p[3].as<bool>())),
      CALL("csr", csr(p[0].as<Integers>(), p[1].as<Integers>(), p[2].tensor(), p[3].shape())),
      CALL("csr_from_unsorted", csr_from_unsorted(p[0].as<Integers>(), p[1].as<Integers>(),
                                                  p[2].tensor(), p[3].shape())),
      CALL("coo", coo(p[0].as<Integers>(), p[1].as<Integers>(), p[2].tensor(), p[3].shape())),
      CALL("dense_to_csr", to_csr(p[0].tensor())),
      CALL("dense_to_coo", to_coo(p[0].tensor())),
      CALL("diag", p[1].as<std::string>() == "csr" ? Value(diag<CsrTensor>(p[0].tensor()))
                                                   : Value(diag<CooTensor>(p[0].tensor()))),
      CALL("sparse_eye", sparse_eye(p[0].as<int>(), {p[1].dtype()})),
      CALL("block_diag", std::holds_alternative<CsrTensor>(p[0][0].value())
                             ? Value(block_diag(p[0].list<CsrTensor>()))
                             : Value(block_diag(p[0].list<CooTensor>()))),
      CALL("bmat", std::holds_alternative<CsrTensor>(p[0][0][0].value())
                       ? Value(bmat(p[0].grid<CsrTensor>()))
                       : Value(bmat(p[0].grid<CooTensor>()))),
      ON_XY("kron", kron(x, y)),
      ON_X("hermitian", hermitian(x, p[1].triangle())),
      ON_X("freeze", freeze(x)),
  };
}

Table views_and_conversions() {
  return {
      CALL("reshape", p[0].tensor().reshape(p[1].shape())),
      CALL("expand", p[0].tensor().expand(p[1].shape())),
      CALL("permute", p[0].tensor().permute(p[1].as<std::vector<int>>())),
      CALL("select", p[0].tensor().select(p[1].as<int>(), p[2].as<int>())),
      CALL("squeeze", p[0].tensor().squeeze(p[1].as<int>())),
      CALL("unsqueeze", p[0].tensor().unsqueeze(p[1].as<int>())),
      CALL("contiguous", p[0].tensor().contiguous()),
      CALL("transpose_dims", p[0].tensor().transpose(p[1].as<int>(), p[2].as<int>())),
      ON_X("transpose", x.transpose()),
      ON_X("slice", x.slice(p[1].as<int>(), p[2].as<int>(), p[3].as<int>(), p[4].as<int>())),
      ON_X("detach", x.detach()),
      ON_X("clone", x.clone()),
      ON_X("to", x.to(p[1].dtype())),
      ON_X("values", x.values()),
      ON_X("with_values", x.with_values(p[1].tensor())),
      ON_X("to_csr", x.to_csr()),
      ON_X("to_coo", x.to_coo()),
      ON_X("to_dense", x.to_dense()),
      ON_X("coalesce", x.coalesce()),
  };
}

Table elementwise_ops() {
  return {
      ON_XY("add", x + y),
      ON_XY("sub", x - y),
      ON_XY("mul", x * y),
      ON_XY("div", x / y),
      ON_X("neg", -x),
      ON_X("conj", conj(x)),
      ON_X("real", real(x)),
      ON_X("imag", imag(x)),
      ON_X("abs", abs(x)),
      ON_X("exp", exp(x)),
      ON_X("log", log(x)),
      ON_X("log1p", log1p(x)),
      ON_X("sin", sin(x)),
      ON_X("cos", cos(x)),
      ON_X("sqrt", sqrt(x)),
      ON_X("pow", pow(x, p[1].scalar())),
      ON_X("tanh", tanh(x)),
      ON_X("sigmoid", sigmoid(x)),
      ON_X("relu", relu(x)),
      ON_X("leaky_relu", leaky_relu(x, p[1].as<double>())),
      ON_X("gelu", gelu(x)),
      ON_X("silu", silu(x)),
      ON_X("softplus", softplus(x)),
      ON_X("cube", cube(x)),
  };
}

Table comparisons() {
  return {
      ON_XY("less", less(x, y)),
      ON_XY("greater", greater(x, y)),
      ON_XY("equal", equal(x, y)),
      ON_XY("maximum", maximum(x, y)),
      ON_XY("minimum", minimum(x, y)),
      {"where",
       [](const Argument& p) {
         return dispatch(
             [&](auto& x, auto& y) -> decltype(where(p[0].tensor(), x, y)) {
               return where(p[0].tensor(), x, y);
             },
             p[1].value(), p[2].value());
       }},
      ON_X("clamp", clamp(x, p[1].optional_scalar(), p[2].optional_scalar())),
      ON_X("max", max(x)),
      ON_X("max_along", max(x, p[1].as<int>(), p[2].as<bool>())),
      ON_X("min", min(x)),
      ON_X("min_along", min(x, p[1].as<int>(), p[2].as<bool>())),
      ON_X("argmax", argmax(x, p[1].as<int>())),
      ON_X("topk", both_of(topk(x, p[1].as<int>(), p[2].as<int>()))),
  };
}

Table reductions_and_parts() {
  return {
      ON_X("sum", sum(x)),
      ON_X("sum_along", sum(x, p[1].as<int>(), p[2].as<bool>())),
      ON_X("sparse_sum_along", sum(x, p[1].as<int>())),
      ON_X("mean", mean(x)),
      ON_X("mean_along", mean(x, p[1].as<int>(), p[2].as<bool>())),
      ON_X("norm", norm(x)),
      ON_X("norm_along", norm(x, p[1].as<int>(), p[2].as<bool>())),
      ON_X("layer_norm", layer_norm(x, p[1].optional(), p[2].optional(), p[3].as<double>())),
      ON_X("softmax", softmax(x, p[1].as<int>())),
      ON_X("row_softmax", softmax(x)),
      ON_X("log_softmax", log_softmax(x, p[1].as<int>())),
      ON_X("cross_entropy", cross_entropy(x, p[1].tensor())),
      ON_XY("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits(x, y)),
      CALL("cat", cat(p[0].list<Tensor>(), p[1].as<int>())),
      CALL("stack", stack(p[0].list<Tensor>(), p[1].as<int>())),
      ON_X("submatrix", submatrix(x, p[1].as<Integers>(), p[2].as<Integers>())),
      ON_X("index_select", index_select(x, p[1].as<int>(), p[2].as<Integers>())),
      ON_X("index_put", index_put(x, p[1].index_tensors(), p[2].tensor(), p[3].as<bool>())),
      ON_X("tril", tril(x, p[1].as<int>())),
      ON_X("triu", triu(x, p[1].as<int>())),
      ON_X("diagonal", diagonal(x, p[1].as<int>())),
      ON_X("prune", prune(x, p[1].as<double>())),
      ON_X("prune_top", prune(x, TopK{p[1].as<int>()})),
  };
}

Table products_and_solvers() {
  return {
      ON_XY("matmul", matmul(x, y)),
      ON_XY("dot", dot(x, y)),
      ON_XY("addmm", addmm(x, y, p[2].tensor(), {p[3].scalar(), p[4].scalar()})),
      ON_XY("linear", linear(x, y, p[2].optional())),
      ON_XY("layer", linear(x, y, p[2].optional(), p[3].activation())),
      ON_X("sddmm", sddmm(x, p[1].tensor(), p[2].tensor())),
      ON_X("attention", attention(x, p[1].tensor(), p[2].tensor(), p[3].tensor())),
      ON_X("spmm_reduce", spmm_reduce(x, p[1].tensor(),
                                      p[2].choice<Reduce>({{"sum", Reduce::sum},
                                                           {"mean", Reduce::mean},
                                                           {"max", Reduce::max},
                                                           {"min", Reduce::min}}))),
      ON_X("solve", solve(x, p[1].tensor(), {.method = p[2].method()})),
      ON_X("solve_constrained", solve_constrained(x, p[1].tensor(), p[2].as<Integers>(),
                                                  p[3].tensor(), {.method = p[4].method()})),
      ON_X("solve_triangular",
           solve_triangular(x, p[1].tensor(), {p[2].as<bool>(), p[3].as<bool>(), p[4].as<bool>()})),
      ON_X("lstsq", lstsq(x, p[1].tensor(), {.damp = p[2].as<double>()})),
      ON_X("logdet", logdet(x)),
      ON_X("factorize", factorize(x, p[1].method())),
      ON_X("factored_solve", x.solve(p[1].tensor())),
      ON_X("factored_logdet", x.logdet()),
      ON_X("inverse_diagonal", x.inverse_diagonal()),
  };
}

Table writes() {
  return {
      ON_X("fill_", x.fill_(p[1].scalar())),
      ON_X("mul_", x.mul_(p[1].scalar())),
      ON_X("copy_", x.copy_(p[1].tensor())),
      ON_X("add_", x.add_(p[1].tensor(), p[2].scalar())),
      ON_X("index_put_", x.index_put_(p[1].index_tensors(), p[2].tensor(), p[3].as<bool>())),
      ON_X("reverse", reverse_elements(x)),
      ON_XY("matmul_out", matmul_out(x, y, p[2].tensor())),
      ON_XY("linear_out", linear_out(x, y, std::get<FrozenMatrix>(p[2].value()), p[3].optional(),
                                     p[4].activation())),
      ON_X("overwrite", std::fill(x->begin(), x->end(), p[1].as<double>())),
      CALL("sgd", take_steps(Sgd(p[0].list<Tensor>(), {.lr = p[2].as<double>(),
                                                       .weight_decay = p[3].as<double>(),
                                                       .momentum = p[4].as<double>()}),
                             p[1].as<int>())),
      CALL("adam", take_steps(Adam(p[0].list<Tensor>(),
                                   {.lr = p[2].as<double>(), .weight_decay = p[3].as<double>()}),
                              p[1].as<int>())),
  };
}

Table gradients() {
  return {
      ON_X("requires_grad_", void(x.requires_grad_(p[1].as<bool>()))),
      ON_X("zero_grad", x.zero_grad()),
      ON_X("read_grad", if_any(x.grad())),
      CALL("backward", p[1].is_null()
                           ? p[0].tensor().backward(grad_options(p[2], p[3]))
                           : p[0].tensor().backward(p[1].tensor(), grad_options(p[2], p[3]))),
      CALL("checkpoint", checkpointed_product(p[0].tensor(), p[1].tensor())),
      CALL("jvp", cubic_along(p[0].tensor(), p[1].tensor())),
      CALL("grad",
           p[2].is_null()
               ? grad(p[0].tensor(), p[1].list<Tensor>(), grad_options(p[3], p[4]))
               : grad(p[0].tensor(), p[1].list<Tensor>(), p[2].tensor(), grad_options(p[3], p[4]))),
  };
}

}  // namespace

Results call(const std::string& op, const json& arguments, const Variables& variables) {
  static const Table table = [] {
    Table all;
    for (const auto part : {constructors, views_and_conversions, elementwise_ops, comparisons,
                            reductions_and_parts, products_and_solvers, writes, gradients}) {
      all.merge(part());
    }
    return all;
  }();
  return table.at(op)({arguments, variables});
}

}  // namespace spgrad::differential
