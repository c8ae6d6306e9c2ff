// Which factorisation a matrix gets, and what is known of its inverse afterwards.
#pragma once

#include <spgrad/solvers.hpp>

#include "solvers/direct/numeric/multifrontal.hpp"

namespace spgrad::detail {

struct Factorised {
  std::unique_ptr<const Factors> factors;  // null only with `why_singular`
  Scales scales;
  Symmetry symmetry = Symmetry::none;
  bool is_cholesky = false;
  bool has_safer = false;                  // whether factorise_safely would do otherwise
  std::array<double, 2> inverse_bounds{};  // as in InverseEstimate
  std::optional<std::string> why_singular{};

  template <class W>
  const Multifrontal<W>& as() const {
    return static_cast<const Multifrontal<W>&>(*factors);
  }
};

// The fastest way that `method` allows and that suits the matrix, whose entries are finite.
Factorised factorise(const SquareMatrix& matrix, Method method);

// LU with matched rows and rook pivots, which bound the growth of both factors.
Factorised factorise_safely(const SquareMatrix& matrix);

}  // namespace spgrad::detail
