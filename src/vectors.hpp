#pragma once

#include <complex>
#include <memory>

#include "src/backend.hpp"

namespace spgrad::detail {

// The arithmetic of Krylov methods, on contiguous vectors of one length, dtype and device. This
// class makes it from a back end's kernels; the CPU overrides it with loops that pass once.
class Vectors {
 public:
  using Factor = std::complex<double>;

  // A square matrix of the vectors' size.
  struct Matrix {
    CsrView pattern;
    View values;
  };
  // r·r, and r·(d r) for a diagonal d. Where `d` is null, it is the identity.
  struct Squares {
    double plain, weighted;
  };

  // `spare` is a vector, and `scalar` one element, that it may overwrite.
  Vectors(const Backend& backend, View spare, View scalar)
      : backend_(backend), spare_(std::move(spare)), scalar_(std::move(scalar)) {}
  Vectors(const Vectors&) = delete;
  Vectors& operator=(const Vectors&) = delete;
  virtual ~Vectors() = default;

  // The fastest for the back end and the dtype.
  static std::unique_ptr<Vectors> make(const Backend& backend, const View& spare,
                                       const View& scalar);

  void copy(const View& out, const View& x) const { backend_.copy(out, x); }
  // out = p x + q y, out = p x, and out = d x. An input may be the output.
  void combine(const View& out, Factor p, const View& x, Factor q, const View& y) const;
  void scale(const View& out, Factor p, const View& x) const;
  void weigh(const View& out, const View& d, const View& x) const;
  // out = A x.
  void multiply(const View& out, const Matrix& a, const View& x) const;

  // xᴴ y.
  virtual Factor dot(const View& x, const View& y);
  double norm(const View& x) { return std::sqrt(dot(x, x).real()); }

  // ---- The three passes of a conjugate gradient step

  // q = A p; returns p·q.
  virtual double multiply_and_dot(const View& q, const Matrix& a, const View& p);
  // r -= alpha q; returns the new r's squares.
  virtual Squares descend(const View& r, double alpha, const View& q, const View* d);
  // x += alpha p, and then p = d z + beta p.
  virtual void advance(const View& x, const View& p, double alpha, double beta, const View* d,
                       const View& z);

 private:
  const Backend& backend_;
  View spare_, scalar_;
};

namespace cpu {
// For float32 and float64.
std::unique_ptr<Vectors> fused_vectors(const View& spare, const View& scalar);
}  // namespace cpu

}  // namespace spgrad::detail
