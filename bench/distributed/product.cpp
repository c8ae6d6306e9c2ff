// spgrad-bench-mpi: the distributed product's time, traffic and memory.
#include <fmt/format.h>

#include <spgrad/spgrad.hpp>
#include <string>

#include "distributed/mesh.hpp"
#include "distributed/ranks.hpp"
#include "support/machine.hpp"
#include "support/text.hpp"

namespace {

std::int64_t all_reduces = 0;
std::int64_t all_reduced_bytes = 0;

}  // namespace

// MPI's profiling interface. spgrad's agreements are the only calls of this.
// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" int MPI_Iallreduce(const void* sent, void* received, int count, MPI_Datatype type,
                              MPI_Op op, MPI_Comm communicator, MPI_Request* request) {
  int bytes = 0;
  MPI_Type_size(type, &bytes);
  ++all_reduces;
  all_reduced_bytes += std::int64_t{count} * bytes;
  return PMPI_Iallreduce(sent, received, count, type, op, communicator, request);
}

namespace spgrad::bench {
namespace {

constexpr std::string_view usage =
    R"(Usage: mpiexec -n RANKS spgrad-bench-mpi time|traffic [SIDE [WIDTH]]

Multiplies the seven-point Laplacian of a cube of SIDE^3 points (default: 100), in float64, by
WIDTH columns (default: 32). Each rank has a box of the cube, and one thread.

  time     Times it beside PETSc, and beside one rank that has the whole matrix
  traffic  Prints the most that a rank sends and holds, forward and with both gradients

Exit status: 0, or 1 if a result was wrong, or 2 if it could not run.
)";

constexpr int timed_rounds = 25;

// Whole numbers, so that every contender's result is exact.
Tensor operand(mpi::Range rows, std::int64_t width) {
  Tensor x = empty({rows.size(), width}, {DType::float64});
  x.write<double>([&](std::span<double> elements) {
    std::int64_t place = rows.begin * width;
    for (double& element : elements) element = static_cast<double>(place++ * 7919 % 101);
  });
  return x;
}

void require_equal(const char* who, const Tensor& actual, const Tensor& expected) {
  if (largest_of_ranks(norm(actual - expected).item<double>() == 0 ? 0 : 1) != 0) {
    throw WrongResult(fmt::format("{} gave a wrong product", who));
  }
}

// Both of PETSc's routes write into memory that they keep, with their symbolic work done.
class PetscProducts {
 public:
  PetscProducts(const CsrTensor& my_rows, const Tensor& x)
      : a_(to_petsc(my_rows)), shape_(x.shape()) {
    const auto rows = static_cast<PetscInt>(shape_[0]);
    const auto width = static_cast<PetscInt>(shape_[1]);
    check(MatCreateDense(MPI_COMM_WORLD, rows, PETSC_DECIDE, PETSC_DETERMINE, width, nullptr, &x_));
    PetscScalar* elements = nullptr;
    check(MatDenseGetArray(x_, &elements));
    std::ranges::copy(x.transpose().to_vector<double>(), elements);
    check(MatDenseRestoreArray(x_, &elements));
    check(MatAssemblyBegin(x_, MAT_FINAL_ASSEMBLY));
    check(MatAssemblyEnd(x_, MAT_FINAL_ASSEMBLY));
    check(MatMatMult(a_, x_, MAT_INITIAL_MATRIX, PETSC_DEFAULT, &y_));

    check(MatCreateMAIJ(a_, width, &interleaved_));
    check(MatCreateVecs(interleaved_, &x_by_rows_, &y_by_rows_));
    check(VecGetArray(x_by_rows_, &elements));
    std::ranges::copy(x.data<double>(), elements);
    check(VecRestoreArray(x_by_rows_, &elements));
  }
  PetscProducts(const PetscProducts&) = delete;
  PetscProducts& operator=(const PetscProducts&) = delete;
  ~PetscProducts() {
    for (Vec* vector : {&x_by_rows_, &y_by_rows_}) VecDestroy(vector);
    for (Mat* matrix : {&interleaved_, &y_, &x_, &a_}) MatDestroy(matrix);
  }

  void mat_mat_mult() { check(MatMatMult(a_, x_, MAT_REUSE_MATRIX, PETSC_DEFAULT, &y_)); }
  void maij() { check(MatMult(interleaved_, x_by_rows_, y_by_rows_)); }

