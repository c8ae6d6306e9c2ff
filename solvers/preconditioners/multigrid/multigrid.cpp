// Algebraic multigrid by smoothed aggregation, as a preconditioner.
#include "solvers/preconditioners/multigrid/multilevel_cycle.hpp"

namespace spgrad::detail {
namespace {

class MultigridPreconditioner final : public PreparedPreconditioner {
 public:
  MultigridPreconditioner(const SquareMatrix& a, const PreconditionerSetup& setup,
                          const MultigridPreconditioner* earlier)
      : device_(a.values.device()),
        is_definite_(setup.is_hermitian),
        hierarchy_(multigrid::build_hierarchy(a, setup, earlier ? &earlier->hierarchy_ : nullptr)) {
    cycle(false, a.dtype());  // now, rather than in the first solve
  }

  ApproximateInverse inverse(bool adjoint, DType dtype) const override {
    return {
        .apply = [&cycle = cycle(adjoint, dtype), work = multigrid::Cycle::Workspace()](
                     const Tensor& out, const Tensor& r) mutable { cycle.apply(out, r, work); }};
  }

 private:
  // A cycle in single precision moves half the bytes. CG and MINRES hardly notice its rounding, but
  // GMRES would lose its accuracy.
  const multigrid::Cycle& cycle(bool adjoint, DType dtype) const {
    const DType wide = wide_dtype(dtype);
    const bool is_single = hierarchy_.suits_single_precision && (is_definite_ || dtype != wide);
    const DType single = is_complex(dtype) ? DType::complex64 : DType::float32;
    const bool flips = adjoint && !is_definite_;
    return cycles_[flips ? 1 : 0][is_single ? 0 : 1].get([&] {
      return std::make_shared<multigrid::Cycle>(hierarchy_,
                                                Options{is_single ? single : wide, device_}, flips);
    });
  }

  Device device_;
  bool is_definite_;
  multigrid::Hierarchy hierarchy_;
  std::array<std::array<Lazy<multigrid::Cycle>, 2>, 2> cycles_;
};

}  // namespace

PreconditionerPtr multigrid_preconditioner(const SquareMatrix& a,
                                           const PreconditionerSetup& setup) {
  return std::make_unique<MultigridPreconditioner>(
      a, setup, static_cast<const MultigridPreconditioner*>(setup.earlier));
}

}  // namespace spgrad::detail
