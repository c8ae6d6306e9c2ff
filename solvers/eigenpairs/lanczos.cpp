#include "solvers/eigenpairs/lanczos.hpp"

#include <algorithm>
#include <cmath>

#include "src/core/parallel.hpp"

namespace spgrad::detail::spectral {
namespace {

// What a restart keeps beyond the wanted pairs, and the fewest steps between restarts. More would
// converge sooner, but each step would take longer to orthogonalise.
std::int64_t kept_columns(std::int64_t wanted, std::int64_t width) {
  return round_up(wanted, width) + std::max<std::int64_t>(2 * width, 12);
}
std::int64_t fewest_steps(std::int64_t width) { return width == 1 ? 32 : 8; }

}  // namespace

template <class W>
BlockLanczos<W>::BlockLanczos(const Pencil<W>& pencil, const Transform<W>& transform,
                              const Locked<W>& locked, RandomVectors& random, VectorBlock<W> start,
                              std::int64_t wanted, double tolerance, std::vector<double> probes)
    : pencil_(pencil),
      transform_(transform),
      locked_(locked),
      random_(random),
      width_(start.width()),
      wanted_(wanted),
      capacity_(kept_columns(wanted, width_) +
                std::max(fewest_steps(width_) * width_, round_up(wanted, width_))),
      tolerance_(std::min(tolerance, 1e-11)),
      probes_(std::move(probes)),
      carried_(probes_.size(), SmallMatrix<W>::identity(width_)) {
  capacity_ = std::min(capacity_, round_up(room(), width_));
  projection_ = {capacity_ + width_, capacity_};
  if (room() <= width_) {
    span_the_rest(start);
  } else {
    orthonormalise(start, width_, pencil_, locked_, {}, {}, random_);
  }
  basis_.push_back(std::move(start));
}

template <class W>
void BlockLanczos<W>::advance() {
  if (size_ == capacity_) restart();
  // In cycles, roughly. With short vectors, the dense eigenproblem costs more than a step.
  double spent = 0;
  const auto is_due = [&] {
    const auto size = static_cast<double>(size_);
    spent += static_cast<double>(pencil_.size() * width_) * (40 + size / 2);
    return size_ >= wanted_ && spent >= 2 * size * size * size;
  };
  do {
    step();
  } while (room() > 0 && size_ < capacity_ && !is_due());
  compute_ritz_pairs();
}

template <class W>
void BlockLanczos<W>::step() {
  VectorBlock<W> next = transform_.apply(basis_.back());
  const std::int64_t left = size_;
  size_ += std::min(width_, room());
  Recent recent{left == anchor_ ? basis_.size() : 2};
  // The bound knows nothing of the errors that a restart carries over.
  if (width_ == 1 && anchor_ == 0 && left > 0)
    recent.suffice = [&](double beta) { return stays_orthogonal(beta); };
  const Expansion<W> expansion =
      room() <= width_ ? span_the_rest(next)
                       : orthonormalise(next, width_, pencil_, locked_, basis_, recent, random_);
  for (std::int64_t j = left; j < size_; ++j) {
    for (std::int64_t i = 0; i < size_; ++i) projection_(i, j) = expansion.on_basis(i, j - left);
    for (std::int64_t i = 0; i < width_; ++i) {
      projection_(size_ + i, j) = expansion.on_itself(i, j - left);
    }
  }
  double column_sum = 0;
  for (std::int64_t i = 0; i <= size_; ++i) column_sum += magnitude(projection_(i, left));
  norm_ = std::max(norm_, column_sum);
  basis_.push_back(std::move(next));
  ++steps_;
}

// A bound in the manner of Simon's (1984), for the single vector that has just been made.
template <class W>
bool BlockLanczos<W>::stays_orthogonal(double beta) {
  constexpr double epsilon = epsilon_of(DType::float64);
  // A loss leaves errors in proportion to the norm, which the least θ that may be locked must bear.
  const std::int64_t last = std::max(wanted_, block_width<W>) - 1;
  const double least_wanted = last < std::ssize(pairs_) ? transform_.merit(pairs_[last].theta) : 0;
  const double last_beta = magnitude(projection_(size_ - 1, size_ - 2));
  const double loss = (2 * norm_ * (losses_[0] + epsilon) + last_beta * losses_[1]) / beta +
                      transform_.rounding_level(norm_) / std::sqrt(pencil_.size());
  // A vector that has grown this much has found an eigenvalue that the norm doesn't yet reflect.
  const bool is_small = loss * norm_ <= tolerance_ * least_wanted && beta <= norm_;
  losses_ = {is_small ? loss : 0, losses_[0]};
  return is_small;
}

// Where at most a block is left of the space, any basis of that will do.
template <class W>
Expansion<W> BlockLanczos<W>::span_the_rest(VectorBlock<W>& block) {
  VectorBlock<W> rest = random_.block<W>(pencil_.size(), width_, room());
  if (room() > 0) orthonormalise(rest, room(), pencil_, locked_, basis_, {}, random_);
  Expansion<W> expansion{pencil_.inner_products(basis_, block),
                         pencil_.inner_products({&rest, 1}, block)};
  block = std::move(rest);
  return expansion;
}

template <class W>
void BlockLanczos<W>::compute_ritz_pairs() {
  // Both triangles count. Near a pole, rounding makes T unsymmetric, but only within the
  // eigenvectors of that pole, and the mean keeps the error there.
  rotation_ = {size_, size_};
  for (std::int64_t i = 0; i < size_; ++i) {
    for (std::int64_t j = 0; j < size_; ++j) {
      rotation_(i, j) = (projection_(i, j) + conjugate(projection_(j, i))) / 2.0;
    }
  }
  const HostVector<double> thetas = diagonalise(rotation_);
  SmallMatrix<W> coupling(width_, size_);
  for (std::int64_t i = 0; i < width_; ++i) {
    std::copy_n(&projection_(size_ + i, 0), size_, &coupling(i, 0));
  }
  residuals_ = coupling * rotation_;

  pairs_.clear();
  for (std::int64_t j = 0; j < size_; ++j) {
    double squares = 0;
    for (std::int64_t i = 0; i < width_; ++i) squares += std::norm(residuals_(i, j));
    pairs_.push_back({thetas[j], std::sqrt(squares), j});
  }
  std::ranges::sort(pairs_, std::greater(), [&](const RitzPair& pair) {
    return std::pair(transform_.merit(pair.theta), pair.column);
  });
}

template <class W>
VectorBlock<W> BlockLanczos<W>::vectors(std::int64_t begin, std::int64_t end) const {
  const std::int64_t blocks = ceil_div(size_, width_);
  SmallMatrix<W> weights(blocks * width_, width_);
  for (std::int64_t i = 0; i < size_; ++i) {
    for (std::int64_t j = begin; j < end; ++j) {
      weights(i, (j - begin) % width_) += rotation_(i, pairs_[j].column);
    }
  }
  return VectorBlock<W>::combination(std::span(basis_).first(blocks), std::move(weights));
}

template <class W>
VectorBlock<W> BlockLanczos<W>::improved_vectors(std::int64_t begin, std::int64_t end) const {
  SmallMatrix<W> weights(columns_in<W>(basis_), block_width<W>);
  for (std::int64_t j = begin; j < end; ++j) {
    const auto [theta, residual, column] = pairs_[j];
    for (std::int64_t i = 0; i < size_; ++i) weights(i, j - begin) = rotation_(i, column);
    for (std::int64_t i = 0; i < width_; ++i)
      weights(size_ + i, j - begin) = residuals_(i, column) / theta;
  }
  return VectorBlock<W>::combination(basis_, std::move(weights));
}

template <class W>
void BlockLanczos<W>::restart() {
  for (std::size_t probe = 0; probe < probes_.size(); ++probe) carried_[probe] = transfer(probe);
  const std::int64_t kept = kept_columns(wanted_, width_);
  VectorBlocks<W> best;
  for (std::int64_t j = 0; j < kept; j += width_) best.push_back(vectors(j, j + width_));
  best.push_back(std::move(basis_.back()));
  basis_ = std::move(best);

  std::ranges::fill(projection_.elements(), W{});
  for (std::int64_t j = 0; j < kept; ++j) {
    projection_(j, j) = pairs_[j].theta;
    for (std::int64_t i = 0; i < width_; ++i) {
      projection_(kept + i, j) = residuals_(i, pairs_[j].column);
    }
  }
  size_ = anchor_ = kept;
}

// From x's share of Q to its share of the first block.
template <class W>
SmallMatrix<W> BlockLanczos<W>::transfer(std::size_t probe) const {
  SmallMatrix<W> resolvent(size_, width_);
  for (const RitzPair& pair : pairs_) {
    for (std::int64_t j = 0; j < std::min(width_, size_ - anchor_); ++j) {
      resolvent(pair.column, j) =
          conjugate(rotation_(anchor_ + j, pair.column)) / (probes_[probe] - pair.theta);
    }
  }
  return residuals_ * resolvent * carried_[probe];
}

template <class W>
double BlockLanczos<W>::hidden_share() const {
  double squares = 0;
  for (std::size_t probe = 0; probe < probes_.size(); ++probe) {
    const SmallMatrix<W> shares = transfer(probe);
    for (const W share : shares.elements()) squares += std::norm(share);
  }
  return std::sqrt(squares);
}

template class BlockLanczos<double>;
template class BlockLanczos<std::complex<double>>;

}  // namespace spgrad::detail::spectral
