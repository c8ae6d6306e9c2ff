#pragma once

#include <optional>
#include <vector>

#include "support/program.hpp"
#include "support/turns.hpp"

namespace spgrad::bench {

struct Options {
  std::optional<int> threads;  // without it, one and then all
  std::optional<int> rounds;
  bool pardiso = false;  // else the direct solvers' peer is Eigen
  bool tune_pardiso = false;
  bool first_solve = true;
  bool hessian = true;
  bool multigrid_peers = true;

  std::vector<int> thread_counts() const;
  Rounds direct_rounds() const;
};

// Removes the options from the words.
Options take_options(Arguments& words);

}  // namespace spgrad::bench
