// Solving a System with Eigen or with PARDISO.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <spgrad/tensor.hpp>
#include <string>

#include "eigen_solvers.hpp"
#include "peers/pardiso.hpp"
#include "support/turns.hpp"
#include "system.hpp"

namespace spgrad::bench {

struct Solution {
  Tensor x;
  std::int64_t iterations;
  double seconds;
};

// A timed solve of the system by Eigen.
std::function<Solution()> eigen_route(const System& system, peers::SolverSetup setup);

// Times an iterative route and checks its answer. Notes the iterations, which are the same in every
// call.
Runner checked_runner(const System& system, int threads, const std::function<Solution()>& route,
                      double tolerance, std::int64_t& iterations);

// PARDISO on one system, which must outlive it. A phase that fails leaves NaN in the solutions.
class PardisoRoute {
 public:
  PardisoRoute(const System& system, peers::PardisoSettings settings);

  const peers::PardisoSettings& settings() const { return settings_; }
  void set_refinement(int steps);

  // Each gives its seconds.
  double analyse();
  double factorize();
  double solve();
  double solve_adjoint();
  // Each row of `b` is a right-hand side, and both tensors are contiguous.
  double solve_rows(const Tensor& b, const Tensor& x);

  bool failed() const { return failed_; }
  const Tensor& x() const { return x_; }
  const Tensor& grad_b() const { return grad_b_; }

 private:
  double timed(const std::function<bool()>& phase);

  const System* system_;
  peers::PardisoSettings settings_;
  std::unique_ptr<peers::Pardiso> solver_;
  Tensor x_;
  Tensor grad_b_;
  bool failed_ = false;
};

// Such as "MKL 2025.3 PARDISO with its avx2 kernels".
std::string pardiso_name();

}  // namespace spgrad::bench
