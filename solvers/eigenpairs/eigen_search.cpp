#include "solvers/eigenpairs/eigen_search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "solvers/eigenpairs/copies.hpp"
#include "solvers/eigenpairs/lanczos.hpp"
#include "solvers/eigenpairs/transform_choice.hpp"
#include "src/core/fail.hpp"

namespace spgrad::detail::spectral {
namespace {

// Rounding errors follow the largest θ, so a round locks nothing that is much smaller.
constexpr double widest_range = 4096;
// Ritz values that agree to this share are probably copies.
constexpr double alike = 1e-6;
// A random vector has a share of about 1 / √n in any direction. Less than this much of that comes
// up about once in 10⁷ draws for one vector, and once in 10¹⁰ for a whole block.
double unlikely_share(std::int64_t width) { return width == 1 ? 1e-7 : 0.1; }
// A single vector takes a third of the products that a block does, but sees no copies and is slow
// to part a cluster. It gives way to blocks where any of these is exceeded.
constexpr std::int64_t most_single_pairs = 32;
constexpr std::int64_t most_single_rounds = 3;
constexpr std::int64_t most_single_steps = 300;
// In units of ε, for the Rayleigh quotient and for entries that were summed in different orders.
constexpr double rounding_slack = 16;
// By a pair's own scale, its residual may be this many tolerances.
constexpr double own_slack = 0x1p10;
// In units of that scale: where a transform gives way to a nearer pole, and where it tells nothing.
constexpr double coarse_resolution = 0x1p12;
constexpr double blind_resolution = 0x1p26;
// The relative gap down to which an eigenvalue's error, residual² / gap, counts as noise.
constexpr double usual_gap = 1e-3;
std::int64_t steps_between_choices(std::int64_t width) { return width == 1 ? 20 : 4; }
constexpr std::int64_t most_steps = 2000;

template <class W>
class Search {
 public:
  Search(Eigensystem<W>& system, const Request& request)
      : pencil_(system.pencil),
        transform_(system.transform),
        locked_(system.locked),
        pairs_(system.pairs),
        count_(request.count),
        // Deflation needs that much, however little the caller does.
        tolerance_(std::clamp(request.tolerance / 8, 1e-15, 1e-6)),
        choice_(pencil_),
        width_(count_ <= most_single_pairs ? 1 : full_width) {
    if (request.shift) {
      aim_at(std::clamp(*request.shift / pencil_.unit(), -1e100, 1e100));
    } else if (request.wants_largest) {
      pencil_.negate();
    }
    if (!transform_) transform_ = choice_.first();
  }

  // Leaves the pairs with the most wanted first.
  void run() {
    while (locked_.count < pencil_.size() && !run_round()) {
    }
    CopyMerger(pairs_, [&] { return values_left_out(); }).run();
    sort_pairs();
    if (locked_.count == count_) return;
    const Eigenpair& rival = pairs_[count_];
    for (Eigenpair& pair : std::span(pairs_).first(count_)) {
      pair.is_contested = !is_better(pair, rival);
    }
  }

 private:
  static constexpr std::int64_t full_width = block_width<W>;
  using Outliers = std::vector<std::int64_t>;

  // A shift outside the spectrum asks for one end, where the pole is free to move nearer.
  void aim_at(double shift) {
    const RowSizes& rows = pencil_.row_sizes();
    if (shift > rows.largest_diagonal) {
      pencil_.negate();
      shift = -shift;
    }
    if (shift <= rows.lower_bound) return;
    if (shift <= rows.least_diagonal && (transform_ = choice_.first_above(shift))) {
      if (shift < -rows.largest) transform_ = choice_.first();
      return;
    }
    centre_ = shift;
    transform_ = choice_.around(shift);
  }

  double rank(const Eigenpair& pair) const {
    return centre_ ? std::abs(pair.value - *centre_) : pair.value;
  }
  bool is_better(const Eigenpair& pair, const Eigenpair& other) const {
    // Neighbours that were not merged as copies need no slack.
    const bool are_opposite = centre_ && (pair.value < *centre_) != (other.value < *centre_);
    const double noise = (pair.noise + other.noise) / (are_opposite ? 1 : rounding_slack);
    return rank(pair) < rank(other) - noise;
  }
  void sort_pairs() {
    std::ranges::sort(pairs_, {}, [&](const Eigenpair& pair) {
      return std::tuple(rank(pair), pair.value, pair.column);
    });
  }
  double merit(const RitzPair& pair) const { return transform_->merit(pair.theta); }

