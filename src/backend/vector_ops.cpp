#include "src/backend/vector_ops.hpp"

#include "src/core/strides.hpp"

namespace spgrad::detail {
namespace {

Number number(VectorOps::Coefficient factor) { return {{factor.real(), factor.imag()}}; }

}  // namespace

std::unique_ptr<VectorOps> Backend::vector_ops(const View& spare, const View& scalars) const {
  return std::make_unique<VectorOps>(*this, spare, scalars);
}

VectorOps::Coefficients VectorOps::all(Coefficient factor) {
  Coefficients factors;
  factors.fill(factor);
  return factors;
}

VectorOps::Coefficients VectorOps::times(double factor, const Reals& reals) {
  Coefficients factors;
  std::ranges::transform(reals, factors.begin(), [&](double x) { return factor * x; });
  return factors;
}

View VectorOps::spare_like(const View& x) const {
  return {spare_.data, x.dtype, x.shape, x.strides};
}

void VectorOps::axpby(const View& out, const Coefficients& p, const View& x, const Coefficients& q,
                      const View& y) {
  const std::int64_t width = out.shape[1];
  if (width == 1) return backend_.elementwise({Op::combine, number(p[0]), number(q[0])}, out, x, y);

  visit_dtype_where<is_floating>(out.dtype, [&]<class T>(T) {
    std::array<T, 2 * max_krylov_width> factors{};
    for (std::int64_t j = 0; j < width; ++j) {
      factors[j] = convert<T>(Complex128{p[j].real(), p[j].imag()});
      factors[width + j] = convert<T>(Complex128{q[j].real(), q[j].imag()});
    }
    backend_.upload(scalars_.data, reinterpret_cast<const std::byte*>(factors.data()),
                    2 * width * sizeof(T));
  });
  const auto factors_from = [&](std::int64_t first) {
    return View{advance(scalars_.data, out.dtype, first), out.dtype, out.shape, {0, 1}};
  };
  // `y` may be the spare itself.
  const View second = spare_like(out);
  backend_.elementwise({Op::multiply}, second, y, factors_from(width));
  backend_.elementwise({Op::multiply}, out, x, factors_from(0));
  backend_.elementwise({Op::add}, out, out, second);
}

void VectorOps::hadamard(const View& out, const View& d, const View& x) {
  backend_.elementwise({Op::multiply}, out, {d.data, d.dtype, out.shape, {1, 0}}, x);
}

VectorOps::Coefficients VectorOps::dot(const View& x, const View& y) {
  const std::int64_t width = x.shape[1];
  const View terms = spare_like(x);
  const bool conjugates = is_complex(x.dtype);
  if (conjugates) backend_.elementwise({Op::conjugate}, terms, x, x);
  backend_.elementwise({Op::multiply}, terms, conjugates ? terms : x, y);
  backend_.sum({scalars_.data, x.dtype, 1, 1, width}, lines_along(terms, 0), 1);

  Coefficients result;
  visit_dtype_where<is_floating>(x.dtype, [&]<class T>(T) {
    std::array<T, max_krylov_width> totals{};
    backend_.download(reinterpret_cast<std::byte*>(totals.data()), scalars_.data,
                      width * sizeof(T));
    std::ranges::transform(totals, result.begin(), [](T total) {
      const auto wide = convert<Complex128>(total);
      return Coefficient(wide.re, wide.im);
    });
  });
  return result;
}

VectorOps::Reals VectorOps::real_dot(const View& x, const View& y) {
  Reals parts{};
  std::ranges::transform(dot(x, y), parts.begin(), [](Coefficient z) { return z.real(); });
  return parts;
}

VectorOps::Squares VectorOps::update_residual(const View& r, const Reals& alpha, const View& q,
                                              const View* d) {
  axpby(r, all(1), r, times(-1, alpha), q);
  const Reals plain = real_dot(r, r);
  if (d == nullptr) return {plain, plain};
  hadamard(spare_like(r), *d, r);
  return {plain, real_dot(spare_like(r), r)};
}

void VectorOps::update_direction(const View& x, const View& p, const Reals& alpha,
                                 const Reals& beta, const View* d, const View& z) {
  axpby(x, all(1), x, times(1, alpha), p);
  if (d != nullptr) hadamard(spare_like(z), *d, z);
  axpby(p, times(1, beta), p, all(1), d != nullptr ? spare_like(z) : z);
}

}  // namespace spgrad::detail
