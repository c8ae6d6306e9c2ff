#pragma once

#include <optional>
#include <string>

#include "solvers/least_squares/route.hpp"

namespace spgrad::detail::least_squares {

struct Demands {
  DType precision;       // the caller's
  DType rank_precision;  // whose rounding may have hidden a null space
  std::optional<double> tolerance;
  std::int64_t right_hand_sides;  // that each matrix is expected to meet
  bool is_damped = false;         // if so, the last rows are the damping's
};

// A⁺ for one tall matrix with finite entries. Any number of threads may use it.
class PseudoInverse {
 public:
  // `name` is for errors.
  PseudoInverse(const HostMatrix& a, const Demands& demands, std::string name);

  bool has_full_rank() const { return !trial_.has_null_space && !matrix_->has_zero_columns; }

  // A⁺ b or A⁺ᴴ b, for a finite b, which is destroyed.
  Tensor apply(const Tensor& b, bool adjoint) const;

 private:
  struct Refined {
    Tensor x;
    double error;  // of the worst column, relative to its size
  };

  // Takes the singular values as they are. It may be left without a route.
  PseudoInverse(const HostMatrix& a, const Demands& demands);

  void choose_route(const HostMatrix& a);
  bool confirm_rank(const HostMatrix& a);
  bool shares_null_space(const PseudoInverse& balanced, ConstColumn column_scales) const;
  Tensor without_null_part(const Tensor& x) const;
  bool attempt(const HostMatrix& a, FunctionRef<Trial()> make_trial);
  bool attempt_full_rank(const HostMatrix& a, double cutoff);
  Refined refine(const Tensor& b, bool adjoint) const;
  void check_error(double error) const;
  void check_conditions(const Tensor& b, const Tensor& x, bool adjoint) const;

  Demands demands_;
  std::string name_;
  ScaledMatrix::Ptr matrix_;
  Trial trial_;
};

}  // namespace spgrad::detail::least_squares
