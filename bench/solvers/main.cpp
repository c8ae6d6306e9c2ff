// Times the linear solvers against MKL PARDISO and Eigen's. See `usage`.
#include <cstdio>
#include <map>
#include <spgrad/runtime.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "measurements.hpp"
#include "support/program.hpp"

namespace spgrad::bench {
namespace {

constexpr const char* usage =
    R"(Usage: spgrad-bench-solvers [MODE] [OPTION...] [MATRIX...]
       spgrad-bench-solvers memory METHOD [OPTION...] [MATRIX]
       spgrad-bench-solvers memory compare [OPTION...] [MATRIX...]

Times the solvers in double precision, and checks every result. Without a mode, runs direct and cg.
A MATRIX is a Matrix Market file, a folder of them, or a problem on a grid: poisson2d:SIDE,
poisson3d:SIDE, elasticity3d:SIDE, convection2d:SIDE, convection3d:SIDE or stokes2d:SIDE. The word
suite stands for all six, at two sizes each. Diffusion with coefficients over four decades is
smooth2d:SIDE, smooth3d:SIDE, rough2d:SIDE or rough3d:SIDE. Matrices that don't suit a mode are
skipped.

  direct  A step (new values on an analysed pattern, a solve and both gradients) and a first solve
          (a new pattern and no gradient), against MKL PARDISO, or Eigen in a build without MKL.
          Default: poisson2d:100 poisson2d:300 poisson3d:20
  cg      A CG iteration with Jacobi, against Eigen's.
          Default: poisson2d:100 poisson2d:300 poisson3d:20 poisson3d:50
  incomplete
          CG with incomplete Cholesky, set-up included, against CG with Jacobi and against Eigen's
          incomplete Cholesky. Default: rough2d:300 rough3d:64 poisson3d:50 elasticity3d:19
  amg     CG with multigrid on one thread, with its set-up, and a refresh over a set-up. Against
          hypre's BoomerAMG and PETSc's GAMG in a build with SPGRAD_BENCH_MULTIGRID_PEERS.
          Default: smooth2d:300 rough2d:300 smooth3d:46 rough3d:46 elasticity3d:20
  reuse   100 right-hand sides over one, with the factors at hand. For a positive definite matrix,
          also logdet's gradient and Hessian-vector product over a factorisation.
          Default: poisson2d:100 poisson3d:20
  blocks  Eight right-hand sides of an iterative method together, against one by one.
          Default: poisson2d:200 poisson3d:40 elasticity3d:19 convection3d:38
  constraints
          A step of solve_constrained, against one of solve on the free unknowns alone.
          Default: poisson2d:300 poisson3d:20 elasticity3d:12
  eigsh   The 10 smallest eigenpairs, on a new pattern and on a known one. The script
          bench/solvers/eigsh.py runs this beside SciPy.
          Default: poisson2d:316 poisson3d:47
  memory  The time and peak resident memory of one solve with both gradients. METHOD is automatic,
          cholesky, ldl, lu, cg, minres, bicgstab, gmres or pardiso. With compare, a table of
          automatic's memory over PARDISO's.
          Default: poisson2d:1000

  --threads N     Use N threads. Default: one and then all; for memory, all
  --rounds N      Take the median of N rounds. Default: up to 15, and fewer for slow systems
  --no-first      In direct, skip the first solve
  --no-hessian    In reuse, skip the Hessian-vector product
  --no-peers      In amg, time only spgrad
  --eigen         Leave PARDISO out, so that direct compares with Eigen
  --tune-pardiso  Try more of PARDISO's settings for each system, and print the times of each
)";

void run_memory(const Arguments& words, const Options& options) {
  const std::map<std::string, Method> methods{{"automatic", Method::automatic},
                                              {"cholesky", Method::cholesky},
                                              {"ldl", Method::ldl},
                                              {"lu", Method::lu},
                                              {"cg", Method::cg},
                                              {"minres", Method::minres},
                                              {"bicgstab", Method::bicgstab},
                                              {"gmres", Method::gmres}};
  const std::string method = words.empty() ? "" : words[0];
  if (!methods.contains(method) && method != "pardiso" && method != "compare") {
    throw std::runtime_error("memory takes a METHOD; see --help");
  }
  const std::vector<Source> sources = list_sources(
      words.size() == 1 ? Arguments{"poisson2d:1000"} : Arguments(words.begin() + 1, words.end()));
  if (method == "compare") return compare_memory(sources, options);
  if (sources.size() > 1) throw std::runtime_error("memory takes one MATRIX; see --help");
  if (method == "pardiso") return measure_pardiso_memory(sources[0], options);
  measure_memory(sources[0], methods.at(method));
}

struct BenchMode {
  void (*measure)(const std::vector<Source>&, const Options&);
  Arguments defaults;
};

void run(Arguments words) {
  const Options options = take_options(words);
  if (options.threads) set_num_threads(*options.threads);
  const std::map<std::string, BenchMode> modes{
      {"amg",
       {compare_amg,
        {"smooth2d:300", "rough2d:300", "smooth3d:46", "rough3d:46", "elasticity3d:20"}}},
      {"blocks",
       {measure_blocks, {"poisson2d:200", "poisson3d:40", "elasticity3d:19", "convection3d:38"}}},
      {"cg", {compare_cg, {"poisson2d:100", "poisson2d:300", "poisson3d:20", "poisson3d:50"}}},
      {"constraints", {measure_constraints, {"poisson2d:300", "poisson3d:20", "elasticity3d:12"}}},
      {"direct", {compare_direct, {"poisson2d:100", "poisson2d:300", "poisson3d:20"}}},
      {"eigsh", {measure_eigsh, {"poisson2d:316", "poisson3d:47"}}},
      {"incomplete",
       {compare_incomplete, {"rough2d:300", "rough3d:64", "poisson3d:50", "elasticity3d:19"}}},
      {"reuse", {measure_reuse, {"poisson2d:100", "poisson3d:20"}}}};
  const auto measure = [&](const std::string& name, const Arguments& matrices) {
    const BenchMode& mode = modes.at(name);
    mode.measure(list_sources(matrices.empty() ? mode.defaults : matrices), options);
  };

  if (!words.empty()) {
    const Arguments rest(words.begin() + 1, words.end());
    if (words[0] == "memory") return run_memory(rest, options);
    if (modes.contains(words[0])) return measure(words[0], rest);
  }
  measure("direct", words);
  std::puts("");
  measure("cg", words);
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-solvers", usage, argc, argv, run);
}
