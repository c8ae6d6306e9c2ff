// The public solvers: their checks, and which solver each method takes.
#include <algorithm>

#include "solvers/direct/direct.hpp"
#include "solvers/system.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad {
namespace detail {

struct FactorizationImpl {
  SparseParts matrix;
  std::uint64_t version;
  std::shared_ptr<const System> system;
  Method method;
  System::Report report;

  // The system has its own copy of the values, so a write that can't be seen does no harm.
  void check_current() const {
    const std::uint64_t now = impl_of(matrix.values).storage->current_version();
    if (now == version) return;
    fail<AutogradError>(
        "the matrix was changed in place after it was factorised (version {}, now {}); factorize "
        "it again",
        version, now);
  }
};

namespace {

bool is_direct(Method method) {
  return method == Method::automatic || method == Method::cholesky || method == Method::lu;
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

std::shared_ptr<const System> prepare(const SparseParts& a, const SolveOptions& options) {
  const bool direct = is_direct(options.method);
  return std::make_shared<System>(
      a,
      [&](const SquareMatrix& matrix) -> std::unique_ptr<const Solver> {
        if (!direct) return iterative_solver(matrix, options);
        return std::make_unique<DirectSolver>(matrix, options.method, options.tolerance);
      },
      System::Settings{.is_parallel = direct});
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
  return prepare(a, options)->solve(a.values, b, {}, options.report, guess);
}

Tensor logdet(const SparseParts& a) {
  const OpScope scope("logdet");
  check_system(a);
  return logdet(*prepare(a, {.method = Method::cholesky}), a.values);
}

Factorization factorize(const SparseParts& a, const SolveOptions& options) {
  const OpScope scope("factorize");
  check_system(a);
  check_options(options);
  if (!is_direct(options.method)) {
    fail<SolveError>(
        "an iterative method has no factors; pass it to solve, or choose automatic, cholesky or "
        "lu");
  }
  auto system = prepare(a, options);
  const auto took_lu = [](const auto& solver) {
    return static_cast<const DirectSolver&>(*solver).cholesky_factors() == nullptr;
  };
  const bool is_lu =
      options.method == Method::lu || std::ranges::any_of(system->solvers(), took_lu);
  return Factorization(std::make_shared<FactorizationImpl>(
      FactorizationImpl{a, impl_of(a.values).storage->watch(), std::move(system),
                        is_lu ? Method::lu : Method::cholesky, options.report}));
}

}  // namespace detail

using namespace detail;

Tensor Factorization::solve(const Tensor& b) const { return solve(b, impl_->report); }

Tensor Factorization::solve(const Tensor& b, const std::shared_ptr<SolveReport>& report) const {
  const OpScope scope("solve");
  check_system(impl_->matrix, b);
  impl_->check_current();
  return impl_->system->solve(impl_->matrix.values, b, {}, report);
}

Tensor Factorization::logdet() const {
  const OpScope scope("logdet");
  impl_->check_current();
  if (method() != Method::cholesky) {
    fail<SolveError>("these factors are LU's; factorize a positive definite matrix by Cholesky");
  }
  return detail::logdet(*impl_->system, impl_->matrix.values);
}

Method Factorization::method() const { return impl_->method; }

}  // namespace spgrad
