// The public op. It brings every problem to one form, A⁺ b or A⁺ᴴ b for a tall A in double
// precision, by differentiable ops. So one gradient rule serves them all.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <spgrad/factories.hpp>
#include <spgrad/least_squares.hpp>

#include "autograd/engine/recorder.hpp"
#include "solvers/least_squares/pseudo_inverse.hpp"
#include "solvers/least_squares/structure.hpp"
#include "solvers/system.hpp"
#include "sparse/ops/sparse_dense.hpp"
#include "src/core/parallel.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace least_squares {
namespace {

// The right-hand sides that are refined together. Working memory grows with them.
constexpr std::int64_t widest_group = 48;

Tensor host_values(const Tensor& x) {
  return raw::contiguous(raw::on_device(x.detach(), Device::cpu()));
}

// For errors.
std::string matrix_name(const Shape& batch, std::int64_t item) {
  return batch.empty() ? "the matrix" : fmt::format("matrix {} of the batch", item);
}

// For wide values.
void check_finite(const SparseParts& a) {
  if (a.values.device() == Device::meta()) return;
  const Tensor host = host_values(a.values);
  const auto place = find_not_finite(column_of(host));
  if (!place) return;
  const auto [item, entry] =
      std::div(*place / (is_complex(host.dtype()) ? 2 : 1), a.pattern->nnz());
  fail<SolveError>("{} holds {} at row {}, column {}; replace every NaN and infinity",
                   matrix_name(values_batch(host), item), column_of(host)[*place],
                   a.pattern->row_indices()[entry], a.pattern->col_indices()[entry]);
}

void check_finite(const Tensor& b, const char* role) {
  if (b.device() != Device::meta()) finite_on_host(b, b.shape(), role);
}

void check_problem(const SparseParts& a, const Tensor& b, const LeastSquaresOptions& options) {
  check_alike(a.values, b);
  check_solver_dtype(b.dtype());
  const Shape& shape = b.shape();
  const std::int64_t m = a.pattern->rows();
  if (shape.empty() || shape[shape.size() == 1 ? 0 : shape.size() - 2] != m) {
    fail<ShapeError>("the right-hand side is {} for a matrix {}; make it [{}] or [..., {}, k]",
                     shape, a.shape, m, m);
  }
  check_broadcast(values_batch(a.values), batch_of(shape));
  if (!(options.damp >= 0) || std::isinf(options.damp)) {
    fail<SolveError>("damp is {}; make it finite, and 0 or more", options.damp);
  }
  if (options.tolerance && !(*options.tolerance > 0)) {
    fail<SolveError>("the tolerance is {}; make it positive", *options.tolerance);
  }
}

// A batch of tall matrices, each with its pseudo-inverse if they have data.
class TallBatch : public std::enable_shared_from_this<TallBatch> {
 public:
  TallBatch(const SparseParts& a, const Demands& demands)
      : pattern_(a.pattern), batch_(values_batch(a.values)) {
    if (a.values.device() == Device::meta() || pattern_->nnz() == 0) return;
    inverses_.resize(element_count(batch_));
    const Tensor values = host_values(a.values).reshape({std::ssize(inverses_), pattern_->nnz()});
    for_each(std::ssize(inverses_), [&](std::int64_t item) {
      inverses_[item] = std::make_unique<PseudoInverse>(
          HostMatrix{*pattern_, values.select(0, item)}, demands, matrix_name(batch_, item));
    });
  }

  // A⁺ b or A⁺ᴴ b, differentiable in `b` and in `values`, which stands for the matrices.
  Tensor apply(const Tensor& values, const Tensor& b, bool adjoint) const {
    Recorder op(values, b);
    std::optional<Tensor> constant;
    if (op.needs(0)) {
      op.save_input(0);
      if (has_residual(adjoint)) op.save_input(1);
      op.save_output();
    } else {
      constant = values.detach();
    }
    return op.finish(
        run(b, adjoint), [self = shared_from_this(), constant, adjoint](Backward& pass) {
          check_finite(pass.grad(), "the incoming gradient");
          const Tensor y = self->apply(constant ? *constant : pass.input(0), pass.grad(), !adjoint);
          if (pass.needs(1)) set_reduced(pass, 1, y);
          if (pass.needs(0)) set_reduced(pass, 0, self->matrix_gradient(pass, y, adjoint));
        });
  }

 private:
  // Whether b − M x can be other than zero, where M is A or Aᴴ and x = M⁺ b.
  bool has_residual(bool adjoint) const {
    if (!adjoint && pattern_->rows() > pattern_->cols()) return true;
    return !std::ranges::all_of(inverses_, [](const auto& one) { return one->has_full_rank(); });
  }

  // With y = M⁺ᴴ g, that of M is  −y xᴴ + (b − M x) (M⁺ y)ᴴ + (M⁺ᴴ x) (g − Mᴴ y)ᴴ  (Golub and
  // Pereyra, 1973). The second term is for the residual, and the third for the null space.
  Tensor matrix_gradient(const Backward& pass, const Tensor& y, bool adjoint) const {
    const Tensor values = pass.input(0);
    const Tensor x = pass.output();
    const auto times = [&](const Tensor& v, bool is_adjoint) {
      return spmm(*pattern_, is_adjoint ? conj(values) : values, v, {.transposed = is_adjoint});
    };
    std::vector<Tensor> left{-y};
    std::vector<Tensor> right{x};
    if (has_residual(adjoint)) {
      left.push_back(pass.input(1) - times(x, adjoint));
      right.push_back(apply(values, y, adjoint));
    }
    if (has_residual(!adjoint)) {
      left.push_back(apply(values, x, !adjoint));
      right.push_back(pass.grad() - times(y, !adjoint));
    }
    if (adjoint) left.swap(right);
    const auto [u, w] = fold_into_depth(cat(left, -1), conj(cat(right, -1)), batch_);
    return sddmm_values(*pattern_, u, w);
  }

