// From a solver of one matrix to a differentiable op on batches.
#pragma once

#include <memory>
#include <vector>

#include "solvers/right_hand_sides.hpp"
#include "sparse/ops/parts.hpp"
#include "src/core/function_ref.hpp"

namespace spgrad::detail {

// Every user's error that needs no data. The last returns the solution's shape.
void check_solver_dtype(DType dtype);
void check_system(const SparseParts& a);
Shape check_system(const SparseParts& a, const Tensor& b);

// A batch of matrices as they were when it was made.
struct Snapshot {
  explicit Snapshot(const SparseParts& a);

  // Not on the meta device, nor for matrices without rows.
  bool has_data() const { return values.device() != Device::meta() && pattern->rows() > 0; }

  Pattern::Ptr pattern;
  Pattern::Ptr canonical;  // its canonical form, or an equal pattern that has been analysed
  Tensor values;           // [batch..., entries of that], contiguous
  Tensor wide_values;      // the same in double precision on the host
};

// Those matrices, each with its solver if they have data.
class System : public std::enable_shared_from_this<System> {
 public:
  using Prepare =
      FunctionRef<std::unique_ptr<const Solver>(const SquareMatrix&, std::int64_t item)>;

  struct Settings {
    // Whether solvers may run side by side. An iterative one has its own use for the threads, and
    // may call the user's code.
    bool is_parallel = true;
    // Where the solvers read only some entries: the positions of those.
    std::function<std::shared_ptr<const IndexMap>(const Pattern&)> entries_read{};
  };

  System(Snapshot matrices, Prepare prepare, Settings settings);

  // A⁻¹ b or A⁻ᴴ b, differentiable in `b` and in `values`, which stands for the matrices.
  Tensor solve(const Tensor& values, const Tensor& b, Task task = {},
               const Steering& steering = {}) const;

  const Snapshot& matrices() const { return matrices_; }
  const Pattern& pattern() const { return *matrices_.pattern; }
  const std::vector<std::unique_ptr<const Solver>>& solvers() const { return solvers_; }
  // Calls body(i) for each i below `count`, where that is work for a solver.
  void for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) const;

 private:
  Tensor solve_matrices(const Tensor& values, const Tensor& b, Task task,
                        const Steering& steering) const;
  Tensor run(const Tensor& b, Task task, const Steering& steering) const;
  Tensor matrix_gradient(const Tensor& u, const Tensor& w) const;

  Snapshot matrices_;
  Shape batch_;
  Settings settings_;
  std::vector<std::unique_ptr<const Solver>> solvers_;
};

// The public `solve`, after its checks.
Tensor solve_checked(const SparseParts& a, const Tensor& b, const SolveOptions& options,
                     const Steering& steering);

// For a system of DirectSolvers with Cholesky factors.
Tensor logdet(const System& system, const Tensor& values);
Tensor inverse_diagonal(const System& system, const Tensor& values);

}  // namespace spgrad::detail
