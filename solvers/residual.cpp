#include "solvers/residual.hpp"

#include <cmath>

namespace spgrad::detail {
namespace {

// r -= A x and sizes += |A| |x|; likewise for Aᴴ.
template <class W>
void subtract_product(W* r, double* sizes, const CsrView& a, const W* values, const W* x,
                      bool adjoint) {
  for (std::int64_t row = 0; row < a.rows; ++row) {
    W total{};
    double size = 0;
    for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
      const std::int64_t col = a.columns[e];
      if (adjoint) {
        const W term = conjugate(values[e]) * x[row];
        r[col] -= term;
        sizes[col] += magnitude(term);
      } else {
        const W term = values[e] * x[col];
        total += term;
        size += magnitude(term);
      }
    }
    r[row] -= total;
    sizes[row] += size;
  }
}

HostVector<double> magnitudes_of(ConstColumn b, std::int64_t rows) {
  HostVector<double> sizes(rows);
  const bool has_pairs = std::ssize(b) > rows;
  for (std::int64_t i = 0; i < rows; ++i)
    sizes[i] = has_pairs ? std::abs(b[2 * i]) + std::abs(b[2 * i + 1]) : std::abs(b[i]);
  return sizes;
}

}  // namespace

Residual::Residual(HostVector<double> differences, HostVector<double> magnitudes, double b_norm)
    : elements(std::move(differences)),
      sizes(std::move(magnitudes)),
      relative(norm(elements) / b_norm),
      cancellation(norm(sizes) / b_norm) {}

Residual Residual::of_zero(ConstColumn b, std::int64_t rows) {
  return {{b.begin(), b.end()}, magnitudes_of(b, rows), norm(b)};
}

Residual::Residual(const Equations& equations, ConstColumn x)
    : elements(equations.b.begin(), equations.b.end()),
      sizes(magnitudes_of(equations.b, equations.matrix.size())) {
  equations.matrix.visit([&]<class W>(const W* values) {
    subtract_product(detail::elements<W>(Column(elements)), sizes.data(),
                     equations.matrix.pattern.view(), values, detail::elements<W>(x),
                     equations.adjoint);
  });
  const double b_norm = norm(equations.b);
  relative = norm(elements) / b_norm;
  cancellation = norm(sizes) / b_norm;
}

double Residual::backward_error() const {
  const int shift = elements.size() > sizes.size() ? 1 : 0;
  double largest = 0;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const double error = std::abs(elements[i]);
    if (error > largest * sizes[i >> shift]) largest = error / sizes[i >> shift];
  }
  return largest;
}

void Residual::drop_noise() {
  const int shift = elements.size() > sizes.size() ? 1 : 0;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (std::abs(elements[i]) < noise_roundings * epsilon_of(DType::float64) * sizes[i >> shift])
      elements[i] = 0;
  }
}

}  // namespace spgrad::detail
