#include <algorithm>
#include <cmath>
#include <spgrad/autograd.hpp>
#include <spgrad/factories.hpp>

#include "autograd/engine/one_process.hpp"
#include "autograd/engine/recorder.hpp"
#include "src/core/host_memory.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad {
namespace {

using namespace detail;

constexpr double relative_step = 1e-6;
constexpr double absolute_tolerance = 1e-5;
constexpr double relative_tolerance = 1e-3;

// A complex element counts as two real numbers, which makes every Jacobian a real one.
std::vector<double> components(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor.to_vector<double>();
  std::vector<double> result;
  for (const auto element : tensor.to_vector<std::complex<double>>()) {
    result.insert(result.end(), {element.real(), element.imag()});
  }
  return result;
}

Tensor from_components(const std::vector<double>& numbers, const Tensor& like) {
  const DType wide = is_complex(like.dtype()) ? DType::complex128 : DType::float64;
  const Tensor host = copy_elements(numbers.data(), like.numel(), wide, like.shape());
  return host.to(like.dtype()).to(like.device());
}

std::string describe(const Tensor& tensor, std::size_t component) {
  if (!is_complex(tensor.dtype())) return fmt::format("element {}", component);
  return fmt::format("element {} ({} part)", component / 2,
                     component % 2 == 0 ? "real" : "imaginary");
}

// Row k is the gradient of the output's component k.
HostVector<double> backward_jacobian(const Tensor& output, const Tensor& input) {
  std::vector<double> unit(components(output).size());
  const std::size_t cols = components(input).size();
  HostVector<double> jacobian(unit.size() * cols, 0.0);
  for (std::size_t k = 0; k < unit.size() && output.requires_grad(); ++k) {
    unit[k] = 1;
    const auto row = components(
        grad(output, {input}, from_components(unit, output), {.retain_graph = true}).front());
    std::copy(row.begin(), row.end(), jacobian.data() + k * cols);
    unit[k] = 0;
  }
  return jacobian;
}

void check_input(const TensorFunction& function, std::vector<Tensor> inputs, std::size_t index,
                 const Tensor& output) {
  const Tensor input = inputs[index];
  const HostVector<double> jacobian = backward_jacobian(output, input);
  std::vector<double> point = components(input);
  const auto output_at = [&](std::size_t j, double value) {
    const double original = std::exchange(point[j], value);
    inputs[index] = from_components(point, input).requires_grad_();
    point[j] = original;
    const Tensor moved = call_users(function, inputs);
    if (moved.shape() != output.shape() || moved.dtype() != output.dtype()) {
      fail<AutogradError>("the output changes shape or dtype with {} of input {}; check elsewhere",
                          describe(input, j), index);
    }
    return components(moved);
  };

  for (std::size_t j = 0; j < point.size(); ++j) {
    const double step = relative_step * std::max(1.0, std::abs(point[j]));
    const std::vector<double> above = output_at(j, point[j] + step);
    const std::vector<double> below = output_at(j, point[j] - step);
    for (std::size_t k = 0; k < above.size(); ++k) {
      const double expected = (above[k] - below[k]) / (2 * step);
      const double found = jacobian[k * point.size() + j];
      const double allowed = absolute_tolerance + relative_tolerance * std::abs(expected);
      if (std::isfinite(expected) && std::abs(found - expected) <= allowed) continue;
      fail<AutogradError>(
          "for input {}, {}, backward gives {} but finite differences give {} (output {}); correct "
          "the rule, or check at a point where the function is smooth",
          index, describe(input, j), found, expected, describe(output, k));
    }
  }
}

}  // namespace

void gradcheck(const TensorFunction& function, const std::vector<Tensor>& inputs) {
  const OpScope scope("gradcheck");
  const OneProcess alone;
  const ForcedMode mode(Mode::grad);
  const bool any_marked = std::any_of(inputs.begin(), inputs.end(),
                                      [](const Tensor& input) { return input.requires_grad(); });
  std::vector<Tensor> leaves = inputs;
  std::vector<std::size_t> checked;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = inputs[i].dtype();
    if (any_marked ? !inputs[i].requires_grad() : is_integer(dtype)) continue;
    if (dtype != DType::float64 && dtype != DType::complex128) {
      fail<DTypeError>(
          "input {} is {}, too coarse for finite differences; use float64 or complex128", i, dtype);
    }
    leaves[i] = raw::copy(inputs[i], dtype).requires_grad_();
    checked.push_back(i);
  }
  if (checked.empty()) fail<AutogradError>("no input can have a gradient; pass a floating one");

  const Tensor output = call_users(function, leaves);
  for (const std::size_t index : checked) check_input(function, leaves, index, output);
}

}  // namespace spgrad
