// spgrad's side of mmread.py.
#include <fmt/format.h>

#include <complex>
#include <cstdio>
#include <iostream>
#include <spgrad/io.hpp>
#include <spgrad/runtime.hpp>
#include <stdexcept>
#include <string>

#include "support/program.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

constexpr std::string_view usage = R"(Usage: spgrad-bench-load < REQUESTS

For each line "coo|csr|dense THREADS PATH", loads the file and prints the seconds that took, the
number of values, and the sum of their magnitudes. bench/files/mmread.py runs it against SciPy.
)";

// Stops the watch while the matrix still lives, as SciPy's is not freed on its time either.
void report(const Stopwatch& watch, const Tensor& values) {
  const double seconds = watch.seconds();
  double total = 0;
  for (const auto value : values.to_vector<std::complex<double>>()) {
    total += std::abs(value.real()) + std::abs(value.imag());
  }
  fmt::print("{} {} {}\n", seconds, values.numel(), total);
  std::fflush(stdout);
}

void time_load(const std::string& layout, const std::string& path) {
  const Stopwatch watch;
  if (layout == "coo") return report(watch, load_coo(path).values());
  if (layout == "csr") return report(watch, load_csr(path).values());
  if (layout == "dense") return report(watch, load_dense(path));
  throw std::invalid_argument(fmt::format("the layout is coo, csr or dense, not '{}'", layout));
}

void run(Arguments arguments) {
  if (!arguments.empty()) throw std::invalid_argument("it takes no arguments; see --help");
  for (std::string layout, path; std::cin >> layout;) {
    int threads = 0;
    if (!std::getline(std::cin >> threads >> std::ws, path)) {
      throw std::invalid_argument("a request is a layout, a number of threads and a path");
    }
    set_num_threads(threads);
    time_load(layout, path);
  }
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-load", usage, argc, argv, run);
}
