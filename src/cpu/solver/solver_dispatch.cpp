// Compiles the solvers' kernels once for each instruction set, and picks one at run time.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "src/backend/solver_kernels.hpp"
#include "src/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/cpu/solver/solver_dispatch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE::solver {

#include "src/cpu/simd/traits.inl"
#include "src/cpu/solver/lanes.inl"
// The others build on those.
#include "src/cpu/solver/dense_product.inl"
#include "src/cpu/solver/pivots.inl"
#include "src/cpu/solver/residuals.inl"
#include "src/cpu/solver/substitution.inl"

template <class W>
constexpr SolverKernels<W> table = {subtract_product<W>,
                                    pack<W>,
                                    fetch<W>,
                                    eliminate<W>,
                                    forward<W>,
                                    backward<W>,
                                    measure_residual<W>,
                                    precise_residual<W>};

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE::solver
HWY_AFTER_NAMESPACE();

namespace spgrad::detail::cpu::HWY_NAMESPACE {

const SolverKernels<double>* real_solver_kernels() { return &solver::table<double>; }
const SolverKernels<std::complex<double>>* complex_solver_kernels() {
  return &solver::table<std::complex<double>>;
}

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace spgrad::detail {
namespace cpu {

HWY_EXPORT(real_solver_kernels);
HWY_EXPORT(complex_solver_kernels);

const SolverKernels<double>& chosen_solver_kernels(double /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(real_solver_kernels)();
}

const SolverKernels<std::complex<double>>& chosen_solver_kernels(std::complex<double> /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(complex_solver_kernels)();
}

}  // namespace cpu

const SolverKernels<double>& solver_kernels(double tag) { return cpu::chosen_solver_kernels(tag); }

const SolverKernels<std::complex<double>>& solver_kernels(std::complex<double> tag) {
  return cpu::chosen_solver_kernels(tag);
}

}  // namespace spgrad::detail
#endif
