#include "src/backend/level_operator.hpp"

#include "src/core/strides.hpp"

namespace spgrad::detail {

std::unique_ptr<const LevelOperator> Backend::level_operator(const MatrixView& a) const {
  return std::make_unique<LevelOperator>(a);
}

void LevelOperator::multiply(const View& out, const View& x) const {
  const auto block = [](const View& v) { return lines_along(v, 0).as_matrices(); };
  backend_for(a_.device).spmm(block(out), a_.pattern, a_.values_for(1), block(x));
}

void LevelOperator::multiply_add(const View& out, const View& y, const View& x) const {
  multiply(out, x);
  backend_for(a_.device).elementwise({Op::add}, out, y, out);
}

void LevelOperator::residual(const View& out, const View& b, const View& x) const {
  multiply(out, x);
  backend_for(a_.device).elementwise({Op::subtract}, out, b, out);
}

void LevelOperator::relax(const View& out, const View& d, const View& b, const View& x) const {
  const Backend& backend = backend_for(a_.device);
  residual(out, b, x);
  backend.elementwise({Op::multiply}, out, out, broadcast(d, out.shape));
  backend.elementwise({Op::add}, out, x, out);
}

}  // namespace spgrad::detail
