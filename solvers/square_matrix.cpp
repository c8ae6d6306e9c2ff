#include "solvers/square_matrix.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "src/core/fail.hpp"
#include "src/tensor/raw.hpp"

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
