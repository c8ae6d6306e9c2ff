#include "solvers/preconditioners/preconditioner.hpp"
#include "src/core/fail.hpp"

namespace spgrad::detail {

PreconditionerPtr multigrid_preconditioner(const SquareMatrix& /*a*/,
                                           const PreconditionerSetup& /*setup*/) {
  fail<SolveError>("multigrid is not built yet; use another preconditioner");
}

}  // namespace spgrad::detail
