#include "sparse/solvers/square_matrix.hpp"

#include <algorithm>
#include <cmath>

#include "src/cpu/micro_kernels.hpp"
#include "src/error.hpp"

namespace spgrad::detail {
namespace {

// In units of epsilon × √(aᵢᵢ aⱼⱼ): room for sums of many element contributions in any order.
constexpr double symmetry_slack = 64;

struct Mismatch {
  std::int64_t row, col;
  double difference;
};

// The first pair of mirror entries further apart than margins[row] × margins[col].
template <class W>
std::optional<Mismatch> find_mismatch(const CsrView& a, const W* values, ConstColumn margins) {
  // Rows are met in order, so each row's entries left of the diagonal are asked for in order.
  HostVector<std::int64_t> next(a.offsets, a.offsets + a.rows);
  std::optional<Mismatch> found;
  const auto compare = [&](std::int64_t row, std::int64_t col, W difference) {
    if (magnitude(difference) > margins[row] * margins[col] && !found) {
      found = {row, col, std::abs(difference)};
    }
  };
  for (std::int64_t row = 0; row < a.rows && !found; ++row) {
    for (std::int64_t e = next[row]; e < a.offsets[row + 1]; ++e) {
      const std::int64_t col = a.columns[e];
      if (col <= row) {
        compare(row, col, col == row ? values[e] - conjugate(values[e]) : values[e]);
        continue;
      }
      // The diagonal is stored, so this stays within its row.
      std::int64_t& mirror = next[col];
      for (; a.columns[mirror] < row; ++mirror) compare(col, a.columns[mirror], values[mirror]);
      compare(row, col, values[e] - (a.columns[mirror] == row ? conjugate(values[mirror++]) : W{}));
    }
  }
  return found;
}

// r -= A x and bound += |A| |x|; likewise for Aᴴ.
template <class W>
void subtract_product(W* r, double* bound, const CsrView& a, const W* values, const W* x,
                      bool adjoint) {
  for (std::int64_t row = 0; row < a.rows; ++row) {
    W total{};
    double size = 0;
    for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
      const std::int64_t col = a.columns[e];
      if (adjoint) {
        const W term = conjugate(values[e]) * x[row];
        r[col] -= term;
        bound[col] += magnitude(term);
      } else {
        const W term = values[e] * x[col];
        total += term;
        size += magnitude(term);
      }
    }
    r[row] -= total;
    bound[row] += size;
  }
}

}  // namespace

Column column_of(const Tensor& wide) {
  const std::size_t parts = element_size(wide.dtype()) / sizeof(double);
  return {reinterpret_cast<double*>(view_of(wide).data), wide.numel() * parts};
}

double norm(ConstColumn column) {
  double squares =
      cpu::micro_kernels<double>().dot(column.data(), column.data(), std::ssize(column));
  if (std::isnan(squares) || (squares > 1e-250 && squares < 1e250)) return std::sqrt(squares);

  double largest = 0;
  for (const double x : column) largest = std::max(largest, std::abs(x));
  if (largest == 0 || std::isinf(largest)) return largest;
  squares = 0;
  for (const double x : column) squares += (x / largest) * (x / largest);
  return largest * std::sqrt(squares);
}

double weighted_ratio(ConstColumn r, ConstColumn b, ConstColumn weights) {
  const int shift = r.size() > weights.size() ? 1 : 0;
  HostVector<double> weighted(r.size());
  const auto weighted_norm = [&](ConstColumn x) {
    for (std::size_t i = 0; i < x.size(); ++i) weighted[i] = x[i] * weights[i >> shift];
    return norm(weighted);
  };
  const double numerator = weighted_norm(r);
  return numerator == 0 ? 0 : numerator / weighted_norm(b);
}

std::optional<std::int64_t> find_not_finite(ConstColumn column) {
  const auto found =
      std::find_if(column.begin(), column.end(), [](double x) { return !std::isfinite(x); });
  if (found == column.end()) return std::nullopt;
  return found - column.begin();
}

