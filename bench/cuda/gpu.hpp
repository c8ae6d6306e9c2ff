// The GPU, as a program that calls CUDA and cuSPARSE itself would hold it.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "bench/support/cuda_handles.hpp"
#include "products/contender.hpp"

namespace spgrad::bench::cuda {

using cuda_handles::allocate;
using cuda_handles::check;
using cuda_handles::make;
using cuda_handles::Owned;

// Linking cuSPARSE would stop the benchmark from starting without it. So its functions are looked
// up in the copy that spgrad has loaded, which also gives both sides the same version.
void* find_cusparse_function(const char* name);

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define SPGRAD_BENCH_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find_cusparse_function(#name))

struct Cusparse {
  SPGRAD_BENCH_FUNCTION(cusparseGetProperty);
  SPGRAD_BENCH_FUNCTION(cusparseGetErrorString);
  SPGRAD_BENCH_FUNCTION(cusparseCreate);
  SPGRAD_BENCH_FUNCTION(cusparseDestroy);
  SPGRAD_BENCH_FUNCTION(cusparseSetStream);
  SPGRAD_BENCH_FUNCTION(cusparseCreateCsr);
  SPGRAD_BENCH_FUNCTION(cusparseCsrSetStridedBatch);
  SPGRAD_BENCH_FUNCTION(cusparseDestroySpMat);
  SPGRAD_BENCH_FUNCTION(cusparseCreateDnMat);
  SPGRAD_BENCH_FUNCTION(cusparseDnMatSetStridedBatch);
  SPGRAD_BENCH_FUNCTION(cusparseDestroyDnMat);
  SPGRAD_BENCH_FUNCTION(cusparseCreateDnVec);
  SPGRAD_BENCH_FUNCTION(cusparseDestroyDnVec);
  SPGRAD_BENCH_FUNCTION(cusparseSpMV_bufferSize);
  SPGRAD_BENCH_FUNCTION(cusparseSpMV_preprocess);
  SPGRAD_BENCH_FUNCTION(cusparseSpMV);
  SPGRAD_BENCH_FUNCTION(cusparseSpMM_bufferSize);
  SPGRAD_BENCH_FUNCTION(cusparseSpMM_preprocess);
  SPGRAD_BENCH_FUNCTION(cusparseSpMM);
  SPGRAD_BENCH_FUNCTION(cusparseSDDMM_bufferSize);
  SPGRAD_BENCH_FUNCTION(cusparseSDDMM_preprocess);
  SPGRAD_BENCH_FUNCTION(cusparseSDDMM);
};
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

const Cusparse& cusparse();

// One stream, which every contender uses, with a cuSPARSE handle and a clock on it.
class Gpu {
 public:
  Gpu();

  cudaStream_t stream() const { return stream_.get(); }
  cusparseHandle_t handle() const { return handle_.get(); }
  // The seconds between events that are queued before and after `work`.
  double time(const std::function<void()>& work) const;
  // Waits until the copy is done.
  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind direction) const;

 private:
  Owned<cudaStream_t> stream_;
  Owned<cudaEvent_t> start_;
  Owned<cudaEvent_t> stop_;
  Owned<cusparseHandle_t> handle_;
};

// The one peer, which enters with each route that suits the problem.
constexpr std::string_view cusparse_peer = "cusparse";
std::vector<Entrant> cusparse_entrants(const Problem& problem, const Gpu& gpu);

}  // namespace spgrad::bench::cuda
