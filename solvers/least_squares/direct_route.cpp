// Note [Shift]. The factors are those of N = BᴴB + δ² I, which exist whatever B's rank. Along a
// singular vector, P = δ² N⁻¹ multiplies by δ² / (σ² + δ²). So if no singular value is near δ, P is
// nearly the projector onto the null space, and powers of I − P remove that space from a vector.
// This finds the rank of any matrix, where a test of the pivots can be deceived, and it needs no
// column to move.
#include <algorithm>
#include <cmath>
#include <spgrad/functions.hpp>

#include "solvers/least_squares/frontal_qr.hpp"
#include "solvers/least_squares/route.hpp"
#include "solvers/least_squares/structure.hpp"
#include "src/backend/backend.hpp"
#include "src/backend/batch.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::least_squares {
namespace {

// δ² is then 1024 ε, well above what rounding adds to BᴴB.
constexpr double cholesky_shift = 0x1p-21;
// The most that P (I − P) may leave of a vector. No singular value is then within 5 times δ.
constexpr double largest_overlap = 0.04;
// Above this, refinement with Cholesky's factors would take longer than QR does.
constexpr double quick_overlap = 0.004;

enum class Factoring { cholesky, qr };

// B with its dense rows in pieces and δ I under it, so that SᴴS gives N; see Note [Stretching].
HostMatrix stretch(const ScaledMatrix& matrix, const Stretched& stretched, double shift) {
  const HostMatrix& b = matrix.forward;
  const TallStructure& structure = TallStructure::of(b.pattern);
  const Tensor values = raw::allocate({stretched.pattern->nnz()}, options_of(b.values));
  with_element_type(values, [&]<class W>(W /*tag*/) {
    const W* from = elements<W>(column_of(b.values));
    W* to = elements<W>(column_of(values));
    const CsrView rows = b.pattern.view();
    for (std::int64_t row = 0; row < rows.rows; ++row) {
      const std::int64_t length = rows.offsets[row + 1] - rows.offsets[row];
      if (!structure.is_dense(length)) to = std::copy_n(from + rows.offsets[row], length, to);
    }
    for (const auto& [entry, weight] : stretched.terms)
      *to++ = entry < 0 ? weight : weight * from[entry];
    // A column of zeros is coupled to no other, so it needn't count as a null vector.
    for (const double norm : matrix.column_norms) *to++ = norm == 0 ? 1 : shift;
  });
  return {*stretched.pattern, values};
}

Tensor gram_values(const HostMatrix& s, const Pattern& gram) {
  const HostMatrix adjoint = s.adjoint();
  Tensor values = raw::allocate({gram.nnz()}, options_of(s.values));
  const auto as_row = [](const Tensor& x) { return as_matrix(view_of(x), Form::row); };
  backend_of(values).spgemm(as_row(values),
                            {adjoint.pattern.view(), s.pattern.view(), gram.view(), false},
                            as_row(adjoint.values), as_row(s.values));
  return values;
}

// ‖B v‖ / ‖|B| |v|‖. Rounding B's entries changes it by less than their ε.
double entrywise_response(const HostMatrix& b, const Tensor& v) {
  const HostMatrix sizes{b.pattern, abs(b.values)};
  const double bound = largest_norm(sizes.times(abs(v)));
  return bound == 0 ? 0 : largest_norm(b.precise_times(v)) / bound;
}

class DirectRoute final : public Route {
 public:
  DirectRoute(ScaledMatrix::Ptr matrix, Factoring factoring, double cutoff)
      : matrix_(std::move(matrix)), factoring_(factoring), shift_(cutoff * matrix_->norm) {
    const HostMatrix& b = matrix_->forward;
    const Stretched& stretched =
        TallStructure::of(b.pattern).stretched(element_size(b.values.dtype()));
    const HostMatrix s = stretch(*matrix_, stretched, shift_);
    variables_ = s.pattern.cols();
    factors_ =
        with_element_type(s.values, [&]<class W>(W /*tag*/) -> std::unique_ptr<const Factors> {
          if (factoring == Factoring::qr) {
            return factorise_by_qr<W>(stretched.analysis, s.pattern.view(),
                                      elements<W>(column_of(s.values)));
          }
          const Tensor gram = gram_values(s, *stretched.gram);
          return Multifrontal<W>::make(stretched.analysis, elements<W>(column_of(gram)), {},
                                       {Symmetry::exact, {{.must_be_positive = true}, 0}});
        });
  }

  bool has_factors() const { return factors_ != nullptr; }

