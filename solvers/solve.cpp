// The public solvers: their checks, and which solver each method takes.
#include <algorithm>

#include "solvers/direct/direct.hpp"
#include "solvers/shared_systems.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad {
namespace detail {

struct FactorizationImpl {
  SparseParts matrix;
  std::uint64_t version;
  std::shared_ptr<const System> system;
  Method method;  // as the user is told
  SolveOptions options;

  // The system has its own copy of the values, so a write that can't be seen does no harm.
  void check_current() const {
    const std::uint64_t now = impl_of(matrix.values).storage->current_version();
    if (now == version) return;
    fail<AutogradError>(
        "the matrix was changed in place after it was factorised (version {}, now {}); factorize "
        "it again",
        version, now);
  }

  void check_cholesky() const {
    check_current();
    if (method == Method::cholesky) return;
    fail<SolveError>(
        "these factors aren't Cholesky's; factorize a positive definite matrix by that");
  }
};

namespace {

bool is_direct(Method method) {
  return method == Method::automatic || method == Method::cholesky || method == Method::ldl ||
         method == Method::lu;
}

void check_options(const SolveOptions& options) {
  const Method m = options.method;
  if (!is_direct(m) && m != Method::cg && m != Method::bicgstab && m != Method::gmres) {
    fail<SolveError>("there is no method {}; choose one of Method's", static_cast<int>(m));
  }
  if (options.tolerance && !(*options.tolerance > 0)) {
    fail<SolveError>("the tolerance is {}; make it positive", *options.tolerance);
  }
  if (options.max_iterations.value_or(0) < 0) {
    fail<SolveError>("max_iterations is {}; make it 0 or more", *options.max_iterations);
  }
  if (options.restart < 1) fail<SolveError>("restart is {}; make it 1 or more", options.restart);
  const auto* custom = std::get_if<CustomPreconditioner>(&options.preconditioner);
  if (custom != nullptr && !custom->apply) {
    fail<SolveError>("the custom preconditioner is empty; give it a function to apply");
  }
}

std::shared_ptr<const System> prepare(const Snapshot& matrices, const SolveOptions& options,
                                      const System* earlier = nullptr) {
  const bool direct = is_direct(options.method);
  return std::make_shared<System>(
      matrices,
      [&](const SquareMatrix& matrix, std::int64_t item) -> std::unique_ptr<const Solver> {
        if (!direct)
          return iterative_solver(matrix, options,
                                  earlier ? earlier->solvers()[item].get() : nullptr);
        return std::make_unique<DirectSolver>(matrix, options.method, options.tolerance);
      },
      System::Settings{.is_parallel = direct});
}

std::shared_ptr<const FactorizationImpl> keep_factors(const SparseParts& a,
                                                      const Snapshot& matrices,
                                                      const SolveOptions& options,
                                                      const System* earlier = nullptr) {
  auto system = prepare(matrices, options, earlier);
  const auto is_cholesky = [](const auto& solver) {
    return static_cast<const DirectSolver&>(*solver).factorised().is_cholesky;
  };
  Method method = options.method;
  if (method == Method::automatic) {
    method = std::ranges::all_of(system->solvers(), is_cholesky) ? Method::cholesky : Method::lu;
  }
  return std::make_shared<FactorizationImpl>(
      FactorizationImpl{a, impl_of(a.values).storage->watch(), std::move(system), method, options});
}

bool have_same_positions(const Pattern& a, const Pattern& b) {
  return &a == &b || (std::ranges::equal(a.row_offsets(), b.row_offsets()) &&
                      std::ranges::equal(a.col_indices(), b.col_indices()));
}

}  // namespace

Tensor solve(const SparseParts& a, const Tensor& b, const SolveOptions& options) {
  const OpScope scope("solve");
  const Shape shape = check_system(a, b);
  check_options(options);
  const std::optional<Tensor> guess = is_direct(options.method) ? std::nullopt : options.guess;
  if (guess) {
    check_alike(*guess, b);
    check_broadcasts_to(guess->shape(), shape);
  }
  const Snapshot matrices(a);
  const auto make = [&] { return prepare(matrices, options); };
  const auto system = is_direct(options.method) ? shared_system(matrices, options, make) : make();
  return system->solve(a.values, b, {}, options.report, guess);
}

Tensor logdet(const SparseParts& a) {
  const OpScope scope("logdet");
  check_system(a);
  return logdet(*prepare(Snapshot(a), {.method = Method::cholesky}), a.values);
}

Factorization factorize(const SparseParts& a, const SolveOptions& options) {
  const OpScope scope("factorize");
  check_system(a);
  check_options(options);
  return Factorization(keep_factors(a, Snapshot(a), options));
}

}  // namespace detail

using namespace detail;

Tensor Factorization::solve(const Tensor& b) const { return solve(b, impl_->options.report); }

Tensor Factorization::solve(const Tensor& b, const std::shared_ptr<SolveReport>& report) const {
  const OpScope scope("solve");
  check_system(impl_->matrix, b);
  impl_->check_current();
  return impl_->system->solve(impl_->matrix.values, b, {}, report);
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
  Snapshot matrices(a);
  matrices.canonical = known.share();
  return Factorization(keep_factors(a, matrices, impl_->options, impl_->system.get()));
}

Method Factorization::method() const { return impl_->method; }

}  // namespace spgrad
