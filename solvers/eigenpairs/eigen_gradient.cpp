// With E = dA − μᵢ dM, a simple eigenvalue moves by xᵢᴴ E xᵢ, and its vector by
//
//   Σⱼ xⱼ (xⱼᴴ E xᵢ) / (μᵢ − μⱼ) − ½ xᵢ (xᵢᴴ dM xᵢ).
//
// The sum is written out for the locked vectors, and takes one linear solve for all others. Between
// two copies it divides by zero, unless the loss is blind to rotations among them.
#include "solvers/eigenpairs/eigen_gradient.hpp"

#include <algorithm>
#include <cmath>

#include "src/core/fail.hpp"

namespace spgrad::detail::spectral {
namespace {

// How far, relatively, rounding may take a loss from treating copies alike.
double symmetry_tolerance(double epsilon) { return std::max(256 * epsilon, 1e-8); }

template <class W>
[[noreturn]] void refuse_contested(const Eigensystem<W>& system, std::int64_t i) {
  fail<SolveError>(
      "pair {} has no gradient, as k = {} cuts through a repeated eigenvalue, or between two that "
      "are equally near the shift: {:.9g} ties with one that was left out; raise k to take in all "
      "of them, or leave this pair out of the loss",
      i, system.count, system.pairs[i].value * system.pencil.unit());
}

template <class W>
[[noreturn]] void refuse_repeated(const Eigensystem<W>& system, std::int64_t i, const char* part,
                                  const char* example) {
  const double value = system.pairs[i].value;
  const auto is_copy = [&](const Eigenpair& pair) { return pair.value == value; };
  const auto first = std::ranges::find_if(system.pairs, is_copy) - system.pairs.begin();
  fail<SolveError>(
      "the loss has no gradient, as the eigenvalue {:.9g} is repeated in pairs {} to {}, and the "
      "loss tells their {} apart; use a function that treats them alike, such as {}, or break the "
      "problem's symmetry",
      value * system.pencil.unit(), first, first + std::ranges::count_if(system.pairs, is_copy) - 1,
      part, example);
}

// The z that are orthogonal to the locked vectors, with (A − μ M) z = b, by conjugate gradients.
// Xᴴ b is 0.
template <class W>
VectorBlock<W> solve_beyond_locked(const Eigensystem<W>& system, VectorBlock<W> b,
                                   const PerColumn<W>& values, double tolerance) {
  constexpr int most_iterations = 20000;
  const Pencil<W>& pencil = system.pencil;
  const auto deflate = [&](VectorBlock<W>& y) {
    y.subtract_combination(system.locked.blocks, pencil.inner_products(system.locked.blocks, y));
  };
  const PerColumn<W> ones = in_every_column<W>(1);
  auto z = VectorBlock<W>::zeros(pencil.size());
  VectorBlock<W> residual = system.transform->precondition(std::move(b));
  // Twice here and in each step, as a pole magnifies what rounding has left of the locked vectors.
  deflate(residual);
  deflate(residual);
  VectorBlock<W> direction = residual.clone();
  const PerColumn<W> first = pencil.dots(residual, residual);
  PerColumn<W> squares = first;
  const auto is_open = [&](int j) { return !(squares[j] <= tolerance * tolerance * first[j]); };

  for (int iteration = 0;; ++iteration) {
    int open = 0;
    while (open < block_width<W> && !is_open(open)) ++open;
    if (open == block_width<W>) return z;
    if (iteration == most_iterations || !std::isfinite(squares[open])) {
      fail<SolveError>(
          "the gradient of the vector for {:.9g} has a residual of {:.3g} after {} iterations, as "
          "an eigenvalue that was left out is too close; raise k to take that in",
          values[open] * pencil.unit(), std::sqrt(squares[open] / first[open]), iteration);
    }
    VectorBlock<W> image = system.transform->preconditioned_residuals(direction, values);
    deflate(image);
    const PerColumn<W> curvatures = pencil.dots(direction, image);
    PerColumn<W> forward{};
    PerColumn<W> back{};
    for (int j = 0; j < block_width<W>; ++j) {
      if (is_open(j)) forward[j] = squares[j] / curvatures[j];
      back[j] = -forward[j];
    }
    z.mix(ones, forward, direction);
    residual.mix(ones, back, image);
    deflate(residual);
    const PerColumn<W> next = pencil.dots(residual, residual);
    PerColumn<W> kept{};
    for (int j = 0; j < block_width<W>; ++j) {
      if (!is_open(j)) continue;
      kept[j] = next[j] / squares[j];
      squares[j] = next[j];
    }
    direction.mix(kept, ones, residual);
  }
}

// G, the gradient of the locked vectors, and C = Xᴴ G. Both are divided by `unit_`.
template <class W>
class VectorsGradient {
 public:
  VectorsGradient(const Eigensystem<W>& system, const W* gradient, double epsilon)
      : system_(system), x_(system.locked.blocks), epsilon_(epsilon) {
    spread(gradient);
    for (std::size_t block = 0; block < x_.size(); ++block) {
      for (const double square : g_[block].dots(g_[block])) g_norms_.push_back(std::sqrt(square));
      for (const double square : x_[block].dots(x_[block])) x_norms_.push_back(std::sqrt(square));
    }
    project();
    check_exists();
    if constexpr (parts_in<W> == 2) {
      follow_phases();
      project();
    }
  }

