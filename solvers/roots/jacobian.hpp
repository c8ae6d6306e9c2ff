// A function's sparse Jacobian, from autograd.
#pragma once

#include <optional>
#include <spgrad/autograd.hpp>
#include <spgrad/sparse.hpp>

#include "solvers/roots/colouring.hpp"

namespace spgrad::detail {

// A function of one vector, recorded at one point.
struct Evaluation {
  Tensor u;  // a leaf
  Tensor value;
};

// A change du moves the function by `plain` du + `conjugate` conj(du). Both have one pattern, and
// a real or holomorphic function has no second part.
struct Jacobian {
  CsrTensor plain;
  std::optional<CsrTensor> conjugate;

  // The sum of the parts' magnitudes.
  CsrTensor magnitudes() const;
  // The same for this Jacobian minus another.
  CsrTensor distance_from(const Jacobian& other) const;
};

// The sum of each row, or 1 where that is too small to divide by.
Tensor row_divisors(const CsrTensor& magnitudes);

class Differentiator {
 public:
  // The pattern is square and canonical, and outlives this.
  Differentiator(TensorFunction function, const Pattern& pattern)
      : function_(std::move(function)), pattern_(pattern), colouring_(colour_jacobian(pattern)) {}

  // A SolveError if it isn't finite, or has an entry that the pattern lacks. Each `seed` looks for
  // those in another random direction. The evaluation's graph is kept.
  Jacobian jacobian(const Evaluation& at, std::uint64_t seed) const;

 private:
  void check_pattern(const Jacobian& jacobian, const Evaluation& at, std::uint64_t seed) const;

  TensorFunction function_;
  const Pattern& pattern_;
  Colouring colouring_;
};

}  // namespace spgrad::detail
