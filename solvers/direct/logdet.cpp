#include <cmath>
#include <spgrad/factories.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "solvers/direct/direct.hpp"
#include "solvers/system.hpp"
#include "sparse/ops/sparse_dense.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// A tensor [batch...] or [batch..., length], whose items `fill` writes in double precision from
// each matrix's factors.
Tensor from_factors(const System& system, const Shape& shape, Options options,
                    void (*fill)(Column, const SquareMatrix&, const CholeskyFactors&)) {
  if (system.solvers().empty()) return raw::filled(shape, options);
  const Tensor host = raw::allocate(shape, {wide_dtype(options.dtype), Device::cpu()});
  const std::size_t parts = column_of(host).size() / system.solvers().size();
  system.for_each(std::ssize(system.solvers()), [&](std::int64_t item) {
    const auto& solver = static_cast<const DirectSolver&>(*system.solvers()[item]);
    solver.check_not_singular();
    fill(column_of(host).subspan(item * parts, parts), solver.matrix(), *solver.cholesky_factors());
  });
  return raw::on_device(raw::as_dtype(host, options.dtype), options.device);
}

void log_determinant(Column out, const SquareMatrix& matrix, const CholeskyFactors& factors) {
  const auto lower = factors.lower();
  const std::size_t parts = is_complex(matrix.dtype()) ? 2 : 1;
  out[0] = 0;
  for (std::int64_t col = 0; col < matrix.size(); ++col) {
    out[0] += 2 * std::log(lower.values[lower.starts[col] * parts]);
  }
}

// −Z Gᴴ Z at the entries, where Z = A⁻ᴴ and G holds `g` at the merged entries. Z is never held,
// only a few of its columns at a time.
Tensor inverse_gradient(const System& system, const Tensor& values, const Tensor& g) {
  constexpr std::int64_t block = 32;
  const Pattern& pattern = system.pattern();
  const std::int64_t n = pattern.rows();
  Tensor total = zeros(values.shape(), options_of(values));
  for (std::int64_t first = 0; first < n; first += block) {
    const std::int64_t count = std::min(block, n - first);
    const Tensor columns = zeros({n, count}, options_of(values));
    columns.slice(0, first, first + count).copy_(eye(count, options_of(values)));
    const Tensor spread = spmm(pattern.canonical(), conj(g), columns, {.transposed = true});
    const Tensor u = system.solve(values, spread, {.adjoint = true, .backward = true});
    const Tensor w = system.solve(values, columns, {.backward = true});
    total = total - sddmm_values(pattern, u, conj(w));
  }
  return total;
}

// A⁻ᴴ at the entries.
Tensor inverse_entries(const System& system, const Tensor& values) {
  Recorder op(values);
  op.save_input(0);
  const Pattern& pattern = system.pattern();
  const Shape shape = join(values_batch(values), {pattern.canonical().nnz()});
  const Tensor merged =
      op.finish(from_factors(system, shape, options_of(values), selected_inverse),
                [system = system.shared_from_this()](Backward& pass) {
                  pass.set(0, inverse_gradient(*system, pass.input(0), pass.grad()));
                });
  return pattern.is_canonical() ? merged : gather(merged, entry_dim(merged), pattern.merge_map());
}

}  // namespace

Tensor logdet(const System& system, const Tensor& values) {
  Recorder op(values);
  op.save_input(0);
  const Options real{real_dtype(values.dtype()), values.device()};
  return op.finish(from_factors(system, values_batch(values), real, log_determinant),
                   [system = system.shared_from_this()](Backward& pass) {
                     const Tensor inverse = inverse_entries(*system, pass.input(0));
                     pass.set(0, inverse * pass.grad().to(inverse.dtype()).unsqueeze(-1));
                   });
}

}  // namespace spgrad::detail
