// Eigen's incomplete factorisations, as preconditioners.
#include "solvers/preconditioners/preconditioner.hpp"
#include "solvers/private_eigen.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// Aᴴ, which is A's own arrays read by columns and conjugated.
template <class I, class W>
Csc<W, I> adjoint_of(const SquareMatrix& matrix, const W* values) {
  Csc<W, I> result = transposed_csc<W, I>(matrix.pattern);
  std::transform(values, values + matrix.pattern.nnz(), result.valuePtr(),
                 [](W value) { return conjugate(value); });
  return result;
}

// With as many entries as the matrix. It shifts the diagonal where it would break down.
template <class W>
class IncompleteCholesky final : public Factors {
 public:
  IncompleteCholesky(const SquareMatrix& matrix, const W* values)
      : solver_(adjoint_of<std::int32_t>(matrix, values)) {}

  bool succeeded() const { return solver_.info() == Eigen::Success; }

  void solve(Column b, bool /*adjoint*/) const override {
    as_vector<W>(b) = solver_.solve(as_vector<W>(b)).eval();
  }

 private:
  // A fill-reducing order would make it a worse approximation.
  Eigen::IncompleteCholesky<W, Eigen::Lower, Eigen::NaturalOrdering<std::int32_t>> solver_;
};

template <class W>
class IncompleteLu final : public Factors {
 public:
  IncompleteLu(const SquareMatrix& matrix, const W* values)
      : adjoint_(adjoint_of<AmdIndex>(matrix, values)) {
    check_fits<W>(fill_factor * (matrix.pattern.nnz() + matrix.size()));
  }

  bool succeeded() const { return solver(false).info() == Eigen::Success; }

  void solve(Column b, bool adjoint) const override {
    as_vector<W>(b) = solver(adjoint).solve(as_vector<W>(b)).eval();
  }

 private:
  using Ilut = Eigen::IncompleteLUT<W, AmdIndex>;
  using Matrix = Csc<W, AmdIndex>;
  static constexpr double drop_tolerance = 1e-6;
  static constexpr int fill_factor = 10;

  // It has no adjoint solve, so Aᴴ gets factors of its own when a gradient first needs them.
  const Ilut& solver(bool adjoint) const {
    return solvers_[adjoint ? 1 : 0].get([&] {
      const Matrix a = adjoint ? adjoint_ : Matrix(adjoint_.adjoint());
      return std::make_shared<Ilut>(a, drop_tolerance, fill_factor);
    });
  }

  Matrix adjoint_;
  std::array<Lazy<Ilut>, 2> solvers_;
};

class IncompletePreconditioner final : public PreparedPreconditioner {
 public:
  explicit IncompletePreconditioner(std::unique_ptr<const Factors> factors)
      : factors_(std::move(factors)) {}

  ApproximateInverse inverse(bool adjoint, DType dtype) const override {
    return {.apply = [this, adjoint, dtype](const Tensor& out, const Tensor& r) {
      for (std::int64_t j = 0; j < r.shape()[1]; ++j) {
        const Tensor host =
            raw::copy(raw::on_device(r.select(1, j), Device::cpu()), wide_dtype(dtype));
        factors_->solve(column_of(host), adjoint);
        backend_of(out).copy(view_of(out.select(1, j)), view_of(raw::on_device(host, r.device())));
      }
    }};
  }

 private:
  std::unique_ptr<const Factors> factors_;
};

}  // namespace

PreconditionerPtr incomplete_preconditioner(const SquareMatrix& a,
                                            const PreconditionerSetup& setup) {
  auto factors = setup.is_hermitian ? make_factors<Factors, IncompleteCholesky>(a)
                                    : make_factors<Factors, IncompleteLu>(a);
  if (!factors) {
    fail<SolveError>(
        "the incomplete factorisation of {} broke down, so it may be singular or indefinite; "
        "use another preconditioner",
        a.name);
  }
  return std::make_unique<IncompletePreconditioner>(std::move(factors));
}

}  // namespace spgrad::detail
