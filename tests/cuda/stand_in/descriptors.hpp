// What each cuSPARSE descriptor was told. The descriptors themselves are the real library's.
#pragma once

#include <cusparse.h>

#include <cstdint>
#include <memory>
#include <string>

#include "cuda/stand_in/memory.hpp"
#include "src/core/function_ref.hpp"

namespace spgrad::stand_in {

struct SparseShadow {
  std::int64_t serial;  // unlike the address, never reused
  std::int64_t rows, cols, nnz;
  const void* offsets;
  const void* columns;
  void* values;
  cusparseIndexType_t index_type;
  cusparseIndexBase_t base;
  cudaDataType type;
  std::int64_t batch = 1;
  std::int64_t offsets_stride = 0;
  std::int64_t entries_stride = 0;

  // The one kind of call that it serves, from its first size query on, and its workspace.
  std::string sized_for = {};
  std::shared_ptr<Allocation> workspace = {};
};

// A vector is a matrix of one column, without the rule on leading dimensions.
struct DenseShadow {
  bool is_vector;
  std::int64_t rows, cols, leading_dimension;
  void* values;
  cudaDataType type;
  cusparseOrder_t order;
  std::int64_t batch = 1;
  std::int64_t batch_stride = 0;
};

SparseShadow& sparse_shadow(cusparseConstSpMatDescr_t descriptor);
DenseShadow& dense_shadow(const void* descriptor);

cusparseStatus_t sparse_call(const char* call, detail::FunctionRef<void()> body);

}  // namespace spgrad::stand_in
