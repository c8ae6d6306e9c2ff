#include <algorithm>
#include <array>

#include "solvers/iterative/system_operator.hpp"
#include "solvers/singularity.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// Twice the deepest breadth-first search of a component, with the edges taken both ways.
std::int64_t diameter_bound(const Pattern& pattern) {
  const std::array graphs{pattern.view(), pattern.transposed().view()};
  HostVector<std::int32_t> depths(pattern.rows(), -1);
  HostVector<std::int32_t> queue;
  for (std::int32_t root = 0; root < pattern.rows(); ++root) {
    if (depths[root] >= 0) continue;
    depths[root] = 0;
    queue.assign(1, root);
    for (std::size_t next = 0; next < queue.size(); ++next) {
      const std::int32_t row = queue[next];
      for (const CsrView& graph : graphs) {
        for (std::int64_t e = graph.offsets[row]; e < graph.offsets[row + 1]; ++e) {
          if (depths[graph.columns[e]] >= 0) continue;
          depths[graph.columns[e]] = depths[row] + 1;
          queue.push_back(graph.columns[e]);
        }
      }
    }
  }
  return std::min(pattern.rows(), std::int64_t{2} * std::ranges::max(depths));
}

class StoredOperator final : public SystemOperator {
 public:
  explicit StoredOperator(const SquareMatrix& matrix)
      : SystemOperator(matrix.size(), options_of(matrix.values), matrix.name), matrix_(matrix) {}

  std::unique_ptr<KrylovOperator> action(bool adjoint, DType dtype) const override {
    const Pattern& pattern = adjoint ? matrix_.pattern.transposed() : matrix_.pattern;
    const Tensor& values = adjoint ? adjoint_values() : matrix_.values;
    const Tensor& in_dtype =
        dtype == values.dtype() ? values : widened_values_[adjoint ? 1 : 0].get([&] {
          return std::make_shared<Tensor>(raw::as_dtype(values, dtype));
        });
    return backend_of(values).krylov_operator({values.device(), pattern.view(), view_of(in_dtype)});
  }

  bool is_stored() const override { return true; }

  Residual residual(ConstColumn x, ConstColumn b, bool adjoint) const override {
    return {{matrix_, b, adjoint}, x};
  }

  double residual_cost() const override { return 4 * static_cast<double>(matrix_.pattern.nnz()); }

  const HostVector<double>& row_sizes(bool adjoint) const override {
    return row_sizes_[adjoint ? 1 : 0].get(
        [&] { return std::make_shared<HostVector<double>>(matrix_.row_sizes(adjoint)); });
  }

  std::int64_t diameter() const override {
    return diameter_.get(
        [&] { return std::make_shared<std::int64_t>(diameter_bound(matrix_.pattern)); });
  }

  // In double precision a method can solve a single-precision matrix that is singular but for
  // rounding. The solution is then all but a null vector; see Note [Singular].
  std::optional<std::string> why_run_away(ConstColumn x, ConstColumn b,
                                          double cancellation) const override {
    constexpr double suspect_rounding = 0.01;
    if (epsilon_of(matrix_.dtype()) * cancellation < suspect_rounding ||
        !is_null_vector(matrix_, x, b))
      return std::nullopt;
    return singular_within_rounding(matrix_, cancellation);
  }

 private:
  const Tensor& adjoint_values() const {
    return adjoint_values_.get([&] {
      return std::make_shared<Tensor>(
          conjugated(raw::gather(matrix_.values, 0, matrix_.pattern.transpose_map())));
    });
  }

  SquareMatrix matrix_;
  Lazy<Tensor> adjoint_values_;
  std::array<Lazy<Tensor>, 2> widened_values_;  // of A and Aᴴ, if single precision stalls
  std::array<Lazy<HostVector<double>>, 2> row_sizes_;
  Lazy<std::int64_t> diameter_;
};

}  // namespace

std::unique_ptr<const SystemOperator> stored_operator(const SquareMatrix& matrix) {
  return std::make_unique<StoredOperator>(matrix);
}

}  // namespace spgrad::detail
