#include "solvers/solver.hpp"

#include <numeric>

#include "src/core/fail.hpp"
#include "src/core/format.hpp"
#include "src/core/parallel.hpp"

namespace spgrad::detail {

void Solver::refuse_overflow(Task task) const {
  fail<SolveError>("{} with {} overflows {}; scale the matrix up or the right-hand side down",
                   task.name(), matrix_.name, matrix_.dtype());
}

SolveStats ColumnSolver::solve(const RightHandSides& sides, Task task) const {
  const std::int64_t parts = is_complex(matrix().dtype()) ? 2 : 1;
  const std::int64_t length = matrix().size() * parts;
  // Calls body(place in the block, place in the columns) for each real number.
  const auto for_each_part = [&](const auto& body) {
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t row = (parts == 1 ? i : i / 2 * 2) * sides.stride + (i & (parts - 1));
      for (std::int64_t j = 0; j < sides.width; ++j) body(row + j * parts, j * length + i);
    }
  };
  // A single column is used where it lies.
  const bool is_in_place = sides.stride == 1;
  HostVector<double> x_copy(is_in_place ? 0 : sides.width * length);
  HostVector<double> b_copy(x_copy.size());
  if (!is_in_place) {
    for_each_part([&](std::int64_t from, std::int64_t to) {
      b_copy[to] = sides.b[from];
      if (sides.has_guess) x_copy[to] = sides.x[from];
    });
  }

  std::vector<SolveStats> stats(sides.width);
  const double cost = is_parallel_ ? 4 * static_cast<double>(matrix().pattern.nnz()) : 0;
  parallel_for(sides.width, cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t j = begin; j < end; ++j) {
      const Column x(is_in_place ? sides.x : &x_copy[j * length], length);
      const ConstColumn b(is_in_place ? sides.b : &b_copy[j * length], length);
      const bool is_zero = std::ranges::all_of(b, [](double part) { return part == 0; });
      if (is_zero || !sides.has_guess) std::ranges::fill(x, 0.0);
      if (is_zero) continue;
      stats[j] = solve_column(x, b, task);
      matrix().round(x);
      if (find_not_finite(x)) refuse_overflow(task);
    }
  });
  if (!is_in_place)
    for_each_part([&](std::int64_t to, std::int64_t from) { sides.x[to] = x_copy[from]; });
  return std::accumulate(stats.begin(), stats.end(), SolveStats{}, worse);
}

}  // namespace spgrad::detail