HostVector<double> SquareMatrix::new_column() const {
  return HostVector<double>(size() * (is_complex(dtype()) ? 2 : 1));
}

HostVector<std::complex<double>> SquareMatrix::diagonal() const {
  HostVector<std::complex<double>> result(size());
  const CsrView a = pattern.view();
  visit([&](const auto* entries) {
    for (std::int64_t row = 0; row < a.rows; ++row) {
      const std::int32_t* found = a.columns + a.offsets[row];
      const std::int32_t* end = a.columns + a.offsets[row + 1];
      while (found != end && *found < row) ++found;  // rows are too short for bisection to pay
      if (found != end && *found == row) result[row] = entries[found - a.columns];
    }
  });
  return result;
}

void SquareMatrix::check_finite(std::int64_t begin, std::int64_t end) const {
  const View& view = view_of(wide_values);
  const std::int64_t width = is_complex(view.dtype) ? 2 : 1;
  const ConstColumn parts(reinterpret_cast<double*>(view.data) + begin * width,
                          (end - begin) * width);
  const auto place = find_not_finite(parts);
  if (!place) return;
  const std::int64_t entry = begin + *place / width;
  fail<SolveError>("{} holds {} at row {}, column {}; replace every NaN and infinity", name,
                   parts[*place], pattern.row_indices()[entry], pattern.col_indices()[entry]);
}

std::optional<std::string> SquareMatrix::why_not_positive_definite(DType precision) const {
  const auto pivots = diagonal();
  const double tolerance = symmetry_slack * epsilon_of(precision);
  HostVector<double> margins(size());
  for (std::int64_t i = 0; i < size(); ++i) {
    if (pivots[i].real() <= 0) {
      return fmt::format("{} is not positive definite: its diagonal holds {:.3g} in row {}", name,
                         pivots[i].real(), i);
    }
    margins[i] = std::sqrt(tolerance) * std::sqrt(pivots[i].real());
  }
  const auto mismatch =
      visit([&](const auto* entries) { return find_mismatch(pattern.view(), entries, margins); });
  if (!mismatch) return std::nullopt;
  const auto [row, col, difference] = *mismatch;
  return fmt::format(
      "{} is not {}: entry ({}, {}) is {:.3g} away from its mirror image, where rounding explains "
      "{:.3g}",
      name, is_complex(dtype()) ? "Hermitian" : "symmetric", row, col, difference,
      margins[row] * margins[col]);
}

Fit SquareMatrix::fit(Column r, ConstColumn b, ConstColumn x, bool adjoint, double noise) const {
  std::copy(b.begin(), b.end(), r.begin());
  HostVector<double> bound(size());
  double backward_error = 0;
  double r_norm = 0;
  visit([&]<class W>(const W* entries) {
    for (std::int64_t i = 0; i < size(); ++i) bound[i] = magnitude(elements<W>(b)[i]);
    subtract_product(elements<W>(r), bound.data(), pattern.view(), entries, elements<W>(x),
                     adjoint);
    r_norm = norm(r);
    for (std::int64_t i = 0; i < size(); ++i) {
      const double error = magnitude(elements<W>(r)[i]);
      if (error > backward_error * bound[i]) backward_error = error / bound[i];
      if (error < noise * bound[i]) elements<W>(r)[i] = 0;
    }
  });
  const double b_norm = norm(b);
  return {r_norm / b_norm, norm(bound) / b_norm, backward_error};
}

HostVector<double> SquareMatrix::row_sizes(bool adjoint) const {
  HostVector<double> sizes(size(), 0.0);
  const CsrView a = pattern.view();
  visit([&](const auto* entries) {
    for (std::int64_t row = 0; row < a.rows; ++row) {
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        double& largest = sizes[adjoint ? a.columns[e] : row];
        largest = std::max(largest, magnitude(entries[e]));
      }
    }
  });
  return sizes;
}

void SquareMatrix::round(Column x) const {
  if (real_dtype(dtype()) != DType::float32) return;
  for (double& part : x) part = static_cast<float>(part);
}

}  // namespace spgrad::detail
