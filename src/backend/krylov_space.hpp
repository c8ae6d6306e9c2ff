#pragma once

#include <complex>
#include <memory>

#include "src/backend/backend.hpp"

namespace spgrad::detail {

// The arithmetic of Krylov methods, with one matrix and contiguous vectors of its size. This
// class makes it from a back end's kernels; the CPU overrides it with loops that pass once.
class Vectors {
 public:
  using Factor = std::complex<double>;

  struct Matrix {
    CsrView pattern;
    View values;
  };
  // r·r, and r·(d r) for a real diagonal d, the same at each step. A null `d` is the identity.
  struct Squares {
    double plain, weighted;
  };

  // `spare` is a vector, and `scalar` one element, that it may overwrite.
  Vectors(const Backend& backend, Matrix a, View spare, View scalar)
      : backend_(backend), a_(std::move(a)), spare_(std::move(spare)), scalar_(std::move(scalar)) {}
  Vectors(const Vectors&) = delete;
  Vectors& operator=(const Vectors&) = delete;
  virtual ~Vectors() = default;

  // The fastest for the back end and the dtype.
  static std::unique_ptr<Vectors> make(const Backend& backend, const Matrix& a, const View& spare,
                                       const View& scalar);

  void copy(const View& out, const View& x) const { backend_.copy(out, x); }
  // out = p x + q y, out = p x, and out = d x. An input may be the output.
  void combine(const View& out, Factor p, const View& x, Factor q, const View& y) const;
  void scale(const View& out, Factor p, const View& x) const;
  void weigh(const View& out, const View& d, const View& x) const;
  // out = A x.
  virtual void multiply(const View& out, const View& x);

  // xᴴ y, and its real part.
  virtual Factor dot(const View& x, const View& y);
  virtual double real_dot(const View& x, const View& y) { return dot(x, y).real(); }
  double norm(const View& x) { return std::sqrt(real_dot(x, x)); }

  // ---- The three passes of a conjugate gradient step

  // q = A p; returns p·q.
  virtual double multiply_and_dot(const View& q, const View& p);
  // r -= alpha q; returns the new r's squares.
  virtual Squares descend(const View& r, double alpha, const View& q, const View* d);
  // x += alpha p, and then p = d z + beta p.
  virtual void advance(const View& x, const View& p, double alpha, double beta, const View* d,
                       const View& z);

 protected:
  const Matrix& matrix() const { return a_; }

 private:
  const Backend& backend_;
  Matrix a_;
  View spare_, scalar_;
};

namespace cpu {
std::unique_ptr<Vectors> fused_vectors(const Vectors::Matrix& a, const View& spare,
                                       const View& scalar);
}  // namespace cpu

}  // namespace spgrad::detail