  // Returns whether the search is over.
  bool run_round() {
    const bool is_check = locked_.count >= count_;
    if (is_check && inertia_agrees()) return true;
    const std::vector<double> probes = is_check ? prepare_check() : std::vector<double>();
    const std::int64_t missing = std::max(count_ - locked_.count, std::int64_t{1});
    BlockLanczos<W> lanczos(pencil_, *transform_, locked_, random_, take_start(), missing,
                            tolerance_, probes);

    for (std::int64_t last_choice = 0; lanczos.steps() < most_steps;) {
      lanczos.advance();
      const std::vector<RitzPair>& ritz = lanczos.pairs();
      const bool has_nothing = is_check && merit(ritz[0]) < probes[0];
      if (has_nothing &&
          lanczos.hidden_share() * std::sqrt(pencil_.size()) < unlikely_share(width_))
        return true;
      peak_merit_ = std::max(peak_merit_, merit(ritz[0]));
      if (!is_check && retreats(merit(ritz[0]))) return false;

      const std::int64_t wanted = count_wanted(ritz, missing);
      const std::int64_t converged = has_nothing ? 0 : count_converged(ritz, wanted);
      const bool is_slow = width_ == 1 && lanczos.steps() > most_single_steps;
      if (converged == wanted || has_block_of_copies(ritz, converged) || is_slow) {
        if (auto nearer = lock(lanczos, converged)) {
          change_to(std::move(nearer));
        } else if (is_slow || ++locking_rounds_ > most_single_rounds) {
          width_ = full_width;
        }
        return false;
      }
      if (centre_ || lanczos.steps() < last_choice + steps_between_choices(width_)) continue;
      const std::int64_t steps = lanczos.steps() - std::exchange(last_choice, lanczos.steps());
      if (auto better = choice_.better(estimates(ritz, converged, wanted, steps * width_))) {
        TransformPtr<W> nearer = lock(lanczos, converged);
        if (!nearer && locked_.count < count_)
          restart_ = promising_vectors(lanczos, converged, wanted);
        change_to(nearer ? std::move(nearer) : std::move(better));
        return false;
      }
    }
    refuse_slowness(lanczos.pairs(), missing);
  }

  void change_to(TransformPtr<W> transform) {
    transform_ = std::move(transform);
    peak_merit_ = 0;
  }

  // Whether the locked pairs are all there are, up to a little beyond the k-th.
  bool inertia_agrees() {
    // Far more than LDL's growing entries could move an eigenvalue by.
    constexpr double safe_distance = 0x1p20;
    if (centre_ || std::exchange(has_tried_inertia_, true)) return false;
    const Eigenpair& last = pairs_[count_ - 1];
    const double distance = safe_distance * last.noise;
    const double edge = last.value + 2 * distance;
    const auto is_below = [&](const Eigenpair& pair) { return pair.value < edge; };
    const auto is_near = [&](const Eigenpair& pair) {
      return std::abs(pair.value - edge) < distance;
    };
    return std::ranges::none_of(pairs_, is_near) &&
           choice_.count_below(edge) == std::ranges::count_if(pairs_, is_below);
  }

  VectorBlock<W> take_start() {
    std::optional<VectorBlock<W>> start = std::exchange(restart_, std::nullopt);
    return start ? std::move(*start) : random_.block<W>(pencil_.size(), width_, width_);
  }

