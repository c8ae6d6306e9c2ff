// What SolveOptions come to in PETSc's terms, once its own options have overridden them.
#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/solvers.hpp>
#include <string>
#include <string_view>

#include "distributed/partition.hpp"
#include "distributed/solve/option_database.hpp"

namespace spgrad::mpi::detail {

// The number of vectors in a basis, which may have no rows on this rank.
std::int64_t width_of(const std::optional<Tensor>& basis);
// The vectors that multigrid is given, if any.
std::optional<Tensor> multigrid_modes(const SolveOptions& options);

// What the settings depend on in a matrix. It is the same on every rank.
struct Traits {
  bool is_hermitian = false;
  bool has_zero_diagonal = false, has_negative_diagonal = false;  // in some row
};

class Recipe {
 public:
  // It involves no other rank.
  Recipe(const SolveOptions& options, const Partition& a, DType of_operands);

  // Solves with equal keys can share a set-up.
  std::string key() const;
  // These decide the key and the limits.
  const Facts& facts() const { return facts_; }

  // The options to give PETSc. `workspace` is the percentage that MUMPS adds to its estimate.
  OptionList defaults(const Traits& traits, int workspace) const;

  bool is_direct() const { return ksp_ == "preonly" && is_factorising(); }
  bool is_factorising() const { return pc_ == "lu" || pc_ == "cholesky"; }
  bool is_multigrid() const { return pc_ == "gamg" || pc_ == "hypre"; }
  bool divides_by_diagonal() const;
  bool takes_near_null_space() const { return pc_ == "gamg" && has_modes_; }
  bool uses(std::string_view package) const { return is_factorising() && package_ == package; }
  bool calls_users_preconditioner() const { return is_custom_ && pc_ == "shell"; }
  bool needs_hermitian() const { return ksp_ == "cg" || ksp_ == "minres" || wants_symmetric_; }
  bool needs_definite() const { return ksp_ == "cg" || wants_cholesky_; }
  bool wants_positive_pivots(const Traits& traits) const;
  // Whether KSPSolveTranspose is known to be right. Others, such as hypre's, fail or do nothing.
  bool can_transpose() const;
  // After how many iterations progress is first judged, for a method that can stagnate.
  std::optional<std::int64_t> patience(double diameter) const;
  // For messages.
  const std::string& method_name() const { return method_name_; }

  DType dtype;
  std::optional<double> tolerance;
  std::int64_t max_iterations;

 private:
  void add_multigrid_defaults(OptionList& options, bool is_hermitian) const;

  Facts facts_;
  std::size_t facts_in_key_ = 0;
  std::string ksp_, pc_, package_, method_name_;
  std::int64_t restart_;
  bool is_custom_ = false, has_modes_ = false, may_give_up_ = false;
  bool wants_lu_ = false, wants_symmetric_ = false, wants_cholesky_ = false;
};

}  // namespace spgrad::mpi::detail
