#include "solvers/singularity.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "solvers/residual.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail {
namespace {

// An entry is taken to have come through this many roundings.
constexpr double usual_roundings = 4;
// Independent errors seldom add up to more than this multiple of their root sum of squares.
constexpr double deviations = 4;

using Rows = std::span<const std::int32_t>;

// The share of wᴴ A v that one real number of the matrix gives.
struct Share {
  double mantissa;
  double roundings;
  std::complex<double> term;
};

// A diagonal that balances its row is the sum of the others, with a rounding for each.
template <class W>
double roundings_of_diagonal(std::span<const W> row, double unit) {
  W total{};
  double size = 0;
  for (const W value : row) {
    total += value;
    size += magnitude(value);
  }
  const auto length = static_cast<double>(row.size());
  return magnitude(total) <= length * unit * size ? std::max(length, usual_roundings)
                                                  : usual_roundings;
}

// Numbers that fill less than half of their mantissa, such as small integers, are taken as exact.
template <class Visitor>
void for_each_rounded_share(const SquareMatrix& matrix, Rows rows, ConstColumn w, ConstColumn v,
                            const Visitor& visitor) {
  const CsrView a = matrix.pattern.view();
  const double epsilon = epsilon_of(matrix.dtype());
  const double half_the_bits = std::ldexp(1.0, (1 - std::ilogb(epsilon)) / 2);
  const auto visit_number = [&](double number, double roundings, std::complex<double> weight) {
    int exponent = 0;
    const double mantissa = std::abs(std::frexp(number, &exponent)) * half_the_bits;
    if (mantissa != std::floor(mantissa)) visitor(Share{mantissa, roundings, weight * number});
  };
  matrix.visit([&]<class W>(const W* values) {
    for (const std::int32_t row : rows) {
      const std::span entries(values + a.offsets[row], values + a.offsets[row + 1]);
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        const double roundings =
            a.columns[e] == row ? roundings_of_diagonal(entries, epsilon / 2) : usual_roundings;
        const std::complex<double> weight =
            conjugate(elements<W>(w)[row]) * elements<W>(v)[a.columns[e]];
        visit_number(std::real(values[e]), roundings, weight);
        if (is_complex(matrix.dtype()))
          visit_number(std::imag(values[e]), roundings, {-weight.imag(), weight.real()});
      }
    }
  });
}

// Numbers with one mantissa were rounded alike, so their errors cancel as their terms do. That is
// why 0.1 times a matrix of integers is as well posed as that matrix. The others are independent.
double likely_error(HostVector<Share>& shares) {
  std::ranges::stable_sort(shares, {}, &Share::mantissa);
  HostVector<double> errors;
  for (auto share = shares.begin(); share != shares.end();) {
    Share group = *share;
    for (++share; share != shares.end() && share->mantissa == group.mantissa; ++share) {
      group.roundings = std::max(group.roundings, share->roundings);
      group.term += share->term;
    }
    errors.push_back(group.roundings * magnitude(group.term));
  }
  return deviations * norm(errors);
}

// Whether rounding these rows' entries may have changed wᴴ A v by as much as `response`.
bool rounding_explains(double response, const SquareMatrix& matrix, Rows rows, ConstColumn w,
                       ConstColumn v) {
  const double in_units = response / (epsilon_of(matrix.dtype()) / 2);
  double worst_error = 0;
  for_each_rounded_share(matrix, rows, w, v, [&](const Share& share) {
    worst_error += share.roundings * magnitude(share.term);
  });
  if (worst_error < in_units) return false;

  HostVector<Share> shares;
  for_each_rounded_share(matrix, rows, w, v, [&](const Share& share) { shares.push_back(share); });
  return !(likely_error(shares) < in_units);
}

// The parts of the system that no entry connects. Each has a weakest response of its own.
class Blocks {
 public:
  explicit Blocks(const SquareMatrix& matrix) : roots_(matrix.size()), order_(matrix.size()) {
    std::iota(roots_.begin(), roots_.end(), 0);
    const CsrView a = matrix.pattern.view();
    matrix.visit([&]<class W>(const W* values) {
      for (std::int32_t row = 0; row < a.rows; ++row) {
        for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
          if (values[e] != W{}) join(row, a.columns[e]);
        }
      }
    });
    for (std::int32_t& root : roots_) root = roots_[root];  // an earlier one, so it is final
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](std::int32_t row) { return roots_[row]; });
  }

  void for_each(FunctionRef<void(Rows)> body) const {
    for (auto first = order_.begin(); first != order_.end();) {
      const auto last = std::find_if(first, order_.end(),
                                     [&](std::int32_t row) { return roots_[row] != *first; });
      body({std::exchange(first, last), last});
    }
  }

 private:
  std::int32_t find(std::int32_t row) {
    for (; roots_[row] != row; row = roots_[row]) roots_[row] = roots_[roots_[row]];
    return row;
  }

  void join(std::int32_t i, std::int32_t j) {
    const std::int32_t first = find(i);
    const std::int32_t second = find(j);
    roots_[std::max(first, second)] = std::min(first, second);
  }

  HostVector<std::int32_t> roots_, order_;
};

// xᴴ y over some rows.
template <class W>
W inner_product(Rows rows, ConstColumn x, ConstColumn y) {
  W product{};
  for (const std::int32_t row : rows)
    product += conjugate(elements<W>(x)[row]) * elements<W>(y)[row];
  return product;
}

}  // namespace

bool is_singular(const SquareMatrix& matrix, const Factors& factors, const Scales& scales,
                 HostVector<double> p, HostVector<double> v) {
  return matrix.visit([&]<class W>(const W* /*values*/) {
    const Blocks blocks(matrix);
    HostVector<double> w = matrix.new_column();
    blocks.for_each([&](Rows rows) {
      double size = 0;
      for (const std::int32_t i : rows)
        size = std::max(size, magnitude(elements<W>(Column(v))[i]) / scales.cols[i]);
      for (const std::int32_t i : rows) {
        elements<W>(Column(p))[i] /= size;
        elements<W>(Column(w))[i] =
            (elements<W>(Column(v))[i] /= size) / scales.cols[i] / scales.cols[i];
      }
    });
    factors.solve(w, true);

    // The factors take the response to be wᴴ p. Where they are far out, it is their own rounding.
    const HostVector<double> residual = precise_residual({matrix, p, false}, v);
    bool found = false;
    blocks.for_each([&](Rows rows) {
      const W by_factors = inner_product<W>(rows, w, p);
      const W miss = inner_product<W>(rows, w, residual);
      found = found || !(std::abs(miss) < std::abs(by_factors) / 2) ||
              rounding_explains(std::abs(by_factors - miss), matrix, rows, w, v);
    });
    return found;
  });
}

bool is_null_vector(const SquareMatrix& matrix, ConstColumn x, ConstColumn b) {
  HostVector<std::int32_t> rows(matrix.size());
  std::iota(rows.begin(), rows.end(), 0);
  return matrix.visit([&]<class W>(const W* /*values*/) {
    return rounding_explains(std::abs(inner_product<W>(rows, x, b)), matrix, rows, x, x);
  });
}

std::string singular_within_rounding(const SquareMatrix& matrix, double condition) {
  const DType dtype = matrix.dtype();
  return fmt::format(
      "{} is singular to {} precision: its condition number is {:.1e} or more, and rounding alone "
      "could decide the answer; remove its null space, as a boundary condition would{}",
      matrix.name, dtype, std::isnan(condition) ? HUGE_VAL : condition,
      dtype == wide_dtype(dtype) ? "" : ", or assemble it in double precision");
}

}  // namespace spgrad::detail
