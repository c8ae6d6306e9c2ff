// The op: its checks, the way to the host and back, and its place in the graph. The values and the
// vectors are two nodes over one search, so a loss of the values alone needs no solve.
#include <cmath>
#include <limits>
#include <spgrad/dense_ops.hpp>
#include <spgrad/eigenpairs.hpp>

#include "autograd/engine/recorder.hpp"
#include "solvers/eigenpairs/eigen_gradient.hpp"
#include "solvers/system.hpp"
#include "sparse/ops/sparse_dense.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace spectral {
namespace {

enum class Output { values, vectors };

// The matrix, and then the mass if there is one.
using Operands = std::vector<SparseParts>;

void check_request(const Operands& operands, std::int64_t k, const EigenOptions& options) {
  const SparseParts& a = operands[0];
  if (options.mass) check_alike(a.values, operands[1].values);
  check_system(a);
  if (a.shape.size() > 2) {
    fail<ShapeError>("the matrix has shape {}; give one matrix of the batch at a time", a.shape);
  }
  if (options.mass && operands[1].shape != a.shape) {
    fail<ShapeError>("the mass is {} for a matrix {}; give them one shape", operands[1].shape,
                     a.shape);
  }
  if (k < 0 || k > a.shape[0]) {
    fail<ShapeError>("k is {} for a matrix {}; make it 0 to {}", k, a.shape, a.shape[0]);
  }
  if (options.shift && !std::isfinite(*options.shift)) {
    fail<SolveError>("the shift is {}; give a finite one", *options.shift);
  }
  if (options.tolerance && !(*options.tolerance > 0 && std::isfinite(*options.tolerance))) {
    fail<SolveError>("the tolerance is {}; give a finite one above 0", *options.tolerance);
  }
}

template <class W>
std::shared_ptr<const Eigensystem<W>> search(const Operands& operands, std::int64_t k,
                                             const EigenOptions& options) {
  const auto square = [](const Snapshot& snapshot, const char* name) {
    return SquareMatrix{*snapshot.canonical, snapshot.values, snapshot.wide_values, name};
  };
  const Snapshot a(operands[0]);
  std::optional<SquareMatrix> mass;
  if (options.mass) mass.emplace(square(Snapshot(operands[1]), "the mass"));
  const bool is_single = real_dtype(a.values.dtype()) == DType::float32;
  const Request request{k, options.which == Spectrum::largest, options.shift,
                        options.tolerance.value_or(is_single ? 1e-8 : 1e-10)};
  return std::make_shared<const Eigensystem<W>>(square(a, "the matrix"), mass, request);
}

// A host tensor [rows, cols] with these elements.
template <class T, class Element>
Tensor tabulate(std::int64_t rows, std::int64_t cols, const Element& element) {
  const Tensor result = raw::allocate({rows, cols}, {dtype_of<T>(), Device::cpu()});
  T* out = elements<T>(column_of(result));
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t col = 0; col < cols; ++col) *out++ = element(row, col);
  }
  return result;
}

Tensor converted(const Tensor& wide, Options options) {
  return raw::on_device(raw::as_dtype(wide, options.dtype), options.device);
}

template <class W>
Eigenpairs results(const Eigensystem<W>& system, Options options) {
  const DType real = real_dtype(options.dtype);
  const auto value = [&](std::int64_t /*row*/, std::int64_t i) {
    const double result = system.pairs[i].value * system.pencil.unit();
    if (std::abs(result) > (real == DType::float32 ? std::numeric_limits<float>::max()
                                                   : std::numeric_limits<double>::max())) {
      fail<SolveError>("eigenvalue {} overflows {}; scale the matrix down", i, real);
    }
    return result;
  };
  const auto element = [&](std::int64_t row, std::int64_t i) {
    return system.element(system.pairs[i], row);
  };
  return {converted(tabulate<double>(1, system.count, value).squeeze(0), {real, options.device}),
          converted(tabulate<W>(system.pencil.size(), system.count, element), options)};
}