  void require_results(const Tensor& expected) const {
    const PetscScalar* elements = nullptr;
    check(MatDenseGetArrayRead(y_, &elements));
    require_equal("MatMatMult", copied(elements, {shape_[1], shape_[0]}).transpose(), expected);
    check(MatDenseRestoreArrayRead(y_, &elements));
    check(VecGetArrayRead(y_by_rows_, &elements));
    require_equal("MAIJ", copied(elements, shape_), expected);
    check(VecRestoreArrayRead(y_by_rows_, &elements));
  }

 private:
  static Tensor copied(const PetscScalar* elements, const Shape& shape) {
    std::vector<double> reals(shape[0] * shape[1]);
    for (double& real : reals) real = PetscRealPart(*elements++);
    return tensor<double>(reals, shape);
  }

  Mat a_ = nullptr, x_ = nullptr, y_ = nullptr, interleaved_ = nullptr;
  Vec x_by_rows_ = nullptr, y_by_rows_ = nullptr;
  Shape shape_;
};

void time_products(const BoxedMesh& mesh, std::int64_t width) {
  const CsrTensor my_rows = mesh.rows(world_rank(), world_rank() + 1);
  const mpi::Matrix a(MPI_COMM_WORLD, my_rows);
  const mpi::Range mine = a.row_range();
  const Tensor x = operand(mine, width);
  const CsrTensor whole = mesh.rows(0, world_size());
  const Tensor whole_x = operand({0, mesh.points()}, width);
  PetscProducts petsc(my_rows, x);

  // The first of each pair of ours takes back the memory that the contender before has pushed out.
  const auto distributed = [&] { mpi::matmul(a, x); };
  const auto alone = [&] {
    if (world_rank() == 0) matmul(whole, whole_x);
  };
  const auto seconds = slowest_ranks_medians({distributed, distributed, alone, alone,
                                              [&] { petsc.mat_mat_mult(); }, [&] { petsc.maij(); }},
                                             timed_rounds);

  const Tensor expected = matmul(my_rows, whole_x);
  require_equal("spgrad", mpi::matmul(a, x), expected);
  petsc.require_results(expected);
  if (world_rank() != 0) return;
  fmt::print("{} rows, width {}, {} on {}\n", mesh.points(), width, counted(world_size(), "rank"),
             cpu_name());
  const auto print = [&](const char* who, double time) {
    fmt::print("{:<24}{:>10}{:>8.2f}x\n", who, duration(time), time / seconds[1]);
  };
  print("mpi::matmul", seconds[1]);
  print("matmul on one rank", seconds[3]);
  print("PETSc's MatMatMult", seconds[4]);
  print("PETSc's MatMult, MAIJ", seconds[5]);
}

// PETSc counts the bytes that it hands to MPI.
void report_traffic(const char* what, double idle_megabytes, const std::function<void()>& work) {
  work();
  forget_peak();
  const double sent_before = petsc_isend_len;
  all_reduces = all_reduced_bytes = 0;
  work();
  const double sent = largest_of_ranks(petsc_isend_len - sent_before);
  const double held = largest_of_ranks(peak_megabytes() - idle_megabytes);
  if (world_rank() != 0) return;
  fmt::print("{:<16}{:>10.0f} bytes of rows, {} all-reduces of {} bytes in all, {:.0f} MB\n", what,
             sent, all_reduces, all_reduced_bytes, held);
}

void measure_traffic(const BoxedMesh& mesh, std::int64_t width) {
  forget_peak();
  const double idle_megabytes = peak_megabytes();
  const mpi::Matrix a(MPI_COMM_WORLD, mesh.rows(world_rank(), world_rank() + 1));
  Tensor x = operand(a.row_range(), width);
  if (world_rank() == 0) {
    fmt::print("{} rows, width {}, {}\n", mesh.points(), width, counted(world_size(), "rank"));
  }
  report_traffic("forward", idle_megabytes, [&] { mpi::matmul(a, x); });

  const std::vector inputs{a.values().requires_grad_(), x.requires_grad_()};
  const auto gradients = [&] { return grad(mpi::matmul(a, x), inputs, x.detach()); };
  report_traffic("with gradients", idle_megabytes, gradients);
  require_equal("the adjoint", gradients()[1], mpi::matmul(a, x));  // as the matrix is symmetric
}

void run(Arguments arguments) {
  const std::string mode = arguments.empty() ? "" : arguments[0];
  if ((mode != "time" && mode != "traffic") || arguments.size() > 3) {
    throw std::runtime_error("name time or traffic, and two numbers at most; see --help");
  }
  const BoxedMesh mesh(number_in(arguments, 1, 100), world_size());
  (mode == "time" ? time_products : measure_traffic)(mesh, number_in(arguments, 2, 32));
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_on_ranks("spgrad-bench-mpi", usage, argc, argv, run);
}
