// spgrad-bench-mpi-solve: a distributed solve with its gradient, beside PETSc's own two solves.
#include <fmt/format.h>
#include <petscksp.h>

#include <algorithm>
#include <spgrad/spgrad.hpp>
#include <string>

#include "distributed/mesh.hpp"
#include "distributed/ranks.hpp"
#include "support/machine.hpp"
#include "support/text.hpp"

namespace spgrad::bench {
namespace {

constexpr std::string_view usage =
    R"(Usage: mpiexec -n RANKS spgrad-bench-mpi-solve [CASE [SIDE [ROUNDS]]]

Solves with the seven-point Laplacian of a cube of SIDE^3 points, in float64, and takes the gradients
of the matrix and of b. PETSc's time is for its set-up, a solve and a transposed solve, with the same
settings. Each round has new values, and both keep what depends only on the pattern.

  CASE        Method                                     Default SIDE
  amg         cg with BoomerAMG                          100
  jacobi      cg with Jacobi                             64
  incomplete  gmres with block ILU, and with convection  48
  cholesky    MUMPS                                      32
  lu          MUMPS, with convection                     32
  all         Each of those (the default)

Exit status: 0, or 1 if a result was wrong, or 2 if it could not run.
)";

constexpr double tolerance = 1e-10;  // spgrad's default

struct SolveCase {
  std::string name;
  std::int64_t side;
  SolveOptions options;
  bool is_symmetric;
  std::string petsc_options;
};

std::vector<SolveCase> solve_cases() {
  const std::string cg = "-ksp_type cg -ksp_norm_type unpreconditioned ";
  const std::string mumps = "-ksp_type preonly -pc_factor_mat_solver_type mumps ";
  std::vector<SolveCase> cases{
      {"jacobi", 64, {Method::cg}, true, cg + "-pc_type jacobi"},
      {"incomplete",
       48,
       {.method = Method::gmres, .preconditioner = Preconditioner::incomplete},
       false,
       "-ksp_type gmres -ksp_gmres_restart 50 -ksp_pc_side right -pc_type bjacobi"}};
  if (PetscDefined(HAVE_MUMPS)) {
    cases.push_back({"cholesky", 32, {Method::cholesky}, true, mumps + "-pc_type cholesky"});
    cases.push_back({"lu", 32, {Method::lu}, false, mumps + "-pc_type lu"});
  }
  if (PetscDefined(HAVE_HYPRE) && !PetscDefined(USE_COMPLEX)) {
    cases.push_back({"amg",
                     100,
                     {.method = Method::cg, .preconditioner = Preconditioner::amg},
                     true,
                     cg + "-pc_type hypre -pc_hypre_boomeramg_coarsen_type HMIS "
                          "-pc_hypre_boomeramg_interp_type ext+i -pc_hypre_boomeramg_P_max 4 "
                          "-pc_hypre_boomeramg_no_CF -pc_hypre_boomeramg_agg_nl 1 "
                          "-pc_hypre_boomeramg_relax_type_down l1-Gauss-Seidel "
                          "-pc_hypre_boomeramg_relax_type_up backward-l1-Gauss-Seidel "
                          "-pc_hypre_boomeramg_relax_type_coarse l1scaled-SOR/Jacobi "
                          "-pc_hypre_boomeramg_max_coarse_size 1"});
  }
  return cases;
}

// Upwind differences for a flow along the cube's diagonal.
CsrTensor with_convection(const CsrTensor& my_rows, std::int64_t first_row) {
  std::vector<double> values = my_rows.values().to_vector<double>();
  const auto offsets = my_rows.row_offsets();
  for (std::int64_t row = 0; row < my_rows.shape()[0]; ++row) {
    for (std::int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      const std::int64_t column = my_rows.col_indices()[entry];
      if (column <= first_row + row) values[entry] += column == first_row + row ? 1.5 : -0.5;
    }
  }
  return my_rows.with_values(tensor<double>(values));
}

// Its options have a prefix, so they don't reach spgrad's solver.
class PetscSolves {
 public:
  PetscSolves(const CsrTensor& my_rows, const Tensor& b, const Tensor& g, const SolveCase& given)
      : a_(to_petsc(my_rows)), is_symmetric_(given.is_symmetric), prefix_(given.name + "_") {
    if (is_symmetric_ && !PetscDefined(USE_COMPLEX)) {
      check(MatSetOption(a_, MAT_SPD, PETSC_TRUE));
      check(MatSetOption(a_, MAT_SPD_ETERNAL, PETSC_TRUE));
    }
    check(MatCreateVecs(a_, &x_, &b_));
    check(MatCreateVecs(a_, &y_, &g_));
    fill(b_, b);
    fill(g_, g);
    check(PetscOptionsPrefixPush(nullptr, prefix_.c_str()));
    const std::string options = fmt::format("{} -ksp_rtol {}", given.petsc_options, tolerance);
    check(PetscOptionsInsertString(nullptr, options.c_str()));
    check(PetscOptionsPrefixPop(nullptr));
    check(KSPCreate(MPI_COMM_WORLD, &ksp_));
    check(KSPSetOptionsPrefix(ksp_, prefix_.c_str()));
    check(KSPSetOperators(ksp_, a_, a_));
    check(KSPSetFromOptions(ksp_));
  }
  PetscSolves(const PetscSolves&) = delete;
  PetscSolves& operator=(const PetscSolves&) = delete;
  ~PetscSolves() {
    KSPDestroy(&ksp_);
    for (Vec* vector : {&x_, &y_, &b_, &g_}) VecDestroy(vector);
    MatDestroy(&a_);
  }