// The Hermitian part of D U Xᴴ D / divisor, at the pattern's entries.
template <class W>
Tensor sampled(const Eigensystem<W>& system, const Pattern& pattern, const VectorBlocks<W>& u,
               double divisor) {
  const std::int64_t count = system.locked.count;
  const auto of_u = [&](std::int64_t row, std::int64_t i) {
    const std::int64_t column = system.pairs[i].column;
    return u[column / block_width<W>][row][column % block_width<W>] / divisor *
           (system.pencil.scale(row) / 2);
  };
  const auto left = [&](std::int64_t row, std::int64_t i) {
    return i < count ? of_u(row, i) : system.element(system.pairs[i - count], row);
  };
  const auto right = [&](std::int64_t row, std::int64_t i) {
    return conjugate(left(row, i < count ? i + count : i - count));
  };
  return sddmm_values(pattern, tabulate<W>(pattern.rows(), 2 * count, left),
                      tabulate<W>(pattern.rows(), 2 * count, right));
}

template <class W>
GradientFactors<W> gradient_factors(const Eigensystem<W>& system, Output output, const Tensor& g) {
  const Tensor wide = raw::copy(raw::on_device(g, Device::cpu()), wide_dtype(g.dtype()));
  const ConstColumn parts = column_of(wide);
  if (const auto place = find_not_finite(parts)) {
    fail<SolveError>("the incoming gradient holds {}; replace every NaN and infinity",
                     parts[*place]);
  }
  const double epsilon = epsilon_of(g.dtype());
  return output == Output::values ? values_gradient(system, parts.data(), epsilon)
                                  : vectors_gradient(system, elements<W>(parts), epsilon);
}

// Ties a gradient to all that it depends on, so that differentiating it fails rather than gives 0.
Tensor without_derivative(const Tensor& gradient, std::span<const Tensor> sources) {
  Recorder op(sources);
  return op.finish(gradient, [](Backward& /*pass*/) {
    fail<AutogradError>(
        "eigsh has first derivatives only, and no jvp; detach its gradient, or take finite "
        "differences of that");
  });
}

// `system` is null if there is no data, or no pair.
template <class W>
Tensor record(const Tensor& result, Output output, const Operands& operands,
              const std::shared_ptr<const Eigensystem<W>>& system) {
  std::vector<Tensor> inputs;
  for (const SparseParts& operand : operands) inputs.push_back(operand.values);
  Recorder op(inputs);
  std::vector<Pattern::Ptr> patterns;  // null for a constant
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (op.needs(i)) op.save_input(i);
    patterns.push_back(op.needs(i) ? operands[i].pattern : nullptr);
  }
  return op.finish(result, [system, output, patterns](Backward& pass) {
    std::vector<Tensor> sources{pass.grad()};
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      if (patterns[i]) sources.push_back(pass.input(i));
    }
    GradientFactors<W> factors;
    if (system) factors = gradient_factors(*system, output, pass.grad());
    const Options options = options_of(sources.back());
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      if (!pass.needs(i)) continue;
      const auto gradient = [&] {
        if (!system) return raw::filled(input_shape(pass, i), options);
        return converted(
            i == 0 ? sampled(*system, *patterns[i], factors.of_matrix, system->pencil.unit())
                   : sampled(*system, *patterns[i], factors.of_mass, 1),
            options);
      };
      pass.set(i, without_derivative(gradient(), sources));
    }
  });
}

template <class W>
Eigenpairs find_and_record(const Operands& operands, std::int64_t k, const EigenOptions& options) {
  const Options like = options_of(operands[0].values);
  std::shared_ptr<const Eigensystem<W>> system;
  if (k > 0 && like.device != Device::meta()) system = search<W>(operands, k, options);
  const Eigenpairs found =
      system ? results(*system, like)
             : Eigenpairs{raw::allocate({k}, {real_dtype(like.dtype), like.device}),
                          raw::allocate({operands[0].shape[0], k}, like)};
  return {record(found.values, Output::values, operands, system),
          record(found.vectors, Output::vectors, operands, system)};
}

}  // namespace
}  // namespace spectral

Eigenpairs eigsh(const SparseParts& a, std::int64_t k, const EigenOptions& options) {
  const OpScope scope("eigsh");
  spectral::Operands operands{a};
  if (options.mass) operands.push_back(parts_of(*options.mass));
  spectral::check_request(operands, k, options);
  return is_complex(a.values.dtype())
             ? spectral::find_and_record<std::complex<double>>(operands, k, options)
             : spectral::find_and_record<double>(operands, k, options);
}

}  // namespace spgrad::detail
