#include "solvers/preconditioners/preconditioner.hpp"

#include <spgrad/factories.hpp>
#include <spgrad/modes.hpp>

#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

PreparedPreconditioner jacobi(const SquareMatrix& a) {
  auto pivots = a.diagonal();
  const double smallest = real_dtype(a.dtype()) == DType::float32 ? 0x1p-126 : 0x1p-1022;
  for (auto& pivot : pivots) pivot = magnitude(pivot) < smallest ? 1.0 : 1.0 / pivot;
  const Tensor host = raw::copy(borrow(pivots.data(), {a.size()}), a.dtype());
  return [inverse = raw::on_device(host, a.values.device())](bool adjoint, DType dtype) {
    return ApproximateInverse{raw::as_dtype(adjoint ? conjugated(inverse) : inverse, dtype)};
  };
}

// From a function (r, adjoint) that returns its result on r's device, in any dtype.
template <class Solve>
PreparedPreconditioner from_function(Solve solve) {
  return [solve](bool adjoint, DType /*dtype*/) {
    return ApproximateInverse{.apply = [&solve, adjoint](const Tensor& out, const Tensor& r) {
      backend_of(out).copy(view_of(out), view_of(solve(r, adjoint)));
    }};
  };
}

PreparedPreconditioner incomplete(const SquareMatrix& a, Method method) {
  const std::shared_ptr<const Factors> factors =
      method == Method::cg ? incomplete_cholesky(a) : incomplete_lu(a);
  if (!factors) {
    fail<SolveError>(
        "the incomplete factorisation of {} broke down, so it may be singular or indefinite; "
        "use another preconditioner",
        a.name);
  }
  return from_function([factors](const Tensor& r, bool adjoint) {
    const Tensor host = raw::copy(raw::on_device(r, Device::cpu()), wide_dtype(r.dtype()));
    factors->solve(column_of(host), adjoint);
    return raw::on_device(host, r.device());
  });
}

Tensor apply_custom(const CustomPreconditioner& custom, bool adjoint, const Tensor& r,
                    DType dtype) {
  const auto& function = adjoint && custom.apply_adjoint ? custom.apply_adjoint : custom.apply;
  // A copy, which the function may keep or write to.
  const Tensor argument = raw::copy(r, dtype);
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

}  // namespace

PreparedPreconditioner prepare_preconditioner(const SquareMatrix& a, const SolveOptions& options) {
  if (const auto* custom = std::get_if<CustomPreconditioner>(&options.preconditioner)) {
    return from_function([functions = *custom, dtype = a.dtype()](const Tensor& r, bool adjoint) {
      return apply_custom(functions, adjoint, r, dtype);
    });
  }
  const Preconditioner kind = std::get<Preconditioner>(options.preconditioner);
  switch (kind) {
    case Preconditioner::jacobi:
      return jacobi(a);
    case Preconditioner::incomplete:
      return incomplete(a, options.method);
    case Preconditioner::none:
      return [](bool /*adjoint*/, DType /*dtype*/) { return ApproximateInverse{}; };
  }
  fail<SolveError>("there is no preconditioner {}; choose one of Preconditioner's",
                   static_cast<int>(kind));
}

}  // namespace spgrad::detail
