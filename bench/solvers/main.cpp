// Times the linear solvers against Eigen's. See `usage`.
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "measurements.hpp"
#include "support/program.hpp"

namespace spgrad::bench {
namespace {

constexpr const char* usage = R"(Usage: spgrad-bench-solvers [direct | cg] [MATRIX...]
       spgrad-bench-solvers memory METHOD [MATRIX]

Times the solvers in double precision, and checks every result. Without a mode, runs direct and cg.
A MATRIX is a Matrix Market file, a folder of them, or the Poisson problem on a grid: poisson2d:SIDE
or poisson3d:SIDE. Matrices that don't suit a mode are skipped.

  direct  The default solve with the gradients of A's values and of b, against Eigen's factorisation
          and solve alone: SimplicialLLT where that works, else SparseLU. A cold solve has a new
          pattern; a warm one reuses the ordering and the analysis. One thread.
          Default: poisson2d:100 poisson2d:300 poisson3d:20
  cg      A CG iteration with Jacobi, against Eigen's, on one thread and on all.
          Default: poisson2d:100 poisson2d:300 poisson3d:20 poisson3d:50
  memory  The time and peak resident memory of one solve with both gradients. METHOD is automatic,
          cholesky, lu, cg, bicgstab or gmres.
          Default: poisson2d:1000
)";

void run_memory(const Arguments& words) {
  const std::map<std::string, Method> methods{{"automatic", Method::automatic},
                                              {"cholesky", Method::cholesky},
                                              {"lu", Method::lu},
                                              {"cg", Method::cg},
                                              {"bicgstab", Method::bicgstab},
                                              {"gmres", Method::gmres}};
  if (words.empty() || !methods.contains(words[0])) {
    throw std::runtime_error("memory takes a METHOD; see --help");
  }
  const std::vector<Source> sources = list_sources(
      words.size() == 1 ? Arguments{"poisson2d:1000"} : Arguments(words.begin() + 1, words.end()));
  if (sources.size() > 1) throw std::runtime_error("memory takes one MATRIX; see --help");
  measure_memory(sources[0], methods.at(words[0]));
}

void run(Arguments words) {
  std::string mode;
  if (!words.empty() && (words[0] == "direct" || words[0] == "cg" || words[0] == "memory")) {
    mode = words[0];
    words.erase(words.begin());
  }
  if (mode == "memory") return run_memory(words);

  const auto given_or = [&](const Arguments& defaults) {
    return list_sources(words.empty() ? defaults : words);
  };
  if (mode != "cg") compare_direct(given_or({"poisson2d:100", "poisson2d:300", "poisson3d:20"}));
  if (mode.empty()) std::puts("");
  if (mode != "direct") {
    compare_cg(given_or({"poisson2d:100", "poisson2d:300", "poisson3d:20", "poisson3d:50"}));
  }
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-solvers", usage, argc, argv, run);
}
