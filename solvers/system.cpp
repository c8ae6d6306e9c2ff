#include "solvers/system.hpp"

#include <algorithm>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "sparse/ops/sparse_dense.hpp"
#include "src/core/fork.hpp"
#include "src/core/parallel.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

Tensor row_of(const Tensor& contiguous, std::int64_t index) {
  const View& view = view_of(contiguous);
  const std::int64_t length = view.shape.back();
  return raw::alias(contiguous,
                    {advance(view.data, view.dtype, index * length), view.dtype, {length}, {1}});
}

Tensor swap_last_two(const Tensor& x) {
  View view = view_of(x);
  std::iter_swap(view.shape.end() - 2, view.shape.end() - 1);
  std::iter_swap(view.strides.end() - 2, view.strides.end() - 1);
  return raw::alias(x, view);
}

// The columns of x, broadcast to `shape`, one after another in double precision on the host.
Tensor host_columns(const Tensor& x, const Shape& shape, const char* role) {
  const Tensor host = raw::on_device(x, Device::cpu());
  const Tensor columns = raw::copy(swap_last_two(raw::alias(host, broadcast(view_of(host), shape))),
                                   wide_dtype(x.dtype()));
  if (const auto place = find_not_finite(column_of(columns))) {
    fail<SolveError>("{} holds {} in row {}; replace every NaN and infinity", role,
                     column_of(columns)[*place],
                     *place / (is_complex(x.dtype()) ? 2 : 1) % columns.shape().back());
  }
  return columns;
}

// Which item of `batch` is item `index` of a batch that it broadcasts to.
std::int64_t source_item(std::int64_t index, const Shape& batch, const Shape& full) {
  std::int64_t item = 0;
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= batch.size(); ++back) {
    const std::int64_t extent = batch[batch.size() - back];
    if (extent > 1) item += index % extent * stride;
    index /= full[full.size() - back];
    stride *= extent;
  }
  return item;
}

// Enough for a dense kernel, and few enough that a column is still in cache when it is checked.
constexpr std::int64_t max_block = 16;

SolveStats worse(const SolveStats& a, const SolveStats& b) {
  return {std::max(a.iterations, b.iterations), std::max(a.residual, b.residual)};
}

// Solves for the rows [begin, end) of `x`, from those of `b`.
SolveStats solve_columns(const Solver& solver, const Tensor& x, const Tensor& b, std::int64_t begin,
                         std::int64_t end, Task task) {
  std::vector<RightHandSide> block;
  for (std::int64_t i = begin; i < end; ++i) {
    const RightHandSide side{column_of(row_of(b, i)), column_of(row_of(x, i))};
    if (std::ranges::any_of(side.b, [](double part) { return part != 0; })) {
      block.push_back(side);
    } else {
      std::ranges::fill(side.x, 0.0);
    }
  }
  solver.solve(block, task);
  SolveStats worst;
  for (const RightHandSide& side : block) {
    worst = worse(worst, side.stats);
    solver.matrix().round(side.x);
    if (find_not_finite(side.x)) {
      fail<SolveError>("{} with {} overflows {}; scale the matrix up or the right-hand side down",
                       task.name(), solver.matrix().name, solver.matrix().dtype());
    }
  }
  return worst;
}

}  // namespace

void check_system(const SparseParts& a) {
  const DType dtype = a.values.dtype();
  if (is_integer(dtype) || is_half(dtype)) {
    fail<DTypeError>("{} is too coarse for a solver; convert to float32 or float64", dtype);
  }
  if (a.pattern->rows() != a.pattern->cols()) {
    fail<ShapeError>("the matrix has shape {}; give a square one", a.shape);
  }
}

Shape check_system(const SparseParts& a, const Tensor& b) {
  check_alike(a.values, b);
  check_system(a);
  const Shape& shape = b.shape();
  const std::int64_t n = a.pattern->rows();
  if (shape.empty() || shape[shape.size() == 1 ? 0 : shape.size() - 2] != n) {
    fail<ShapeError>("the right-hand side is {} for a matrix {}; make it [{}] or [..., {}, k]",
                     shape, a.shape, n, n);
  }
  const Shape batch = check_broadcast(values_batch(a.values), batch_of(shape));
  return join(batch, shape.size() == 1 ? Shape{n} : Shape{n, shape.back()});
}

