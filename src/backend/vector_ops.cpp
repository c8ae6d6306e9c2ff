#include "src/backend/vector_ops.hpp"

#include "src/core/strides.hpp"

namespace spgrad::detail {
namespace {

Number number(VectorOps::Coefficient factor) { return {{factor.real(), factor.imag()}}; }

}  // namespace

std::unique_ptr<VectorOps> Backend::vector_ops(const View& spare, const View& scalar) const {
  return std::make_unique<VectorOps>(*this, spare, scalar);
}

void VectorOps::axpby(const View& out, Coefficient p, const View& x, Coefficient q,
                      const View& y) const {
  backend_.elementwise({Op::combine, number(p), number(q)}, out, x, y);
}

void VectorOps::scale(const View& out, Coefficient p, const View& x) const {
  backend_.elementwise({Op::scale, number(p)}, out, x, x);
}

void VectorOps::hadamard(const View& out, const View& d, const View& x) const {
  backend_.elementwise({Op::multiply}, out, d, x);
}

VectorOps::Coefficient VectorOps::dot(const View& x, const View& y) {
  const bool conjugates = is_complex(x.dtype);
  if (conjugates) backend_.elementwise({Op::conjugate}, spare_, x, x);
  hadamard(spare_, conjugates ? spare_ : x, y);
  backend_.sum(lines_along(scalar_, 0), lines_along(spare_, 0), 1);

  Complex128 result{};
  visit_dtype_where<is_floating>(x.dtype, [&](auto total) {
    backend_.download(reinterpret_cast<std::byte*>(&total), scalar_.data, sizeof total);
    result = convert<Complex128>(total);
  });
  return {result.re, result.im};
}

VectorOps::Squares VectorOps::update_residual(const View& r, double alpha, const View& q,
                                              const View* d) {
  axpby(r, 1, r, -alpha, q);
  const double plain = dot(r, r).real();
  if (d == nullptr) return {plain, plain};
  hadamard(spare_, *d, r);
  return {plain, dot(spare_, r).real()};
}

void VectorOps::update_direction(const View& x, const View& p, double alpha, double beta,
                                 const View* d, const View& z) {
  axpby(x, 1, x, alpha, p);
  if (d != nullptr) hadamard(spare_, *d, z);
  axpby(p, 1, d != nullptr ? spare_ : z, beta, p);
}

}  // namespace spgrad::detail
