#include "system.hpp"

#include <cmath>
#include <limits>
#include <spgrad/spgrad.hpp>

#include "support/program.hpp"

namespace spgrad::bench {
namespace {

double length(const Tensor& x) { return norm(x).item<double>(); }

Tensor adjoint_times(const CsrTensor& a, const Tensor& y) { return conj(matmul(conj(y), a)); }

Tensor true_solution(const CsrTensor& a) { return randn({a.shape()[1]}, 1, {.dtype = a.dtype()}); }

}  // namespace

System::System(const CsrTensor& matrix)
    : a(matrix),
      b(matmul(a, true_solution(a))),
      grad_x(adjoint_times(a, randn({a.shape()[0]}, 2, {.dtype = a.dtype()}))) {}

System load_system(const Source& source) {
  const CsrTensor a = source.load();
  if (a.shape()[0] != a.shape()[1]) throw Unsuitable("not square");
  // A graph's matrix is seldom invertible, and its factors can take hours.
  if (sum(abs(a.values() - 1)).item<double>() == 0) throw Unsuitable("a pattern without values");
  return System(a);
}

bool is_hermitian(const CsrTensor& a) {
  const CsrTensor skew = a - a.with_values(conj(a.values())).transpose();
  return length(skew.values()) <= 1e-15 * length(a.values());
}

bool is_close(const Tensor& found, const Tensor& expected, double tolerance) {
  return length(found - expected) <= tolerance * length(expected);
}

bool solves(const System& system, const Tensor& x, double tolerance) {
  return is_close(matmul(system.a, x.detach()), system.b, tolerance);
}

bool solves_adjoint(const System& system, const Tensor& y) {
  return is_close(adjoint_times(system.a, y), system.grad_x, residual_limit);
}

bool recovers_solution(const System& system, const Tensor& x) {
  return is_close(x, true_solution(system.a), 1e-3);
}

void poison(const Tensor& result) {
  result.detach().fill_(std::numeric_limits<double>::quiet_NaN());
}

void check_solution(const System& system, const Tensor& x, double tolerance) {
  if (!solves(system, x, tolerance)) throw WrongResult("a solution is wrong");
  poison(x);
}

void check_adjoint(const System& system, const Tensor& grad_b) {
  if (!solves_adjoint(system, grad_b)) throw WrongResult("the gradient of b is wrong");
  poison(grad_b);
}

void check_with_gradients(const System& system, const Tensor& x, const Tensor& grad_values,
                          const Tensor& grad_b) {
  const CooTensor entries = system.a.to_coo();
  const Tensor expected = index_select(-grad_b, 0, entries.row_indices()) *
                          index_select(conj(x.detach()), 0, entries.col_indices());
  check_adjoint(system, grad_b);
  check_solution(system, x);
  if (!is_close(grad_values, expected, 1e-14)) {
    throw WrongResult("the gradient of the values is wrong");
  }
  poison(grad_values);
}

}  // namespace spgrad::bench
