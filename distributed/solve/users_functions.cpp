#include "distributed/solve/users_functions.hpp"

#include <spgrad/spgrad.hpp>

#include "distributed/solve/solve_checks.hpp"

namespace spgrad::mpi::detail {

void UsersFunctions::precondition(Vec out, Vec r, bool conjugates) noexcept {
  guard([&] {
    ColumnOf{preconditioned(r, conjugates), 0, 0}.copy_to(out);
    communicator_.agree("the end of the preconditioner", 0);
  });
  if (has_failed()) VecSet(out, 0);
}

Tensor UsersFunctions::preconditioned(Vec r, bool conjugates) const {
  const std::int64_t rows = std::ssize(ConstElements(r));
  const Tensor host = empty({rows, 1}, {petsc_dtype, Device::cpu()});
  ColumnOf{host, 0, 0}.copy_from(r);
  const Tensor argument = from_petsc(conjugates ? conj(host) : host, setting_.operands).squeeze(1);

  const auto& custom = std::get<CustomPreconditioner>(options_.preconditioner);
  const bool has_own = setting_.adjoint && custom.apply_adjoint;
  const Tensor result = (has_own ? custom.apply_adjoint : custom.apply)(argument);
  check_alike(result, "the preconditioner's result", setting_.operands);
  if (result.shape() != Shape{rows}) {
    refuse<ShapeError>("the preconditioner returned shape {}; return its argument's, [{}]",
                       text(result.shape()), rows);
  }
  return for_petsc((conjugates ? conj(result) : result).unsqueeze(1));
}

bool UsersFunctions::lets_go_on(const SolveStats& stats) noexcept {
  if (!setting_.is_monitored) return true;
  bool is_stopped = false;
  guard([&] {
    const bool stops = options_.monitor && !options_.monitor(stats);
    is_stopped = communicator_.agree("the end of the monitor", stops ? 1 : 0) != 0;
  });
  return !is_stopped;
}

void UsersFunctions::guard(const std::function<void()>& body) noexcept {
  if (has_failed()) return;
  try {
    spgrad::detail::run_collective(solve_name, communicator_, body);
  } catch (...) {
    error_ = std::current_exception();
  }
}

void UsersFunctions::throw_any_failure() {
  if (!has_failed()) return;
  // From here on every rank's error counts as new, whether or not it is reworded.
  communicator_.agree("the end of a failed iteration", 0);
  try {
    std::rethrow_exception(error_);
  } catch (const ConvergenceError& inner) {  // whose iterate would pass for this solve's
    refuse<SolveError>("a solve inside the preconditioner or the monitor failed, with \"{}\"",
                       inner.what());
  }
}

}  // namespace spgrad::mpi::detail
