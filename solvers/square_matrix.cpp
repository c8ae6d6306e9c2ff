#include "solvers/square_matrix.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "src/core/fail.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// In units of epsilon on the scaled matrix: room for sums of many element contributions in any
// order.
constexpr double symmetry_slack = 64;

template <class W>
W diagonal_element(const CsrView& a, const W* values, std::int64_t row) {
  std::int64_t e = a.offsets[row];
  const std::int64_t end = a.offsets[row + 1];
  while (e != end && a.columns[e] < row) ++e;  // rows are too short for bisection to pay
  return e != end && a.columns[e] == row ? values[e] : W{};
}

// Calls differ(row, col, difference) for mirror entries that differ, until it returns true.
template <class W, class Differ>
void compare_mirrors(const CsrView& a, const W* values, const Differ& differ) {
  // Rows are met in order, so each row's entries left of the diagonal are asked for in order.
  HostVector<std::int64_t> next(a.offsets, a.offsets + a.rows);
  const auto stops_at = [&](std::int64_t row, std::int64_t col, W difference) {
    return difference != W{} && differ(row, col, difference);
  };
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t e = next[row]; e < a.offsets[row + 1]; ++e) {
      const std::int64_t col = a.columns[e];
      W image = col == row ? conjugate(values[e]) : W{};
      if (col > row) {
        const std::int64_t end = a.offsets[col + 1];
        std::int64_t mirror = next[col];
        for (; mirror < end && a.columns[mirror] < row; ++mirror) {
          if (stops_at(col, a.columns[mirror], values[mirror])) return;
        }
        if (mirror < end && a.columns[mirror] == row) image = conjugate(values[mirror++]);
        next[col] = mirror;
      }
      if (stops_at(row, col, values[e] - image)) return;
    }
  }
}

}  // namespace

Column column_of(const Tensor& wide) {
  const std::size_t parts = element_size(wide.dtype()) / sizeof(double);
  return {reinterpret_cast<double*>(view_of(wide).data), wide.numel() * parts};
}

Tensor conjugated(const Tensor& x) {
  return is_complex(x.dtype()) ? raw::evaluate({Op::conjugate}, x) : x;
}

double norm(ConstColumn column) {
  std::array<double, 8> sums{};  // independent, so that the loop vectorises
  const std::size_t whole = column.size() - column.size() % sums.size();
  for (std::size_t i = 0; i < whole; i += sums.size()) {
    for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += column[i + k] * column[i + k];
  }
  for (const double x : column.subspan(whole)) sums[0] += x * x;
  double squares = std::accumulate(sums.begin(), sums.end(), 0.0);
  if (std::isnan(squares) || (squares > 1e-250 && squares < 1e250)) return std::sqrt(squares);

  double largest = 0;
  for (const double x : column) largest = std::max(largest, std::abs(x));
  if (largest == 0 || std::isinf(largest)) return largest;
  squares = 0;
  for (const double x : column) squares += (x / largest) * (x / largest);
  return largest * std::sqrt(squares);
}

double weighted_norm(ConstColumn x, ConstColumn weights) {
  const int shift = x.size() > weights.size() ? 1 : 0;
  HostVector<double> weighted(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) weighted[i] = x[i] * weights[i >> shift];
  return norm(weighted);
}

std::optional<std::int64_t> find_not_finite(ConstColumn column) {
  // Zero times a finite number is zero. Independent sums let the loop vectorise.
  std::array<double, 8> sums{};
  const std::size_t whole = column.size() - column.size() % sums.size();
  for (std::size_t i = 0; i < whole; i += sums.size()) {
    for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += 0 * column[i + k];
  }
  const bool is_finite_so_far = std::accumulate(sums.begin(), sums.end(), 0.0) == 0;
  const auto found = std::find_if(column.begin() + (is_finite_so_far ? whole : 0), column.end(),
                                  [](double x) { return !std::isfinite(x); });
  if (found == column.end()) return std::nullopt;
  return found - column.begin();
}

void round_to(DType dtype, Column x) {
  if (real_dtype(dtype) != DType::float32) return;
  for (double& part : x) part = static_cast<float>(part);
}

HostVector<double> SquareMatrix::new_column() const {
  return HostVector<double>(size() * (is_complex(dtype()) ? 2 : 1));
}

HostVector<std::complex<double>> SquareMatrix::diagonal() const {
  HostVector<std::complex<double>> result(size());
  const CsrView a = pattern.view();
  visit([&](const auto* entries) {
    for (std::int64_t row = 0; row < a.rows; ++row) result[row] = diagonal_element(a, entries, row);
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

std::optional<std::string> SquareMatrix::why_not_positive_diagonal(
    HostVector<double>& scales) const {
  const CsrView a = pattern.view();
  scales.resize(a.rows);
  return visit([&](const auto* entries) -> std::optional<std::string> {
    for (std::int64_t row = 0; row < a.rows; ++row) {
      const double pivot = std::real(diagonal_element(a, entries, row));
      if (pivot <= 0) {
        return fmt::format("{} is not positive definite: its diagonal holds {:.3g} in row {}", name,
                           pivot, row);
      }
      scales[row] = 1 / std::sqrt(pivot);
    }
    return std::nullopt;
  });
}

MirrorCheck SquareMatrix::check_mirrors(ConstColumn scales, DType precision) const {
  const double tolerance = symmetry_slack * epsilon_of(precision);
  MirrorCheck check{std::nullopt, true};
  const auto differ = [&](std::int64_t row, std::int64_t col, auto difference) {
    check.is_exact = false;
    if (magnitude(difference) * scales[row] * scales[col] <= tolerance) return false;
    check.why_not_hermitian = fmt::format(
        "{} is not {}: entry ({}, {}) is {:.3g} away from its mirror image, where rounding "
        "explains {:.3g}",
        name, is_complex(dtype()) ? "Hermitian" : "symmetric", row, col, std::abs(difference),
        tolerance / scales[row] / scales[col]);
    return true;
  };
  visit([&](const auto* entries) { compare_mirrors(pattern.view(), entries, differ); });
  return check;
}

std::optional<std::string> SquareMatrix::why_not_positive_definite(DType precision) const {
  HostVector<double> scales;
  if (auto obstacle = why_not_positive_diagonal(scales)) return obstacle;
  return check_mirrors(scales, precision).why_not_hermitian;
}

std::optional<std::string> SquareMatrix::why_not_hermitian() const {
  HostVector<double> scales = row_sizes(false);
  for (double& scale : scales) scale = scale > 0 ? 1 / std::sqrt(scale) : HUGE_VAL;
  return check_mirrors(scales, dtype()).why_not_hermitian;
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

}  // namespace spgrad::detail
