#include "distributed/lifetime.hpp"

#include <petscsys.h>

#include <array>
#include <chrono>
#include <set>
#include <thread>
#include <vector>

#include "distributed/petsc.hpp"

namespace spgrad::mpi::detail {
namespace {

struct Process {
  std::vector<std::shared_ptr<Communicator>> communicators;  // oldest first, as ranks end them
  int key = MPI_KEYVAL_INVALID;                              // ours, as an attribute of the user's
  std::set<const Communicator*> outliving;                   // those whose user has freed theirs
  bool watches_petsc = false;
  MPI_Comm petsc_world = MPI_COMM_NULL;  // if we started PETSc
};

// Never destroyed, as a program may end MPI from a static's destructor.
Process& process() {
  static auto* state = new Process;
  return *state;
}

std::shared_ptr<Communicator>* entry_of(const void* communicator) {
  for (auto& entry : process().communicators) {
    if (entry.get() == communicator) return &entry;
  }
  return nullptr;
}

// Collective.
void end_unless_needed(const std::shared_ptr<Communicator>& communicator) {
  spgrad::detail::forget_dropped_ops(*communicator);
  if (communicator->agree("its end", communicator.use_count() > 1 ? 1 : 0) != 0) return;
  communicator->end();
  process().outliving.erase(communicator.get());
}

bool have_same_ranks(const Communicator& a, const Communicator& b) {
  int likeness = MPI_UNEQUAL;
  check_mpi(MPI_Comm_compare(a.handle(), b.handle(), &likeness));
  return likeness != MPI_UNEQUAL;
}

// A matrix often outlives its communicator by a line or two. So this also ends those of the same
// ranks that were freed before, or a loop would pile them up.
int on_users_free(MPI_Comm /*users*/, int /*key*/, void* ours, void* /*state*/) {
  const std::shared_ptr<Communicator>* entry = entry_of(ours);
  if (entry == nullptr) return MPI_SUCCESS;  // MPI is ending
  Process& state = process();
  Communicator& communicator = **entry;
  try {
    spgrad::detail::run_collective("MPI_Comm_free", communicator, [&] {
      communicator.agree("its start", 0);
      for (const auto& older : state.communicators) {
        if (state.outliving.contains(older.get()) && have_same_ranks(*older, communicator)) {
          end_unless_needed(older);
        }
      }
      state.outliving.insert(&communicator);
      end_unless_needed(*entry);
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): ours then ends with MPI
  }
  std::erase_if(state.communicators,
                [](const auto& known) { return known->handle() == MPI_COMM_NULL; });
  return MPI_SUCCESS;
}

// In all communicators at once, as another rank may be waiting in any of them. It sleeps, as one
// rank may have much left to do.
void leave(std::vector<std::shared_ptr<Communicator>> communicators, Leaving leaving) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    std::erase_if(communicators, [&](const auto& known) { return known->try_to_leave(leaving); });
    if (communicators.empty()) return;
  }
}

PetscErrorCode on_petsc_end() {
  auto with_objects = process().communicators;
  std::erase_if(with_objects, [](const auto& known) { return !known->has_kept_objects(); });
  leave(with_objects, Leaving::petsc);
  for (const auto& communicator : with_objects) communicator->destroy_kept_objects();
  process().watches_petsc = false;
  return 0;
}

// MPI deletes the attributes of MPI_COMM_SELF first, while all of it still works.
int on_mpi_end(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*state*/) {
  Process& state = process();
  leave(state.communicators, Leaving::mpi);
  for (const auto& communicator : std::exchange(state.communicators, {})) communicator->end();
  if (state.petsc_world == MPI_COMM_NULL) return MPI_SUCCESS;
  if (PetscInitializeCalled == PETSC_TRUE) {
    PETSC_COMM_WORLD = state.petsc_world;
    PetscFinalize();
  }
  MPI_Comm_free(&state.petsc_world);
  return MPI_SUCCESS;
}

void watch_mpi() {
  int end_key = MPI_KEYVAL_INVALID;
  check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_mpi_end, &end_key, nullptr));
  check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, end_key, nullptr));
  check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_users_free, &process().key, nullptr));
}

// On a world of this process alone: the other ranks of MPI_COMM_WORLD may never call us, and PETSc
// changes its world's error handler.
void start_petsc() {
  Process& state = process();
  if (state.petsc_world == MPI_COMM_NULL)
    check_mpi(MPI_Comm_dup(MPI_COMM_SELF, &state.petsc_world));
  const MPI_Comm hosts_world = std::exchange(PETSC_COMM_WORLD, state.petsc_world);
  // PETSc keeps these pointers.
  static std::array<char, 7> program{"spgrad"};
  static std::array<char, 19> option{"-no_signal_handler"};
  static std::array<char*, 3> arguments{program.data(), option.data(), nullptr};
  const QuietPetsc quiet;
  const PetscErrorCode code = PetscInitializeNoPointers(2, arguments.data(), nullptr, nullptr);
  // A host that goes on to use PETSc must find the world that it expects.
  PETSC_COMM_WORLD = hosts_world != MPI_COMM_NULL ? hosts_world : MPI_COMM_WORLD;
  check_petsc(code);
}

}  // namespace

void check_usable(const char* op, MPI_Comm users) {
  const auto refuse_with = [op](const char* reason) {
    throw Error(op + std::string(": ") + reason);
  };
  int is_so = 0;
  MPI_Initialized(&is_so);
  if (is_so == 0) refuse_with("MPI has not started; call MPI_Init or PetscInitialize first");
  MPI_Finalized(&is_so);
  if (is_so != 0) refuse_with("MPI has ended; call MPI_Finalize last");
  if (users == MPI_COMM_NULL) {
    refuse_with("the communicator is MPI_COMM_NULL; call this only on the ranks that belong to it");
  }
  MPI_Comm_test_inter(users, &is_so);
  if (is_so != 0) refuse_with("this is an intercommunicator; merge it with MPI_Intercomm_merge");
}

std::shared_ptr<Communicator> communicator_for(const char* op, MPI_Comm users) {
  check_usable(op, users);
  Process& state = process();
  if (state.key == MPI_KEYVAL_INVALID) watch_mpi();
  void* known = nullptr;
  int is_known = 0;
  check_mpi(MPI_Comm_get_attr(users, state.key, static_cast<void*>(&known), &is_known));
  if (const auto* entry = is_known != 0 ? entry_of(known) : nullptr) return *entry;

  auto ours = std::make_shared<Communicator>(users);
  state.communicators.push_back(ours);
  check_mpi(MPI_Comm_set_attr(users, state.key, ours.get()));
  return ours;
}

void require_petsc() {
  if (PetscInitializeCalled == PETSC_FALSE) start_petsc();
  if (process().watches_petsc) return;
  check_petsc(PetscRegisterFinalize(on_petsc_end));
  process().watches_petsc = true;
}

}  // namespace spgrad::mpi::detail
