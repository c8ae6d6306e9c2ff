#pragma once

#include <memory>

#include "peers/peers.hpp"

namespace spgrad::bench::peers {

struct SparseMatrix {
  Pattern pattern;
  const double* values;
  std::shared_ptr<const void> owner;  // of the arrays; null if they are the caller's
};

// a @ a, with sorted rows. Eigen has no threaded form of it, and no symbolic step to reuse.
SPGRAD_PEERS_API SparseMatrix eigen_square(const SparseMatrix& a);

}  // namespace spgrad::bench::peers
