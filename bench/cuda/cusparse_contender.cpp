// Plain calls to cuSPARSE. Memory, descriptors and workspaces are all made before the timing.
#include <fmt/format.h>

#include <algorithm>
#include <spgrad/factories.hpp>
#include <stdexcept>

#include "gpu.hpp"

namespace spgrad::bench::cuda {
namespace {

constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;

template <class T>
constexpr cudaDataType data_type = std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_64F;

// Equally long arrays on the device. Each starts at a multiple of 16 bytes, as SpMM needs.
template <class T>
class Items {
 public:
  Items(const Gpu& gpu, std::int64_t count, std::int64_t size)
      : gpu_(&gpu),
        count_(count),
        size_(size),
        stride_((size + aligned - 1) / aligned * aligned),
        memory_(allocate(bytes())) {}

  Items(const Gpu& gpu, std::int64_t count, const std::vector<T>& elements)
      : Items(gpu, count, std::ssize(elements) / count) {
    std::vector<T> spaced(count_ * stride_);
    for (std::int64_t i = 0; i < count_; ++i) {
      std::copy_n(elements.data() + i * size_, size_, spaced.data() + i * stride_);
    }
    gpu.copy(data(), spaced.data(), bytes(), cudaMemcpyHostToDevice);
  }

  T* data(std::int64_t item = 0) const { return static_cast<T*>(memory_.get()) + item * stride_; }
  std::int64_t stride() const { return stride_; }

  // With huge numbers: cuSPARSE doesn't promise that a beta of 0 erases NaN.
  void poison() const { check(cudaMemsetAsync(data(), 0x7f, bytes(), gpu_->stream())); }

  Tensor download() const {
    std::vector<T> spaced(count_ * stride_);
    gpu_->copy(spaced.data(), data(), bytes(), cudaMemcpyDeviceToHost);
    return tensor(spaced, {count_, stride_}).slice(1, 0, size_);
  }

 private:
  static constexpr std::int64_t aligned = 16 / sizeof(T);
  std::size_t bytes() const { return count_ * stride_ * sizeof(T); }

  const Gpu* gpu_;
  std::int64_t count_;
  std::int64_t size_;
  std::int64_t stride_;
  Owned<void*> memory_;
};

template <class T>
struct Csr {
  Csr(const Gpu& gpu, const Matrix& a)
      : offsets(gpu, 1, a.row_offsets),
        columns(gpu, 1, a.col_indices),
        values(gpu, 1, std::vector<T>(a.values.begin(), a.values.end())),
        descriptor(make(cusparse().cusparseCreateCsr, cusparse().cusparseDestroySpMat, a.rows,
                        a.cols, a.nnz(), offsets.data(), columns.data(), values.data(),
                        CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                        data_type<T>)) {}

  Items<std::int32_t> offsets;
  Items<std::int32_t> columns;
  Items<T> values;
  Owned<cusparseSpMatDescr_t> descriptor;
};

using Descriptors = std::vector<Owned<cusparseDnMatDescr_t>>;

// A batch of `count` row-major matrices, and the ways to describe it to cuSPARSE.
template <class T>
struct Operand {
  Items<T> items;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t count;

  // One for each call, where a call takes `per_call` items.
  Descriptors by_rows(int per_call) const {
    const Cusparse& api = cusparse();
    Descriptors descriptors;
    for (std::int64_t first = 0; first < count; first += per_call) {
      descriptors.push_back(make(api.cusparseCreateDnMat, api.cusparseDestroyDnMat, rows, cols,
                                 cols, items.data(first), data_type<T>, CUSPARSE_ORDER_ROW));
      if (per_call > 1) {
        check(api.cusparseDnMatSetStridedBatch(descriptors.back().get(), per_call, items.stride()));
      }
    }
    return descriptors;
  }

  // A batch of vectors is one column-major matrix.
  Descriptors as_columns() const {
    return {make(cusparse().cusparseCreateDnMat, cusparse().cusparseDestroyDnMat, rows, count,
                 items.stride(), items.data(), data_type<T>, CUSPARSE_ORDER_COL)};
  }

  std::vector<Owned<cusparseDnVecDescr_t>> as_vectors() const {
    std::vector<Owned<cusparseDnVecDescr_t>> vectors;
    vectors.reserve(count);
    for (std::int64_t i = 0; i < count; ++i) {
      vectors.push_back(make(cusparse().cusparseCreateDnVec, cusparse().cusparseDestroyDnVec, rows,
                             items.data(i), data_type<T>));
    }
    return vectors;
  }

