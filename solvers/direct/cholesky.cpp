// Eigen's simplicial Cholesky, with all that depends on the pattern alone kept on the pattern.
#include <numeric>

#include "solvers/private_eigen.hpp"

namespace spgrad::detail {
namespace {

using Coordinates = Pattern::Coordinates;

// See Note [Plans].
struct Analysis final : Plan {
  explicit Analysis(const Pattern& pattern) {
    order(pattern);
    permute(pattern);
    count_fill();
  }

  Coordinates place;         // of each row and column after ordering
  Coordinates starts, rows;  // the ordered matrix's upper triangle, by columns
  Coordinates slots;         // where each entry, or its mirror image, is in that triangle
  Coordinates parents;       // the elimination tree
  Coordinates factor_starts;

 private:
  void order(const Pattern& pattern) {
    // The ordering works in an array of A + Aᵀ with room to spare.
    checked_bytes(pattern.nnz() * 5 / 4 + 2 * pattern.rows(), sizeof(AmdIndex));
    const Csc<float, AmdIndex> structure = transposed_csc<float, AmdIndex>(pattern, 1);
    Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, AmdIndex> sources;
    Eigen::AMDOrdering<AmdIndex>()(structure, sources);
    place.resize(pattern.rows());
    for (std::int32_t i = 0; i < pattern.rows(); ++i) place[sources.indices()[i]] = i;
  }

  // A column may be in any order, so counting sorts it, and a marker merges mirror images.
  void permute(const Pattern& pattern) {
    const CsrView a = pattern.view();
    const auto for_each_entry = [&](const auto& body) {
      for (std::int64_t row = 0; row < a.rows; ++row) {
        for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
          const auto [low, high] = std::minmax(place[row], place[a.columns[e]]);
          body(static_cast<std::int32_t>(e), low, high);
        }
      }
    };
    Coordinates ends(a.rows + 1, 0);
    for_each_entry([&](std::int32_t, std::int32_t, std::int32_t col) { ++ends[col + 1]; });
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    Coordinates by_column(a.nnz);
    slots.resize(a.nnz);
    for_each_entry([&](std::int32_t e, std::int32_t row, std::int32_t col) {
      by_column[ends[col]++] = e;
      slots[e] = row;
    });

    Coordinates last_slot(a.rows, -1);
    rows.reserve((a.nnz + a.rows) / 2);
    starts.assign(1, 0);
    for (std::int64_t col = 0, k = 0; col < a.rows; ++col) {
      for (; k < ends[col]; ++k) {
        const std::int32_t row = slots[by_column[k]];
        if (last_slot[row] < starts.back()) {
          last_slot[row] = static_cast<std::int32_t>(rows.size());
          rows.push_back(row);
        }
        slots[by_column[k]] = last_slot[row];
      }
      starts.push_back(static_cast<std::int32_t>(rows.size()));
    }
  }

  // Row k of L is the part of the tree between row k of A and k. Counting here, in 64 bits, lets a
  // factor that is too large be refused before it is allocated.
  void count_fill() {
    const std::int64_t n = std::ssize(place);
    parents.assign(n, -1);
    factor_starts.assign(n + 1, 1);
    factor_starts[0] = 0;
    Coordinates visited_by(n);
    for (std::int32_t k = 0; k < n; ++k) {
      visited_by[k] = k;
      for (std::int32_t slot = starts[k]; slot < starts[k + 1]; ++slot) {
        for (std::int32_t node = rows[slot]; visited_by[node] != k; node = parents[node]) {
          visited_by[node] = k;
          ++factor_starts[node + 1];
          if (parents[node] < 0) parents[node] = k;
        }
      }
    }
    check_fits<char>(std::accumulate(factor_starts.begin(), factor_starts.end(), std::int64_t{0}));
    std::partial_sum(factor_starts.begin(), factor_starts.end(), factor_starts.begin());
  }
};

template <class W>
using Llt = Eigen::SimplicialLLT<Csc<W>, Eigen::Upper, Eigen::NaturalOrdering<std::int32_t>>;

// Eigen can't share one analysis between solvers, so this stands in for its analyzePattern.
template <class W>
struct Analysed : Llt<W> {
  explicit Analysed(const Analysis& analysis) {
    const std::int64_t n = std::ssize(analysis.place);
    check_fits<W>(analysis.factor_starts.back());
    this->analyzePattern(Csc<W>(1, 1));  // marks the solver as ready, in part privately
    this->m_matrix.resize(n, n);
    this->m_matrix.resizeNonZeros(analysis.factor_starts.back());
    std::copy_n(analysis.factor_starts.data(), n + 1, this->m_matrix.outerIndexPtr());
    this->m_parent = DenseVector<std::int32_t>::Map(analysis.parents.data(), n);
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
    this->m_workSpace.resize(3 * n);
#else
    this->m_nonZerosPerCol.resize(n);
#endif
  }

