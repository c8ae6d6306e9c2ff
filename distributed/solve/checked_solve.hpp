// One right-hand side's way to an answer that its true residual vouches for. Each cycle solves for
// a correction from that residual, so the drift of a recurrence can't reach the answer.
#pragma once

#include <optional>
#include <string>

#include "distributed/solve/set_up.hpp"

namespace spgrad::mpi::detail {

// What the columns of one solve share. It is the same on every rank.
struct Job {
  const Recipe& recipe;
  UsersFunctions& users;
  bool adjoint;
  std::string name;  // such as "the solve with the matrix"

  SolveStats worst{};
  std::optional<std::string> failure{};  // why an iteration first fell short
  bool is_ended = false;                 // so the other columns are only measured
};

// Collective. Solves for the set-up's `b`, and from its `x` if that isn't zero. A direct method's
// failure is thrown, and an iteration's is noted, with its best iterate in `x`.
void solve_checked(SetUp& set_up, Job& job);

}  // namespace spgrad::mpi::detail