  GradientFactors<W> factors() const {
    GradientFactors<W> result;
    for (std::size_t block = 0; block < x_.size(); ++block) append_factors(result, block);
    return result;
  }

 private:
  static constexpr std::int64_t width = block_width<W>;

  W& g(std::int64_t row, const Eigenpair& pair) {
    return g_[pair.column / width][row][pair.column % width];
  }
  W c(const Eigenpair& row, const Eigenpair& col) const {
    return c_[col.column / width](row.column, col.column % width);
  }
  W skew(const Eigenpair& j, const Eigenpair& i) const {
    return (c(j, i) - conjugate(c(i, j))) / 2.0;
  }
  double size_of_skew(const Eigenpair& j, const Eigenpair& i) const {
    return x_norms_[j.column] * g_norms_[i.column] + x_norms_[i.column] * g_norms_[j.column];
  }

  void spread(const W* gradient) {
    const std::int64_t n = system_.pencil.size();
    const std::int64_t k = system_.count;
    const auto scaled = [&](std::int64_t row, std::int64_t i) {
      return system_.pencil.scale(row) * gradient[row * k + i];
    };
    for (std::int64_t row = 0; row < n; ++row) {
      for (std::int64_t i = 0; i < k; ++i) unit_ = std::max(unit_, magnitude(scaled(row, i)));
    }
    if (unit_ == 0) unit_ = 1;
    while (g_.size() < x_.size()) g_.push_back(VectorBlock<W>::zeros(n));
    for (std::int64_t row = 0; row < n; ++row) {
      for (std::int64_t i = 0; i < k; ++i) g(row, system_.pairs[i]) = scaled(row, i) / unit_;
    }
  }

  void project() {
    c_.clear();
    for (const VectorBlock<W>& block : g_) c_.push_back(block.inner_products(x_));
  }

  // A loss is blind to rotations among copies if their part of C is Hermitian.
  void check_exists() const {
    for (std::int64_t i = 0; i < system_.count; ++i) {
      const Eigenpair& pair = system_.pairs[i];
      if (pair.is_contested && g_norms_[pair.column] > 0) refuse_contested(system_, i);
    }
    for (std::int64_t i = 0; i < system_.count; ++i) {
      const Eigenpair& pair = system_.pairs[i];
      for (const Eigenpair& other : system_.pairs) {
        if (other.value != pair.value || &other == &pair) continue;
        const double tilt = std::max(magnitude(skew(other, pair)), magnitude(skew(pair, pair)));
        if (tilt > symmetry_tolerance(epsilon_) * size_of_skew(other, pair))
          refuse_repeated(system_, i, "vectors", "the projector onto all of them");
      }
    }
  }

  // The vector turns so that one element stays real, which gives that element's imaginary part a
  // share of the gradient.
  void follow_phases() {
    for (std::int64_t i = 0; i < system_.count; ++i) {
      const Eigenpair& pair = system_.pairs[i];
      const std::int64_t row = system_.phase_rows[i];
      g(row, pair) -= skew(pair, pair) / x_[pair.column / width][row][pair.column % width];
    }
  }

  // The weight of xⱼ xᵢᴴ in A's gradient.
  W rotation(const Eigenpair& j, const Eigenpair& i) const {
    const double gap = i.value - j.value;
    if (gap == 0) return {};
    // Between near copies, a skew part that is only rounding would be magnified beyond use.
    constexpr double near = epsilon_of(DType::float32) / epsilon_of(DType::float64);
    const bool is_rounding = magnitude(skew(j, i)) <= 8 * epsilon_ * size_of_skew(j, i);
    return is_rounding && std::abs(gap) <= near * (i.noise + j.noise) ? W{} : skew(j, i) / gap;
  }

