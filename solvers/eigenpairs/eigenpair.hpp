// What is known of one locked pair, in the pencil's terms.
#pragma once

#include <cstdint>

namespace spgrad::detail::spectral {

struct Eigenpair {
  double value;         // the very same for all copies of a repeated one
  double scale;         // of the value and of the rows that make it, whatever other rows hold
  double noise;         // how far rounding may have moved it, at worst
  double residual;      // relative to the size of the matrices, as far as the vector meets them
  std::int64_t column;  // among the locked vectors
  bool is_blurred;      // whether a nearer pole would give it digits that it lacks
  bool is_resolved;     // whether the transform could tell it from its neighbours
  // Whether a pair that was left out has as good a claim to its place.
  bool is_contested = false;
};

}  // namespace spgrad::detail::spectral
