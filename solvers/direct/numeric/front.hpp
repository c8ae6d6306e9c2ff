#pragma once

#include <array>

#include "solvers/direct/symbolic/graph.hpp"
#include "src/backend/solver_kernels.hpp"

namespace spgrad::detail {

// A dense matrix, in one side or two as a Panel has. Its first columns are fully summed: nothing
// more will be added to them, so they may be pivots. Those that aren't eliminated are delayed, and
// join the parent's. The others are the contribution block, which is added to the parent.
template <class W>
struct Front {
  std::array<Trapezoid<W>, 2> panel, contribution;
  std::int64_t summed, rows;
  int side_count;

  const Trapezoid<W>& holding(int side, std::int64_t col) const {
    return col < summed ? panel[side] : contribution[side];
  }
};

struct Pivoting {
  PivotTest test;
  // A diagonal this large beside its column is taken without a search. No less than the threshold.
  double preferred;
};

// Eliminates as many of a front's summed columns as it safely can, and sets the contribution block
// to their update. One object serves one front after another.
template <class W>
class Elimination {
 public:
  // Returns how many were eliminated, or −1 if the matrix is singular or fails to be positive.
  std::int64_t run(const Front<W>& front, const Pivoting& pivoting);

  // D⁻¹: its diagonal; and the element below that, which is 0 but in a 2 × 2 pivot. The second is
  // empty if there is none.
  HostVector<W> inverses, couplings;
  // For each side, where each summed row was before. Only if `has_swapped`.
  std::array<IndexVector, 2> origins;
  bool has_swapped = false;

 private:
  bool run_window();
  std::int64_t search_column();
  std::int64_t search_pair();
  bool try_pair(double a, double c);
  bool try_diagonal();
  std::int64_t largest_candidate() const;

  void swap_symmetrically(std::int64_t i, std::int64_t j);
  void swap_rows(std::int64_t i, std::int64_t j);
  void swap_known(int side, std::int64_t i, std::int64_t j);
  void update(std::int64_t first_pivot, std::int64_t begin, std::int64_t end);

  const SolverKernels<W>& kernels_ = solver_kernels(W{});
  HostVector<W> unscaled_;
  Front<W> front_{};
  Panel<W> panel_{};
  Pivoting pivoting_{};
  // The pivots before `pending_` have updated the window, and those before its first, the front.
  std::int64_t pending_ = 0, done_ = 0, window_end_ = 0;
  bool has_contribution_ = false;
};

// Subtracts what the pivots [first_pivot, end_pivot) of the panel add to the columns [begin, end),
// which lie all within the panel or all beyond it.
template <class W>
void update_columns(const Front<W>& front, const Panel<W>& panel, std::int64_t first_pivot,
                    std::int64_t end_pivot, std::int64_t begin, std::int64_t end, bool overwrites);

}  // namespace spgrad::detail
