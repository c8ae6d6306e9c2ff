// spgrad's side of lsmr.py.
#include <fmt/format.h>

#include <spgrad/io.hpp>
#include <spgrad/least_squares.hpp>
#include <spgrad/runtime.hpp>
#include <stdexcept>
#include <string>

#include "support/program.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

constexpr std::string_view usage = R"(Usage: spgrad-bench-lstsq MATRIX B X THREADS

Solves a least squares problem twice, and saves its answer as X. Prints the seconds that each call
took; only the first analyses the pattern. bench/least_squares/lsmr.py runs it against SciPy.
)";

void run(Arguments arguments) {
  if (arguments.size() != 4) throw std::invalid_argument("it takes four arguments; see --help");
  const CsrTensor a = load_csr(arguments[0]);
  const Tensor b = load_dense(arguments[1]);
  set_num_threads(std::stoi(arguments[3]));
  for (int call = 0; call < 2; ++call) {
    const Stopwatch watch;
    const Tensor x = lstsq(a, b);
    fmt::print("{}\n", watch.seconds());
    save(arguments[2], x);
  }
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-lstsq", usage, argc, argv, run);
}