  // Cholesky's factors know the null space only to ε κ², and no residual shows that error. So with
  // them a correction also passes through N⁻¹ BᴴB, which is nearly I on the true range, and 0 off
  // it.
  Tensor correction(const Tensor& b, const Tensor* x, bool adjoint) const override {
    const ScaledMatrix& a = *matrix_;
    const bool is_tilted = leak_ > 0 && factoring_ == Factoring::cholesky;
    const auto gram_times = [&](const Tensor& v) {
      return a.adjoint.precise_times(a.forward.precise_times(v));
    };
    if (adjoint) {
      const Tensor r = x ? a.adjoint.residual(b, *x) : raw::copy(b, b.dtype());
      return a.forward.precise_times(solve_in_range(is_tilted ? solve(gram_times(r)) : r));
    }
    const Tensor step = solve_in_range(x ? normal_residual(a.forward, a.adjoint, b, *x)
                                         : a.adjoint.precise_times(b));
    return is_tilted ? gram_times(solve(step)) : step;
  }

  Probe probe() const {
    return {*matrix_, [&](const Tensor& g, const Tensor& /*image*/) { return solve(g); }};
  }

  // Measures the largest eigenvalue of P (I − P), by the power method. If that is small enough, the
  // corrections will keep clear of the null space.
  bool find_gap(double limit) {
    constexpr int steps = 3;
    Tensor u = matrix_->random_columns();
    double overlap = 0;
    for (int step = 0; step < steps; ++step) {
      const double before = largest_norm(u);
      if (before == 0) break;
      axpby(-shift_ * shift_, solve(u), 1, u);
      axpby(shift_ * shift_, solve(u), 0, u);
      overlap = largest_norm(u) / before;
    }
    // The estimate is from below, and the rounding in a solve differs from one to the next.
    constexpr double least_overlap = 1e-3;
    leak_ = std::max(2 * overlap, least_overlap);
    return overlap <= limit;
  }

 private:
  // Multiplies v by I − P until rounding is all that it has in the null space.
  void remove_null_part(const Tensor& v) const {
    constexpr double epsilon = epsilon_of(DType::float64);
    const PerColumn given = norms(v);
    PerColumn bounds = given;  // on that part
    for (bool is_done = false; !is_done;) {
      const Tensor solved = solve(v);
      axpby(-shift_ * shift_, solved, 1, v);
      const PerColumn removed = norms(solved);
      const PerColumn left = norms(v);
      is_done = true;
      for (std::size_t j = 0; j < bounds.size(); ++j) {
        bounds[j] = leak_ * std::min(bounds[j], shift_ * shift_ * removed[j]);
        if (bounds[j] > epsilon * std::max(left[j], epsilon * given[j])) is_done = false;
      }
    }
  }

  // N⁻¹ g. The links have zeros on the right-hand side, and their values aren't wanted.
  Tensor solve(const Tensor& g) const {
    const Shape shape{variables_, g.shape()[1]};
    const bool has_links = variables_ > g.shape()[0];
    const Tensor b = has_links ? raw::filled(shape, options_of(g)) : g;
    if (has_links) std::ranges::copy(column_of(g), column_of(b).begin());
    const Tensor x = raw::allocate(shape, options_of(g));
    with_element_type(g, [&]<class W>(W /*tag*/) {
      static_cast<const BlockFactors<W>&>(*factors_).solve(block_of<W>(x), block_of<W>(b), false);
    });
    return x.slice(0, 0, g.shape()[0]);
  }

  // N⁻¹ magnifies the null space, so that is removed from g as well as from the result.
  Tensor solve_in_range(const Tensor& g) const {
    if (leak_ == 0) return solve(g);
    remove_null_part(g);
    Tensor x = solve(g);
    remove_null_part(x);
    return x;
  }

  ScaledMatrix::Ptr matrix_;
  Factoring factoring_;
  double shift_;
  std::int64_t variables_ = 0;  // B's columns, and the links
  std::unique_ptr<const Factors> factors_;
  double leak_ = 0;  // the most of a null vector that I − P leaves; 0 without a null space
};

}  // namespace

Trial try_cholesky(const ScaledMatrix::Ptr& matrix, DType precision, double cutoff) {
  auto route =
      std::make_unique<DirectRoute>(matrix, Factoring::cholesky, std::max(cutoff, cholesky_shift));
  if (!route->has_factors()) return {};
  const Probe probe = route->probe();
  if (probe.has_vanished) return {std::move(route), false, probe.contraction};
  // The shift may also have hidden singular values that are above the cutoff.
  if (!probe.is_null(precision)) return {};
  if (!matrix->is_uniform || !route->find_gap(quick_overlap)) return {.has_null_space = true};
  return {std::move(route), true};
}

Trial try_qr(const ScaledMatrix::Ptr& matrix, double cutoff) {
  auto route = std::make_unique<DirectRoute>(matrix, Factoring::qr, cutoff);
  const Probe probe = route->probe();
  if (probe.has_vanished) return {std::move(route), false, probe.contraction};
  if (!matrix->is_uniform || !route->find_gap(largest_overlap)) return {.has_null_space = true};
  return {std::move(route), true, 1, entrywise_response(matrix->forward, probe.left)};
}

}  // namespace spgrad::detail::least_squares