  void append_factors(GradientFactors<W>& result, std::size_t block) const {
    SmallMatrix<W> for_matrix(std::ssize(x_) * width, width);
    SmallMatrix<W> for_mass = for_matrix;
    PerColumn<W> values{};
    for (const Eigenpair& i : system_.pairs) {
      if (i.column / width != static_cast<std::int64_t>(block)) continue;
      values[i.column % width] = i.value;
      for (const Eigenpair& j : system_.pairs) {
        const W turn = rotation(j, i);
        const W stretch = (c(j, i) + conjugate(c(i, j))) / 2.0;
        for_matrix(j.column, i.column % width) = turn;
        for_mass(j.column, i.column % width) = -((i.value + j.value) * turn + stretch) / 2.0;
      }
    }
    const VectorBlock<W> z = response_beyond_locked(block, values);
    const PerColumn<W> units = in_every_column<W>(unit_);
    for (double& value : values) value *= unit_;
    result.of_matrix.push_back(VectorBlock<W>::combination(x_, std::move(for_matrix)));
    result.of_matrix.back().mix(units, in_every_column<W>(-unit_), z);
    result.of_mass.push_back(VectorBlock<W>::combination(x_, std::move(for_mass)));
    result.of_mass.back().mix(units, values, z);
  }

  VectorBlock<W> response_beyond_locked(std::size_t block, const PerColumn<W>& values) const {
    const Pencil<W>& pencil = system_.pencil;
    if (system_.locked.count == pencil.size()) return VectorBlock<W>::zeros(pencil.size());
    VectorBlock<W> b = g_[block].clone();
    pencil.with_mass_times(VectorBlock<W>::combination(x_, c_[block]),
                           [&](const VectorBlock<W>& within) { b.subtract(within); });
    return solve_beyond_locked(system_, std::move(b), values, std::max(epsilon_ / 16, 1e-11));
  }

  const Eigensystem<W>& system_;
  const VectorBlocks<W>& x_;
  double epsilon_;
  double unit_ = 0;
  VectorBlocks<W> g_;
  std::vector<SmallMatrix<W>> c_;  // a block of columns each
  std::vector<double> g_norms_, x_norms_;
};

}  // namespace

template <class W>
GradientFactors<W> values_gradient(const Eigensystem<W>& system, const double* gradient,
                                   double epsilon) {
  constexpr std::int64_t width = block_width<W>;
  const VectorBlocks<W>& x = system.locked.blocks;
  for (std::int64_t i = 0; i < system.count; ++i) {
    if (system.pairs[i].is_contested && gradient[i] != 0) refuse_contested(system, i);
  }
  std::vector<PerColumn<W>> for_matrix(x.size());
  std::vector<PerColumn<W>> for_mass(x.size());
  for (std::int64_t i = 0; i < system.count; ++i) {
    const Eigenpair& pair = system.pairs[i];
    if (i > 0 && pair.value == system.pairs[i - 1].value &&
        std::abs(gradient[i] - gradient[i - 1]) >
            symmetry_tolerance(epsilon) * std::abs(gradient[i])) {
      refuse_repeated(system, i, "values", "their sum");
    }
    const double weight = gradient[i] * system.pencil.unit();
    for_matrix[pair.column / width][pair.column % width] = weight;
    for_mass[pair.column / width][pair.column % width] = -pair.value * weight;
  }
  GradientFactors<W> result;
  for (std::size_t block = 0; block < x.size(); ++block) {
    result.of_matrix.emplace_back(x[block].clone()).mix({}, for_matrix[block], x[block]);
    result.of_mass.emplace_back(x[block].clone()).mix({}, for_mass[block], x[block]);
  }
  return result;
}

template <class W>
GradientFactors<W> vectors_gradient(const Eigensystem<W>& system, const W* gradient,
                                    double epsilon) {
  return VectorsGradient<W>(system, gradient, epsilon).factors();
}

template GradientFactors<double> values_gradient(const Eigensystem<double>&, const double*, double);
template GradientFactors<double> vectors_gradient(const Eigensystem<double>&, const double*,
                                                  double);
using Complex = std::complex<double>;
template GradientFactors<Complex> values_gradient(const Eigensystem<Complex>&, const double*,
                                                  double);
template GradientFactors<Complex> vectors_gradient(const Eigensystem<Complex>&, const Complex*,
                                                   double);

}  // namespace spgrad::detail::spectral
