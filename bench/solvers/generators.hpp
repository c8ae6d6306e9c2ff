// Discretised differential equations on a square or a cube with `side` points along each edge.
#pragma once

#include <cstdint>
#include <spgrad/sparse.hpp>

namespace spgrad::bench {

// Finite differences, with zeros around the unknowns. Positive definite.
CsrTensor poisson(int dimensions, std::int32_t side);

// How a conductivity runs over its four decades.
enum class Field {
  smooth,  // in a few waves
  rough    // at random from cell to cell, with a uniform logarithm
};

// Finite volumes with harmonic means at the faces, and zeros around the cells. Positive definite.
CsrTensor diffusion(int dimensions, std::int32_t side, Field field);

// Poisson's problem with upwind convection by a vortex: a symmetric pattern with unsymmetric
// values.
CsrTensor convection(int dimensions, std::int32_t side);

// Trilinear hexahedra, held by a clamped layer of nodes beyond one face. Positive definite, with
// 3 side³ unknowns and 81 entries in an inner row.
CsrTensor elasticity(std::int32_t side);
// Its three translations and three rotations, as columns.
Tensor rigid_motions(std::int32_t side);

// Flow in a closed box of side² cells, on a staggered (MAC) grid: both velocities, and then the
// pressures. A symmetric saddle point, whose pressures have no diagonal entry.
CsrTensor stokes(std::int32_t side);

}  // namespace spgrad::bench
