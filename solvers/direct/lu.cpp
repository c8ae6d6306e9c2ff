// Eigen's supernodal LU. Pivoting makes the fill depend on the values, so what the pattern keeps is
// the order of the columns and their elimination tree.
#include "solvers/private_eigen.hpp"
// Only after that; see Note [Private Eigen].
#include <Eigen/SparseLU>

#include <spgrad/runtime.hpp>

namespace spgrad::detail {

// Makes one of the factors' arrays, or makes it longer. `keeps_length` is for an array that follows
// another one's length.
template <class Vector>
Eigen::Index grow_factor(Vector& array, Eigen::Index& length, bool keeps_length,
                         Eigen::Index& expansions) {
  using Element = typename Vector::Scalar;
  if (!keeps_length) {
    // The first length is only a guess, so it may be cut down to what is allowed.
    const bool is_first = expansions == 0;
    if (!is_first) check_fits<Element>(length + 1);
    const auto most = std::min<std::size_t>(allocation_limit() / sizeof(Element), INT32_MAX);
    length = std::clamp<Eigen::Index>(most, 1, is_first ? length : length + length / 2 + 1);
  }
  array.conservativeResize(length);
  if (expansions > 0) ++expansions;
  return 0;
}

}  // namespace spgrad::detail

// Eigen's own frees an array twice if memory runs out, and knows neither of our limits.
#define SPGRAD_GROW_FACTOR(W, Element)                                                  \
  template <>                                                                           \
  template <>                                                                           \
  Eigen::Index Eigen::internal::SparseLUImpl<W, std::int32_t>::expand(                  \
      spgrad::detail::DenseVector<Element>& vec, Index& length, Index, Index keep_prev, \
      Index& num_expansions) {                                                          \
    return spgrad::detail::grow_factor(vec, length, keep_prev != 0, num_expansions);    \
  }
SPGRAD_GROW_FACTOR(double, double)
SPGRAD_GROW_FACTOR(double, std::int32_t)
SPGRAD_GROW_FACTOR(std::complex<double>, std::complex<double>)
SPGRAD_GROW_FACTOR(std::complex<double>, std::int32_t)

namespace spgrad::detail {
namespace {

// Eigen keeps the caches' sizes in a guarded static, so a fork waits for that; see Note [Fork].
[[maybe_unused]] const int settles_eigen =
    pthread_atfork([] { static_cast<void>(Eigen::l1CacheSize()); }, nullptr, nullptr);

// See Note [Plans].
struct Analysis final : Plan {
  DenseVector<std::int32_t> order, tree;
};

// Eigen can't share one analysis between solvers, so this reaches what its analyzePattern sets.
template <class W>
struct SharingLu : Eigen::SparseLU<Csc<W>, Eigen::COLAMDOrdering<std::int32_t>> {
  void analyse(const Pattern& pattern, const Csc<W>& a) {
    const auto& analysis = static_cast<const Analysis&>(pattern.analyses().lu.get([&] {
      check_fits<std::int32_t>(3 * pattern.nnz() + 12 * pattern.rows());  // the ordering's array
      this->analyzePattern(a);
      auto result = std::make_shared<Analysis>();
      result->order = this->m_perm_c.indices();
      result->tree = this->m_etree;
      return result;
    }));
    this->m_perm_c.indices() = analysis.order;
    this->m_etree = analysis.tree;
    this->m_analysisIsOk = true;
  }

  bool succeeded() const { return this->m_factorizationIsOk; }
};

template <class W>
class Lu final : public Factors {
 public:
  // Pivots are chosen by size, which means little until the rows are on one scale.
  Lu(const SquareMatrix& matrix, const W* values, const Scales& scales) : scales_(scales) {
    const Pattern& by_column = matrix.pattern.transposed();
    const IndexMap& sources = matrix.pattern.transpose_map();
    Csc<W> a = transposed_csc<W>(by_column);
    for (std::int64_t col = 0; col < a.cols(); ++col) {
      for (std::int64_t e = a.outerIndexPtr()[col]; e < a.outerIndexPtr()[col + 1]; ++e) {
        a.valuePtr()[e] = values[sources[e]] * scales.rows[a.innerIndexPtr()[e]] * scales.cols[col];
      }
    }
    solver_.analyse(matrix.pattern, a);
    solver_.factorize(a);
  }

  bool succeeded() const { return solver_.succeeded(); }

  void solve_block(std::span<const Column> block, bool adjoint) const override {
    const auto rows = DenseVector<double>::Map(scales_.rows.data(), std::ssize(scales_.rows));
    const auto cols = DenseVector<double>::Map(scales_.cols.data(), std::ssize(scales_.cols));
    DenseVector<W> solution(rows.size());
    for (const Column b : block) {
      auto x = as_vector<W>(b);
      const DenseVector<W> scaled = x.cwiseProduct(adjoint ? cols : rows);
      if (adjoint) {
        solution = solver_.adjoint().solve(scaled);
      } else {
        solution = solver_.solve(scaled);
      }
      x = solution.cwiseProduct(adjoint ? rows : cols);
    }
  }

 private:
  Scales scales_;
  mutable SharingLu<W> solver_;  // adjoint() changes nothing, but isn't const
};

}  // namespace

std::unique_ptr<const Factors> lu(const SquareMatrix& matrix, const Scales& scales) {
  return make_factors<Factors, Lu>(matrix, scales);
}

}  // namespace spgrad::detail
