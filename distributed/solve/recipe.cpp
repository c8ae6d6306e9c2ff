#include "distributed/solve/recipe.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string_view>

#include "distributed/solve/petsc_vectors.hpp"
#include "distributed/solve/solve_checks.hpp"

namespace spgrad::mpi::detail {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

const char* name_of(Method method) {
  constexpr std::array names{"automatic", "cholesky", "lu",  "cg",
                             "bicgstab",  "gmres",    "ldl", "minres"};
  return names.at(static_cast<std::size_t>(method));
}

const char* name_of_preconditioner(const SolveOptions& options) {
  if (is_direct(options.method)) return "none";
  const auto* kind = std::get_if<Preconditioner>(&options.preconditioner);
  constexpr std::array names{"jacobi", "incomplete", "none", "amg"};
  return kind != nullptr ? names.at(static_cast<std::size_t>(*kind)) : "custom";
}

// PETSc's symmetric factors don't conjugate.
bool is_symmetric(const Traits& traits) { return traits.is_hermitian && !petsc_is_complex; }

// BoomerAMG is the faster on diffusion, but it has no use for modes.
std::string petscs_preconditioner(const SolveOptions& options, bool has_modes) {
  if (is_direct(options.method)) return "lu";
  std::string name = name_of_preconditioner(options);
  if (name == "custom") return "shell";
  if (name == "incomplete") return "bjacobi";
  if (name != "amg") return name;
  return PetscDefined(HAVE_HYPRE) && !petsc_is_complex && !has_modes ? "hypre" : "gamg";
}

std::string factorisation_package(int ranks) {
  if (auto chosen = text_option("pc_factor_mat_solver_type")) return *chosen;
  if (PetscDefined(HAVE_MUMPS)) return "mumps";
  if (PetscDefined(HAVE_SUPERLU_DIST)) return "superlu_dist";
  if (ranks == 1) return "petsc";
  refuse<SolveError>(
      "this PETSc has neither MUMPS nor SuperLU_DIST, so it can't factorise over several ranks; "
      "choose an iterative method, or build PETSc with one of them");
}

// The true residual is taken with PETSc's matrix, so it would vouch for another system's solution.
void refuse_changes_to_the_matrix(const std::vector<std::string>& options) {
  for (const std::string& word : options) {
    const bool is_switch = word.starts_with('-') && (word.ends_with("ksp_diagonal_scale") ||
                                                     word.ends_with("pc_factor_in_place"));
    if (is_switch ? is_option_on(word.substr(1)) : word == "eisenstat") {
      refuse<SolveError>(
          "with {} in its options, PETSc would change the matrix by which answers are checked; "
          "remove it, or give it a prefix if it is for a solver of your own",
          word);
    }
  }
}

template <class T>
std::string text_or_unset(const std::optional<T>& value) {
  return value ? fmt::format("{}", *value) : "unset";
}

}  // namespace

std::int64_t width_of(const std::optional<Tensor>& basis) {
  if (!basis) return 0;
  return basis->shape().size() == 1 ? 1 : basis->shape()[1];
}

std::optional<Tensor> multigrid_modes(const SolveOptions& options) {
  const bool has_own = options.near_null_space && !is_direct(options.method);
  return has_own ? options.near_null_space : options.null_space;
}

Recipe::Recipe(const SolveOptions& options, const Partition& a, DType of_operands)
    : dtype(of_operands),
      tolerance(options.tolerance),
      restart_(std::clamp<std::int64_t>(a.size[0], 1, options.restart)) {
  const Method method = options.method;
  const auto chosen_pc = text_option("pc_type");
  const std::int64_t modes = width_of(multigrid_modes(options));
  has_modes_ = modes > 0;
  pc_ = chosen_pc.value_or(petscs_preconditioner(options, has_modes_));
  is_custom_ = std::string_view(name_of_preconditioner(options)) == "custom";
  if (is_factorising()) package_ = factorisation_package(a.communicator->size());
  wants_lu_ = method == Method::lu;
  wants_cholesky_ = !chosen_pc && method == Method::cholesky;
  wants_symmetric_ = wants_cholesky_ || (!chosen_pc && method == Method::ldl);

  method_name_ = detail::is_direct(method) && !is_factorising() ? "gmres" : name_of(method);
  ksp_ = method == Method::bicgstab ? "bcgs" : method_name_;
  if (detail::is_direct(method) && is_factorising()) ksp_ = "preonly";
  if (const auto chosen = text_option("ksp_type")) method_name_ = ksp_ = *chosen;

  if (const auto chosen = number_option("ksp_rtol")) tolerance = chosen;
  std::optional<std::int64_t> limit = options.max_iterations;
  if (const auto chosen = number_option("ksp_max_it")) limit = std::llround(*chosen);
  check_limits(tolerance, limit);
  max_iterations = limit.value_or(std::max<std::int64_t>(10 * a.size[0], 1000));
  may_give_up_ = !limit && !is_among(ksp_, {"cg", "minres"});

  const std::vector<std::string> overrides = solver_options();
  refuse_changes_to_the_matrix(overrides);
  facts_ = {{ErrorKind::dtype, "the dtype", text(dtype)},
            {ErrorKind::solve, "the method", name_of(method)},
            {ErrorKind::solve, "the preconditioner", name_of_preconditioner(options)},
            {ErrorKind::solve, "restart", std::to_string(options.restart)},
            {ErrorKind::shape, "null_space's width", std::to_string(width_of(options.null_space))},
            {ErrorKind::shape, "near_null_space's width", std::to_string(modes)},
            {ErrorKind::solve, "the list of PETSc's options",
             fmt::format("\"{}\"", fmt::join(overrides, " "))}};
  facts_in_key_ = facts_.size();
  facts_.push_back({ErrorKind::solve, "the tolerance", text_or_unset(tolerance)});
  facts_.push_back({ErrorKind::solve, "max_iterations", text_or_unset(limit)});
}

