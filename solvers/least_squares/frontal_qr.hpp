#pragma once

#include "solvers/direct/numeric/multifrontal.hpp"

namespace spgrad::detail::least_squares {

// Cholesky's factors of SᴴS, from a multifrontal QR factorisation of S (George and Heath, 1980;
// Davis, 2011). Q isn't kept. S has full column rank and no empty row, and `analysis` is of SᴴS.
template <class W>
std::unique_ptr<const Multifrontal<W>> factorise_by_qr(std::shared_ptr<const Analysis> analysis,
                                                       const CsrView& s, const W* values);

}  // namespace spgrad::detail::least_squares
