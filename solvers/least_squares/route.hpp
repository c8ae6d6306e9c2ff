// Note [Routes]. The answer comes from iterative refinement with precise residuals, so its accuracy
// doesn't depend on how the corrections are found, as long as they converge. A route is one way to
// find them, by solving roughly with BᴴB. Before it is trusted it must recover a random vector, or
// show that what it misses is a null vector. A residual couldn't show that, as it hardly feels the
// small singular values.
#pragma once

#include "solvers/least_squares/scaled_matrix.hpp"
#include "src/core/function_ref.hpp"

namespace spgrad::detail::least_squares {

// Any number of threads may use it.
class Route : public Interface {
 public:
  // Roughly B⁺ (b − B x), or the same with Bᴴ. A null x is zero.
  virtual Tensor correction(const Tensor& b, const Tensor* x, bool adjoint) const = 0;
};

struct Trial {
  std::unique_ptr<const Route> route{};  // null if it can't be trusted
  bool has_null_space = false;           // apart from columns of zeros
  double contraction = 1;                // about the most of an error that a correction leaves
  double entrywise_response = 0;  // ‖B v‖ / ‖|B| |v|‖ for a null vector v that QR found
};

// What refinement leaves of a random error.
struct Probe {
  // solve(g, e) is roughly (BᴴB)⁻¹ g, for g = Bᴴ e.
  Probe(const ScaledMatrix& matrix, FunctionRef<Tensor(const Tensor&, const Tensor&)> solve);

  // Whether it is a null vector but for the rounding of B's entries.
  bool is_null(DType precision) const { return response <= null_response * epsilon_of(precision); }

  static constexpr double null_response = 4;
  Tensor left;
  bool has_vanished = false;
  double contraction = 1;  // by the first step
  double response = 0;     // ‖B left‖ / ‖left‖, relative to B's longest column
};

// Conjugate gradients. The probe may take so many iterations for each of its steps.
Trial try_iteration(const ScaledMatrix::Ptr& matrix, DType precision, std::int64_t iterations);

// These count the singular values below `cutoff` times B's longest column as zero.
Trial try_cholesky(const ScaledMatrix::Ptr& matrix, DType precision, double cutoff);
Trial try_qr(const ScaledMatrix::Ptr& matrix, double cutoff);

}  // namespace spgrad::detail::least_squares
