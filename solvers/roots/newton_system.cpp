#include "solvers/roots/newton_system.hpp"

#include <spgrad/dense_ops.hpp>

#include "sparse/ops/parts.hpp"

namespace spgrad::detail {
namespace {

constexpr std::complex<double> imaginary_unit(0, 1);

// From complex [n, ...] to real [2 n, ...], with each row's imaginary part after its real one.
Tensor split_parts(const Tensor& z) {
  Shape shape = z.shape();
  shape[0] *= 2;
  return stack({real(z), imag(z)}, 1).reshape(shape);
}

// The reverse, for a vector.
Tensor join_parts(const Tensor& x) {
  const DType dtype = x.dtype() == DType::float32 ? DType::complex64 : DType::complex128;
  const Tensor pairs = x.reshape({-1, 2}).to(dtype);
  return pairs.select(1, 0) + pairs.select(1, 1) * imaginary_unit;
}

// Each entry becomes a 2 × 2 block: what a real and an imaginary change do to both parts.
CooTensor split_matrix(const CsrTensor& plain, const CsrTensor& conjugate) {
  const Pattern& pattern = *parts_of(plain).pattern;
  const auto entry_rows = pattern.row_indices();
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> cols;
  for (std::int64_t e = 0; e < pattern.nnz(); ++e) {
    for (int corner = 0; corner < 4; ++corner) {
      rows.push_back(std::int64_t{2} * entry_rows[e] + corner % 2);
      cols.push_back(std::int64_t{2} * pattern.col_indices()[e] + corner / 2);
    }
  }
  const Tensor by_real = plain.values() + conjugate.values();
  const Tensor by_imaginary = (plain.values() - conjugate.values()) * imaginary_unit;
  const Tensor values = split_parts(stack({by_real, by_imaginary}, 1).reshape({-1}));
  return coo(rows, cols, values, {2 * pattern.rows(), 2 * pattern.cols()});
}

SolveOptions split_options(SolveOptions options, std::int64_t n) {
  if (options.adjoint_guess)
    options.adjoint_guess = split_parts(options.adjoint_guess->expand({n}));
  for (auto* basis : {&options.null_space, &options.near_null_space}) {
    if (!*basis) continue;
    *basis = cat({split_parts(**basis), split_parts(**basis * imaginary_unit)}, -1);
  }
  if (auto* custom = std::get_if<CustomPreconditioner>(&options.preconditioner)) {
    for (auto* function : {&custom->apply, &custom->apply_adjoint}) {
      if (!*function) continue;
      *function = [own = *function](const Tensor& r) { return split_parts(own(join_parts(r))); };
    }
  }
  return options;
}

// No one vector is near every step.
SolveOptions without_guess(SolveOptions options) {
  options.guess.reset();
  return options;
}

}  // namespace

NewtonSystem::NewtonSystem(const Jacobian& jacobian, const SolveOptions& options)
    : is_split_(jacobian.conjugate.has_value()),
      factors_(jacobian.conjugate
                   ? spgrad::factorize(
                         split_matrix(jacobian.plain, *jacobian.conjugate),
                         split_options(without_guess(options), jacobian.plain.shape().back()))
                   : spgrad::factorize(jacobian.plain, without_guess(options))) {}

Tensor NewtonSystem::step(const Tensor& residual) const {
  return is_split_ ? join_parts(factors_.solve(split_parts(-residual))) : factors_.solve(-residual);
}

}  // namespace spgrad::detail
