// spgrad's side of mmread.py. For each line "coo|csr|dense THREADS PATH" of its input, it loads the
// file and prints the seconds that took, the number of values, and the sum of their magnitudes.
#include <complex>
#include <exception>
#include <iomanip>
#include <iostream>
#include <spgrad/io.hpp>
#include <spgrad/runtime.hpp>
#include <string>

#include "support/stopwatch.hpp"

namespace {

// Stops the watch while the matrix still lives, as SciPy's is not freed on its time either.
void report(const spgrad::bench::Stopwatch& watch, const spgrad::Tensor& values) {
  const double seconds = watch.seconds();
  double total = 0;
  for (const auto value : values.to_vector<std::complex<double>>()) {
    total += std::abs(value.real()) + std::abs(value.imag());
  }
  std::cout << std::setprecision(17) << seconds << ' ' << values.numel() << ' ' << total << '\n';
}

}  // namespace

int main() try {
  std::string layout, path;
  for (int threads = 0; std::getline(std::cin >> layout >> threads >> std::ws, path);) {
    spgrad::set_num_threads(threads);
    const spgrad::bench::Stopwatch watch;
    if (layout == "coo") report(watch, spgrad::load_coo(path).values());
    if (layout == "csr") report(watch, spgrad::load_csr(path).values());
    if (layout == "dense") report(watch, spgrad::load_dense(path));
    std::cout.flush();
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
