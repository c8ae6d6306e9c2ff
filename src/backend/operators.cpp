#include "src/backend/operators.hpp"

#include "src/backend/batch.hpp"
#include "src/backend/temporary.hpp"

namespace spgrad::detail {

void run_epilogue(const Backend& backend, const Matrices& y, const Epilogue& epilogue) {
  const View out = as_view(y);
  const View bias{const_cast<std::byte*>(epilogue.bias), out.dtype, out.shape, {0, 1, 0}};
  if (bias.data != nullptr) backend.elementwise({Op::add}, out, out, bias);
  if (epilogue.activation) backend.elementwise({*epilogue.activation}, out, out, out);
}

void FrozenOperator::apply(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const {
  const Backend& backend = backend_for(a_.device);
  const auto run = [&](const Matrices& y, const Matrices& dense) {
    backend.spmm(y, a_.pattern, a_.values_for(y.batch), dense);
    run_epilogue(backend, y, epilogue);
  };
  if (out.dtype == a_.values.dtype) return run(out, x);
  const Temporary wide_out(as_view(out).shape, a_.values.dtype, a_.device);
  const Temporary wide_x(as_view(x), a_.values.dtype, a_.device);
  run(lines_along(wide_out.view(), 1).as_matrices(), lines_along(wide_x.view(), 1).as_matrices());
  backend.copy(as_view(out), wide_out.view());
}

void CsrOperator::apply(const View& out, const View& x) {
  const auto block = [](const View& v) { return lines_along(v, 0).as_matrices(); };
  backend_for(a_.device).spmm(block(out), a_.pattern, a_.values_for(1), block(x));
}

void Backend::spmm_transposed(Device device, const Operand& out, const Transposition& transposed,
                              const View& values, const Operand& x) const {
  const std::size_t dim = values.shape.size() - 1;
  const Temporary permuted(values.shape, values.dtype, device);
  gather(lines_along(permuted.view(), dim), lines_along(values, dim).as_matrices(),
         transposed.order);
  for_each_batch(out, {permuted.view(), Form::row}, x, [&](auto&& y, auto&& entries, auto&& dense) {
    spmm(y, transposed.pattern, entries, dense);
  });
}

void Backend::spmm_backward(Device device, const SpmmGradients& out, const CsrView& pattern,
                            const Transposition& transposed, const View& values, const View& x,
                            const View& g) const {
  spmm_transposed(device, {out.x, Form::matrix}, transposed, values, {g, Form::matrix});
  sddmm(as_matrix(out.values, Form::row), pattern, as_matrix(g, Form::matrix),
        as_matrix(x, Form::transposed));
}

std::unique_ptr<const FrozenOperator> Backend::frozen_operator(const MatrixView& a) const {
  return std::make_unique<FrozenOperator>(a);
}

std::unique_ptr<KrylovOperator> Backend::krylov_operator(const MatrixView& a) const {
  return std::make_unique<CsrOperator>(a);
}

}  // namespace spgrad::detail
