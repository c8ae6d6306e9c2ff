// Calling PETSc from C++: its errors as exceptions, and its objects as handles.
#pragma once

#include <petscsys.h>

#include <utility>

namespace spgrad::mpi::detail {

// While one lives, PETSc notes its errors for check_petsc instead of printing them. Every call of
// ours into PETSc runs under one.
class QuietPetsc {
 public:
  QuietPetsc() noexcept;
  QuietPetsc(const QuietPetsc&) = delete;
  QuietPetsc& operator=(const QuietPetsc&) = delete;
  ~QuietPetsc();

 private:
  bool has_pushed_;
};

// Unless the code is 0, a MemoryError or an Error with PETSc's own reason.
void check_petsc(PetscErrorCode code);

template <class Object>
bool has_type(Object object, const char* type) {
  PetscBool is_so = PETSC_FALSE;
  check_petsc(PetscObjectTypeCompare(reinterpret_cast<PetscObject>(object), type, &is_so));
  return is_so == PETSC_TRUE;
}

// Owns a PETSc object. Destroying one is collective: see Note [Kept objects].
template <class T, PetscErrorCode (*destroy)(T*)>
class PetscHandle {
 public:
  PetscHandle() = default;
  PetscHandle(const PetscHandle&) = delete;
  PetscHandle& operator=(const PetscHandle&) = delete;
  ~PetscHandle() { reset(); }

  operator T() const { return object_; }
  // For a call that creates one.
  T* out() {
    reset();
    return &object_;
  }
  void reset() {
    if (object_ == nullptr) return;
    const QuietPetsc quiet;
    T old = std::exchange(object_, nullptr);
    destroy(&old);
  }
  // Leaks it.
  void abandon() { object_ = nullptr; }

 private:
  T object_ = nullptr;
};

}  // namespace spgrad::mpi::detail
