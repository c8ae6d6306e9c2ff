#pragma once

#include <complex>

#include "src/backend/backend.hpp"

namespace spgrad::detail {

// The arithmetic of Krylov methods, on contiguous vectors of one size. This class makes it from a
// back end's kernels; the CPU overrides it with loops that pass over memory once.
class VectorOps : public Interface {
 public:
  using Coefficient = std::complex<double>;

  // r·r, and r·(d r) for a real diagonal d, the same at each step. A null `d` is the identity.
  struct Squares {
    double plain, weighted;
  };

  VectorOps(const Backend& backend, View spare, View scalar)
      : backend_(backend), spare_(std::move(spare)), scalar_(std::move(scalar)) {}

  void copy(const View& out, const View& x) const { backend_.copy(out, x); }
  // out = p x + q y, out = p x, and out = d x. An input may be the output.
  void axpby(const View& out, Coefficient p, const View& x, Coefficient q, const View& y) const;
  void scale(const View& out, Coefficient p, const View& x) const;
  void hadamard(const View& out, const View& d, const View& x) const;

  // xᴴ y, and its real part.
  virtual Coefficient dot(const View& x, const View& y);
  virtual double real_dot(const View& x, const View& y) { return dot(x, y).real(); }
  double norm(const View& x) { return std::sqrt(real_dot(x, x)); }

  // ---- The two passes of a conjugate gradient step that follow q = A p

  // r -= alpha q; returns the new r's squares.
  virtual Squares update_residual(const View& r, double alpha, const View& q, const View* d);
  // x += alpha p, and then p = d z + beta p.
  virtual void update_direction(const View& x, const View& p, double alpha, double beta,
                                const View* d, const View& z);

 private:
  const Backend& backend_;
  View spare_, scalar_;
};

}  // namespace spgrad::detail
