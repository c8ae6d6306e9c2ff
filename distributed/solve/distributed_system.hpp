// A batch of matrices with the options of one call, for that solve and for its gradients.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "distributed/solve/set_up.hpp"

namespace spgrad::mpi::detail {

// Which system is solved, and for whom.
struct Task {
  bool adjoint = false;  // with Aᴴ in place of A
  int order = 0;         // of the derivative; 0 for the call itself
};

class DistributedSystem {
 public:
  // It involves no other rank. The arguments have been checked.
  DistributedSystem(SharedPartition a, const Tensor& values, SolveOptions options, bool is_vector);

  const SharedPartition& partition() const { return a_; }
  const SolveOptions& options() const { return options_; }

  // This rank's part of one solve, on the host. Making it may throw, so an agreement comes next.
  struct Sides {
    Tensor b, x;
    Options operands;
  };
  // `b` has the solution's shape, [batch..., rows, k]. Empty if there is nothing to compute.
  std::optional<Sides> stage(const Tensor& b, Task task) const;

  // Collective and unrecorded. The first call takes its own copy of the values.
  std::pair<Tensor, SolveStats> solve(const Sides& sides, Task task, const Recipe& recipe,
                                      bool is_monitored);

 private:
  SharedPartition a_;
  SolveOptions options_;
  bool is_vector_;  // so the guesses and a best iterate lack the last dimension
  Shape batch_;
  std::vector<std::shared_ptr<const Numbers>> matrices_;
};

}  // namespace spgrad::mpi::detail