  // The θ beyond which nothing may be left. They take in copies of the k-th pair, which its
  // gradient must know of, until one has been found. There may be any number more.
  std::vector<double> prepare_check() {
    const Eigenpair& last = pairs_[count_ - 1];
    double resolution = transform_->resolution(last.value);
    if (!last.is_blurred) resolution = std::min(resolution, coarse_resolution * last.scale);
    double margin = 64 * last.noise + 8 * tolerance_ * resolution;
    if (centre_) margin += transform_->resolution(*centre_);  // the pole is beside the centre
    bool has_rival = locked_.count > count_ && rank(pairs_[count_]) <= rank(last) + 2 * margin;
    // In an ill-conditioned problem, the margin may span neighbours that are plainly no copies.
    const auto gap_to = [&](const Eigenpair& pair) { return std::abs(rank(pair) - rank(last)); };
    const auto is_distinct = [&](const Eigenpair& pair) {
      return gap_to(pair) > std::max((pair.noise + last.noise) / rounding_slack,
                                     usual_gap * transform_->resolution(last.value));
    };
    if (has_rival && is_distinct(pairs_[count_])) {
      has_rival = false;
      margin = gap_to(pairs_[count_]) / 2;
    }
    for (const Eigenpair& pair : std::span(pairs_).first(count_)) {
      if (has_rival && is_distinct(pair)) margin = std::min(margin, gap_to(pair) / 2);
    }
    if (has_rival) width_ = full_width;  // one vector would need digits that it doesn't have
    const double edge = rank(last) + (has_rival ? -margin : margin);
    if (!centre_) return {transform_->image(edge)};
    const double theta = edge > 0 ? 1 / edge : std::numeric_limits<double>::max();
    return {theta, -theta};
  }

  // Deflation leaves ε² of a locked vector, which a pole that is very near it would magnify until
  // it swamped what is left to find.
  bool retreats(double best_merit) {
    if (!(best_merit > 0 && best_merit < epsilon_of(DType::float64) * peak_merit_)) return false;
    TransformPtr<W> further = choice_.further_pole(1 / best_merit);
    peak_merit_ = further ? best_merit / clearance : 0;
    if (!further) return false;
    transform_ = std::move(further);
    return true;
  }

  // The leading Ritz pairs that this round should see through: at least one.
  std::int64_t count_wanted(const std::vector<RitzPair>& ritz, std::int64_t missing) const {
    const double least = std::max(merit(ritz[0]) / widest_range, transform_->least_merit());
    const auto is_wanted = [&](std::int64_t i) {
      if (merit(ritz[i]) < least) return false;
      if (i < missing || merit(ritz[i]) >= (1 - alike) * merit(ritz[i - 1])) return true;
      // It would push a locked pair out of the first k.
      return i < count_ &&
             merit(ritz[i]) > transform_->merit(transform_->image(pairs_[count_ - 1 - i].value));
    };
    const std::int64_t most = std::min(std::ssize(ritz), missing + full_width);
    std::int64_t wanted = 1;
    while (wanted < most && is_wanted(wanted)) ++wanted;
    return wanted;
  }

  std::int64_t count_converged(const std::vector<RitzPair>& ritz, std::int64_t wanted) const {
    const auto has_converged = [&](const RitzPair& pair) {
      return pair.residual <= merit(pair) * (tolerance_ + transform_->rounding_level(pair.theta));
    };
    return std::find_if_not(ritz.begin(), ritz.begin() + wanted, has_converged) - ritz.begin();
  }

  // Then there may be more copies, and the rest of this round's pairs may not be wanted at all.
  bool has_block_of_copies(const std::vector<RitzPair>& ritz, std::int64_t converged) const {
    for (std::int64_t i = full_width; i <= converged; ++i) {
      if (merit(ritz[i - 1]) >= (1 - alike) * merit(ritz[i - full_width])) return true;
    }
    return false;
  }

  Estimates estimates(const std::vector<RitzPair>& ritz, std::int64_t converged,
                      std::int64_t wanted, std::int64_t applications) const {
    const auto value = [&](std::int64_t i) {
      return transform_->preimage(ritz[std::min(i, std::ssize(ritz) - 1)].theta);
    };
    std::vector<double> known;
    known.reserve(pairs_.size() + converged);
    for (const Eigenpair& pair : pairs_) known.push_back(pair.value);
    for (std::int64_t i = 0; i < converged; ++i) known.push_back(value(i));
    std::vector<double> all = known;
    for (std::int64_t i = converged; i < std::ssize(ritz); ++i) all.push_back(value(i));
    std::ranges::sort(all);
    const RitzPair& next = ritz[converged];
    return {.known = std::move(known),
            .next = value(converged),
            .next_error = value(converged) - transform_->preimage(next.theta + next.residual),
            .last = all[count_ - 1],
            .beyond = value(wanted + full_width - 1),
            .top = transform_->preimage(ritz.back().theta - ritz.back().residual),
            .applications = applications};
  }

