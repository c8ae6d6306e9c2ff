// Block Gram-Schmidt and Cholesky QR, repeated until a pass meets no cancellation (as in
// Stathopoulos and Wu, 2002). That usually takes one pass over the recent blocks and one over all.
#include "solvers/eigenpairs/orthonormalise.hpp"

#include <algorithm>
#include <cmath>

#include "src/core/fail.hpp"

namespace spgrad::detail::spectral {
namespace {

// Shares of a column's squared norm. A pivot above the first has lost at most two bits. One below
// the second is too uncertain for other columns to be reduced by it, until the next pass.
constexpr double clean_share = 1.0 / 16;
constexpr double certain_share = 1e-12;
// What a column may add, beside the largest, and yet be dropped.
constexpr double negligible_share = 0x1p-56;
// A column gains six digits in each, and may then start afresh.
constexpr int most_passes = 12;

template <class W>
class Orthonormaliser {
 public:
  using Span = typename VectorBlock<W>::Span;

  Orthonormaliser(VectorBlock<W>& block, std::int64_t columns, const Pencil<W>& pencil, Span basis,
                  RandomVectors& random)
      : block_(block),
        width_(block.width()),
        columns_(columns),
        pencil_(pencil),
        basis_(basis),
        random_(random),
        expansion_{{std::ssize(basis) * width_, width_}, SmallMatrix<W>::identity(width_)} {}

  // Against the last `count` blocks of the basis. Returns whether it was free of cancellation.
  bool pass(Span locked, std::size_t count) {
    PerColumn<W> before = project(locked, count);
    const SmallMatrix<W> gram = pencil_.inner_products({&block_, 1}, block_);
    for (std::int64_t j = 0; j < columns_; ++j) before[j] += std::real(gram(j, j));
    if (largest_norm_ == 0) largest_norm_ = std::sqrt(std::ranges::max(before));
    return !replace_negligible(gram) && normalise(gram, before);
  }

  double first_length() const { return std::abs(expansion_.on_itself(0, 0)); }
  Expansion<W> take_expansion() { return std::move(expansion_); }

 private:
  // Returns the squared norm that each column has lost.
  PerColumn<W> project(Span locked, std::size_t count) {
    if (locked.empty() && count == 0) return {};
    const Span part = basis_.last(count);
    const auto [on_locked, on_part] = pencil_.with_mass_times(block_, [&](const VectorBlock<W>& y) {
      return std::pair(y.inner_products(locked), y.inner_products(part));
    });
    block_.subtract_combination(locked, on_locked);
    block_.subtract_combination(part, on_part);
    expansion_.on_basis.add_product(on_part, expansion_.on_itself,
                                    expansion_.on_basis.rows() - on_part.rows());
    PerColumn<W> lost{};
    for (const SmallMatrix<W>* h : {&on_locked, &on_part}) {
      for (std::int64_t i = 0; i < h->rows(); ++i) {
        for (std::int64_t j = 0; j < columns_; ++j) lost[j] += std::norm((*h)(i, j));
      }
    }
    return lost;
  }

  bool replace_negligible(const SmallMatrix<W>& gram) {
    bool has_replaced = false;
    for (std::int64_t j = 0; j < columns_; ++j) {
      const std::span<W> weights(&expansion_.on_itself(j, 0), width_);
      double weight = 0;
      for (const W element : weights) weight += magnitude(element);
      const double length = std::sqrt(std::max(std::real(gram(j, j)), 0.0));
      const bool is_needed = is_random_[j] || weight * length > negligible_share * largest_norm_;
      if (length > 0 && is_needed) continue;
      random_.fill(block_, j, j + 1);
      std::ranges::fill(weights, W{});
      has_replaced = is_random_[j] = true;
    }
    return has_replaced;
  }

  // With gram = Rᴴ R, the block becomes itself times R⁻¹.
  bool normalise(const SmallMatrix<W>& gram, const PerColumn<W>& before) {
    SmallMatrix<W> r(width_, width_);
    bool is_clean = true;
    for (std::int64_t j = 0; j < columns_; ++j) {
      const auto reduced = [&](std::int64_t col) {
        W element = gram(j, col);
        for (std::int64_t i = 0; i < j; ++i) element -= conjugate(r(i, j)) * r(i, col);
        return element;
      };
      const double pivot = std::real(reduced(j));
      const double least = certain_share * std::real(gram(j, j));
      is_clean = is_clean && pivot >= clean_share * before[j];
      const double root = std::sqrt(std::max(pivot, least));
      r(j, j) = root;
      if (pivot < least) continue;
      for (std::int64_t col = j + 1; col < columns_; ++col) r(j, col) = reduced(col) / root;
    }
    block_ = VectorBlock<W>::combination({&block_, 1}, inverse_of_triangle(r));
    expansion_.on_itself = r * expansion_.on_itself;
    return is_clean;
  }

  SmallMatrix<W> inverse_of_triangle(const SmallMatrix<W>& r) const {
    SmallMatrix<W> inverse(width_, width_);
    for (std::int64_t i = 0; i < columns_; ++i) {
      for (std::int64_t j = i; j < columns_; ++j) {
        W element = i == j ? 1 : 0;
        for (std::int64_t k = i; k < j; ++k) element -= inverse(i, k) * r(k, j);
        inverse(i, j) = element / std::real(r(j, j));
      }
    }
    return inverse;
  }

  VectorBlock<W>& block_;
  std::int64_t width_, columns_;
  const Pencil<W>& pencil_;
  Span basis_;
  RandomVectors& random_;
  Expansion<W> expansion_;
  double largest_norm_ = 0;
  std::array<bool, block_width<W>> is_random_{};
};

}  // namespace

template <class W>
Expansion<W> orthonormalise(VectorBlock<W>& block, std::int64_t columns, const Pencil<W>& pencil,
                            const Locked<W>& locked, typename VectorBlock<W>::Span basis,
                            const Recent& recent, RandomVectors& random) {
  Orthonormaliser<W> work(block, columns, pencil, basis, random);
  if (recent.blocks > 0) work.pass({}, recent.blocks);
  if (recent.suffice && recent.suffice(work.first_length())) {
    if (locked.count == 0 || work.pass(locked.blocks, 0)) return work.take_expansion();
  }
  for (int pass = 0; pass < most_passes; ++pass) {
    if (work.pass(locked.blocks, basis.size())) return work.take_expansion();
  }
  fail<SolveError>(
      "{} passes could not make the basis orthonormal; the mass is too nearly singular, or the "
      "entries differ too much in size",
      most_passes);
}

#define SPGRAD_INSTANTIATE(W)                                                                 \
  template Expansion<W> orthonormalise(VectorBlock<W>&, std::int64_t, const Pencil<W>&,       \
                                       const Locked<W>&, VectorBlock<W>::Span, const Recent&, \
                                       RandomVectors&);
SPGRAD_INSTANTIATE(double)
SPGRAD_INSTANTIATE(std::complex<double>)
#undef SPGRAD_INSTANTIATE

}  // namespace spgrad::detail::spectral
