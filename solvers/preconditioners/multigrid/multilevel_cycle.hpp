// The multigrid cycle, on the matrix's device. It takes only products and elementwise steps, so it
// never waits for the device.
#pragma once

#include "solvers/preconditioners/multigrid/hierarchy.hpp"

namespace spgrad::detail::multigrid {

// Any number of threads may apply one, each with a workspace of its own.
class Cycle {
 public:
  // A level's right-hand side, its solution so far, and room for the next.
  struct Blocks {
    Tensor b, x, spare;
  };
  using Workspace = std::vector<Blocks>;

  // `options` are those of its arithmetic. The hierarchy must outlive it.
  Cycle(const Hierarchy& hierarchy, Options options, bool adjoint);

  // out = M⁻¹ r, or M⁻ᴴ r, for contiguous blocks [n, k] of either precision.
  void apply(const Tensor& out, const Tensor& r, Workspace& work) const;

 private:
  struct Stage {
    DeviceMatrix a;
    std::vector<Tensor> steps;  // the inverse diagonal, times each of the relaxation's weights
    const Transfer::OnDevice* transfer;
    int visits;  // to the next stage
  };

  Workspace make_workspace(std::int64_t columns) const;
  // Improves the level's x, or else starts it from 0.
  void visit(std::size_t depth, Workspace& work, bool has_guess) const;
  void solve_coarsest(const Blocks& blocks) const;

  Options options_;
  std::vector<Stage> stages_;
  std::vector<std::int64_t> sizes_;         // of the stages, and of the coarsest level
  std::optional<Tensor> coarsest_inverse_;  // in double precision, as it may be ill-conditioned
  // See Note [Scale].
  std::optional<Tensor> phases_;
  double scale_;
  bool adjoint_;
};

}  // namespace spgrad::detail::multigrid
