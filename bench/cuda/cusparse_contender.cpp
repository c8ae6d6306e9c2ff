// Plain calls to cuSPARSE. Memory, descriptors and workspaces are all made before the timing.
#include <algorithm>
#include <spgrad/factories.hpp>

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

// One for each call, where a call takes `per_call` items.
template <class T>
Descriptors describe(const Items<T>& items, std::int64_t rows, const Task& task, int per_call) {
  const Cusparse& api = cusparse();
  Descriptors descriptors;
  for (std::int64_t first = 0; first < task.batch; first += per_call) {
    descriptors.push_back(make(api.cusparseCreateDnMat, api.cusparseDestroyDnMat, rows, task.width,
                               task.width, items.data(first), data_type<T>, CUSPARSE_ORDER_ROW));
    if (per_call > 1) {
      check(api.cusparseDnMatSetStridedBatch(descriptors.back().get(), per_call, items.stride()));
    }
  }
  return descriptors;
}

// One result of a problem, with the calls that compute it.
template <class T>
struct Step {
  std::function<void()> run;
  Items<T> result;
};

// a @ x
template <class T>
Step<T> product(const Gpu& gpu, const Matrix& matrix, const Task& task, const Items<T>& x,
                int per_call) {
  const Cusparse& api = cusparse();
  const Csr<T> a(gpu, matrix);
  if (per_call > 1) check(api.cusparseCsrSetStridedBatch(a.descriptor.get(), per_call, 0, 0));
  const Items<T> y(gpu, task.batch, std::int64_t{matrix.rows} * task.width);
  const Descriptors xs = describe(x, matrix.cols, task, per_call);
  const Descriptors ys = describe(y, matrix.rows, task, per_call);
  const auto call = [a, xs, ys, handle = gpu.handle()](auto function, std::size_t i, auto last) {
    const T alpha = 1;
    const T beta = 0;
    check(function(handle, plain, plain, &alpha, a.descriptor.get(), xs[i].get(), &beta,
                   ys[i].get(), data_type<T>, CUSPARSE_SPMM_CSR_ALG2, last));
  };
  std::size_t bytes = 0;
  call(api.cusparseSpMM_bufferSize, 0, &bytes);
  const auto run = [call, &api, calls = xs.size(), workspace = allocate(bytes)] {
    for (std::size_t i = 0; i < calls; ++i) call(api.cusparseSpMM, i, workspace.get());
  };
  return {run, y};
}

// grad_y @ xᵀ at the entries of the matrix. No call sums over a batch, so this always loops.
template <class T>
Step<T> values_gradient(const Gpu& gpu, const Matrix& matrix, const Task& task,
                        const Items<T>& grad_y, const Items<T>& x) {
  const Cusparse& api = cusparse();
  const Csr<T> out(gpu, matrix);
  const Descriptors us = describe(grad_y, matrix.rows, task, 1);
  const Descriptors vs = describe(x, matrix.cols, task, 1);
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
  DirectCalls(const Problem& problem, const Gpu& gpu, int per_call) : gpu_(&gpu) {
    const Matrix& a = problem.matrix();
    const Task& task = problem.task();
    const Items<T> x = upload(problem.x(), task);
    steps_.push_back(product(gpu, a, task, x, per_call));
    if (!task.training()) return;
    const Items<T> grad_y = upload(problem.grad_y(), task);
    steps_.push_back(values_gradient(gpu, a, task, grad_y, x));
    steps_.push_back(product(gpu, transposed(a), task, grad_y, per_call));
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
  Items<T> upload(const Tensor& operand, const Task& task) {
    return operands_.emplace_back(*gpu_, task.batch, operand.to_vector<T>());
  }

  const Gpu* gpu_;
  std::vector<Items<T>> operands_;  // the steps' descriptors point into them
  std::vector<Step<T>> steps_;
};

std::unique_ptr<Contender> contender(const Problem& problem, const Gpu& gpu, int per_call) {
  if (problem.task().dtype == DType::float32) {
    return std::make_unique<DirectCalls<float>>(problem, gpu, per_call);
  }
  return std::make_unique<DirectCalls<double>>(problem, gpu, per_call);
}

// The most items that can go in each of a set of equal calls, under cuSPARSE's limit.
int items_per_call(int batch) {
  int count = std::min(batch, 65'535);
  while (batch % count != 0) --count;
  return count;
}

}  // namespace

std::vector<Entrant> cusparse_entrants(const Problem& problem, const Gpu& gpu) {
  const int batch = problem.task().batch;
  std::vector<Entrant> entrants;
  entrants.push_back({direct_peer, batch > 1 ? "loop" : "call", contender(problem, gpu, 1)});
  entrants.push_back({strided_peer, "call", contender(problem, gpu, items_per_call(batch))});
  return entrants;
}

}  // namespace spgrad::bench::cuda
