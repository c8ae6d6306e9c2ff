#include "src/backend/krylov_space.hpp"

#include "src/backend/batch.hpp"
#include "src/core/strides.hpp"

namespace spgrad::detail {
namespace {

Number number(Vectors::Factor factor) { return {{factor.real(), factor.imag()}}; }

}  // namespace

std::unique_ptr<Vectors> Vectors::make(const Backend& backend, const Matrix& a, const View& spare,
                                       const View& scalar) {
  if (&backend == &cpu_backend()) return cpu::fused_vectors(a, spare, scalar);
  return std::make_unique<Vectors>(backend, a, spare, scalar);
}

void Vectors::combine(const View& out, Factor p, const View& x, Factor q, const View& y) const {
  backend_.elementwise({Op::combine, number(p), number(q)}, out, x, y);
}

void Vectors::scale(const View& out, Factor p, const View& x) const {
  backend_.elementwise({Op::scale, number(p)}, out, x, x);
}

void Vectors::weigh(const View& out, const View& d, const View& x) const {
  backend_.elementwise({Op::multiply}, out, d, x);
}

void Vectors::multiply(const View& out, const View& x) {
  for_each_batch({out, Form::column}, {a_.values, Form::row}, {x, Form::column},
                 [&](const Matrices& y, const Matrices& values, const Matrices& column) {
                   backend_.spmm(y, a_.pattern, values, column);
                 });
}

Vectors::Factor Vectors::dot(const View& x, const View& y) {
  const bool conjugates = is_complex(x.dtype);
  if (conjugates) backend_.elementwise({Op::conjugate}, spare_, x, x);
  weigh(spare_, conjugates ? spare_ : x, y);
  backend_.sum(lines_along(scalar_, 0), lines_along(spare_, 0), 1);

  Complex128 result{};
  visit_dtype_where<is_floating>(x.dtype, [&](auto total) {
    backend_.download(reinterpret_cast<std::byte*>(&total), scalar_.data, sizeof total);
    result = convert<Complex128>(total);
  });
  return {result.re, result.im};
}

double Vectors::multiply_and_dot(const View& q, const View& p) {
  multiply(q, p);
  return real_dot(p, q);
}

Vectors::Squares Vectors::descend(const View& r, double alpha, const View& q, const View* d) {
  combine(r, 1, r, -alpha, q);
  const double plain = dot(r, r).real();
  if (d == nullptr) return {plain, plain};
  weigh(spare_, *d, r);
  return {plain, dot(spare_, r).real()};
}

void Vectors::advance(const View& x, const View& p, double alpha, double beta, const View* d,
                      const View& z) {
  combine(x, 1, x, alpha, p);
  if (d != nullptr) weigh(spare_, *d, z);
  combine(p, 1, d != nullptr ? spare_ : z, beta, p);
}

}  // namespace spgrad::detail