  VectorBlock<W> promising_vectors(const BlockLanczos<W>& lanczos, std::int64_t converged,
                                   std::int64_t wanted) const {
    const std::int64_t end = std::max(wanted, converged + width_);
    return lanczos.vectors(converged, std::min(end, std::ssize(lanczos.pairs())));
  }

  // It stops at a pair that the transform is too coarse for, if it can return a nearer pole.
  TransformPtr<W> lock(const BlockLanczos<W>& lanczos, std::int64_t converged) {
    TransformPtr<W> nearer;
    bool may_move = !centre_;
    for (std::int64_t begin = 0; begin < converged;) {
      const std::int64_t columns = std::min(full_width, converged - begin);
      const Outliers outliers = find_outliers(lanczos.pairs()[begin + columns - 1]);
      VectorBlock<W> block = finished_vectors(lanczos, begin, columns, outliers);
      const std::vector<Eigenpair> found = measure(block, columns);
      const auto blurred = std::ranges::find_if(found, &Eigenpair::is_blurred);
      if (blurred != found.end() && std::exchange(may_move, false)) {
        std::vector<Eigenpair> known = pairs_;
        known.insert(known.end(), found.begin(), blurred);
        nearer = choice_.pole_beside(*blurred, transform_->resolution(blurred->value), known);
        if (nearer) {
          converged = begin + (blurred - found.begin());
          continue;
        }
      }
      clear_from_outliers(block, outliers);
      pairs_.insert(pairs_.end(), found.begin(), found.end());
      locked_.blocks.push_back(std::move(block));
      locked_.count += columns;
      begin += columns;
    }
    sort_pairs();
    return nearer;
  }

  // The columns of the locked pairs that are far further from the pole than this one.
  Outliers find_outliers(const RitzPair& next) const {
    const double far = widest_range * transform_->resolution(transform_->preimage(next.theta));
    Outliers outliers;
    for (const Eigenpair& pair : pairs_) {
      if (transform_->resolution(pair.value) > far) outliers.push_back(pair.column);
    }
    return outliers;
  }

  // Orthogonalising against an outlier would bring in its vector's error, which A magnifies. So the
  // transform removes the outliers instead, and it is their vectors that give way.
  VectorBlock<W> finished_vectors(const BlockLanczos<W>& lanczos, std::int64_t begin,
                                  std::int64_t columns, const Outliers& outliers) {
    VectorBlock<W> block = lanczos.improved_vectors(begin, begin + columns);
    if (!outliers.empty() || transform_->needs_purifying(peak_merit_))
      block = transform_->apply(block);
    Locked<W> others;
    if (!outliers.empty()) {
      std::vector<PerColumn<W>> kept(locked_.blocks.size(), in_every_column<W>(1));
      for (const std::int64_t column : outliers) kept[column / full_width][column % full_width] = 0;
      for (std::size_t i = 0; i < kept.size(); ++i) {
        others.blocks.emplace_back(locked_.blocks[i].clone()).mix({}, kept[i], locked_.blocks[i]);
      }
      others.count = locked_.count - std::ssize(outliers);
    }
    orthonormalise(block, columns, pencil_, outliers.empty() ? locked_ : others, {}, {}, random_);
    return block;
  }

  void clear_from_outliers(const VectorBlock<W>& block, const Outliers& outliers) {
    if (outliers.empty()) return;
    const SmallMatrix<W> shares = pencil_.inner_products(locked_.blocks, block);
    std::vector<SmallMatrix<W>> weights(locked_.blocks.size(), {full_width, full_width});
    for (const std::int64_t column : outliers) {
      for (std::int64_t j = 0; j < full_width; ++j)
        weights[column / full_width](j, column % full_width) = conjugate(shares(column, j));
    }
    for (std::size_t i = 0; i < weights.size(); ++i)
      locked_.blocks[i].subtract_combination({&block, 1}, weights[i]);
  }

