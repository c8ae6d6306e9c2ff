// Programs that start and end MPI and PETSc in each of the ways that hosts do. The argument names
// one. It fails by exiting with 1.
#include <petscsys.h>

#include <csignal>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <spgrad/mpi.hpp>
#include <spgrad/spgrad.hpp>
#include <string>

using namespace spgrad;

namespace {

void require(bool condition, const char* claim) {
  if (condition) return;
  std::cerr << "it is not so that " << claim << '\n';
  std::_Exit(1);
}

void require_refusal(const std::function<void()>& call, const char* words) {
  try {
    call();
  } catch (const Error& error) {
    return require(std::string(error.what()).find(words) != std::string::npos, words);
  }
  require(false, words);
}

int size_of(MPI_Comm communicator) {
  int size = 0;
  MPI_Comm_size(communicator, &size);
  return size;
}

// Each rank has one row, which is 2 on the diagonal and 1 elsewhere.
mpi::Matrix full_matrix(MPI_Comm communicator) {
  const std::int64_t n = size_of(communicator);
  const mpi::Range mine = mpi::even_share(communicator, n);
  return {communicator, to_csr((1 + eye(n, {DType::float64})).slice(0, mine.begin, mine.end))};
}

// Returns a result whose graph is still pending.
Tensor use(const mpi::Matrix& a) {
  Tensor y = mpi::matmul(a, ones({1}, {DType::float64}).requires_grad_());
  require(y.item<double>() == a.shape()[0] + 1, "the product is right");
  return y;
}

void only_mpi() {
  require_refusal([] { mpi::all_reduce(MPI_COMM_WORLD, ones({})); }, "MPI has not started");
  MPI_Init(nullptr, nullptr);
  const auto handler_of = [](int number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    return action.sa_handler;
  };
  const auto before = handler_of(SIGFPE);
  const mpi::Matrix a = full_matrix(MPI_COMM_WORLD);
  const Tensor y = use(a);
  require(handler_of(SIGFPE) == before, "the signal handlers are the host's");
  MPI_Errhandler on_error = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(MPI_COMM_WORLD, &on_error);
  require(on_error == MPI_ERRORS_ARE_FATAL, "MPI's error handler is the host's");
  MPI_Finalize();

  require(PetscFinalizeCalled == PETSC_TRUE, "PETSc ends with MPI");
  require_refusal([&] { use(a); }, "has ended");
  require_refusal([&] { sum(y).backward(); }, "spent");
}

void petsc_first() {
  PetscInitializeNoArguments();
  const mpi::Matrix a = full_matrix(PETSC_COMM_WORLD);
  const Tensor y = use(a);
  require(PetscFinalize() == 0, "PETSc ends");
}

void petsc_later() {
  MPI_Init(nullptr, nullptr);
  const mpi::Matrix a = full_matrix(MPI_COMM_WORLD);
  PetscInitializeNoArguments();
  require(size_of(PETSC_COMM_WORLD) == size_of(MPI_COMM_WORLD), "PETSc's world is the whole one");
  const Tensor y = use(a);
  require(PetscFinalize() == 0, "PETSc ends");
  MPI_Finalize();
}

void petsc_twice() {
  MPI_Init(nullptr, nullptr);
  PetscInitializeNoArguments();
  const mpi::Matrix a = full_matrix(MPI_COMM_WORLD);
  use(a);
  PetscFinalize();
  require_refusal([&] { use(a); }, "PETSc has ended");
  use(full_matrix(MPI_COMM_WORLD));
  MPI_Finalize();
}

// Rank 0 never calls spgrad, and the others make and free communicators.
void some_ranks() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm others = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 1, 0, &others);
  for (int i = 0; i < 20 && others != MPI_COMM_NULL; ++i) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(others, &copy);
    use(full_matrix(copy));
    MPI_Comm_free(&copy);
  }
  MPI_Finalize();
}

// The last rank goes straight to the end, as after an error of its own.
void one_leaves() {
  MPI_Init(nullptr, nullptr);
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  const mpi::Matrix a = full_matrix(MPI_COMM_WORLD);
  const mpi::Matrix b = full_matrix(copy);
  const Tensor y = use(a);
  if (a.row_range().end < a.shape()[0]) {
    require_refusal([&] { use(b); }, "MPI_Finalize has been called");
    require_refusal([&] { sum(y).backward(); }, "LocalBackward");
    MPI_Comm_free(&copy);
  }
  MPI_Finalize();
}

// The same in PETSc's host, where the ranks must destroy their factors together.
void one_leaves_petsc() {
  PetscInitializeNoArguments();
  const mpi::Matrix a = full_matrix(PETSC_COMM_WORLD);
  const auto solve = [&] { mpi::solve(a, ones({1}, {DType::float64})); };
  solve();
  if (a.row_range().end < a.shape()[0]) require_refusal(solve, "PetscFinalize has been called");
  require(PetscFinalize() == 0, "PETSc ends");
}

// Each matrix outlives its communicator. A copied attribute counts all the duplicates.
void many_communicators() {
  MPI_Init(nullptr, nullptr);
  static int alive = 0;
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(
      [](MPI_Comm, int, void*, void*, void*, int* is_copied) {
        ++alive;
        *is_copied = 1;
        return MPI_SUCCESS;
      },
      [](MPI_Comm, int, void*, void*) {
        --alive;
        return MPI_SUCCESS;
      },
      &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_WORLD, key, nullptr);
  int after_first = 0;
  for (int i = 0; i < 10; ++i) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    const mpi::Matrix a = full_matrix(copy);
    MPI_Comm_free(&copy);
    use(a);
    if (i == 0) after_first = alive;
  }
  require(after_first > 0 && alive == after_first, "only the last one's duplicates are left");
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> hosts{{"only_mpi", only_mpi},
                                                {"petsc_first", petsc_first},
                                                {"petsc_later", petsc_later},
                                                {"petsc_twice", petsc_twice},
                                                {"some_ranks", some_ranks},
                                                {"one_leaves", one_leaves},
                                                {"one_leaves_petsc", one_leaves_petsc},
                                                {"many_communicators", many_communicators}};
  hosts.at(argc == 2 ? argv[1] : "")();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
