// Which factorisation a matrix gets, and what is known of its inverse afterwards.
#pragma once

#include <spgrad/solvers.hpp>

#include "solvers/direct/numeric/multifrontal.hpp"
#include "solvers/singularity.hpp"

namespace spgrad::detail {

// Level 0 is the fastest way that suits the method and the matrix. The fallbacks are LU with
// matched rows and rook pivots, which bound the growth of both factors: first with the matrix
// nearly on its own scale, and then on the matching's.
inline constexpr int fallback_levels = 2;

struct Factorised {
  std::unique_ptr<const Factors> factors;  // null only with `why_singular`
  Scales scales;
  Symmetry symmetry = Symmetry::none;
  bool is_cholesky = false;
  int level = 0;
  InverseEstimate inverse{};
  std::optional<std::string> why_singular{};

  bool has_fallback() const { return !is_cholesky && level < fallback_levels; }

  template <class W>
  const BlockFactors<W>& as() const {
    return static_cast<const BlockFactors<W>&>(*factors);
  }
  template <class W>
  const Multifrontal<W>& cholesky() const {
    return static_cast<const Multifrontal<W>&>(*factors);
  }
};

// The matrix's entries are finite.
Factorised factorise(const SquareMatrix& matrix, Method method, int level = 0);

}  // namespace spgrad::detail
