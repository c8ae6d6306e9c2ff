// Incomplete Cholesky and LU: what they drop, and what they do after a breakdown.
#include <algorithm>
#include <bit>
#include <cmath>

#include "solvers/preconditioners/incomplete/incomplete_factors.hpp"
#include "solvers/preconditioners/preconditioner.hpp"
#include "src/backend/solver_kernels.hpp"
#include "src/core/fail.hpp"
#include "src/core/parallel.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

template <class W>
class IncompletePreconditioner final : public PreparedPreconditioner {
 public:
  IncompletePreconditioner(IncompleteFactorsPtr<W> factors, Arrangement arrangement,
                           std::int64_t entries)
      : factors_(std::move(factors)), arrangement_(std::move(arrangement)), entries_(entries) {}

  ApproximateInverse inverse(bool adjoint, DType dtype) const override {
    const auto work = std::make_shared<HostVector<W>>();
    return {.apply = [this, adjoint, dtype, work](const Tensor& out, const Tensor& r) {
      const Tensor given = raw::as_dtype(raw::on_device(r, Device::cpu()), wide_dtype(dtype));
      const bool is_direct = out.device() == Device::cpu() && dtype == given.dtype();
      const Tensor result = is_direct ? out : raw::allocate(r.shape(), options_of(given));
      const std::int64_t width = r.shape()[1];
      work->resize(r.numel());
      apply({elements<W>(column_of(result)), width, width},
            {elements<W>(column_of(given)), width, width}, work->data(), adjoint);
      if (is_direct) return;
      const Tensor on_device = raw::on_device(result, out.device());
      backend_of(out).copy(view_of(out), view_of(on_device));
    }};
  }

 private:
  // Threads take whole groups of columns.
  void apply(const Block<W>& out, const Block<const W>& r, W* work, bool adjoint) const {
    const std::int64_t n = std::ssize(arrangement_.front().sources);
    const auto cost = static_cast<double>(widest_sweep * (entries_ + 4 * n));
    parallel_for(ceil_div(r.width, widest_sweep), cost, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t last = std::min(end * widest_sweep, r.width);
      for (std::int64_t first = begin * widest_sweep; first < last;) {
        const int width =
            std::bit_floor<unsigned>(std::min<std::int64_t>(last - first, widest_sweep));
        with_sweep_width(width, [&]<int Width>() {
          this->template apply_to_columns<Width>({out.data + first, out.stride, Width},
                                                 {r.data + first, r.stride, Width},
                                                 work + begin * widest_sweep * n, adjoint);
        });
        first += width;
      }
    });
  }

  template <int Width>
  void apply_to_columns(const Block<W>& out, const Block<const W>& r, W* x, bool adjoint) const {
    const ArrangedLines& from = adjoint ? arrangement_.back() : arrangement_.front();
    const ArrangedLines& to = adjoint ? arrangement_.front() : arrangement_.back();
    const std::int64_t n = std::ssize(from.sources);
    for (std::int64_t i = 0; i < n; ++i) {
      for (int j = 0; j < Width; ++j) x[i * Width + j] = r[from.sources[i]][j] * from.scales[i];
    }
    factors_->solve(x, Width, adjoint);
    for (std::int64_t i = 0; i < n; ++i) {
      for (int j = 0; j < Width; ++j) out[to.sources[i]][j] = x[i * Width + j] * to.scales[i];
    }
  }

  IncompleteFactorsPtr<W> factors_;
  Arrangement arrangement_;
  std::int64_t entries_;  // of the matrix
};

// Whether the matrix is real, and each row's other entries add up to no more than its diagonal. So
// it is for diffusion, which nearly annuls constants.
template <class W>
bool is_like_diffusion(const SquareMatrix& matrix, const W* values) {
  const CsrView a = matrix.pattern.view();
  const double slack = 64 * epsilon_of(matrix.dtype());
  for (std::int64_t row = 0; row < a.rows; ++row) {
    double diagonal = 0;
    double others = 0;
    for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
      if (std::imag(values[e]) != 0) return false;
      if (a.columns[e] == row) {
        diagonal = std::real(values[e]);
      } else {
        others += magnitude(values[e]);
      }
    }
    if (others > diagonal * (1 + slack)) return false;
  }
  return true;
}

