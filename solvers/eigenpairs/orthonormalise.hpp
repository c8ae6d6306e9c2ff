// Extends a basis that is orthonormal in M by one block.
#pragma once

#include <functional>

#include "solvers/eigenpairs/pencil.hpp"

namespace spgrad::detail::spectral {

// The eigenvectors that have been found. Each search works in what is orthogonal to them.
template <class W>
struct Locked {
  VectorBlocks<W> blocks;
  std::int64_t count = 0;  // of the columns that are in use
};

// The block was V on_basis + Q on_itself, and some multiple of the locked vectors.
template <class W>
struct Expansion {
  SmallMatrix<W> on_basis, on_itself;
};

// The last blocks of a basis, which hold most of what is to be removed from a new one.
struct Recent {
  std::size_t blocks = 0;
  // Given the length that they leave of the first column: whether the others may be skipped.
  std::function<bool(double)> suffice{};
};

// Replaces the first `columns` of the block by a Q that is orthonormal, and orthogonal to the basis
// V and to the locked vectors. There must be room for that many. A column that adds nothing gives
// way to a random one.
template <class W>
Expansion<W> orthonormalise(VectorBlock<W>& block, std::int64_t columns, const Pencil<W>& pencil,
                            const Locked<W>& locked, typename VectorBlock<W>::Span basis,
                            const Recent& recent, RandomVectors& random);

}  // namespace spgrad::detail::spectral