std::string Recipe::key() const {
  std::string key;
  for (std::size_t i = 0; i < facts_in_key_; ++i) key.append(facts_[i].value).append("\n");
  return key;
}

OptionList Recipe::defaults(const Traits& traits, int workspace) const {
  OptionList options{
      {"ksp_type", ksp_}, {"pc_type", pc_}, {"ksp_atol", "0"}, {"ksp_divtol", "1e30"}};
  if (ksp_ == "gmres") options["ksp_gmres_restart"] = std::to_string(restart_);
  // A newer PETSc would otherwise give up on a solution that is merely large.
  if (ksp_ == "minres") options["ksp_minres_radius"] = "1e300";
  // So that the recurrence follows the residual by which it will be judged.
  if (is_among(ksp_, {"cg", "gmres", "bcgs"}) && !text_option("ksp_pc_side")) {
    options["ksp_norm_type"] = "unpreconditioned";
  }

  if (pc_ == "jacobi" && needs_hermitian()) options["pc_jacobi_abs"] = "true";
  if (pc_ == "bjacobi") {
    options["sub_pc_type"] = is_symmetric(traits) && needs_hermitian() ? "icc" : "ilu";
  }
  if (is_factorising()) options["pc_factor_mat_solver_type"] = package_;
  if (uses("mumps")) {
    if (is_symmetric(traits) && !wants_lu_) options["pc_type"] = "cholesky";
    options["mat_mumps_icntl_1"] = "0";  // the stream for its errors
    options["mat_mumps_icntl_14"] = std::to_string(workspace);
  }
  // It chooses no pivots as it goes, and refinement makes up for those that it replaces.
  if (uses("superlu_dist") && traits.has_zero_diagonal) {
    options["mat_superlu_dist_replacetinypivot"] = "true";
  }
  if (is_multigrid()) add_multigrid_defaults(options, traits.is_hermitian);
  return options;
}

// Making every pivot positive ruins the factors if some should be negative. But a shift that only
// avoids zeros is too small to stand in for one on the diagonal.
bool Recipe::wants_positive_pivots(const Traits& traits) const {
  return needs_hermitian() || traits.has_zero_diagonal || !traits.has_negative_diagonal;
}

void Recipe::add_multigrid_defaults(OptionList& options, bool is_hermitian) const {
  if (pc_ == "gamg") {
    options["pc_use_amat"] = "false";
    options["pc_gamg_reuse_interpolation"] = "false";  // it may not suit the new values
    options["pc_gamg_threshold"] = "0";
    if (is_hermitian && needs_definite()) return;
    // Chebyshev's smoother needs a positive spectrum.
    options["mg_levels_ksp_type"] = "richardson";
    options["mg_levels_pc_type"] = "sor";
    // An aggregate with fewer unknowns than modes leaves coarse equations 0 = 0, which SOR divides.
    if (has_modes_) options["mg_levels_pc_sor_diagonal_shift"] = "1e-300";
    if (is_hermitian) return;
    options["pc_gamg_agg_nsmooths"] = "0";
    options["pc_gamg_symmetrize_graph"] = "true";
    return;
  }
  // These are hypre's own defaults. PETSc's are older, and fill in badly in three dimensions.
  const std::string prefix = "pc_hypre_boomeramg_";
  options[prefix + "coarsen_type"] = "HMIS";
  options[prefix + "interp_type"] = "ext+i";
  options[prefix + "P_max"] = "4";
  options[prefix + "no_CF"] = "true";
  // It nearly halves the time of diffusion in three dimensions, but gains nothing with a flow.
  if (is_hermitian) options[prefix + "agg_nl"] = "1";
  if (text_option(prefix + "relax_type_all")) return;
  options[prefix + "relax_type_down"] = "l1-Gauss-Seidel";
  options[prefix + "relax_type_up"] = "backward-l1-Gauss-Seidel";
  // Elimination on a singular coarsest level would fail on some ranks only, in mid-iteration, and
  // leave the others waiting. Relaxing a single unknown is as exact.
  options[prefix + "relax_type_coarse"] = "l1scaled-SOR/Jacobi";
  options[prefix + "max_coarse_size"] = "1";
}

bool Recipe::divides_by_diagonal() const {
  const bool has_blocks = is_among(pc_, {"bjacobi", "asm", "gasm"});
  return is_multigrid() || (has_blocks ? text_option("sub_pc_type") : pc_) == "sor";
}

// A residual may stay level until the iteration has crossed the matrix's graph.
std::optional<std::int64_t> Recipe::patience(double diameter) const {
  if (!may_give_up_) return {};
  return std::max<std::int64_t>({1000, 4 * restart_, std::llround(4 * diameter)});
}

bool Recipe::can_transpose() const {
  if (!is_among(ksp_, {"preonly", "gmres", "bcgs"})) return false;
  if (pc_ == "lu") return is_among(package_, {"mumps", "petsc"});
  if (pc_ == "bjacobi") return text_option("sub_pc_type").value_or("ilu") == "ilu";
  return is_among(pc_, {"none", "jacobi", "shell"});
}

}  // namespace spgrad::mpi::detail
