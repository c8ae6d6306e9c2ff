#include "solvers/singularity.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "solvers/direct/block_residual.hpp"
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

HostVector<double> divided(HostVector<double> x, ConstColumn scales) {
  if (x.size() == scales.size()) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] /= scales[i];
  } else {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] /= scales[i / 2];
  }
  return x;
}

// From −1 to 1, and the same on every call.
HostVector<double> random_column(const SquareMatrix& matrix) {
  HostVector<double> column = matrix.new_column();
  std::uint64_t state = 0;
  for (double& part : column) {
    state = state * 6364136223846793005 + 1442695040888963407;  // Knuth's MMIX generator
    part = static_cast<double>(static_cast<std::int64_t>(state)) * 0x1p-63;
  }
  return column;
}

struct Spread {
  double largest = 0;
  double mean_inverse = 0;  // the root mean square, which is what they do to an ordinary solution
};

Spread spread_of(ConstColumn scales) {
  Spread spread;
  for (const double scale : scales) {
    spread.largest = std::max(spread.largest, scale);
    spread.mean_inverse += 1 / (scale * scale);
  }
  spread.mean_inverse = std::sqrt(spread.mean_inverse / static_cast<double>(scales.size()));
  return spread;
}

// Of v as a solution for p.
double backward_error_of(const SquareMatrix& matrix, const Scales& scales, Column v, Column p) {
  return matrix.visit([&]<class W>(const W* /*values*/) {
    const Fit fit = measure_fits<W>(matrix, as_block<W>(v), as_block<W>(p), scales.rows)[0];
    return fit.has_overflowed ? HUGE_VAL : fit.backward_error;
  });
}

// Given a random p, and v = A⁻¹ p by these factors of the matrix on these scales.
bool is_singular(const SquareMatrix& matrix, const Factors& factors, const Scales& scales,
                 HostVector<double> p, HostVector<double> v) {
  return matrix.visit([&]<class W>(const W* /*values*/) {
    const auto largest_of = [&](ConstColumn x, Rows rows) {
      double size = 0;
      for (const std::int32_t i : rows)
        size = std::max(size, magnitude(elements<W>(x)[i]) / scales.cols[i]);
      return size;
    };
    const Blocks blocks(matrix);
    HostVector<double> w = matrix.new_column();
    blocks.for_each([&](Rows rows) {
      const double size = largest_of(v, rows);
      for (const std::int32_t i : rows) {
        elements<W>(Column(p))[i] /= size;
        elements<W>(Column(w))[i] =
            (elements<W>(Column(v))[i] /= size) / scales.cols[i] / scales.cols[i];
      }
    });
    factors.solve(w, true);

    // The factors take the response to be wᴴ p. Where they are far out, it is their own rounding.
    HostVector<double> residual = matrix.new_column();
    precise_residual<W>(as_block<W>(residual), matrix, as_block<W>(v), as_block<W>(p));
    // With many null vectors that can pass by chance, but a step of refinement is still as long as
    // v.
    HostVector<double> step = residual;
    factors.solve(step, false);
    bool found = false;
    blocks.for_each([&](Rows rows) {
      const W by_factors = inner_product<W>(rows, w, p);
      const W miss = inner_product<W>(rows, w, residual);
      found = found || !(std::abs(miss) < std::abs(by_factors) / 2) ||
              !(largest_of(step, rows) < 0.5) ||
              rounding_explains(std::abs(by_factors - miss), matrix, rows, w, v);
    });
    return found;
  });
}

}  // namespace

// Inverse iteration on the scaled matrix, for as few half steps as settle the matter. It bounds the
// inverse, and only a large one calls for the test of Note [Singular].
InverseEstimate probe_inverse(const SquareMatrix& matrix, const Factors& factors,
                              const Scales& scales, FactorTraits traits) {
  constexpr double safety = 64;  // for the norm of the scaled matrix, and for sums of roundings
  // A random vector with elements near 1 very seldom has less than this of any direction.
  constexpr double least_component = 1e-4;
  constexpr double stable_backward_error = 1e-9;
  // A condition number up to this lets an ordinary residual vouch for an answer.
  constexpr double modest_condition = 4e8;

  HostVector<double> p = divided(random_column(matrix), scales.rows);
  HostVector<double> v = p;
  factors.solve(v, false);
  const auto terms = static_cast<double>(longest_row(matrix.pattern.view()));
  const double backward_error =
      std::max(traits.is_pivoted ? backward_error_of(matrix, scales, v, p) : 0,
               epsilon_of(DType::float64) * terms);
  const double suspect_inverse =
      1 / (safety * std::max(backward_error, epsilon_of(matrix.dtype()) * terms));
  HostVector<double> scaled_v = divided(v, scales.cols);
  const double growth = norm(scaled_v);
  const double v_norm = norm(v);
  const Spread cols = spread_of(scales.cols);
  const Spread rows = traits.is_hermitian ? cols : spread_of(scales.rows);
  InverseEstimate estimate{
      {v_norm / least_component,
       (traits.is_hermitian ? v_norm : rows.largest * growth) / least_component},
      backward_error <= stable_backward_error,
      safety * backward_error * growth};

  // A second half step halves the digits of that margin.
  const auto second_half = [&](HostVector<double> w, double size) {
    for (double& part : w) part /= size;
    factors.solve(w, true);
    return norm(divided(std::move(w), scales.rows));
  };
  if (growth / least_component < suspect_inverse) {
    const double condition =
        std::max(estimate.bounds[0] * cols.mean_inverse, estimate.bounds[1] * rows.mean_inverse);
    const bool would_help =
        condition > modest_condition && condition * least_component < modest_condition / 10;
    if (!would_help) return estimate;
    if (traits.is_hermitian) {
      estimate.bounds.fill(std::sqrt(estimate.bounds[0]) *
                           std::sqrt(second_half(std::move(v), v_norm)));
      return estimate;
    }
  }
  const double inverse = second_half(divided(std::move(scaled_v), scales.cols), growth);
  const double bound = std::sqrt(growth / least_component) * std::sqrt(inverse);
  estimate.bounds = {std::min(estimate.bounds[0], cols.largest * bound),
                     std::min(estimate.bounds[1], rows.largest * bound)};
  estimate.contraction = safety * backward_error * inverse;
  if (!(inverse < suspect_inverse) &&
      is_singular(matrix, factors, scales, std::move(p), std::move(v))) {
    estimate.singular_condition = inverse;
  }
  return estimate;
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