  const Csc<W>& lower() const { return this->m_matrix; }
};

// x = L⁻ᴴ L⁻¹ x. Eigen's own divides by a complex pivot, and waits for each division in turn.
template <class W>
void substitute(const Csc<W>& lower, W* x) {
  const std::int32_t* starts = lower.outerIndexPtr();
  const std::int32_t* rows = lower.innerIndexPtr();
  const W* l = lower.valuePtr();
  const auto over_pivot = [&](W value, Eigen::Index col) {
    return value * (1 / std::real(l[starts[col]]));
  };
  for (Eigen::Index col = 0; col < lower.cols(); ++col) {
    const W known = x[col] = over_pivot(x[col], col);
    for (std::int32_t e = starts[col] + 1; e < starts[col + 1]; ++e) x[rows[e]] -= l[e] * known;
  }
  for (Eigen::Index col = lower.cols(); col-- > 0;) {
    // From the far end, whose unknowns have been ready for longest; in two sums, for their latency.
    W total = x[col];
    W other{};
    std::int32_t e = starts[col + 1] - 1;
    for (; e > starts[col] + 1; e -= 2) {
      other += conjugate(l[e]) * x[rows[e]];
      total -= conjugate(l[e - 1]) * x[rows[e - 1]];
    }
    if (e > starts[col]) other += conjugate(l[e]) * x[rows[e]];
    x[col] = over_pivot(total - other, col);
  }
}

template <class W>
class Cholesky final : public CholeskyFactors {
 public:
  Cholesky(const SquareMatrix& matrix, const W* values, const Analysis& analysis)
      : place_(analysis.place), solver_(analysis) {
    // Of (A + Aᴴ) / 2, as mirror images may differ by rounding.
    Csc<W> upper = make_csc<W>(analysis.starts, analysis.rows);
    const CsrView a = matrix.pattern.view();
    for (std::int64_t row = 0; row < a.rows; ++row) {
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        const std::int64_t col = a.columns[e];
        const W value = place_[row] < place_[col] ? values[e] : conjugate(values[e]);
        upper.valuePtr()[analysis.slots[e]] += row == col ? W{std::real(value)} : 0.5 * value;
      }
    }
    solver_.factorize(upper);
  }

  bool succeeded() const { return solver_.info() == Eigen::Success; }

  void solve_block(std::span<const Column> block, bool /*adjoint*/) const override {
    DenseVector<W> ordered(place_.size());
    for (const Column b : block) {
      auto x = as_vector<W>(b);
      for (Eigen::Index i = 0; i < x.size(); ++i) ordered[place_[i]] = x[i];
      substitute(solver_.lower(), ordered.data());
      for (Eigen::Index i = 0; i < x.size(); ++i) x[i] = ordered[place_[i]];
    }
  }

  Lower lower() const override {
    const Csc<W>& l = solver_.lower();
    const std::size_t parts = l.nonZeros() * (sizeof(W) / sizeof(double));
    return {place_,
            l.outerIndexPtr(),
            l.innerIndexPtr(),
            {reinterpret_cast<const double*>(l.valuePtr()), parts}};
  }

 private:
  std::span<const std::int32_t> place_;
  Analysed<W> solver_;
};

}  // namespace

std::unique_ptr<const CholeskyFactors> cholesky(const SquareMatrix& matrix) {
  const Plan& analysis = matrix.pattern.analyses().cholesky.get(
      [&] { return std::make_shared<Analysis>(matrix.pattern); });
  return make_factors<CholeskyFactors, Cholesky>(matrix, static_cast<const Analysis&>(analysis));
}

}  // namespace spgrad::detail
