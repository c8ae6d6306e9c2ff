// The linear systems to time, and the checks of their solutions.
#pragma once

#include <cstdint>
#include <functional>
#include <spgrad/sparse.hpp>
#include <string>
#include <vector>

#include "eigen_solvers.hpp"

namespace spgrad::bench {

// A matrix that is read or generated only when its turn comes.
struct Source {
  std::string name;
  std::function<CsrTensor()> load;  // in float64 or complex128
};

// Each argument is a file, a folder, poisson2d:SIDE or poisson3d:SIDE.
std::vector<Source> list_sources(const std::vector<std::string>& arguments);

// Both right-hand sides are products with random vectors, so that a small residual is within reach
// however ill-conditioned the matrix is.
struct System {
  explicit System(const CsrTensor& matrix);

  CsrTensor a;
  Tensor b;
  Tensor grad_x;  // the right-hand side of the adjoint solve
};

bool is_hermitian(const CsrTensor& a);

// Whether the true relative residual is within the tolerance.
bool solves(const System& system, const Tensor& x, double tolerance);

// These throw if a result is wrong. They leave NaN in it, as the next call may get its memory.
void check_solution(const System& system, const Tensor& x, double tolerance);
void check_with_gradients(const System& system, const Tensor& x, const Tensor& grad_values,
                          const Tensor& grad_b, double tolerance);

struct Solution {
  Tensor x;
  std::int64_t iterations;
  double seconds;
};

// A timed solve of the system by Eigen.
std::function<Solution()> eigen_route(const System& system, peers::SolverSetup setup);

}  // namespace spgrad::bench
