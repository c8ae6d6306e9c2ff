// The user's preconditioner and monitor, as PETSc calls them in one solve. Each call ends in an
// agreement, so the functions may be collective themselves, and all ranks learn of an exception at
// the same step. It is then held until PETSc has returned.
#pragma once

#include <exception>
#include <functional>
#include <spgrad/solvers.hpp>

#include "distributed/solve/petsc_vectors.hpp"

namespace spgrad::mpi::detail {

inline constexpr const char* solve_name = "mpi::solve";

class UsersFunctions {
 public:
  struct Setting {
    Options operands;
    bool adjoint;
    bool is_monitored;  // on any rank
  };

  UsersFunctions(Communicator& communicator, const SolveOptions& options, Setting setting)
      : communicator_(communicator), options_(options), setting_(setting) {}

  // With `conjugates`, both vectors stand for their conjugates. After a failure it gives zeros.
  void precondition(Vec out, Vec r, bool conjugates) noexcept;
  // False if the monitor of any rank says so.
  bool lets_go_on(const SolveStats& stats) noexcept;

  bool has_failed() const { return error_ != nullptr; }
  // Collective.
  void throw_any_failure();

 private:
  Tensor preconditioned(Vec r, bool conjugates) const;
  void guard(const std::function<void()>& body) noexcept;

  Communicator& communicator_;
  const SolveOptions& options_;
  Setting setting_;
  std::exception_ptr error_;
};

}  // namespace spgrad::mpi::detail
