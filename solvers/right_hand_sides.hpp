// From the caller's tensors to the blocks that solvers take, and back.
#pragma once

#include <memory>

#include "solvers/solver.hpp"
#include "src/core/function_ref.hpp"

namespace spgrad::detail {

// x, broadcast to `shape`, contiguous and in double precision on the host. Only for reading. NaN or
// infinity is a SolveError that names the `role`.
Tensor finite_on_host(const Tensor& x, const Shape& shape, const char* role);

// The solution's shape, for n × n matrices in a batch; a ShapeError if there is none.
Shape check_right_hand_side(const Shape& matrices, const Tensor& b);

// What the caller gives to one solve, besides its operands.
struct Steering {
  std::shared_ptr<SolveReport> report{};
  std::optional<Tensor> guess{}, adjoint_guess{};
  bool is_vector = false;  // whether the guesses and a best iterate lack the last dimension

  Steering for_vector() const { return {report, guess, adjoint_guess, true}; }
  // What backward keeps of it.
  Steering for_adjoint() const { return {report, adjoint_guess, {}, is_vector}; }
};

// The solvers of a batch of matrices.
struct BatchSolvers {
  const Shape& batch;
  // If not, and there is one matrix, a batch of right-hand sides comes to it as one set of columns.
  bool is_parallel;
  FunctionRef<void(std::int64_t, FunctionRef<void(std::int64_t)>)> for_each;
  FunctionRef<SolveStats(std::int64_t item, const RightHandSides&)> solve;
};

// The solutions for b [batch..., n, k], unrecorded. It fills in the report, or throws the
// ConvergenceError.
Tensor solve_blocks(const BatchSolvers& solvers, const Tensor& b, Task task,
                    const Steering& steering);

}  // namespace spgrad::detail
