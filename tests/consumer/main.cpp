// Reaches each layer and each dependency of spgrad through its public header alone.
// Usage: consumer matrix.mtx
#include <cstdlib>
#include <exception>
#include <iostream>
#include <spgrad/spgrad.hpp>
#include <vector>

namespace {

bool product_has_gradients(const char* path) {
  const auto values = spgrad::tensor<float>({2, 3, 5}).requires_grad_();
  const auto a = spgrad::load_csr(path).with_values(values);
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

int main(int argc, char** argv) {
  try {
    const bool works = argc == 2 && product_has_gradients(argv[1]) && errors_keep_their_type();
    std::cout << (works ? "spgrad works from C++.\n" : "spgrad gave C++ a wrong result.\n");
    return works ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