System::System(const SparseParts& a, Prepare prepare, Settings settings)
    : pattern_(a.pattern), batch_(values_batch(a.values)), settings_(std::move(settings)) {
  if (a.values.device() == Device::meta() || pattern_->rows() == 0) return;
  const DType dtype = a.values.dtype();
  const Tensor values = pattern_->is_canonical() ? raw::copy(a.values, dtype)
                                                 : raw::scatter_add(a.values, entry_dim(a.values),
                                                                    pattern_->merge_map());
  const Tensor wide = raw::as_dtype(raw::on_device(values, Device::cpu()), wide_dtype(dtype));
  solvers_.resize(element_count(batch_));
  for_each(std::ssize(solvers_), [&](std::int64_t item) {
    solvers_[item] =
        prepare({pattern_->canonical(), row_of(values, item), row_of(wide, item),
                 batch_.empty() ? "the matrix" : fmt::format("matrix {} of the batch", item)});
  });
}

void System::for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) const {
  share_out(count, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) body(i);
  });
}

void System::share_out(std::int64_t count,
                       FunctionRef<void(std::int64_t, std::int64_t)> body) const {
  const auto run_share = [&](std::int64_t begin, std::int64_t end) {
    try {
      body(begin, end);
    } catch (const std::bad_alloc&) {  // Eigen's
      fail<MemoryError>("out of memory with {} unknowns; use an iterative method, or free some",
                        pattern_->rows());
    }
  };
  if (!settings_.is_parallel) return run_share(0, count);
  parallel_for(count, 10 * static_cast<double>(pattern_->nnz()), run_share);
}

Tensor System::solve(const Tensor& values, const Tensor& b, Task task, const Report& report,
                     const std::optional<Tensor>& guess) const {
  if (b.shape().size() > 1) return solve_matrices(values, b, task, report, guess);
  std::optional<Tensor> column;
  if (guess) column = guess->detach().unsqueeze(-1);
  return solve_matrices(values, b.unsqueeze(1), task, report, column).squeeze(-1);
}

Tensor System::solve_matrices(const Tensor& values, const Tensor& b, Task task,
                              const Report& report, const std::optional<Tensor>& guess) const {
  Recorder op(values, b);
  // The solvers have the numbers. The values matter only as a place in the graph.
  std::optional<Tensor> constant;
  if (op.needs(0)) {
    op.save_input(0);
    op.save_output();
  } else {
    constant = values.detach();
  }
  return op.finish(run(b, task, report, guess), [self = shared_from_this(), constant, task,
                                                 report](Backward& pass) {
    // With x = A⁻¹ b and y = A⁻ᴴ g, the gradients are y and −y xᴴ.
    const Tensor y = self->solve_matrices(constant ? *constant : pass.input(0), pass.grad(),
                                          {!task.adjoint, true}, report, {});
    if (pass.needs(1)) set_reduced(pass, 1, y);
    if (!pass.needs(0)) return;
    const Tensor x = pass.output();
    set_reduced(pass, 0, task.adjoint ? self->matrix_gradient(x, y) : self->matrix_gradient(y, x));
  });
}

// −u wᴴ at the entries.
Tensor System::matrix_gradient(const Tensor& u, const Tensor& w) const {
  const auto [left, right] = fold_into_depth(-u, conj(w), batch_);
  Tensor gradient = sddmm_values(*pattern_, left, right);
  if (!settings_.entries_read) return gradient;
  const auto read = settings_.entries_read(*pattern_);
  return scatter_add(gather(gradient, entry_dim(gradient), *read), entry_dim(gradient), *read);
}

Tensor System::run(const Tensor& b, Task task, const Report& report,
                   const std::optional<Tensor>& guess) const {
  const Shape batch = check_broadcast(batch_, batch_of(b.shape()));
  const std::int64_t width = b.shape().back();
  const Shape shape = join(batch, {pattern_->rows(), width});
  const bool has_data = b.device() != Device::meta() && element_count(shape) > 0;

  std::optional<Tensor> result;
  SolveStats worst;
  if (has_data) {
    const Tensor sides =
        host_columns(b, shape, task.backward ? "the incoming gradient" : "the right-hand side");
    const Tensor x = guess ? host_columns(*guess, shape, "the guess")
                           : raw::filled(sides.shape(), options_of(sides));
    HostVector<SolveStats> stats(element_count(batch) * width);
    share_out(std::ssize(stats), [&](std::int64_t begin, std::int64_t end) {
      while (begin < end) {
        const std::int64_t item = begin / width;
        const std::int64_t stop = std::min({end, (item + 1) * width, begin + max_block});
        stats[begin] =
            solve_columns(*solvers_[source_item(item, batch_, batch)], x, sides, begin, stop, task);
        begin = stop;
      }
    });
    for (const SolveStats& one : stats) worst = worse(worst, one);
    result = raw::on_device(raw::copy(swap_last_two(x), b.dtype()), b.device());
  }

  if (report) {
    const GlobalLock<SolveReport> lock;  // threads may share one
    *report = task.backward ? SolveReport{report->forward, worst} : SolveReport{worst, {}};
  }
  return result ? *result : raw::allocate(shape, options_of(b));
}

}  // namespace spgrad::detail