  Tensor run(const Tensor& b, bool adjoint) const {
    const Shape batch = check_broadcast(batch_, batch_of(b.shape()));
    const std::int64_t height = b.shape().end()[-2];
    const std::int64_t width = b.shape().back();
    const Shape one{adjoint ? pattern_->rows() : pattern_->cols(), width};
    if (inverses_.empty() || element_count(join(batch, one)) == 0) {
      return raw::filled(join(batch, one), options_of(b));
    }

    const Tensor sides =
        raw::on_device(b.detach(), Device::cpu()).expand(join(batch, {height, width}));
    const Tensor x = raw::allocate(join(batch, one), options_of(sides));
    const Tensor items = arange(std::ssize(inverses_), {DType::int64})
                             .reshape(join(batch_, {1, 1}))
                             .expand(join(batch, {1, 1}));
    const std::int64_t groups = ceil_div(width, widest_group);
    for_each(element_count(batch) * groups, [&](std::int64_t index) {
      const std::int64_t begin = share_begin(width, index % groups, groups);
      const std::int64_t end = share_begin(width, index % groups + 1, groups);
      const Tensor group = item_of(sides, index / groups).slice(1, begin, end);
      const PseudoInverse& inverse =
          *inverses_[item_of(items, index / groups).item<std::int64_t>()];
      const Tensor solved = inverse.apply(raw::copy(group, b.dtype()), adjoint);
      const std::int64_t parts = is_complex(b.dtype()) ? 2 : 1;
      const ConstColumn from = column_of(solved);
      const Column to = column_of(x).subspan((index / groups * one[0] * width + begin) * parts);
      const std::int64_t length = (end - begin) * parts;
      for (std::int64_t i = 0; i < one[0]; ++i)
        std::copy_n(&from[i * length], length, &to[i * width * parts]);
    });
    return raw::on_device(x, b.device());
  }

  // Matrix `index` of a batch of them, counting in row-major order.
  static Tensor item_of(Tensor x, std::int64_t index) {
    for (int dim = static_cast<int>(x.shape().size()) - 3; dim >= 0; --dim) {
      const std::int64_t extent = x.shape()[dim];
      x = x.select(dim, index % extent);
      index /= extent;
    }
    return x;
  }

  void for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) const {
    parallel_for(count, 20000 + 100 * static_cast<double>(pattern_->nnz()),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = begin; i < end; ++i) body(i);
                 });
  }

  Pattern::Ptr pattern_;
  Shape batch_;
  std::vector<std::unique_ptr<const PseudoInverse>> inverses_;
};

// [A; damp I]
SparseParts with_damping(const SparseParts& a, double damp) {
  const Tensor diagonal =
      full(join(values_batch(a.values), {a.pattern->cols()}), damp, options_of(a.values));
  return make_parts(a.layout, TallStructure::of(*a.pattern).damped(),
                    cat({a.values, diagonal}, -1));
}

// For a canonical `a`, and a `b` of two or more dimensions.
Tensor minimise(SparseParts a, Tensor b, double damp, const Demands& demands) {
  const std::int64_t n = a.pattern->cols();
  const bool is_wide = a.pattern->rows() < n;
  if (is_wide) a = transposed(make_parts(a.layout, *a.pattern, conj(a.values)));
  // The damped answer solves [A; damp I] x = [b; 0] best. It is also the first part of the shortest
  // solution of [A, damp I] z = b, which is the smaller problem for a wide matrix.
  const bool is_damped = damp > 0 && a.pattern->nnz() > 0;
  if (is_damped) a = with_damping(a, damp);
  if (is_damped && !is_wide) {
    b = cat({b, zeros(join(batch_of(b.shape()), {n, b.shape().back()}), options_of(b))}, -2);
  }
  const Tensor x = std::make_shared<TallBatch>(a, demands)->apply(a.values, b, is_wide);
  return is_damped && is_wide ? x.slice(-2, 0, n).clone() : x;
}

}  // namespace
}  // namespace least_squares

Tensor lstsq(const SparseParts& a, const Tensor& b, const LeastSquaresOptions& options) {
  const OpScope scope("lstsq");
  least_squares::check_problem(a, b, options);
  const DType wide = wide_dtype(b.dtype());
  const bool is_vector = b.shape().size() == 1;
  const SparseParts matrix = canonical(a, wide);
  const Tensor sides = (is_vector ? b.unsqueeze(1) : b).to(wide);
  least_squares::check_finite(matrix);
  least_squares::check_finite(sides, "the right-hand side");
  // A damped problem has one answer, however its entries were rounded.
  const least_squares::Demands demands{b.dtype(), options.damp > 0 ? wide : b.dtype(),
                                       options.tolerance, sides.shape().back(), options.damp > 0};
  const Tensor x = least_squares::minimise(matrix, sides, options.damp, demands);
  return (is_vector ? x.squeeze(-1) : x).to(b.dtype());
}

}  // namespace spgrad::detail
