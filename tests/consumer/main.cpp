// Reaches each layer and each dependency of an installed spgrad through its public header alone.
#include <cstdlib>
#include <exception>
#include <iostream>
#include <spgrad/spgrad.hpp>
#include <vector>

namespace {

bool product_has_gradients() {
  const auto values = spgrad::tensor<float>({2, 3, 5}).requires_grad_();
  const auto a = spgrad::csr({0, 2, 3}, {0, 2, 1}, values, {2, 3});
  const auto x = spgrad::tensor<float>({1, 2, 3, 4, 5, 6}, {3, 2});
  const auto y = spgrad::matmul(a, x);
  spgrad::sum(y).backward();
  const auto gradient = values.grad();
  return y.to_vector<float>() == std::vector<float>{17, 22, 15, 20} && gradient &&
         gradient->to_vector<float>() == std::vector<float>{3, 11, 7};
}

bool errors_keep_their_type() {
  try {
    spgrad::load_csr("no such file.mtx");
  } catch (const spgrad::FileError&) {
    return true;
  }
  return false;
}

}  // namespace

int main() {
  try {
    const bool works = product_has_gradients() && errors_keep_their_type();
    std::cout << "The installed spgrad " << (works ? "works.\n" : "gave a wrong result.\n");
    return works ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
