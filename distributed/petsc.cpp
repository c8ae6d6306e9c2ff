#include "distributed/petsc.hpp"

#include <array>
#include <string>
#include <string_view>

#include "distributed/refuse.hpp"

namespace spgrad::mpi::detail {
namespace {

// PETSc is for one thread at a time, so this needn't be each thread's own.
std::array<char, 400> petscs_reason{};

PetscErrorCode note_reason(MPI_Comm /*communicator*/, int /*line*/, const char* /*function*/,
                           const char* /*file*/, PetscErrorCode code, PetscErrorType type,
                           const char* reason, void* /*context*/) {
  if (type == PETSC_ERROR_INITIAL && reason != nullptr) {
    petscs_reason = {};
    std::string_view(reason).copy(petscs_reason.data(), petscs_reason.size() - 1);
  }
  return code;
}

}  // namespace

QuietPetsc::QuietPetsc() noexcept : has_pushed_(PetscPushErrorHandler(note_reason, nullptr) == 0) {}

QuietPetsc::~QuietPetsc() {
  if (has_pushed_) PetscPopErrorHandler();
}

void check_petsc(PetscErrorCode code) {
  if (code == 0) return;
  const std::string reason = std::exchange(petscs_reason, {}).data();
  if (code == PETSC_ERR_MEM) {
    refuse<MemoryError>("PETSc ran out of memory; spread the matrix over more machines");
  }
  refuse<Error>("PETSc failed with code {} ({}); check the options in PETSC_OPTIONS",
                static_cast<int>(code), reason);
}

}  // namespace spgrad::mpi::detail
