// Note [Eigenvalue search]. The search goes in rounds. Each runs block Lanczos in what is
// orthogonal to the pairs that are locked, and locks those that converge. One round sees only as
// many copies of an eigenvalue as a block has columns, so having k pairs is not enough. The search
// ends when it is shown that nothing is left that belongs among them: by the inertia of the shifted
// matrix where factors are cheap, and otherwise by a round from new random vectors, called a check.
// See Note [Hidden share].
#pragma once

#include "solvers/eigenpairs/eigenpair.hpp"
#include "solvers/eigenpairs/orthonormalise.hpp"
#include "solvers/eigenpairs/transforms.hpp"

namespace spgrad::detail::spectral {

struct Request {
  std::int64_t count;  // from 1 to n
  bool wants_largest;
  std::optional<double> shift;
  double tolerance;
};

template <class W>
struct Eigensystem {
  // A SolveError unless every pair meets the tolerance.
  Eigensystem(const SquareMatrix& a, const std::optional<SquareMatrix>& mass,
              const Request& request);
  // The transform refers to the pencil.
  Eigensystem(const Eigensystem&) = delete;
  Eigensystem& operator=(const Eigensystem&) = delete;
  ~Eigensystem() = default;

  // The vector's element, in the caller's terms.
  W element(const Eigenpair& pair, std::int64_t row) const {
    return pencil.scale(row) *
           locked.blocks[pair.column / block_width<W>][row][pair.column % block_width<W>];
  }

  Pencil<W> pencil;
  TransformPtr<W> transform;
  Locked<W> locked;
  // First the `count` that were asked for, in the caller's order, and then any others.
  std::vector<Eigenpair> pairs;
  std::int64_t count;
  // For each of those: the row in which its vector has been made real and positive.
  std::vector<std::int64_t> phase_rows;
};

}  // namespace spgrad::detail::spectral
