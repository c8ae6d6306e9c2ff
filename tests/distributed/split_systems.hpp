// Linear systems that every rank has whole, for one process's answer, and also as its own rows.
#pragma once

#include <string>
#include <vector>

#include "distributed/ranks.hpp"

namespace spgrad::test {

enum class Kind { definite, indefinite, unsymmetric, floating };

/// Diffusion on a square mesh with random couplings, changed to be of that kind. A floating one's
/// rows sum to zero.
CsrTensor mesh_matrix(Random& random, std::int64_t side, Kind kind, DType dtype = DType::float64);

/// The dense matrix of a chain of unit springs that nothing holds. Its last pivot is exactly zero.
Tensor springs(std::int64_t nodes);

struct SplitSystem {
  SplitSystem(const CsrTensor& matrix, mpi::Range rows);
  /// Split at random.
  SplitSystem(Random& random, const CsrTensor& matrix);
  SplitSystem(Random& random, Kind kind, std::int64_t side = 6, DType dtype = DType::float64);

  Tensor random_side(Random& random) const;
  Tensor my(const Tensor& dense) const { return rows_of(dense, mine); }
  Tensor my_entries(const Tensor& all) const { return entries_of(all, whole, mine); }

  /// The solution and both gradients match those of one process's direct solve. Any tensors in
  /// `options` are this rank's, and `null_space` is the whole one.
  void expect_solved(const Tensor& whole_b, SolveOptions options, double error = 1e-7,
                     Where where = Where()) const;

  CsrTensor whole;
  mpi::Range mine;
  mpi::Matrix a;
};

/// They differ by no more than `error` times the norm of `whole`, of which they are parts.
void expect_near(const Tensor& actual, const Tensor& expected, const Tensor& whole,
                 double error = 1e-7, Where where = Where());

}  // namespace spgrad::test
