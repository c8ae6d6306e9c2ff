#include "solvers/direct/pinned_factors.hpp"

#include <algorithm>
#include <numeric>

#include "solvers/kept_plan.hpp"
#include "src/core/fail.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// Unknowns at which the null vectors are far from dependent, by Gram-Schmidt with pivoting. Of
// those that are about as good, it takes the one with the stiffest row.
template <class W>
std::vector<std::int64_t> choose_pins(const Tensor& null_vectors, ConstColumn row_sizes) {
  const Tensor copy = raw::copy(null_vectors.transpose(), null_vectors.dtype());
  const std::int64_t n = copy.shape()[0];
  const std::int64_t count = copy.shape()[1];
  const auto row = [&, data = elements<W>(column_of(copy))](std::int64_t i) {
    return std::span(data + i * count, count);
  };
  const auto dot = [](std::span<const W> x, std::span<const W> y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), W{}, std::plus(),
                              [](W u, W v) { return conjugate(u) * v; });
  };
  std::vector<std::int64_t> pins;
  HostVector<double> squares(n);
  while (std::ssize(pins) < count) {
    for (std::int64_t i = 0; i < n; ++i) squares[i] = std::real(dot(row(i), row(i)));
    std::int64_t pin = std::ranges::max_element(squares) - squares.begin();
    const double enough = squares[pin] / 2;
    for (std::int64_t i = 0; i < n; ++i) {
      if (squares[i] >= enough && row_sizes[i] > row_sizes[pin]) pin = i;
    }
    pins.push_back(pin);
    const std::vector<W> pivot(row(pin).begin(), row(pin).end());
    for (std::int64_t i = 0; i < n; ++i) {
      const W share = dot(pivot, row(i)) / squares[pin];
      for (std::int64_t j = 0; j < count; ++j) row(i)[j] -= share * pivot[j];
    }
  }
  return pins;
}

// The place of a diagonal entry, or -1.
std::int64_t diagonal_place(const Pattern& pattern, std::int64_t row) {
  const CsrView a = pattern.view();
  const std::int32_t* end = a.columns + a.offsets[row + 1];
  const std::int32_t* at = std::lower_bound(a.columns + a.offsets[row], end, row);
  return at != end && *at == row ? at - a.columns : -1;
}

// The pattern's entries, and then the whole diagonal, so that it serves any choice of pins.
const Pattern& with_diagonal(const Pattern& pattern) {
  return *kept_in(pattern.analyses().with_diagonal, [&] {
    const auto extended = [&](std::span<const std::int32_t> indices) {
      Pattern::Coordinates longer(indices.size() + pattern.rows());
      std::iota(std::ranges::copy(indices, longer.begin()).out, longer.end(), 0);
      return longer;
    };
    return Pattern::listed(pattern.rows(), pattern.rows(), extended(pattern.row_indices()),
                           extended(pattern.col_indices()));
  });
}

SquareMatrix pinned(const SquareMatrix& matrix, const NullSpace& null_space) {
  const HostVector<double> sizes = matrix.row_sizes(false);
  const auto pins = matrix.visit(
      [&]<class W>(const W* /*values*/) { return choose_pins<W>(null_space.rows(), sizes); });

  const Pattern* pattern = &matrix.pattern;
  Tensor values = raw::copy(matrix.wide_values, matrix.wide_values.dtype());
  if (std::ranges::any_of(pins, [&](auto pin) { return diagonal_place(*pattern, pin) < 0; })) {
    const Pattern& listed = with_diagonal(*pattern);
    const Tensor longer = raw::filled({listed.nnz()}, options_of(values));
    std::ranges::copy(column_of(values), column_of(longer).begin());
    values = listed.is_canonical() ? longer : raw::scatter_add(longer, 0, listed.merge_map());
    pattern = &listed.canonical();
  }
  const std::int64_t parts = is_complex(values.dtype()) ? 2 : 1;
  for (const std::int64_t pin : pins) {
    double& entry = column_of(values)[diagonal_place(*pattern, pin) * parts];
    const double spring = sizes[pin] > 0 ? sizes[pin] : 1;
    entry += entry < 0 ? -spring : spring;
  }
  return {*pattern, values, values, matrix.name + ", apart from its null_space,"};
}

// The factors are those of a double-precision matrix, where one spring outweighs the rounding of
// all the entries. So single precision's asymmetry has to be judged here.
Method method_in_double(const SquareMatrix& matrix, Method method) {
  if (matrix.dtype() == wide_dtype(matrix.dtype()) || method == Method::lu) return method;
  if (method != Method::automatic) {
    if (const auto obstacle = matrix.why_not_hermitian())
      fail<SolveError>("{}; Cholesky and LDL need both triangles of a Hermitian matrix", *obstacle);
  }
  const auto is_negative = [](std::complex<double> pivot) { return pivot.real() < 0; };
  const bool is_refused =
      method == Method::cholesky && std::ranges::any_of(matrix.diagonal(), is_negative);
  return is_refused ? method : Method::automatic;
}

}  // namespace

PinnedFactors::PinnedFactors(const SquareMatrix& matrix, const NullSpace& null_space, Method method)
    : solver_(pinned(matrix, null_space), method_in_double(matrix, method), std::nullopt) {}

ApproximateInverse PinnedFactors::inverse(bool adjoint, DType /*dtype*/) const {
  return {.apply = [this, adjoint](const Tensor& out, const Tensor& r) {
    const std::int64_t width = r.shape()[1];
    solver_.solve({column_of(out).data(), column_of(r).data(), width, width}, {.adjoint = adjoint});
  }};
}

}  // namespace spgrad::detail
