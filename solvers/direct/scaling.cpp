#include "solvers/direct/scaling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "src/core/fail.hpp"

namespace spgrad::detail {
namespace {

constexpr int exponent_bias = 1023;
constexpr int mantissa_bits = 52;

// ilogb and ldexp would take longer than all else that is done with a row.
int exponent_of(double size) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(size) >> mantissa_bits) - exponent_bias;
}

// The power of two that brings `size` into [1, 2).
double scale_for(double size) {
  const int exponent = std::clamp(-exponent_of(size), -1000, 1000);
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + exponent_bias)
                               << mantissa_bits);
}

[[noreturn]] void refuse_zeros(const SquareMatrix& matrix, const char* line, std::int64_t index) {
  fail<SolveError>("{} is singular: {} {} has no entry but zeros; give it one", matrix.name, line,
                   index);
}

// The rows from the largest share to the least, roughly.
HostVector<std::int32_t> by_falling_share(ConstColumn shares) {
  constexpr int classes = 64;
  const auto class_of = [](double share) { return std::min(-exponent_of(share) / 4, classes - 1); };
  std::array<std::int32_t, classes + 1> starts{};
  for (const double share : shares) ++starts[class_of(share) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  HostVector<std::int32_t> order(shares.size());
  for (std::int32_t row = 0; row < std::ssize(shares); ++row)
    order[starts[class_of(shares[row])]++] = row;
  return order;
}

}  // namespace

HostVector<double> diagonal_shares(const SquareMatrix& matrix) {
  const CsrView a = matrix.pattern.view();
  HostVector<double> shares(a.rows);
  matrix.visit([&](const auto* values) {
    for (std::int64_t row = 0; row < a.rows; ++row) {
      double largest = 0;
      double pivot = 0;
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        largest = std::max(largest, magnitude(values[e]));
        pivot = a.columns[e] == row ? magnitude(values[e]) : pivot;
      }
      if (largest == 0) refuse_zeros(matrix, "row", row);
      shares[row] = pivot == largest ? 1 : pivot / largest;
    }
  });
  return shares;
}

// Bunch's (1971): each row in turn gets the largest scale that its diagonal and the earlier rows
// allow. Strong diagonals go first. So a saddle point's stiffness comes out near 1 however small it
// was, and then its constraints do.
SymmetricScales symmetric_scales(const SquareMatrix& matrix, ConstColumn shares) {
  // Elimination adds up the entries of a long row, so beyond this many they count as their sum.
  constexpr double short_row = 8;
  const CsrView a = matrix.pattern.view();
  HostVector<double> scales(a.rows, 0.0);
  std::int64_t weak_rows = 0;
  matrix.visit([&](const auto* values) {
    for (const std::int32_t row : by_falling_share(shares)) {
      double size = 0;
      double sum = 0;
      double largest = 0;
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        const double entry = magnitude(values[e]);
        const double scaled = entry * scales[a.columns[e]];
        size = std::max(size, scaled);
        sum += scaled;
        largest = std::max(largest, entry);
      }
      const double root = std::sqrt(shares[row] * largest);
      size = std::max({size, sum / short_row, root});
      if (!(root > std::sqrt(weak_share) * size)) ++weak_rows;
      scales[row] = scale_for(size > 0 ? size : std::sqrt(largest));
    }
  });
  return {std::move(scales), weak_rows};
}

Scales equilibrating_scales(const SquareMatrix& matrix, ConstColumn first_cols) {
  const CsrView a = matrix.pattern.view();
  Scales scales{HostVector<double>(a.rows), HostVector<double>(a.rows, 0.0)};
  matrix.visit([&](const auto* values) {
    for (std::int64_t row = 0; row < a.rows; ++row) {
      double sum = 0;
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        sum += magnitude(values[e]) * (first_cols.empty() ? 1 : first_cols[a.columns[e]]);
      }
      const double scale = scales.rows[row] = scale_for(sum);
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        double& largest = scales.cols[a.columns[e]];
        largest = std::max(largest, magnitude(values[e]) * scale);
      }
    }
  });
  for (std::int64_t col = 0; col < a.cols; ++col) {
    if (scales.cols[col] == 0) refuse_zeros(matrix, "column", col);
    scales.cols[col] = scale_for(scales.cols[col]);
  }
  return scales;
}

}  // namespace spgrad::detail