  void scale(double factor) { check(MatScale(a_, factor)); }

  // A symmetric matrix takes the plain solve twice, which is faster, and all that hypre can do.
  void run() {
    check(KSPSolve(ksp_, b_, x_));
    check(KSPGetIterationNumber(ksp_, &iterations));
    check(is_symmetric_ ? KSPSolve(ksp_, g_, y_) : KSPSolveTranspose(ksp_, g_, y_));
  }

  Tensor solution() const { return copied(x_); }
  Tensor adjoint_solution() const { return copied(y_); }

  PetscInt iterations = 0;

 private:
  static void fill(Vec vector, const Tensor& from) {
    PetscScalar* elements = nullptr;
    check(VecGetArray(vector, &elements));
    std::ranges::copy(from.data<double>(), elements);
    check(VecRestoreArray(vector, &elements));
  }

  static Tensor copied(Vec vector) {
    PetscInt count = 0;
    const PetscScalar* elements = nullptr;
    check(VecGetLocalSize(vector, &count));
    check(VecGetArrayRead(vector, &elements));
    std::vector<double> reals(count);
    for (PetscInt i = 0; i < count; ++i) reals[i] = PetscRealPart(elements[i]);
    check(VecRestoreArrayRead(vector, &elements));
    return tensor<double>(reals);
  }

  Mat a_;
  bool is_symmetric_;
  std::string prefix_;
  Vec x_ = nullptr, y_ = nullptr, b_ = nullptr, g_ = nullptr;
  KSP ksp_ = nullptr;
};

void require_near(const char* what, const Tensor& actual, const Tensor& expected) {
  const double size = largest_of_ranks(norm(expected).item<double>());
  const bool is_near = norm(actual - expected).item<double>() <= 1e-6 * size;
  if (largest_of_ranks(is_near ? 0 : 1) != 0) throw WrongResult(fmt::format("{} is wrong", what));
}

void time_solves(const SolveCase& given, std::int64_t side, int rounds) {
  const BoxedMesh mesh(side, world_size());
  CsrTensor my_rows = mesh.rows(world_rank(), world_rank() + 1);
  const mpi::Matrix pattern(MPI_COMM_WORLD, my_rows);
  if (!given.is_symmetric) my_rows = with_convection(my_rows, pattern.row_range().begin);
  const Shape shape{pattern.row_range().size()};
  const Tensor b = randn(shape, world_rank(), {DType::float64}).requires_grad_();
  const Tensor g = randn(shape, world_size() + world_rank(), {DType::float64});
  PetscSolves petsc(my_rows, b.detach(), g, given);

  SolveOptions options = given.options;
  options.report = std::make_shared<SolveReport>();
  Tensor values = my_rows.values();
  Tensor x = b;
  std::vector<Tensor> gradients;
  const auto change_values = [&] {
    gradients.clear();
    values = (values.detach() * 1.01).requires_grad_();
    petsc.scale(1.01);
  };
  const auto ours = [&] {
    x = mpi::solve(pattern.with_values(values), b, options);
    gradients = grad(x, {values, b}, g);
  };
  const std::vector<std::function<void()>> round{change_values, ours, [&] { petsc.run(); }};
  slowest_ranks_medians(round, 1);
  const auto seconds = slowest_ranks_medians(round, rounds);

  const NoGrad unrecorded;
  require_near("the solution", x, petsc.solution());
  require_near("the gradient of b", gradients[1], petsc.adjoint_solution());
  // As the gradient is −y xᵀ on the pattern, its rows have these sums.
  const auto row_sums = [&](const Tensor& entries, const Tensor& weights) {
    return mpi::matmul(pattern.with_values(entries), weights);
  };
  require_near("the gradient of the matrix", row_sums(gradients[0], ones_like(g)),
               -petsc.adjoint_solution() * row_sums(ones_like(values), petsc.solution()));
  if (world_rank() != 0) return;
  const std::int64_t iterations = std::max<std::int64_t>(options.report->forward.iterations, 1);
  fmt::print("{:<12}{:>9}{:>10}{:>10}{:>7.2f}x{:>7} /{:>4}\n", given.name, mesh.points(),
             duration(seconds[1]), duration(seconds[2]), seconds[1] / seconds[2], iterations,
             petsc.iterations);
}

void run(Arguments arguments) {
  const std::string name = arguments.empty() ? "all" : arguments[0];
  std::vector<SolveCase> cases = solve_cases();
  std::erase_if(cases, [&](const SolveCase& one) { return name != "all" && name != one.name; });
  if (cases.empty() || arguments.size() > 3) {
    throw std::runtime_error(
        "name a case that this PETSc has, and two numbers at most; see --help");
  }
  const auto rounds = static_cast<int>(number_in(arguments, 2, 5));
  if (world_rank() == 0) {
    fmt::print("{} on {}\n{:<12}{:>9}{:>10}{:>10}{:>8}{:>13}\n", counted(world_size(), "rank"),
               cpu_name(), "case", "rows", "spgrad", "PETSc", "ratio", "iterations");
  }
  for (const SolveCase& given : cases)
    time_solves(given, number_in(arguments, 1, given.side), rounds);
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_on_ranks("spgrad-bench-mpi-solve", usage, argc, argv, run);
}
