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

// x, broadcast to `shape`, contiguous and in double precision on the host. Only for reading.
Tensor on_host(const Tensor& x, const Shape& shape, const char* role) {
  const Tensor host = raw::on_device(x, Device::cpu());
  const Tensor wide = raw::contiguous(
      raw::as_dtype(raw::alias(host, broadcast(view_of(host), shape)), wide_dtype(x.dtype())));
  if (const auto place = find_not_finite(column_of(wide))) {
    fail<SolveError>("{} holds {} in row {}; replace every NaN and infinity", role,
                     column_of(wide)[*place],
                     *place / (is_complex(x.dtype()) ? 2 : 1) / shape.back() % shape.end()[-2]);
  }
  return wide;
}

// In real numbers. Each block is a pass over the factors, and long rows are read faster than short
// ones, but a solver's working memory grows with the width.
constexpr std::int64_t widest_block = 128;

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

Snapshot::Snapshot(const SparseParts& a)
    : pattern(a.pattern), values(a.values.detach()), wide_values(values) {
  if (!has_data()) return;
  canonical = pattern->canonical().share();
  const DType dtype = values.dtype();
  values = pattern->is_canonical()
               ? raw::copy(values, dtype)
               : raw::scatter_add(values, entry_dim(values), pattern->merge_map());
  wide_values = raw::as_dtype(raw::on_device(values, Device::cpu()), wide_dtype(dtype));
}

System::System(Snapshot matrices, Prepare prepare, Settings settings)
    : matrices_(std::move(matrices)),
      batch_(values_batch(matrices_.values)),
      settings_(std::move(settings)) {
  if (!matrices_.has_data()) return;
  solvers_.resize(element_count(batch_));
  for_each(std::ssize(solvers_), [&](std::int64_t item) {
    solvers_[item] = prepare(
        {*matrices_.canonical, row_of(matrices_.values, item), row_of(matrices_.wide_values, item),
         batch_.empty() ? "the matrix" : fmt::format("matrix {} of the batch", item)},
        item);
  });
}

void System::for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) const {
  const double cost = settings_.is_parallel ? 2000 + 20 * static_cast<double>(pattern().nnz()) : 0;
  parallel_for(count, cost, [&](std::int64_t begin, std::int64_t end) {
    try {
      for (std::int64_t i = begin; i < end; ++i) body(i);
    } catch (const std::bad_alloc&) {  // Eigen's
      fail<MemoryError>("out of memory with {} unknowns; use an iterative method, or free some",
                        pattern().rows());
    }
  });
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
    const Tensor y = self->solve_matrices(
        constant ? *constant : pass.input(0), pass.grad(),
        {.adjoint = !task.adjoint, .backward = true, .is_half = task.is_half}, report, {});
    if (pass.needs(1)) set_reduced(pass, 1, y);
    if (!pass.needs(0)) return;
    const Tensor x = pass.output();
    set_reduced(pass, 0, task.adjoint ? self->matrix_gradient(x, y) : self->matrix_gradient(y, x));
  });
}

// −u wᴴ at the entries.
Tensor System::matrix_gradient(const Tensor& u, const Tensor& w) const {
  const auto [left, right] = fold_into_depth(-u, conj(w), batch_);
  Tensor gradient = sddmm_values(pattern(), left, right);
  if (!settings_.entries_read) return gradient;
  const auto read = settings_.entries_read(pattern());
  return scatter_add(gather(gradient, entry_dim(gradient), *read), entry_dim(gradient), *read);
}

Tensor System::run(const Tensor& b, Task task, const Report& report,
                   const std::optional<Tensor>& guess) const {
  const Shape batch = check_broadcast(batch_, batch_of(b.shape()));
  const std::int64_t width = b.shape().back();
  const Shape shape = join(batch, {pattern().rows(), width});
  const bool has_data = b.device() != Device::meta() && element_count(shape) > 0;

  std::optional<Tensor> result;
  SolveStats worst;
  if (has_data) {
    const Tensor sides =
        on_host(b, shape, task.backward ? "the incoming gradient" : "the right-hand side");
    const Tensor x = guess ? raw::copy(on_host(*guess, shape, "the guess"), sides.dtype())
                           : raw::allocate(shape, options_of(sides));
    const std::int64_t parts = is_complex(b.dtype()) ? 2 : 1;
    const std::int64_t blocks = ceil_div(width * parts, widest_block);
    HostVector<SolveStats> stats(element_count(batch) * blocks);
    for_each(std::ssize(stats), [&](std::int64_t index) {
      const std::int64_t item = index / blocks;
      const std::int64_t left = share_begin(width, index % blocks, blocks);
      const std::int64_t right = share_begin(width, index % blocks + 1, blocks);
      const std::int64_t offset = (item * pattern().rows() * width + left) * parts;
      stats[index] = solvers_[source_item(item, batch_, batch)]->solve(
          {&column_of(x)[offset], &column_of(sides)[offset], width, right - left, guess.has_value(),
           report != nullptr},
          task);
    });
    for (const SolveStats& one : stats) worst = worse(worst, one);
    result = raw::on_device(raw::as_dtype(x, b.dtype()), b.device());
  }

  if (report) {
    const GlobalLock<SolveReport> lock;  // threads may share one
    *report = task.backward ? SolveReport{report->forward, worst} : SolveReport{worst, {}};
  }
  return result ? *result : raw::allocate(shape, options_of(b));
}

}  // namespace spgrad::detail
