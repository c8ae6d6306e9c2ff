// Threshold pivoting within one front (Duff and Reid). Pivots are sought in a window of columns,
// which alone is kept up to date. The rest of the front is updated once for each window.
#include <algorithm>
#include <numeric>

#include "solvers/direct/numeric/front.hpp"
#include "solvers/square_matrix.hpp"
#include "src/core/parallel.hpp"

namespace spgrad::detail {
namespace {

// Deep enough for the front's update to run at the processor's speed rather than the memory's.
constexpr std::int64_t window_width = 128;
// The pivots between updates of the window.
constexpr std::int64_t batch_width = 16;

template <class W>
double pivot_size(W x) {
  return std::max(std::abs(std::real(x)), std::abs(std::imag(x)));
}

template <class W>
void swap_conjugates(W& x, W& y) {
  const W was_y = y;  // they may be one element
  y = conjugate(x);
  x = conjugate(was_y);
}

}  // namespace

template <class W>
std::int64_t Elimination<W>::run(const Front<W>& front, const Pivoting& pivoting) {
  front_ = front;
  pivoting_ = pivoting;
  pending_ = done_ = window_end_ = 0;
  has_swapped = has_contribution_ = false;
  // A 2 × 2 pivot may overshoot by one. An odd number of lines keeps a column in many cache sets.
  const std::int64_t strip_stride = ((std::min(window_width, front.summed) + 1) | 1) * strip_rows;
  const std::int64_t side_size = front.panel[0].height / strip_rows * strip_stride;
  if (std::ssize(unscaled_) < side_size * front.side_count) {
    unscaled_ =
        HostVector<W>(std::max<std::size_t>(side_size * front.side_count, 2 * unscaled_.size()));
  }
  if (std::ssize(inverses) < front.summed) inverses = HostVector<W>(2 * front.summed);
  couplings.clear();
  panel_ = {front.panel,
            {unscaled_.data(), unscaled_.data() + side_size},
            strip_stride,
            0,
            front.side_count};

  for (bool is_exhausted = true; !is_exhausted || window_end_ < front.summed;) {
    // Columns that have failed stay in the window. Even widths avoid a last one that is too
    // shallow.
    const std::int64_t start = is_exhausted ? window_end_ : done_;
    const std::int64_t left = front.summed - start;
    const std::int64_t width =
        left <= window_width ? left : whole_strips(ceil_div(left, ceil_div(left, window_width)));
    window_end_ = std::max(window_end_, start + width);
    panel_.first = done_;
    if (!run_window()) return -1;
    is_exhausted = done_ == window_end_ || done_ < panel_.first + window_width;
    update(pending_, done_, window_end_);
    pending_ = done_;
    update(panel_.first, window_end_, front.summed);
    update_columns(front_, panel_, panel_.first, done_, front.summed, front.rows,
                   !has_contribution_);
    has_contribution_ = true;
  }
  // Without a border, only a zero matrix has no pivot.
  return done_ < front.summed && front.summed == front.rows ? -1 : done_;
}

template <class W>
bool Elimination<W>::run_window() {
  const std::int64_t limit = panel_.first + window_width;
  PivotTest first_try = pivoting_.test;
  first_try.threshold = pivoting_.preferred;
  // Columns that fail go to the end of the window, and get another turn if others have succeeded.
  std::int64_t untried_end = window_end_;
  for (std::int64_t round_start = done_; done_ < std::min(limit, window_end_);) {
    if (done_ >= untried_end) {
      if (std::exchange(round_start, done_) == done_) break;
      untried_end = window_end_;
    }
    if (done_ - pending_ >= batch_width) {
      update(pending_, done_, window_end_);
      pending_ = done_;
    }
    const std::int64_t stop = std::min({limit, untried_end, pending_ + batch_width});
    done_ = kernels_.eliminate(panel_, inverses.data(), pending_, done_, stop, first_try);
    if (done_ == stop) continue;
    if (pivoting_.test.must_be_positive) return false;
    const std::int64_t found = front_.side_count == 1 ? search_pair() : search_column();
    if (found < 0) return false;
    if (found == 0) swap_symmetrically(done_, --untried_end);
    done_ += found;
  }
  return true;
}

// ---- Each search returns how many columns it has eliminated, or −1 for a column of zeros.

template <class W>
bool Elimination<W>::try_diagonal() {
  return kernels_.eliminate(panel_, inverses.data(), pending_, done_, done_ + 1, pivoting_.test) >
         done_;
}

// The window's row with the largest entry in the column that was fetched, or the diagonal's if all
// are 0.
template <class W>
std::int64_t Elimination<W>::largest_candidate() const {
  std::int64_t best = done_;
  double largest = 0;
  for (std::int64_t row = done_ + 1; row < window_end_; ++row) {
    const double size = pivot_size(panel_.unscaled_at(0, row, done_));
    if (size <= largest) continue;
    largest = size;
    best = row;
  }
  return best;
}

template <class W>
std::int64_t Elimination<W>::search_column() {
  const Candidate<W> column = kernels_.fetch(panel_, 0, pending_, done_, done_);
  if (column.largest == 0 && column.diagonal == W{}) return -1;
  const std::int64_t row = largest_candidate();
  const double size = pivot_size(panel_.unscaled_at(0, row, done_));
  if (size > pivot_size(column.diagonal)) {
    if (size < pivoting_.test.threshold * column.largest) return 0;
    swap_rows(done_, row);
  }
  return try_diagonal() ? 1 : 0;
}

// As Bunch and Kaufman do: the diagonal of the largest entry's row, or else the two together.
template <class W>
std::int64_t Elimination<W>::search_pair() {
  const Candidate<W> column = kernels_.fetch(panel_, 0, pending_, done_, done_);
  if (column.largest == 0 && column.diagonal == W{}) return -1;
  const std::int64_t partner = largest_candidate();
  if (partner > done_) {
    swap_symmetrically(done_, partner);
    const Candidate<W> other = kernels_.fetch(panel_, 0, pending_, done_, done_);
    if (std::abs(std::real(other.diagonal)) >= pivoting_.preferred * other.largest &&
        try_diagonal()) {
      return 1;
    }
    // Back, so that it is this column that is put off if all fails.
    swap_symmetrically(done_, partner);
    swap_symmetrically(done_ + 1, partner);
    if (try_pair(std::real(column.diagonal), std::real(other.diagonal))) return 2;
    swap_symmetrically(done_ + 1, partner);
  }
  return try_diagonal() ? 1 : 0;
}

// With D = [a b̄; b c] on the next two columns, if the entries of L come out within the threshold.
template <class W>
bool Elimination<W>::try_pair(double a, double c) {
  const std::int64_t j = done_;
  kernels_.fetch(panel_, 0, pending_, j, j);
  const double second_largest = kernels_.fetch(panel_, 0, pending_, j, j + 1).largest;
  const auto at = [&](std::int64_t row, std::int64_t col) {
    return panel_.unscaled_at(0, row, col);
  };
  double first_largest = 0;
  for (std::int64_t row = j + 2; row < front_.rows; ++row) {
    first_largest = std::max(first_largest, pivot_size(at(row, j)));
  }
  // Relative to b, so that nothing overflows. A determinant that cancels is inaccurate.
  const W b = at(j + 1, j);
  const double unit = std::abs(b);
  const double determinant = (a / unit) * (c / unit) - 1;
  if (!(std::abs(determinant) >= 0.5 && unit >= 0x1p-1000)) return false;
  const double scale = 1 / (determinant * unit);
  const double top = c / unit * scale;
  const double bottom = a / unit * scale;
  const W below = -b / unit * scale;
  const double growth =
      std::max(std::abs(top) * first_largest + std::abs(scale) * second_largest,
               std::abs(scale) * first_largest + std::abs(bottom) * second_largest);
  if (!(growth * pivoting_.test.threshold <= 1)) return false;

  inverses[j] = top;
  inverses[j + 1] = bottom;
  couplings.resize(front_.summed, W{});
  couplings[j] = below;
  const Trapezoid<W>& l = panel_.sides[0];
  for (const std::int64_t col : {j, j + 1}) {
    const W of_first = col == j ? W{top} : conjugate(below);
    const W of_second = col == j ? below : W{bottom};
    const std::int64_t offset = l.offset(col);
    for (std::int64_t row = strip_start(col); row < l.height; ++row) {
      l.data[offset + row] = row < j + 2 ? W{} : at(row, j) * of_first + at(row, j + 1) * of_second;
    }
  }
  return true;
}

// ---- Swaps, of i and a later j within the window

// In the columns that have been eliminated.
template <class W>
void Elimination<W>::swap_known(int side, std::int64_t i, std::int64_t j) {
  if (!std::exchange(has_swapped, true)) {
    for (IndexVector& order : origins) {
      order.resize(front_.summed);
      std::iota(order.begin(), order.end(), 0);
    }
  }
  std::swap(origins[side][i], origins[side][j]);
  const Trapezoid<W>& l = panel_.sides[side];
  for (std::int64_t col = 0; col < done_; ++col) std::swap(l(i, col), l(j, col));
  for (std::int64_t col = panel_.first; col < done_; ++col) {
    std::swap(panel_.unscaled_at(side, i, col), panel_.unscaled_at(side, j, col));
  }
}

template <class W>
void Elimination<W>::swap_symmetrically(std::int64_t i, std::int64_t j) {
  if (i == j) return;
  const Trapezoid<W>& lower = panel_.sides[0];
  std::swap(lower(i, i), lower(j, j));
  swap_conjugates(lower(j, i), panel_.sides[panel_.other(0)](j, i));
  for (int side = 0; side < front_.side_count; ++side) {
    const Trapezoid<W>& own = panel_.sides[side];
    const Trapezoid<W>& other = panel_.sides[panel_.other(side)];
    swap_known(side, i, j);
    for (std::int64_t col = done_; col < i; ++col) std::swap(own(i, col), own(j, col));
    for (std::int64_t k = i + 1; k < j; ++k) swap_conjugates(own(k, i), other(j, k));
    std::swap_ranges(&own(j, i) + 1, &own(j, i) + (front_.rows - j), &own(j, j) + 1);
  }
}

// Of the next pivot's row, in a front with two sides.
template <class W>
void Elimination<W>::swap_rows(std::int64_t i, std::int64_t j) {
  const auto& [lower, upper] = panel_.sides;
  swap_known(0, i, j);
  std::swap(lower(i, i), lower(j, i));
  for (std::int64_t k = i + 1; k <= j; ++k) swap_conjugates(upper(k, i), lower(j, k));
  std::swap_ranges(&upper(j, i) + 1, &upper(j, i) + (front_.rows - j), &upper(j, j) + 1);
}

template <class W>
void Elimination<W>::update(std::int64_t first_pivot, std::int64_t begin, std::int64_t end) {
  update_columns(front_, panel_, first_pivot, done_, begin, end, false);
}

template class Elimination<double>;
template class Elimination<std::complex<double>>;

}  // namespace spgrad::detail