  // The pairs of a block that would be locked next.
  std::vector<Eigenpair> measure(const VectorBlock<W>& block, std::int64_t columns) const {
    // Less than this share of a sensitivity is too near to its rounding for a pole to go by.
    constexpr double least_share = 0x1p-32;
    PerColumn<W> values = pencil_.times_matrix(block).dots(block);
    const VectorBlock<W> residuals = pencil_.residuals(block, values);
    // These undo the rounding of the long sum.
    const PerColumn<W> corrections = residuals.dots(block);
    const PerColumn<W> squares = residuals.dots(residuals);
    const PerColumn<W> lengths = block.dots(block);
    const PerColumn<W> sensitivities = pencil_.sensitivities(block, values);
    const RowSizes& rows = pencil_.row_sizes();
    PerColumn<W> sizes = in_every_column<W>(1);
    for (std::int64_t j = 0; j < columns; ++j) {
      // A pole that must stay where it is can't do better, which is no fault among ordinary rows.
      const double excuse = std::min(transform_->resolution(values[j]), rows.median);
      sizes[j] = std::max({sensitivities[j], rows.least, excuse});
    }
    const PerColumn<W> weighted = pencil_.weighted_squares(residuals, sizes);
    const double lowest = pairs_.empty() ? values[0] : std::min(values[0], pairs_[0].value);

    std::vector<Eigenpair> found;
    for (std::int64_t j = 0; j < columns; ++j) {
      const double value = values[j] + corrections[j];
      const double sensitivity = std::max(sensitivities[j], rows.least);
      const double resolution = transform_->resolution(value);
      const double rounding = epsilon_of(DType::float64) * sensitivity;
      const double truncation = tolerance_ * tolerance_ / usual_gap * resolution;
      // A stiff link that the vector doesn't stretch adds to the sensitivity, but not to the scale.
      // Where links have given outliers, even the median row may be one of theirs.
      const double floor = least_share * sensitivity;
      const bool follows_outlier = std::abs(value) > rounding_slack * rounding &&
                                   lowest < -coarse_resolution * (std::abs(value) + floor);
      const double scale =
          std::abs(value) + (follows_outlier ? floor : std::clamp(rows.median, floor, sensitivity));
      const double residual = std::sqrt(squares[j] / lengths[j]);
      // A coarse transform may still find a pair exactly, as it does for the leaves of a hub.
      const bool is_blurred =
          resolution > coarse_resolution * scale &&
          (residual > tolerance_ * coarse_resolution * scale || resolution > penalty_ratio * scale);
      const double by_matrix = residual / (rows.largest + std::abs(value));
      const double by_pair = std::sqrt(weighted[j] / lengths[j] / sizes[j]);
      found.push_back({.value = value,
                       .scale = scale,
                       .noise = rounding_slack * rounding + truncation,
                       .residual = std::max(by_matrix, by_pair / own_slack),
                       .column = std::ssize(locked_.blocks) * full_width + j,
                       .is_blurred = is_blurred,
                       .is_resolved = resolution <= blind_resolution * (scale + rows.median)});
    }
    return found;
  }

  // Roughly, and only the most wanted of them. It omits any that may be copies of a locked pair.
  std::vector<double> values_left_out() {
    constexpr std::int64_t steps = 10;
    constexpr double least_error = 0x1p-36;  // as a share of the resolution
    const std::int64_t room = pencil_.size() - locked_.count;
    if (room == 0) return {};
    BlockLanczos<W> lanczos(pencil_, *transform_, locked_, random_,
                            random_.block<W>(pencil_.size(), 1, 1), 1, tolerance_, {});
    while (lanczos.steps() < std::min(steps, room)) lanczos.advance();
    std::vector<double> values;
    for (const RitzPair& pair : lanczos.pairs()) {
      if (merit(pair) <= pair.residual) continue;
      const double value = transform_->preimage(pair.theta);
      const double nearest =
          transform_->preimage(pair.theta + std::copysign(pair.residual, pair.theta));
      const double error = std::abs(value - nearest) + least_error * transform_->resolution(value);
      const auto may_be_copy = [&](const Eigenpair& known) {
        return std::abs(known.value - value) <= 2 * error;
      };
      if (std::ranges::none_of(pairs_, may_be_copy)) values.push_back(value);
    }
    return values;
  }

