#pragma once

#include <array>
#include <complex>

#include "src/backend/backend.hpp"

namespace spgrad::detail {

// The most right-hand sides that a Krylov method takes side by side.
inline constexpr std::int64_t max_krylov_width = 16;

// The arithmetic of Krylov methods, on contiguous blocks [n, k] whose columns each have factors and
// sums of their own. k may shrink between calls. This class makes it from a back end's kernels; the
// CPU overrides it with loops that pass over memory once.
class VectorOps : public Interface {
 public:
  using Coefficient = std::complex<double>;
  using Coefficients = std::array<Coefficient, max_krylov_width>;
  using Reals = std::array<double, max_krylov_width>;

  // r·r, and r·(d r) for a real diagonal d [n], the same at each step. A null `d` is the identity.
  struct Squares {
    Reals plain, weighted;
  };

  VectorOps(const Backend& backend, View spare, View scalars)
      : backend_(backend), spare_(std::move(spare)), scalars_(std::move(scalars)) {}

  void copy(const View& out, const View& x) const { backend_.copy(out, x); }
  // out = p x + q y, and out = d x for a diagonal [n]. An input may be the output.
  virtual void axpby(const View& out, const Coefficients& p, const View& x, const Coefficients& q,
                     const View& y);
  virtual void hadamard(const View& out, const View& d, const View& x);

  // xᴴ y, and its real part.
  virtual Coefficients dot(const View& x, const View& y);
  virtual Reals real_dot(const View& x, const View& y);

  // ---- The two passes of a conjugate gradient step that follow q = A p

  // r -= alpha q; returns the new r's squares.
  virtual Squares update_residual(const View& r, const Reals& alpha, const View& q, const View* d);
  // x += alpha p, and then p = d z + beta p.
  virtual void update_direction(const View& x, const View& p, const Reals& alpha, const Reals& beta,
                                const View* d, const View& z);

  static Coefficients all(Coefficient factor);
  static Coefficients times(double factor, const Reals& reals);

 private:
  View spare_like(const View& x) const;

  const Backend& backend_;
  View spare_, scalars_;
};

}  // namespace spgrad::detail