// Factors whose pivots all look sound may still amplify a vector beyond any use.
template <class W>
bool is_stable(const IncompleteFactors<W>& factors, std::int64_t n) {
  HostVector<W> x(n, W{1});
  factors.solve(x.data(), 1, false);
  return std::ranges::all_of(x, [](W element) { return magnitude(element) < 0x1p53; });
}

// Shifts the diagonal until that gives stable factors, as it must once the diagonal dominates.
// `prepare` takes the factors and the arrangement, which it may change.
template <class W, class Entry, class Prepare>
PreconditionerPtr factorise_with_shifts(const SquareMatrix& a, const Triangles<Entry>& matrix,
                                        const Arrangement& arrangement, DropRule rule,
                                        const Prepare& prepare) {
  constexpr double first_shift = 1e-3;
  constexpr double shift_growth = 4;
  constexpr double last_shift = 1e12;  // far above the sum of any row
  for (; rule.shift < last_shift; rule.shift = std::max(first_shift, shift_growth * rule.shift)) {
    if (auto factors = factorise_incompletely(matrix, rule)) {
      Arrangement own = arrangement;
      IncompleteFactorsPtr<W> prepared = prepare(std::move(*factors), own);
      if (is_stable(*prepared, a.size())) {
        return std::make_unique<IncompletePreconditioner<W>>(std::move(prepared), std::move(own),
                                                             a.pattern.nnz());
      }
    }
    rule.smooth_vector = nullptr;
    if (rule.shift == 0) rule.tolerance /= 2;  // a matrix that breaks down repays more fill
  }
  fail<SolveError>(
      "the incomplete factors of {} overflow, even with {:.0e} times its scale added to its "
      "diagonal; scale it, or use another preconditioner",
      a.name, last_shift);
}

// Null if the matrix isn't made of such blocks.
template <int Size>
PreconditionerPtr factorise_by_nodes(const SquareMatrix& a, const Triangles<double>& matrix,
                                     const Arrangement& arrangement, DropRule rule) {
  const auto blocks = in_node_blocks<Size>(matrix);
  if (!blocks) return nullptr;
  rule.longest_column /= Size;
  return factorise_with_shifts<double>(
      a, *blocks, arrangement, rule,
      [](auto factors, Arrangement&) { return prepare_block_sweeps(std::move(factors)); });
}

template <class W>
PreconditionerPtr incomplete_factors_of(const SquareMatrix& a, const W* values,
                                        const PreconditionerSetup& setup) {
  const Arrangement arrangement = arrange(a, setup.is_hermitian);
  const Triangles<W> matrix = arranged_triangles<W>(a, arrangement);
  const std::int64_t row_length = a.pattern.nnz() / a.size() + 1;
  // Cholesky's tolerance gave the least total time on diffusion, elasticity and published stiffness
  // matrices. A restarted method may stall without factors that are nearly complete.
  DropRule rule{.tolerance = setup.is_hermitian ? 1e-2 : 1e-6,
                .longest_column = 5 * row_length + 8,
                .null_pivot = std::max(setup.is_singular ? 1e-6 : 0, 1000 * epsilon_of(a.dtype()))};

  HostVector<double> constants;  // on the arranged scales
  if (setup.is_hermitian && is_like_diffusion(a, values)) {
    for (const double scale : arrangement.front().scales) constants.push_back(1 / scale);
    rule.smooth_vector = constants.data();
  } else if constexpr (std::is_same_v<W, double>) {
    const auto is_unit = [](double element) { return element > 0.5; };
    if (setup.is_hermitian && std::ranges::all_of(matrix.diagonal, is_unit)) {
      if (auto result = factorise_by_nodes<3>(a, matrix, arrangement, rule)) return result;
      if (auto result = factorise_by_nodes<2>(a, matrix, arrangement, rule)) return result;
    }
  }
  return factorise_with_shifts<W>(a, matrix, arrangement, rule, prepare_sweeps<W>);
}

}  // namespace

PreconditionerPtr incomplete_preconditioner(const SquareMatrix& a,
                                            const PreconditionerSetup& setup) {
  return a.visit([&](const auto* values) { return incomplete_factors_of(a, values, setup); });
}

}  // namespace spgrad::detail
