// An op of one's own, with its own gradient, checked against finite differences to second order.
#include <cmath>
#include <iostream>
#include <spgrad/spgrad.hpp>
#include <string_view>
#include <vector>

using namespace spgrad;

namespace {

// log(cosh(x)), for float64. Composed from `log` and `exp`, it would overflow above x = 709.
Tensor log_cosh(const Tensor& x) {
  // The forward is not recorded, so it may be any code at all.
  const auto forward = [&] {
    std::vector<double> y = x.to_vector<double>();
    for (double& v : y) v = std::abs(v) + std::log((1 + std::exp(-2 * std::abs(v))) / 2);
    return tensor(y, x.shape()).to(x.device());
  };
  // The backward uses differentiable ops, which gives derivatives of every order.
  const auto backward = [](Backward& pass) { pass.set(0, pass.grad() * tanh(pass.input(0))); };
  return custom_op("log_cosh", {x}, forward, backward);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    std::cout << "Usage: " << argv[0]
              << "\n\nDefines log_cosh as an op, and checks its derivatives.\n";
    return std::string_view(argv[1]) == "--help" ? 0 : 1;
  }

  std::cout << "log_cosh: " << log_cosh(tensor<double>({-1000, 0, 1000})) << '\n';

  // It composes with the sparse ops: here it keeps a matrix's entries from being negative.
  const Options float64{.dtype = DType::float64};
  const CsrTensor a = csr({0, 2, 3, 5}, {0, 2, 1, 0, 1}, randn({5}, 1, float64), {3, 3});
  const Tensor x = randn({3, 2}, 2, float64);
  const auto energy = [&](const std::vector<Tensor>& values) {
    const Tensor y = matmul(a.with_values(log_cosh(values[0])), x);
    return sum(y * y);
  };
  const auto gradient = [&](const std::vector<Tensor>& values) {
    return grad(energy(values), values, {.create_graph = true})[0];
  };

  // gradcheck throws where a derivative is wrong.
  const Tensor values = a.values().requires_grad_();
  gradcheck(energy, {values});
  std::cout << "first derivatives agree with finite differences\n";
  gradcheck(gradient, {values});
  std::cout << "second derivatives agree with finite differences\n";
  return 0;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
