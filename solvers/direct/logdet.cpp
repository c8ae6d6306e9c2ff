// The ops that read Cholesky's factors directly: the log-determinant, the inverse at the matrix's
// entries, and the derivative of that. Each is the gradient of the one before.
#include <spgrad/factories.hpp>
#include <spgrad/sparse_ops.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "solvers/direct/direct.hpp"
#include "solvers/direct/numeric/selected_inverse.hpp"
#include "solvers/system.hpp"
#include "sparse/ops/sparse_dense.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// A tensor [batch...] or [batch..., length], whose items fill(out, item, factors) writes in double
// precision.
template <class Fill>
Tensor from_factors(const System& system, const Shape& shape, Options options, const Fill& fill) {
  if (system.solvers().empty()) return raw::filled(shape, options);
  const Tensor host = raw::allocate(shape, {wide_dtype(options.dtype), Device::cpu()});
  const std::size_t parts = column_of(host).size() / system.solvers().size();
  system.for_each(std::ssize(system.solvers()), [&](std::int64_t item) {
    const auto& solver = static_cast<const DirectSolver&>(*system.solvers()[item]);
    solver.check_not_singular();
    solver.matrix().visit([&]<class W>(const W* /*values*/) {
      fill(column_of(host).subspan(item * parts, parts), item, solver.factorised().cholesky<W>());
    });
  });
  return raw::on_device(raw::as_dtype(host, options.dtype), options.device);
}

// From a value for each merged entry to one for each of the caller's.
Tensor at_every_entry(const Pattern& pattern, const Tensor& merged) {
  return pattern.is_canonical() ? merged : gather(merged, entry_dim(merged), pattern.merge_map());
}

// Below, Z is A⁻ᴴ, and G and H hold `g` and `h` at the merged entries.

// Z Gᴴ Z Hᴴ Z + Z Hᴴ Z Gᴴ Z at every entry, by solves, for a few of Z's columns at a time.
Tensor third_derivative(const System& system, const Tensor& values, const Tensor& g,
                        const Tensor& h) {
  constexpr std::int64_t block = 48;
  const Pattern& pattern = system.pattern();
  const std::int64_t n = pattern.rows();
  const auto apply = [&](const Tensor& direction, const Tensor& x) {
    const Tensor spread = spmm(pattern.canonical(), conj(direction), x, {.transposed = true});
    return system.solve(values, spread, {.adjoint = true, .backward = true});
  };
  Tensor total = zeros(values.shape(), options_of(values));
  for (std::int64_t first = 0; first < n; first += block) {
    const std::int64_t count = std::min(block, n - first);
    const Tensor columns = zeros({n, count}, options_of(values));
    columns.slice(0, first, first + count).copy_(eye(count, options_of(values)));
    const Tensor u = apply(g, apply(h, columns)) + apply(h, apply(g, columns));
    const Tensor w = system.solve(values, columns, {.backward = true});
    total = total + sddmm_values(pattern, u, conj(w));
  }
  return total;
}

// −Z Gᴴ Z at the merged entries.
Tensor inverse_change(const System& system, const Tensor& values, const Tensor& g) {
  Recorder op(values, g);
  op.save_input(0);
  if (op.needs(0)) op.save_input(1);
  std::optional<Tensor> direction;
  if (!system.solvers().empty()) {
    direction = raw::copy(raw::on_device(g, Device::cpu()), wide_dtype(g.dtype()));
  }
  const auto fill = [&]<class W>(Column out, std::int64_t item, const Multifrontal<W>& factors) {
    const Column entries = column_of(*direction).subspan(item * out.size());
    selected_inverse_change(elements<W>(out), factors, elements<W>(entries));
  };
  return op.finish(from_factors(system, g.shape(), options_of(g), fill),
                   [system = system.shared_from_this()](Backward& pass) {
                     const Tensor a = pass.input(0);
                     if (pass.needs(0))
                       pass.set(0, third_derivative(*system, a, pass.input(1), pass.grad()));
                     if (pass.needs(1)) pass.set(1, inverse_change(*system, a, pass.grad()));
                   });
}

// Z at the merged entries.
Tensor inverse_entries(const System& system, const Tensor& values) {
  Recorder op(values);
  op.save_input(0);
  const Shape shape = join(values_batch(values), {system.pattern().canonical().nnz()});
  const auto fill = []<class W>(Column out, std::int64_t /*item*/, const Multifrontal<W>& factors) {
    selected_inverse(elements<W>(out), factors);
  };
  return op.finish(from_factors(system, shape, options_of(values), fill),
                   [system = system.shared_from_this()](Backward& pass) {
                     const Tensor change = inverse_change(*system, pass.input(0), pass.grad());
                     pass.set(0, at_every_entry(system->pattern(), change));
                   });
}

}  // namespace

Tensor logdet(const System& system, const Tensor& values) {
  Recorder op(values);
  op.save_input(0);
  const Options real{real_dtype(values.dtype()), values.device()};
  const auto fill = [](Column out, std::int64_t /*item*/, const auto& factors) {
    out[0] = factors.log_determinant();
  };
  return op.finish(from_factors(system, values_batch(values), real, fill),
                   [system = system.shared_from_this()](Backward& pass) {
                     const Tensor inverse =
                         at_every_entry(system->pattern(), inverse_entries(*system, pass.input(0)));
                     pass.set(0, inverse * pass.grad().to(inverse.dtype()).unsqueeze(-1));
                   });
}

Tensor inverse_diagonal(const System& system, const Tensor& values) {
  const Tensor inverse = inverse_entries(system, values);
  return conj(diagonal(make_parts(SparseLayout::csr, system.pattern().canonical(), inverse), 0));
}

}  // namespace spgrad::detail
