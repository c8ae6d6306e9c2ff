// Elements of the inverse of a positive definite matrix, at the matrix's own entries.
#pragma once

#include "solvers/direct/numeric/multifrontal.hpp"

namespace spgrad::detail {

// out = A⁻¹ there, for twice the flops of the factorisation.
template <class W>
void selected_inverse(W* out, const Multifrontal<W>& factors);

// out = −A⁻¹ Gᴴ A⁻¹ there: the change in that as A moves by Gᴴ. G holds `direction` at those
// entries, and need not be Hermitian.
template <class W>
void selected_inverse_change(W* out, const Multifrontal<W>& factors, const W* direction);

}  // namespace spgrad::detail
