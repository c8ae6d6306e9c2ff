// Note [Multifrontal]. R A C = P L D Vᴴ Q, where R and C scale, P and Q permute, L and V have unit
// diagonals, and V is L for a Hermitian matrix. Each supernode gathers its entries and its
// children's contributions into a dense front, eliminates what it can, and hands the rest to its
// parent (Duff and Reid, 1983). Cholesky, LDL and LU differ only in their number of sides and their
// pivots.
#pragma once

#include <memory>
#include <optional>

#include "solvers/direct/factors.hpp"
#include "solvers/direct/numeric/front.hpp"
#include "solvers/direct/numeric/front_blocks.hpp"
#include "src/core/recycled_block.hpp"

namespace spgrad::detail {

enum class Symmetry {
  none,
  rounded,  // Hermitian but for rounding, so the mean of mirror entries is used
  exact
};

// How to factorise.
struct Recipe {
  Symmetry symmetry;
  Pivoting pivoting;
  // Delays make fronts grow. One that inherits more columns than this, and more than it has rows of
  // its own, takes almost any pivot instead.
  std::int64_t tolerated_delays = 0;
  // Whether to give up where even that leaves them piling up, as another order or scale may not.
  bool may_give_up = false;
};

// A MemoryError if a factorisation's memory would be above the allocation limit.
void check_factor_fits(const Recipe& recipe, std::int64_t unknowns, double bytes);

// What a supernode has added to the factors.
template <class W>
struct FrontFactor {
  W* panel;
  // Null if no pivot has moved. Otherwise for each side, and each summed row: its origin, where it
  // was when the front was assembled; and then for each, its variable.
  const std::int32_t* moves;
  std::int32_t summed, eliminated;
  std::int32_t rows;

  Trapezoid<W> side(int index) const {
    const std::int64_t height = whole_strips(rows);
    return {panel + index * trapezoid_size(height, summed), height};
  }
  const std::int32_t* origins(int side) const { return moves + std::int64_t{2} * side * summed; }
  const std::int32_t* variables(int side) const { return origins(side) + summed; }
  // Of a summed row, where `first` is the supernode's.
  std::int64_t variable(int side, std::int64_t row, std::int64_t first) const {
    return moves == nullptr ? first + row : variables(side)[row];
  }
};

// Any number of threads may use it.
template <class W>
class Multifrontal final : public BlockFactors<W> {
 public:
  // Null if the matrix is exactly singular, isn't positive where it must be, or is given up.
  // Empty scales are 1.
  static std::unique_ptr<const Multifrontal> make(std::shared_ptr<const Analysis> analysis,
                                                  const W* values, const Scales& scales,
                                                  const Recipe& recipe);
  // Cholesky's factors, found in another way. fill(factors, inverse pivots) writes each front's
  // panel, as in Note [Trapezoid] and with zeros on the diagonal, and each variable's 1 / D.
  static std::unique_ptr<const Multifrontal> filled_by(
      std::shared_ptr<const Analysis> analysis, FunctionRef<void(const Multifrontal&, W*)> fill);
  Multifrontal(std::shared_ptr<const Analysis> analysis, int side_count);

  using BlockFactors<W>::solve;
  void solve(const Block<W>& x, const Block<const W>& b, bool adjoint) const override;

  // Of a Hermitian matrix, which has as many as D by Sylvester's law of inertia.
  std::int64_t negative_eigenvalues() const;

  // ---- For a positive definite matrix, which has no scales and no moves

  // x = M b, or Mᴴ b, where M Mᴴ = A⁻¹.
  void solve_half(const Block<W>& x, const Block<const W>& b, bool adjoint) const;
  double log_determinant() const;

  const Analysis& analysis() const { return *analysis_; }
  const Schedule& schedule() const { return schedule_; }
  const FrontFactor<W>& front(std::int32_t node) const { return fronts_[node]; }
  const W* inverse_pivots() const { return inverses_.data(); }

 private:
  class Builder;
  template <class Rows>
  class Substitution;

  void prepare_solves();

  std::shared_ptr<const Analysis> analysis_;
  Schedule schedule_;
  int side_count_;
  std::array<HostVector<double>, 2> scales_;  // of each variable's row, and column
  HostVector<FrontFactor<W>> fronts_;
  RecycledBlock panels_;
  std::vector<HostVector<std::byte>> spills_;  // for the moves, and the panels that have grown
  HostVector<W> inverses_, couplings_;         // as in Elimination, at each pivot's column variable
  std::optional<FrontBlocks> solve_blocks_;    // in rows
  std::int64_t tallest_front_ = 0;
};

}  // namespace spgrad::detail
