// Which transform a search runs on. Only the problem decides that, never a clock or the threads.
#pragma once

#include "solvers/eigenpairs/eigenpair.hpp"
#include "solvers/eigenpairs/transforms.hpp"

namespace spgrad::detail::spectral {

// A pole keeps this far from where an eigenvalue may lie, relative to a row's size: 256 roundings.
inline constexpr double clearance = 0x1p-44;

// What a search for the smallest eigenvalues knows so far. A Ritz value is never too low.
struct Estimates {
  std::vector<double> known;  // the eigenvalues that have converged
  double next, next_error;    // the lowest that hasn't, and how much lower it may prove
  double last;                // the k-th of all
  double beyond;              // a block further up than that
  double top;                 // a likely bound on the spectrum, if the transform is linear
  std::int64_t applications;  // of the transform to a vector, since the last estimates
};

template <class W>
class TransformChoice {
 public:
  explicit TransformChoice(const Pencil<W>& pencil) : pencil_(pencil) {}

  // For the smallest eigenvalues.
  TransformPtr<W> first();
  // The same, with a pole just below `bound`. Null unless that is below every eigenvalue.
  TransformPtr<W> first_above(double bound);
  // One that is worth starting again for, or null.
  TransformPtr<W> better(const Estimates& estimates);
  // A pole that is past the known outliers, and well within this distance of the rough pair that
  // comes next. It may be null.
  TransformPtr<W> pole_beside(const Eigenpair& next, double distance,
                              std::span<const Eigenpair> known);

  // For the eigenvalues nearest to the shift.
  TransformPtr<W> around(double shift);
  // The pole, moved clear by the standard of an eigenvalue at this distance. It may be null.
  TransformPtr<W> further_pole(double distance);

  // How many eigenvalues lie below the value, if inertia tells that sooner than Lanczos could.
  std::optional<std::int64_t> count_below(double value) const;

 private:
  bool prefers_factors();
  bool has_paid_for_factors();
  TransformPtr<W> invert(const Pole& pole);
  TransformPtr<W> pole_below_spectrum();
  TransformPtr<W> nearer_pole(const Estimates& estimates);
  TransformPtr<W> sharper_filter(const Estimates& estimates);

  const Pencil<W>& pencil_;
  std::shared_ptr<const FrozenOperator> packed_matrix_;
  // Of the current transform. Once there is a pole, there is no going back.
  Filter filter_{};
  std::optional<Pole> pole_;

  // In cycles: what filters have taken, and what they may take before factors are considered.
  double spent_ = 0, allowance_ = 0;
  bool knows_price_ = false;
  int poles_tried_ = 0;
};

}  // namespace spgrad::detail::spectral
