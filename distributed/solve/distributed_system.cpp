#include "distributed/solve/distributed_system.hpp"

#include <spgrad/spgrad.hpp>

#include "distributed/solve/checked_solve.hpp"
#include "distributed/solve/solve_checks.hpp"
#include "distributed/solve/solver_pool.hpp"

namespace spgrad::mpi::detail {
namespace {

std::int64_t count_of(const Shape& batch) {
  std::int64_t count = 1;
  for (const std::int64_t extent : batch) count *= extent;
  return count;
}

// For each item of `batch`, the items that it becomes when it is broadcast to `full`.
std::vector<std::vector<std::int64_t>> broadcast_items(const Shape& batch, const Shape& full) {
  std::vector<std::vector<std::int64_t>> items(count_of(batch));
  for (std::int64_t item = 0; item < count_of(full); ++item) {
    std::int64_t rest = item, source = 0, stride = 1;
    for (std::size_t back = 1; back <= batch.size(); ++back) {
      const std::int64_t extent = batch[batch.size() - back];
      if (extent > 1) source += rest % extent * stride;
      rest /= full[full.size() - back];
      stride *= extent;
    }
    items[source].push_back(item);
  }
  return items;
}

Tensor host_basis(const std::optional<Tensor>& basis, const char* role, std::int64_t rows) {
  if (!basis) return empty({rows, 0}, {petsc_dtype, Device::cpu()});
  return finite_for_petsc(basis->shape().size() == 1 ? basis->unsqueeze(1) : *basis, role);
}

}  // namespace

DistributedSystem::DistributedSystem(SharedPartition a, const Tensor& values, SolveOptions options,
                                     bool is_vector)
    : a_(std::move(a)),
      options_(std::move(options)),
      is_vector_(is_vector),
      batch_(batch_of(values.shape(), 1)) {
  // Backward keeps the options, and must not keep other graphs through them.
  for (auto* given : {&options_.guess, &options_.adjoint_guess, &options_.null_space,
                      &options_.near_null_space}) {
    if (*given) *given = given->value().detach();
  }
  if (is_direct(options_.method)) options_.guess = options_.adjoint_guess = std::nullopt;
  if (values.device() == Device::meta()) return;

  const std::int64_t rows = a_->rows.size();
  const Tensor null_space = host_basis(options_.null_space, "null_space", rows);
  const Tensor modes = host_basis(multigrid_modes(options_), "near_null_space", rows);
  const Tensor all =
      finite_for_petsc(values, "the matrix").reshape({count_of(batch_), values.shape().back()});
  for (std::int64_t item = 0; item < all.shape()[0]; ++item) {
    matrices_.push_back(std::make_shared<Numbers>(Numbers{all.select(0, item), null_space, modes}));
  }
}

auto DistributedSystem::stage(const Tensor& b, Task task) const -> std::optional<Sides> {
  const Shape& shape = b.shape();
  const bool is_empty = a_->size[0] == 0 || shape.back() == 0 || count_of(batch_of(shape, 2)) == 0;
  if (is_empty || b.device() == Device::meta()) return {};

  const bool is_forward = task.order == 0;
  const Tensor host =
      finite_for_petsc(b, is_forward ? "the right-hand side" : "the incoming gradient");
  const std::optional<Tensor>& guess = is_forward ? options_.guess : options_.adjoint_guess;
  const Options operands{b.dtype(), b.device()};
  if (!guess || task.order > 1) return Sides{host, zeros_like(host), operands};
  const Tensor start = (is_vector_ ? guess->unsqueeze(-1) : *guess).expand(shape);
  return Sides{host,
               finite_for_petsc(start, is_forward ? "the guess" : "the adjoint guess").clone(),
               operands};
}

std::pair<Tensor, SolveStats> DistributedSystem::solve(const Sides& sides, Task task,
                                                       const Recipe& recipe, bool is_monitored) {
  if (a_->solvers == nullptr) a_->solvers = std::make_shared<SolverPool>();
  UsersFunctions users(*a_->communicator, options_, {sides.operands, task.adjoint, is_monitored});
  const char* const what = task.order == 0 ? "the solve" : "the adjoint solve";
  Job job{recipe, users, task.adjoint, what};
  const auto items = broadcast_items(batch_, batch_of(sides.b.shape(), 2));
  for (std::size_t i = 0; i < items.size(); ++i) {
    // Backward starts with the set-ups that are still there.
    const std::size_t matrix = task.adjoint ? items.size() - 1 - i : i;
    if (!batch_.empty()) job.name = fmt::format("{} with matrix {} of the batch", what, matrix);
    a_->solvers->with_set_up(*a_, recipe, matrices_[matrix], [&](SetUp& set_up) {
      for (const std::int64_t item : items[matrix]) {
        for (std::int64_t column = 0; column < sides.b.shape().back(); ++column) {
          ColumnOf{sides.b, item, column}.copy_to(set_up.b);
          ColumnOf{sides.x, item, column}.copy_to(set_up.x);
          solve_checked(set_up, job);
          ColumnOf{sides.x, item, column}.copy_from(set_up.x);
        }
      }
    });
  }

  const Tensor x = from_petsc(sides.x, sides.operands);
  if (job.failure) throw ConvergenceError(*job.failure, job.worst, is_vector_ ? x.squeeze(-1) : x);
  if (!is_finite(sides.x)) {
    refuse<SolveError>("{} overflows {}; scale the matrix up or the right-hand side down", what,
                       text(x.dtype()));
  }
  return {x, job.worst};
}

}  // namespace spgrad::mpi::detail