  Tensor as_tensor() const {
    return borrow(items.data(), {count, rows, cols}, {items.stride(), cols, 1}, Device::cuda());
  }
};

// Room for the items of a batch side by side, as one matrix and as a view of the batch's shape.
template <class T>
struct SideBySide {
  SideBySide(const Gpu& gpu, const Operand<T>& batch)
      : matrix{Items<T>(gpu, 1, batch.rows * batch.count * batch.cols), batch.rows,
               batch.count * batch.cols, 1},
        view(borrow(matrix.items.data(), {batch.count, batch.rows, batch.cols},
                    {batch.cols, matrix.cols, 1}, Device::cuda())) {
    matrix.items.poison();
  }

  Operand<T> matrix;
  Tensor view;
};

enum class Calls { vectors, items, strided, columns, wide };

struct Route {
  std::string_view name;
  Calls calls;
  cusparseSpMMAlg_t algorithm = CUSPARSE_SPMM_CSR_ALG2;
};

std::vector<Route> routes_for(const Task& task) {
  using enum Calls;
  if (task.batch == 1 && task.width == 1) return {{"SpMV", vectors}};
  if (task.batch == 1) return {{"alg2", items}, {"alg3", items, CUSPARSE_SPMM_CSR_ALG3}};
  std::vector<Route> routes{{"wide", wide}, {"wide-alg3", wide, CUSPARSE_SPMM_CSR_ALG3}};
  if (task.width == 1) {
    routes.insert(routes.end(), {{"loop", vectors}, {"columns", columns, CUSPARSE_SPMM_CSR_ALG1}});
  } else {
    routes.insert(routes.end(), {{"loop", items}, {"strided", strided}});
  }
  return routes;
}

// The most items that can go in each of a set of equal calls, under cuSPARSE's limit.
int items_per_call(int batch) {
  int count = std::min(batch, 65'535);
  while (batch % count != 0) --count;
  return count;
}

using Run = std::function<void()>;

template <class T>
Run spmv(const Gpu& gpu, const Csr<T>& a, const Operand<T>& x, const Operand<T>& y) {
  const Cusparse& api = cusparse();
  const auto call = [a, xs = x.as_vectors(), ys = y.as_vectors(), handle = gpu.handle()](
                        auto function, std::int64_t i, auto last) {
    const T alpha = 1;
    const T beta = 0;
    check(function(handle, plain, &alpha, a.descriptor.get(), xs[i].get(), &beta, ys[i].get(),
                   data_type<T>, CUSPARSE_SPMV_ALG_DEFAULT, last));
  };
  std::size_t bytes = 0;
  call(api.cusparseSpMV_bufferSize, 0, &bytes);
  const Owned<void*> workspace = allocate(bytes);
  call(api.cusparseSpMV_preprocess, 0, workspace.get());
  return [call, &api, calls = x.count, workspace] {
    for (std::int64_t i = 0; i < calls; ++i) call(api.cusparseSpMV, i, workspace.get());
  };
}

template <class T>
Run spmm(const Gpu& gpu, const Csr<T>& a, const Descriptors& xs, const Descriptors& ys,
         cusparseSpMMAlg_t algorithm) {
  const Cusparse& api = cusparse();
  const auto call = [a, xs, ys, algorithm, handle = gpu.handle()](auto function, std::size_t i,
                                                                  auto last) {
    const T alpha = 1;
    const T beta = 0;
    check(function(handle, plain, plain, &alpha, a.descriptor.get(), xs[i].get(), &beta,
                   ys[i].get(), data_type<T>, algorithm, last));
  };
  std::size_t bytes = 0;
  call(api.cusparseSpMM_bufferSize, 0, &bytes);
  const Owned<void*> workspace = allocate(bytes);
  // Only the other two gain from it.
  if (algorithm != CUSPARSE_SPMM_CSR_ALG2) call(api.cusparseSpMM_preprocess, 0, workspace.get());
  return [call, &api, calls = xs.size(), workspace] {
    for (std::size_t i = 0; i < calls; ++i) call(api.cusparseSpMM, i, workspace.get());
  };
}

// CUDA's own strided copies are slow for short rows, so spgrad's kernel does the repacking.
template <class T>
Run wide_spmm(const Gpu& gpu, const Csr<T>& a, const Operand<T>& x, const Operand<T>& y,
              cusparseSpMMAlg_t algorithm) {
  SideBySide<T> wide_x(gpu, x);
  const SideBySide<T> wide_y(gpu, y);
  const Run multiply = spmm(gpu, a, wide_x.matrix.by_rows(1), wide_y.matrix.by_rows(1), algorithm);
  return [=, from = x.as_tensor(), to = y.as_tensor()]() mutable {
    wide_x.view.copy_(from);
    multiply();
    to.copy_(wide_y.view);
  };
}

// One result of a problem, with the calls that compute it.
template <class T>
struct Step {
  Run run;
  Items<T> result;
};

// a @ x
template <class T>
Step<T> product(const Gpu& gpu, const Matrix& matrix, const Operand<T>& x, const Route& route) {
  const Csr<T> a(gpu, matrix);
  const Operand<T> y{Items<T>(gpu, x.count, matrix.rows * x.cols), matrix.rows, x.cols, x.count};
  if (route.calls == Calls::vectors) return {spmv(gpu, a, x, y), y.items};
  if (route.calls == Calls::wide) return {wide_spmm(gpu, a, x, y, route.algorithm), y.items};
  if (route.calls == Calls::columns) {
    return {spmm(gpu, a, x.as_columns(), y.as_columns(), route.algorithm), y.items};
  }
  const int per_call =
      route.calls == Calls::strided ? items_per_call(static_cast<int>(x.count)) : 1;
  if (per_call > 1)
    check(cusparse().cusparseCsrSetStridedBatch(a.descriptor.get(), per_call, 0, 0));
  return {spmm(gpu, a, x.by_rows(per_call), y.by_rows(per_call), route.algorithm), y.items};
}

// grad_y @ xᵀ at the entries of the matrix. No call sums over a batch, so this always loops.
template <class T>
Step<T> values_gradient(const Gpu& gpu, const Matrix& matrix, const Operand<T>& grad_y,
                        const Operand<T>& x) {
  const Cusparse& api = cusparse();
  const Csr<T> out(gpu, matrix);
  const Descriptors us = grad_y.by_rows(1);
  const Descriptors vs = x.by_rows(1);
  const auto call = [out, us, vs, handle = gpu.handle()](auto function, std::size_t i, auto last) {
    const T alpha = 1;
    const T beta = i == 0 ? 0 : 1;
    check(function(handle, plain, CUSPARSE_OPERATION_TRANSPOSE, &alpha, us[i].get(), vs[i].get(),
                   &beta, out.descriptor.get(), data_type<T>, CUSPARSE_SDDMM_ALG_DEFAULT, last));
  };
  std::size_t bytes = 0;
  call(api.cusparseSDDMM_bufferSize, 0, &bytes);
  const Owned<void*> workspace = allocate(bytes);
  call(api.cusparseSDDMM_preprocess, 0, workspace.get());
  const auto run = [call, &api, calls = us.size(), workspace] {
    for (std::size_t i = 0; i < calls; ++i) call(api.cusparseSDDMM, i, workspace.get());
  };
  return {run, out.values};
}

template <class T>
class DirectCalls final : public Contender {
 public:
  // The operands are x, and in training the gradient of y.
  DirectCalls(const Gpu& gpu, const Matrix& a, const std::vector<Operand<T>>& operands,
              const Route& route)
      : gpu_(&gpu), operands_(operands), steps_{product(gpu, a, operands[0], route)} {
    if (operands.size() == 1) return;
    steps_.push_back(values_gradient(gpu, a, operands[1], operands[0]));
    steps_.push_back(product(gpu, transposed(a), operands[1], route));
  }

  double time(std::int64_t calls) override {
    return gpu_->time([&] {
      for (std::int64_t call = 0; call < calls; ++call) {
        for (const Step<T>& step : steps_) step.run();
      }
    });
  }

  void poison() override {
    for (const Step<T>& step : steps_) step.result.poison();
  }

  std::vector<Tensor> outputs() const override {
    std::vector<Tensor> results;
    results.reserve(steps_.size());
    for (const Step<T>& step : steps_) results.push_back(step.result.download());
    return results;
  }

 private:
  const Gpu* gpu_;
  std::vector<Operand<T>> operands_;  // the steps' descriptors point into them
  std::vector<Step<T>> steps_;
};

template <class T>
std::vector<Entrant> entrants_in(const Problem& problem, const Gpu& gpu) {
  const Task& task = problem.task();
  const auto upload = [&](const Tensor& operand, std::int64_t rows) {
    return Operand<T>{Items<T>(gpu, task.batch, operand.to_vector<T>()), rows, task.width,
                      task.batch};
  };
  std::vector<Operand<T>> operands{upload(problem.x(), problem.matrix().cols)};
  if (task.training()) operands.push_back(upload(problem.grad_y(), problem.matrix().rows));

  std::vector<Entrant> entrants;
  for (const Route& route : routes_for(task)) {
    // Which algorithms take which operands depends on the version.
    try {
      entrants.push_back(
          {cusparse_peer, route.name,
           std::make_unique<DirectCalls<T>>(gpu, problem.matrix(), operands, route)});
    } catch (const std::runtime_error& error) {
      fmt::print(stderr, "spgrad-bench: the route {} is left out, as {}\n", route.name,
                 error.what());
    }
  }
  if (entrants.empty()) throw std::runtime_error("cuSPARSE has refused every route");
  return entrants;
}

}  // namespace

std::vector<Entrant> cusparse_entrants(const Problem& problem, const Gpu& gpu) {
  return problem.task().dtype == DType::float32 ? entrants_in<float>(problem, gpu)
                                                : entrants_in<double>(problem, gpu);
}

}  // namespace spgrad::bench::cuda