  [[noreturn]] void refuse_slowness(const std::vector<RitzPair>& ritz, std::int64_t missing) const {
    const std::int64_t converged = count_converged(ritz, count_wanted(ritz, missing) - 1);
    const RitzPair& next = ritz[converged];
    fail<SolveError>(
        "after {} Lanczos steps, {} pairs have converged, and the next, near {:.9g}, has a "
        "residual of {:.3g} where {:.3g} is needed, as its neighbours are too close; give a shift "
        "nearer to it, or a larger tolerance",
        most_steps, locked_.count + converged, transform_->preimage(next.theta) * pencil_.unit(),
        next.residual / merit(next), tolerance_);
  }

  Pencil<W>& pencil_;
  TransformPtr<W>& transform_;
  Locked<W>& locked_;
  std::vector<Eigenpair>& pairs_;
  std::int64_t count_;
  double tolerance_;              // on the relative residual in θ
  std::optional<double> centre_;  // without it, the smallest are wanted
  TransformChoice<W> choice_;
  std::int64_t width_;  // of the next round
  int locking_rounds_ = 0;
  bool has_tried_inertia_ = false;
  RandomVectors random_;
  double peak_merit_ = 0;                  // under this transform, locked pairs included
  std::optional<VectorBlock<W>> restart_;  // what the next round starts from, if not at random
};

// The first element that is nearly the largest becomes real and positive. The largest itself would
// be a matter of rounding in any symmetric structure.
template <class W>
std::int64_t fix_phase(Eigensystem<W>& system, const Eigenpair& pair, VectorBlock<W>& block) {
  constexpr double nearly = 0.9;
  const std::int64_t column = pair.column % block_width<W>;
  const auto size = [&](std::int64_t row) { return std::abs(system.element(pair, row)); };
  double largest = 0;
  for (std::int64_t row = 0; row < block.rows(); ++row) largest = std::max(largest, size(row));
  std::int64_t chosen = 0;
  while (size(chosen) < nearly * largest) ++chosen;
  const double length = std::abs(block[chosen][column]);
  const W turn = conjugate(block[chosen][column]) / length;
  if (turn == W{1}) return chosen;
  for (std::int64_t row = 0; row < block.rows(); ++row) block[row][column] *= turn;
  block[chosen][column] = length;
  return chosen;
}

}  // namespace

template <class W>
Eigensystem<W>::Eigensystem(const SquareMatrix& a, const std::optional<SquareMatrix>& mass,
                            const Request& request)
    : pencil(a, mass), count(request.count) {
  if (!std::isnormal(pencil.unit())) {
    fail<SolveError>(
        "the matrix over the mass is beyond the range of double precision; scale one of them");
  }
  Search<W>(*this, request).run();
  const std::span<Eigenpair> chosen = std::span(pairs).first(count);
  std::ranges::sort(chosen, {}, [&](const Eigenpair& pair) {
    return std::pair(pencil.unit() < 0 ? -pair.value : pair.value, pair.column);
  });
  for (const Eigenpair& pair : chosen) {
    if (!pair.is_resolved) {
      fail<SolveError>(
          "the eigenvalues around {:.3g} can't be told apart from as far away as the shift or the "
          "other wanted ones lie; ask for them in a call of their own, with a shift near to them",
          pair.value * pencil.unit());
    }
    if (!(pair.residual <= request.tolerance)) {
      fail<SolveError>(
          "rounding leaves the eigenvalue {:.9g} with a relative residual of {:.3g}, above the "
          "tolerance of {:.3g}; give a larger tolerance, or another shift",
          pair.value * pencil.unit(), pair.residual, request.tolerance);
    }
    phase_rows.push_back(fix_phase(*this, pair, locked.blocks[pair.column / block_width<W>]));
  }
}

template struct Eigensystem<double>;
template struct Eigensystem<std::complex<double>>;

}  // namespace spgrad::detail::spectral
