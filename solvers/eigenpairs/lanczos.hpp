// Block Lanczos with reorthogonalisation and thick restarts (Wu and Simon, 2000). It keeps
// T V = V H + Q B, where T is the transform without the locked vectors, and [V Q] is orthonormal.
#pragma once

#include "solvers/eigenpairs/orthonormalise.hpp"
#include "solvers/eigenpairs/transforms.hpp"

namespace spgrad::detail::spectral {

struct RitzPair {
  double theta, residual;
  std::int64_t column;  // among H's eigenvectors
};

template <class W>
class BlockLanczos {
 public:
  // Its blocks are as wide as `start`. It makes room for `wanted` pairs. For `probes`, see
  // `hidden_share`.
  BlockLanczos(const Pencil<W>& pencil, const Transform<W>& transform, const Locked<W>& locked,
               RandomVectors& random, VectorBlock<W> start, std::int64_t wanted, double tolerance,
               std::vector<double> probes);

  // Takes a step, or as many as it is worth taking before the Ritz pairs are computed again.
  void advance();

  std::int64_t steps() const { return steps_; }
  // By falling merit. There are at least `wanted`.
  const std::vector<RitzPair>& pairs() const { return pairs_; }
  // The Ritz vectors of pairs [begin, end). Those beyond the width are added to the first ones.
  VectorBlock<W> vectors(std::int64_t begin, std::int64_t end) const;
  // A full block of them, each as T x / θ. That costs nothing, and damps the errors that A
  // magnifies most (Ericsson and Ruhe, 1980).
  VectorBlock<W> improved_vectors(std::int64_t begin, std::int64_t end) const;

  // Note [Hidden share]. If x is an eigenvector of T for θ, then xᴴ M V = xᴴ M Q B (θ − H)⁻¹, and
  // xᴴ M Q is no longer than 1. That bounds x's share of the first block. This is such a
  // bound for any θ among the probes, and it falls as θ moves further from the Ritz values.
  double hidden_share() const;

 private:
  std::int64_t room() const { return pencil_.size() - locked_.count - size_; }
  void step();
  bool stays_orthogonal(double beta);
  Expansion<W> span_the_rest(VectorBlock<W>& block);
  void compute_ritz_pairs();
  void restart();
  SmallMatrix<W> transfer(std::size_t probe) const;

  const Pencil<W>& pencil_;
  const Transform<W>& transform_;
  const Locked<W>& locked_;
  RandomVectors& random_;
  std::int64_t width_, wanted_, capacity_;

  VectorBlocks<W> basis_;  // V, and then Q
  std::int64_t size_ = 0;  // of V
  std::int64_t steps_ = 0;
  SmallMatrix<W> projection_;  // H, with B below it
  std::int64_t anchor_ = 0;    // the column at which the steps since the last restart began

  double tolerance_;
  std::array<double, 2> losses_{};  // of orthogonality, in the last vector and the one before
  double norm_ = 0;                 // a bound on H's

  std::vector<RitzPair> pairs_;
  SmallMatrix<W> rotation_;   // H's eigenvectors
  SmallMatrix<W> residuals_;  // B times those

  std::vector<double> probes_;
  std::vector<SmallMatrix<W>> carried_;  // for each, from x's share of the anchor to the first's
};

}  // namespace spgrad::detail::spectral
