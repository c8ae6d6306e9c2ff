// The passes of Krylov methods over a piece of their blocks; src/backend/vector_ops.hpp says what
// each does.
//
// Note [Periods]. A block's rows are seldom as long as a vector, so a kernel sees a run of real
// numbers whose factors and sums repeat with a period: a common multiple of the two lengths. It
// takes one vector of each period at a time, so that the factors and the sums stay in registers.
#pragma once

#include <cstdint>

namespace spgrad::detail::cpu {

struct Periodic {
  std::int64_t count, period;
};

// Factors and sums are a period long, and the sums start at zero.
template <class T>
struct KrylovKernels {
  void (*axpby)(Periodic run, T* out, const T* p, const T* x, const T* q, const T* y);
  void (*dot)(Periodic run, T* sums, const T* x, const T* y);
  void (*update_residual)(Periodic run, T* plain, T* weighted, T* r, const T* alpha, const T* q,
                          const T* weights);
  void (*update_direction)(Periodic run, T* x, T* p, const T* alpha, const T* beta,
                           const T* weights, const T* z);
};

// Plain loops from element `first` on: for a CPU without vectors, and for the ends of runs.
namespace portable {

template <class Body>
void for_each_slot(Periodic run, std::int64_t first, const Body& body) {
  if (first == run.count) return;
  for (std::int64_t i = first, slot = first % run.period; i < run.count; ++i) {
    body(i, slot);
    if (++slot == run.period) slot = 0;
  }
}

template <class T>
void axpby_from(std::int64_t first, Periodic run, T* out, const T* p, const T* x, const T* q,
                const T* y) {
  for_each_slot(run, first, [&](auto i, auto slot) { out[i] = p[slot] * x[i] + q[slot] * y[i]; });
}

template <class T>
void dot_from(std::int64_t first, Periodic run, T* sums, const T* x, const T* y) {
  for_each_slot(run, first, [&](auto i, auto slot) { sums[slot] += x[i] * y[i]; });
}

template <class T>
void update_residual_from(std::int64_t first, Periodic run, T* plain, T* weighted, T* r,
                          const T* alpha, const T* q, const T* weights) {
  for_each_slot(run, first, [&](auto i, auto slot) {
    r[i] -= alpha[slot] * q[i];
    plain[slot] += r[i] * r[i];
    weighted[slot] += r[i] * (weights != nullptr ? weights[i] * r[i] : r[i]);
  });
}

template <class T>
void update_direction_from(std::int64_t first, Periodic run, T* x, T* p, const T* alpha,
                           const T* beta, const T* weights, const T* z) {
  for_each_slot(run, first, [&](auto i, auto slot) {
    x[i] += alpha[slot] * p[i];
    p[i] = (weights != nullptr ? weights[i] * z[i] : z[i]) + beta[slot] * p[i];
  });
}

template <class T>
constexpr KrylovKernels<T> krylov_kernels = {
    [](auto... all) { axpby_from<T>(0, all...); }, [](auto... all) { dot_from<T>(0, all...); },
    [](auto... all) { update_residual_from<T>(0, all...); },
    [](auto... all) { update_direction_from<T>(0, all...); }};

}  // namespace portable

// For the best instruction set of this CPU, whose vectors are as long as MicroKernels says.
const KrylovKernels<float>& krylov_kernels(float /*tag*/);
const KrylovKernels<double>& krylov_kernels(double /*tag*/);

}  // namespace spgrad::detail::cpu
