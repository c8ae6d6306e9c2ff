// The public solvers: their checks, and which solver each method takes.
#include <algorithm>

#include "solvers/direct/direct.hpp"
#include "solvers/iterative/iterative_solver.hpp"
#include "solvers/shared_systems.hpp"
#include "solvers/solve_options.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad {
namespace detail {

struct FactorizationImpl {
  SparseParts matrix;
  std::uint64_t version;
  std::shared_ptr<const System> system;
  Method method;  // as the user is told
  SolveOptions options;
  std::uint64_t null_space_version;

  // The system has its own copy of the values, so a write that can't be seen does no harm.
  void check_current() const {
    check_version(matrix.values, version, "the matrix");
    if (options.null_space && options.null_space->requires_grad())
      check_version(*options.null_space, null_space_version, "null_space");
  }

  static void check_version(const Tensor& tensor, std::uint64_t then, const char* role) {
    const std::uint64_t now = impl_of(tensor).storage->current_version();
    if (now == then) return;
    fail<AutogradError>(
        "{} was changed in place after it was factorised (version {}, now {}); factorize it again",
        role, then, now);
  }

  void check_cholesky() const {
    check_current();
    if (has_null_space(options)) {
      fail<SolveError>(
          "these are the factors of a singular matrix, which can only solve; factorize a positive "
          "definite one, without null_space");
    }
    if (method == Method::cholesky) return;
    fail<SolveError>(
        "these factors aren't Cholesky's; factorize a positive definite matrix by that");
  }
};

namespace {

// With a null space, a direct method has an iteration around it.
bool only_factorises(const SolveOptions& options) {
  return is_direct(options.method) && !has_null_space(options);
}

std::shared_ptr<const System> prepare(const Snapshot& matrices, const SolveOptions& options,
                                      const System* earlier = nullptr) {
  const bool direct = only_factorises(options);
  const auto null_space = NullSpace::of(options);
  const auto solver_for = [&](const SquareMatrix& matrix,
                              std::int64_t item) -> std::unique_ptr<const Solver> {
    if (direct) return std::make_unique<DirectSolver>(matrix, options.method, options.tolerance);
    const Solver* last = nullptr;
    if (earlier != nullptr && !earlier->solvers().empty())
      last = earlier->solvers()[item % earlier->solvers().size()].get();
    const bool is_alike = last != nullptr && last->matrix().dtype() == matrix.dtype() &&
                          last->matrix().values.device() == matrix.values.device();
    return iterative_solver(matrix, options, null_space, is_alike ? last : nullptr);
  };
  return std::make_shared<System>(matrices, solver_for, System::Settings{.is_parallel = direct});
}

std::shared_ptr<const FactorizationImpl> keep_factors(const SparseParts& a,
                                                      const Snapshot& matrices,
                                                      SolveOptions options,
                                                      const System* earlier = nullptr) {
  auto system = prepare(matrices, options, earlier);
  Method method = options.method;
  if (method == Method::automatic) {
    const auto is_cholesky = [](const auto& solver) { return solver->is_cholesky(); };
    method = std::ranges::all_of(system->solvers(), is_cholesky) ? Method::cholesky : Method::lu;
  }
  const auto version = [](const Tensor& x) { return impl_of(x).storage->watch(); };
  const std::uint64_t null_space_version = options.null_space ? version(*options.null_space) : 0;
  return std::make_shared<FactorizationImpl>(FactorizationImpl{
      a, version(a.values), std::move(system), method, std::move(options), null_space_version});
}

bool have_same_positions(const Pattern& a, const Pattern& b) {
  return &a == &b || (std::ranges::equal(a.row_offsets(), b.row_offsets()) &&
                      std::ranges::equal(a.col_indices(), b.col_indices()));
}

}  // namespace

Tensor solve(const SparseParts& a, const Tensor& b, const SolveOptions& options) {
  const OpScope scope("solve");
  const Shape shape = check_system(a, b);
  check_options(options, a.pattern->rows(), b);
  return solve_checked(a, b, options, check_steering(options, b, shape));
}

Tensor solve_checked(const SparseParts& a, const Tensor& b, const SolveOptions& options,
                     const Steering& steering) {
  const Snapshot matrices(a);
  const auto make = [&] { return prepare(matrices, options); };
  const auto system = only_factorises(options) ? shared_system(matrices, options, make) : make();
  return with_null_space_gradient(
      options, b, [&](const Tensor& side) { return system->solve(a.values, side, {}, steering); });
}

Tensor logdet(const SparseParts& a) {
  const OpScope scope("logdet");
  check_system(a);
  return logdet(*prepare(Snapshot(a), {.method = Method::cholesky}), a.values);
}

Factorization factorize(const SparseParts& a, const SolveOptions& options) {
  const OpScope scope("factorize");
  check_system(a);
  check_options(options, a.pattern->rows(), a.values);
  return Factorization(keep_factors(a, Snapshot(a), options));
}

}  // namespace detail

using namespace detail;

Tensor Factorization::solve(const Tensor& b) const { return solve(b, impl_->options.report); }

Tensor Factorization::solve(const Tensor& b, const std::shared_ptr<SolveReport>& report) const {
  const OpScope scope("solve");
  Steering steering = check_steering(impl_->options, b, check_system(impl_->matrix, b));
  steering.report = report;
  impl_->check_current();
  return with_null_space_gradient(impl_->options, b, [&](const Tensor& side) {
    return impl_->system->solve(impl_->matrix.values, side, {}, steering);
  });
}

Tensor Factorization::logdet() const {
  const OpScope scope("logdet");
  impl_->check_cholesky();
  return detail::logdet(*impl_->system, impl_->matrix.values);
}

Tensor Factorization::inverse_diagonal() const {
  const OpScope scope("inverse_diagonal");
  impl_->check_cholesky();
  return detail::inverse_diagonal(*impl_->system, impl_->matrix.values);
}

Tensor Factorization::sample(const Tensor& z) const {
  const OpScope scope("sample");
  check_system(impl_->matrix, z);
  impl_->check_cholesky();
  for (const auto& solver : impl_->system->solvers()) {
    static_cast<const DirectSolver&>(*solver).check_not_singular();
  }
  return impl_->system->solve(impl_->matrix.values.detach(), z, {.is_half = true});
}

Factorization Factorization::refactorize_parts(const SparseParts& a) const {
  const OpScope scope("refactorize");
  check_system(a);
  const Snapshot& last = impl_->system->matrices();
  const Pattern& known = last.has_data() ? *last.canonical : last.pattern->canonical();
  const Pattern& given = a.pattern->canonical();
  if (!have_same_positions(given, known)) {
    fail<ShapeError>(
        "the matrix has another pattern ({} rows and {} entries, where the factors had {} and {}); "
        "make it by with_values, or call factorize",
        given.rows(), given.nnz(), known.rows(), known.nnz());
  }
  check_options(impl_->options, given.rows(), a.values);
  Snapshot matrices(a);
  matrices.canonical = known.share();
  return Factorization(keep_factors(a, matrices, impl_->options, impl_->system.get()));
}

Method Factorization::method() const { return impl_->method; }

}  // namespace spgrad
