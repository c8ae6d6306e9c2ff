#pragma once

#include <span>

#include "src/backend/solver_kernels.hpp"

namespace spgrad::detail::least_squares {

// Replaces the upper triangle R by that of the QR factorisation of [R; rows], as LAPACK's xTPQRT
// does, and destroys `rows`. `leads` holds each row's first column, in ascending order. Both blocks
// are padded with zeros to whole strips, and their longest column is near 1.
template <class W>
void merge_rows(const Block<W>& triangle, const Block<W>& rows,
                std::span<const std::int32_t> leads);

}  // namespace spgrad::detail::least_squares
