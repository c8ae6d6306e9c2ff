// Incomplete factors in the forms that are quickest to apply.
#pragma once

#include <memory>

#include "solvers/preconditioners/incomplete/arrangement.hpp"
#include "solvers/preconditioners/incomplete/node_block.hpp"

namespace spgrad::detail {

// The right-hand sides that share one pass over the factors.
inline constexpr int widest_sweep = 4;

// Calls body.operator()<width>(), for a width of 1, 2 or `widest_sweep`.
template <class Body>
void with_sweep_width(int width, const Body& body) {
  if (width == 1) return body.template operator()<1>();
  if (width == 2) return body.template operator()<2>();
  body.template operator()<widest_sweep>();
}

// Any number of threads may use them.
template <class W>
class IncompleteFactors : public Interface {
 public:
  // x = M⁻¹ x or M⁻ᴴ x, where x has rows of one of those widths.
  virtual void solve(W* x, int width, bool adjoint) const = 0;
};

template <class W>
using IncompleteFactorsPtr = std::unique_ptr<const IncompleteFactors<W>>;

// It renumbers the unknowns, in `arrangement` too. A Hermitian matrix's pivots lose their signs,
// which makes M positive definite.
template <class W>
IncompleteFactorsPtr<W> prepare_sweeps(const Triangles<W>& factors, Arrangement& arrangement);

// For a symmetric matrix with `Size` unknowns at each node, as in elasticity. Its blocks are
// factorised and applied with a fraction of the indices and branches that its entries would take.

// None if the blocks would hold too many zeros.
template <int Size>
std::optional<Triangles<NodeBlock<Size>>> in_node_blocks(const Triangles<double>& matrix);

template <int Size>
IncompleteFactorsPtr<double> prepare_block_sweeps(Triangles<NodeBlock<Size>> factors);

}  // namespace spgrad::detail
