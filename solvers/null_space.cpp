#include "solvers/null_space.hpp"

#include <algorithm>
#include <spgrad/dense_ops.hpp>

#include "solvers/right_hand_sides.hpp"
#include "src/core/fail.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// Of a row's size: room for vectors that were themselves computed, and for finite differences.
constexpr double largest_response_in(DType dtype) {
  return dtype == wide_dtype(dtype) ? 1e-6 : 1e-5;
}

Tensor basis_columns(const Tensor& basis) {
  return basis.shape().size() == 1 ? basis.unsqueeze(1) : basis;
}

Matrices matrix_of(const View& contiguous) { return lines_along(contiguous, 0).as_matrices(); }

View one_column(Column x, DType dtype) {
  const auto length = static_cast<std::int64_t>(x.size_bytes() / element_size(dtype));
  return {reinterpret_cast<std::byte*>(x.data()), dtype, {length, 1}, {1, 1}};
}

}  // namespace

Tensor host_basis(const Tensor& basis, const char* role) {
  const Tensor columns = basis_columns(basis.detach());
  return finite_on_host(columns, columns.shape(), role);
}

void NullSpace::Projection::operator()(const View& block) const {
  const Backend& backend = backend_of(rows);
  const Tensor weights = raw::allocate({rows.shape()[0], block.shape[1]}, options_of(rows));
  const Tensor part = raw::allocate(block.shape, options_of(rows));
  const Matrices w = matrix_of(view_of(weights));
  const Matrices z = matrix_of(view_of(rows));
  backend.gemm(w, matrix_of(view_of(conjugate_rows)), matrix_of(block));
  backend.gemm(matrix_of(view_of(part)).transposed(), w.transposed(), z);
  backend.elementwise({Op::subtract}, block, block, view_of(part));
}

class NullSpace::ProjectedOperator final : public KrylovOperator {
 public:
  ProjectedOperator(std::unique_ptr<KrylovOperator> a, Projection projection)
      : a_(std::move(a)), projection_(std::move(projection)) {}

  void apply(const View& out, const View& x) override {
    a_->apply(out, x);
    projection_(out);
  }

 private:
  std::unique_ptr<KrylovOperator> a_;
  Projection projection_;
};

NullSpace::NullSpace(const Tensor& basis) : host_(orthonormalised(basis)) {}

auto NullSpace::orthonormalised(const Tensor& columns) -> Projection {
  const Tensor wide = host_basis(columns, "null_space");
  const Tensor rows = raw::copy(wide.transpose(), wide.dtype());
  const Tensor conjugates = conjugated(rows);
  for (std::int64_t j = 0; j < rows.shape()[0]; ++j) {
    const Tensor row = rows.select(0, j);
    const Column z = column_of(row);
    const double before = norm(z);
    const Projection earlier{rows.slice(0, 0, j), conjugates.slice(0, 0, j)};
    for (int pass = 0; pass < 2; ++pass) earlier(one_column(z, rows.dtype()));
    const double after = norm(z);
    if (after <= 16 * epsilon_of(columns.dtype()) * before) {
      fail<SolveError>("column {} of null_space is zero, or depends on those before it; remove it",
                       j);
    }
    for (double& part : z) part /= after;
    if (!is_complex(row.dtype())) continue;
    backend_of(row).copy(view_of(conjugates.select(0, j)), view_of(conjugated(row)));
  }
  return {rows, conjugates};
}

std::shared_ptr<const NullSpace> NullSpace::of(const SolveOptions& options) {
  const std::optional<Tensor>& basis = options.null_space;
  if (!basis || basis->numel() == 0 || basis->device() == Device::meta()) return nullptr;
  return std::make_shared<NullSpace>(*basis);
}

void NullSpace::check_annulled_by(const SystemOperator& a, bool adjoint) const {
  const HostVector<double>& row_sizes = a.row_sizes(adjoint);
  const double largest_response = largest_response_in(a.options.dtype);
  const int shift = is_complex(rows().dtype()) ? 1 : 0;
  const HostVector<double> zero(a.size << shift, 0.0);
  for (std::int64_t j = 0; j < rows().shape()[0]; ++j) {
    const Column z = column_of(rows().select(0, j));
    const auto [least, most] = std::ranges::minmax(z);
    const Residual response = a.residual(z, zero, adjoint);
    for (std::size_t i = 0; i < z.size(); ++i) {
      const std::size_t row = i >> shift;
      const double size = std::max(response.sizes[row], row_sizes[row] * std::max(-least, most));
      if (std::abs(response.elements[i]) <= largest_response * size) continue;
      fail<SolveError>(
          "column {} of null_space is not a null vector of {}{}: row {} of their product is {:.1e} "
          "of that row's size, and up to {:.0e} counts as zero; {}",
          j, adjoint ? "the adjoint of " : "", a.name, row, std::abs(response.elements[i]) / size,
          largest_response,
          adjoint ? "null_space needs a Hermitian matrix, so use lstsq"
                  : "correct it, or leave it out if a boundary condition has removed it");
    }
  }
}

void NullSpace::remove_from(Column x) const { host_(one_column(x, rows().dtype())); }

void NullSpace::remove_from(Residual& residual) const {
  remove_from(residual.elements);
  const int shift = is_complex(rows().dtype()) ? 1 : 0;
  const HostVector<double> own = residual.sizes;
  for (std::int64_t j = 0; j < rows().shape()[0]; ++j) {
    const Column z = column_of(rows().select(0, j));
    const double shared = weighted_norm(z, own);
    for (std::size_t i = 0; i < z.size(); ++i)
      residual.sizes[i >> shift] += std::abs(z[i]) * shared;
  }
}

auto NullSpace::projection_for(Options options) const -> Projection {
  const Tensor there = raw::on_device(raw::as_dtype(rows(), options.dtype), options.device);
  return {there, conjugated(there)};
}

std::unique_ptr<KrylovOperator> NullSpace::project(std::unique_ptr<KrylovOperator> a,
                                                   Options options) const {
  return std::make_unique<ProjectedOperator>(std::move(a), projection_for(options));
}

ApproximateInverse NullSpace::project(ApproximateInverse inverse, Options options) const {
  return {.apply = [inverse = std::move(inverse), projection = projection_for(options)](
                       const Tensor& out, const Tensor& r) {
    // In place, as MINRES would magnify what rounding leaves of the null space in its basis.
    projection(view_of(r));
    if (inverse.apply) {
      inverse.apply(out, r);
    } else if (inverse.diagonal) {
      const View& d = view_of(*inverse.diagonal);
      backend_of(r).elementwise({Op::multiply}, view_of(out), {d.data, d.dtype, r.shape(), {1, 0}},
                                view_of(r));
    } else {
      return backend_of(r).copy(view_of(out), view_of(r));
    }
    projection(view_of(out));
  }};
}

Tensor remove_recorded(const Tensor& basis, const Tensor& x, bool is_vector) {
  const auto without = [](const Tensor& q, const Tensor& y) {
    return y - matmul(q, matmul(conj(q).transpose(), y));
  };
  const Tensor columns = basis_columns(basis);
  Tensor q = columns.slice(1, 0, 0);
  for (std::int64_t j = 0; j < columns.shape()[1]; ++j) {
    const Tensor z = without(q, without(q, columns.slice(1, j, j + 1)));
    q = cat({q, z / norm(z).to(z.dtype())}, 1);
  }
  return is_vector ? without(q, x.unsqueeze(-1)).squeeze(-1) : without(q, x);
}

}  // namespace spgrad::detail
