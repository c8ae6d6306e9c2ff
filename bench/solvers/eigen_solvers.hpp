#pragma once

#include <cstdint>
#include <functional>

#include "peers/peers.hpp"

namespace spgrad::bench::peers {

enum class Algorithm { llt, lu, cg, incomplete_cg };

struct SolverSetup {
  Algorithm algorithm;
  bool cold = false;     // llt and lu: order and analyse the pattern in every call
  int threads = 1;       // cg: Eigen's direct solvers have one
  double tolerance = 0;  // cg
};

// Factorises, or makes the preconditioner, and solves. Gives the number of iterations.
// A failed factorisation leaves `x` as it was.
template <class T>
using Solve = std::function<std::int64_t(const T* b, T* x)>;

// Copies the matrix into the storage that suits the algorithm. T is double or its complex.
template <class T>
SPGRAD_PEERS_API Solve<T> eigen_solver(const Pattern& a, const T* values, SolverSetup setup);

}  // namespace spgrad::bench::peers
