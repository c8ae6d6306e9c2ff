// `solve` as a collective, recorded op. Its gradient is the same op with the adjoint, and a sampled
// product, which gives every order.
#include <spgrad/mpi.hpp>
#include <spgrad/spgrad.hpp>

#include "distributed/distributed_products.hpp"
#include "distributed/rank_sums.hpp"
#include "distributed/solve/distributed_system.hpp"
#include "distributed/solve/solve_checks.hpp"

namespace spgrad::mpi {
namespace detail {
namespace {

using spgrad::detail::CollectiveRecorder;
using spgrad::detail::needed_anywhere;

// Above a recorder's votes.
constexpr unsigned has_monitor = 1U << 16;

Facts facts_of_solve(const Partition& a, const Tensor& values, const Tensor& b,
                     const Recipe& recipe) {
  Facts facts = facts_of_operands(a, values, b);
  facts.insert(facts.end(), recipe.facts().begin(), recipe.facts().end());
  return facts;
}

// `b` has the solution's shape. The system has the numbers, so `values` is a place in the graph.
Tensor recorded_solve(const std::shared_ptr<DistributedSystem>& system, const Tensor& values,
                      const Tensor& b, Task task) {
  const SharedPartition& a = system->partition();
  return collectively(solve_name, *a->communicator, [&] {
    CollectiveRecorder op(a->communicator, {values, b});
    const NoGrad unrecorded;
    static_cast<void>(*a->halo);  // which throws if PETSc has ended
    const QuietPetsc quiet;
    const SolveOptions& options = system->options();
    const Recipe recipe(options, *a, b.dtype());
    const auto sides = system->stage(b, task);
    const unsigned agreed = a->communicator->agree(
        facts_of_solve(*a, values, b, recipe), op.votes() | (options.monitor ? has_monitor : 0));
    op.accept(agreed);

    const auto [x, stats] =
        sides ? system->solve(*sides, task, recipe, (agreed & has_monitor) != 0)
              : std::pair(empty(b.shape(), {b.dtype(), b.device()}), SolveStats{});

    if (op.needs(0)) {
      op.save_input(0);
      op.save_output();
    }
    const auto constant = op.needs(0) ? std::nullopt : std::optional(values.detach());
    const Tensor output = op.finish(x, [system, constant, task](Backward& pass) {
      // With x = A⁻¹ b and y = A⁻ᴴ g, the gradients are y and −y xᴴ.
      const Tensor entries = constant ? *constant : pass.input(0);
      const Tensor y =
          recorded_solve(system, entries, pass.grad(), {!task.adjoint, task.order + 1});
      if (needed_anywhere(pass, 1)) pass.set(1, y);
      if (!needed_anywhere(pass, 0)) return;
      const Tensor solution = pass.output();
      pass.set(0, sampled_product(system->partition(), task.adjoint ? solution : -y,
                                  task.adjoint ? -y : solution, entries.shape()));
    });
    if (const auto& report = options.report) {
      *report = task.order > 0 ? SolveReport{report->forward, stats} : SolveReport{stats, {}};
    }
    return output;
  });
}

// For a null space that needs a gradient, by recorded ops.
class RecordedProjection {
 public:
  RecordedProjection(std::shared_ptr<Communicator> communicator, const Tensor& basis)
      : communicator_(std::move(communicator)),
        q_((basis.shape().size() == 1 ? basis.unsqueeze(1) : basis)) {
    const Tensor columns = std::exchange(q_, q_.slice(1, 0, 0));
    for (std::int64_t j = 0; j < columns.shape()[1]; ++j) {
      const Tensor z = (*this)((*this)(columns.slice(1, j, j + 1)));
      q_ = cat({q_, z / sqrt(real(inner_products(z, z))).to(z.dtype())}, 1);
    }
  }

  Tensor operator()(const Tensor& x) const { return x - matmul(q_, inner_products(q_, x)); }

 private:
  Tensor inner_products(const Tensor& u, const Tensor& v) const {
    return sum_over_ranks(communicator_, matmul(conj(u).transpose(), v));
  }

  std::shared_ptr<Communicator> communicator_;
  Tensor q_;  // orthonormal
};

// Collective if there is a null space. A rank without one meets this agreement with its next, which
// has the same facts, so the ranks learn how they differ.
bool null_space_needs_gradient(const Partition& a, const Tensor& values, const Tensor& b,
                               const SolveOptions& options) {
  if (width_of(options.null_space) == 0) return false;
  static_cast<void>(*a.halo);
  const QuietPetsc quiet;
  const bool needs = options.null_space.value().requires_grad() && current_mode() == Mode::grad;
  const Recipe recipe(options, a, b.dtype());
  return a.communicator->agree(facts_of_solve(a, values, b, recipe), needs ? 1 : 0) != 0;
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensor solve(const Matrix& a, const Tensor& my_b, SolveOptions options) {
  const SharedPartition& partition = Partition::of(a);
  return collectively(solve_name, *partition->communicator, [&] {
    const Tensor values = Partition::values_of(a);
    const bool is_vector = my_b.shape().size() == 1;
    const Tensor columns = is_vector ? my_b.unsqueeze(-1) : my_b;
    const Shape shape = check_system(*partition, values, columns);
    check_options(options, partition->rows.size(), my_b, is_vector ? batch_of(shape, 1) : shape);
    const Tensor b = columns.shape() == shape ? columns : columns.expand(shape);

    const auto system = std::make_shared<DistributedSystem>(partition, values, options, is_vector);
    const auto shaped = [&](const Tensor& x) { return is_vector ? x.squeeze(-1) : x; };
    if (!null_space_needs_gradient(*partition, values, b, options)) {
      return shaped(recorded_solve(system, values, b, {}));
    }
    const RecordedProjection project(partition->communicator, options.null_space.value());
    const Tensor x = shaped(project(recorded_solve(system, values, project(b), {})));
    partition->communicator->agree("its end", 0);
    return x;
  });
}

}  // namespace spgrad::mpi
