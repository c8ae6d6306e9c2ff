#include "solvers/preconditioners/preconditioner.hpp"

#include <spgrad/factories.hpp>
#include <spgrad/modes.hpp>

#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

class DiagonalPreconditioner final : public PreparedPreconditioner {
 public:
  // Without a diagonal it is the identity.
  explicit DiagonalPreconditioner(std::optional<Tensor> diagonal)
      : diagonal_(std::move(diagonal)) {}

  ApproximateInverse inverse(bool adjoint, DType dtype) const override {
    if (!diagonal_) return {};
    return {raw::as_dtype(adjoint ? conjugated(*diagonal_) : *diagonal_, dtype)};
  }

 private:
  std::optional<Tensor> diagonal_;
};

PreconditionerPtr jacobi(const SquareMatrix& a, bool is_hermitian) {
  auto pivots = a.diagonal();
  const double smallest = real_dtype(a.dtype()) == DType::float32 ? 0x1p-126 : 0x1p-1022;
  for (auto& pivot : pivots) {
    if (is_hermitian) pivot = std::abs(pivot.real());
    pivot = magnitude(pivot) < smallest ? 1.0 : 1.0 / pivot;
  }
  const Tensor host = raw::copy(borrow(pivots.data(), {a.size()}), a.dtype());
  return std::make_unique<DiagonalPreconditioner>(raw::on_device(host, a.values.device()));
}

class UsersPreconditioner final : public PreparedPreconditioner {
 public:
  UsersPreconditioner(CustomPreconditioner functions, DType dtype)
      : functions_(std::move(functions)), dtype_(dtype) {}

  ApproximateInverse inverse(bool adjoint, DType /*dtype*/) const override {
    const auto& function =
        adjoint && functions_.apply_adjoint ? functions_.apply_adjoint : functions_.apply;
    return {.apply = [this, &function](const Tensor& out, const Tensor& r) {
      for (std::int64_t j = 0; j < r.shape()[1]; ++j) {
        backend_of(out).copy(view_of(out.select(1, j)), view_of(call(function, r.select(1, j))));
      }
    }};
  }

 private:
  Tensor call(const std::function<Tensor(const Tensor&)>& function, const Tensor& r) const {
    // A copy, which the function may keep or write to.
    const Tensor argument = raw::copy(r, dtype_);
    const Tensor result = [&] {
      const NoGrad unrecorded;
      const OpScope users = OpScope::suspended();
      return function(argument);
    }();
    check_alike(result, argument);
    if (result.shape() != r.shape()) {
      fail<ShapeError>("the preconditioner returned shape {}; return its argument's, {}",
                       result.shape(), r.shape());
    }
    return result;
  }

  CustomPreconditioner functions_;
  DType dtype_;
};

}  // namespace

PreconditionerPtr custom_preconditioner(const CustomPreconditioner& functions, DType dtype) {
  return std::make_unique<UsersPreconditioner>(functions, dtype);
}

PreconditionerPtr identity_preconditioner() {
  return std::make_unique<DiagonalPreconditioner>(std::nullopt);
}

PreconditionerPtr prepare_preconditioner(const SquareMatrix& a, const PreconditionerChoice& choice,
                                         const PreconditionerSetup& setup) {
  if (const auto* custom = std::get_if<CustomPreconditioner>(&choice)) {
    return custom_preconditioner(*custom, a.dtype());
  }
  const Preconditioner kind = std::get<Preconditioner>(choice);
  switch (kind) {
    case Preconditioner::jacobi:
      return jacobi(a, setup.is_hermitian);
    case Preconditioner::incomplete:
      return incomplete_preconditioner(a, setup);
    case Preconditioner::none:
      return identity_preconditioner();
    case Preconditioner::amg:
      return multigrid_preconditioner(a, setup);
  }
  fail<SolveError>("there is no preconditioner {}; choose one of Preconditioner's",
                   static_cast<int>(kind));
}

}  // namespace spgrad::detail
