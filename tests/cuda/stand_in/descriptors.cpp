// cuSPARSE's descriptor calls. They need no GPU, so the real library judges each one first.
#include "cuda/stand_in/descriptors.hpp"

#include <dlfcn.h>

#include <map>

#include "cuda/stand_in/rules.hpp"

namespace spgrad::stand_in {
namespace {

template <class Shadow>
using Shadows = std::map<const void*, Shadow>;

template <class Function>
Function real_function(const char* name) {
  static void* const library = dlopen(SPGRAD_CUSPARSE_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  require(library != nullptr, "cannot load {}", SPGRAD_CUSPARSE_LIBRARY);
  void* function = dlsym(library, name);
  require(function != nullptr, "the real cuSPARSE lacks {}", name);
  return reinterpret_cast<Function>(function);
}

#define REAL(function) real_function<decltype(&::function)>(#function)

void require_accepted(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  require(false, "the real cuSPARSE reports \"{}\"", REAL(cusparseGetErrorString)(status));
}

template <class Shadow>
Shadow& shadow_of(const void* descriptor) {
  const auto found = global<Shadows<Shadow>>().find(descriptor);
  require(found != global<Shadows<Shadow>>().end(), "a descriptor doesn't exist");
  return found->second;
}

template <class Shadow>
void remember(const void* descriptor, const Shadow& shadow) {
  global<Shadows<Shadow>>().emplace(descriptor, shadow);
  ++global<Counters>().descriptors_created;
  ++global<Counters>().live_descriptors;
}

template <class Shadow>
void forget(const void* descriptor) {
  require(global<Shadows<Shadow>>().erase(descriptor) == 1, "the descriptor doesn't exist");
  --global<Counters>().live_descriptors;
}

}  // namespace

SparseShadow& sparse_shadow(cusparseConstSpMatDescr_t descriptor) {
  return shadow_of<SparseShadow>(descriptor);
}

DenseShadow& dense_shadow(const void* descriptor) { return shadow_of<DenseShadow>(descriptor); }

cusparseStatus_t sparse_call(const char* call, detail::FunctionRef<void()> body) {
  const auto held = lock();
  return obeys_rules(call, body) ? CUSPARSE_STATUS_SUCCESS : CUSPARSE_STATUS_INVALID_VALUE;
}

}  // namespace spgrad::stand_in

using namespace spgrad::stand_in;

extern "C" {

const char* cusparseGetErrorString(cusparseStatus_t status) {
  return status == CUSPARSE_STATUS_SUCCESS ? "success" : "refused by the stand-in";
}

// ---- Sparse matrices

cusparseStatus_t cusparseCreateCsr(cusparseSpMatDescr_t* descriptor, int64_t rows, int64_t cols,
                                   int64_t nnz, void* offsets, void* columns, void* values,
                                   cusparseIndexType_t offset_type, cusparseIndexType_t index_type,
                                   cusparseIndexBase_t base, cudaDataType type) {
  return sparse_call(__func__, [&] {
    require_accepted(REAL(cusparseCreateCsr)(descriptor, rows, cols, nnz, offsets, columns, values,
                                             offset_type, index_type, base, type));
    const std::int64_t serial = global<Counters>().descriptors_created + 1;
    remember(*descriptor, SparseShadow{serial, rows, cols, nnz, offsets, columns, values,
                                       index_type, base, type});
  });
}

cusparseStatus_t cusparseCsrSetStridedBatch(cusparseSpMatDescr_t descriptor, int batch,
                                            int64_t offsets_stride, int64_t entries_stride) {
  return sparse_call(__func__, [&] {
    SparseShadow& shadow = sparse_shadow(descriptor);
    require_accepted(
        REAL(cusparseCsrSetStridedBatch)(descriptor, batch, offsets_stride, entries_stride));
    shadow.batch = batch;
    shadow.offsets_stride = offsets_stride;
    shadow.entries_stride = entries_stride;
  });
}

cusparseStatus_t cusparseSpMatSetValues(cusparseSpMatDescr_t descriptor, void* values) {
  return sparse_call(__func__, [&] {
    SparseShadow& shadow = sparse_shadow(descriptor);
    require_accepted(REAL(cusparseSpMatSetValues)(descriptor, values));
    shadow.values = values;
  });
}

cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t descriptor) {
  return sparse_call(__func__, [&] {
    forget<SparseShadow>(descriptor);
    require_accepted(REAL(cusparseDestroySpMat)(descriptor));
  });
}

// ---- Dense matrices

cusparseStatus_t cusparseCreateDnMat(cusparseDnMatDescr_t* descriptor, int64_t rows, int64_t cols,
                                     int64_t ld, void* values, cudaDataType type,
                                     cusparseOrder_t order) {
  return sparse_call(__func__, [&] {
    require_accepted(REAL(cusparseCreateDnMat)(descriptor, rows, cols, ld, values, type, order));
    remember(*descriptor, DenseShadow{false, rows, cols, ld, values, type, order});
  });
}

cusparseStatus_t cusparseDnMatSetStridedBatch(cusparseDnMatDescr_t descriptor, int batch,
                                              int64_t stride) {
  return sparse_call(__func__, [&] {
    DenseShadow& shadow = dense_shadow(descriptor);
    require_accepted(REAL(cusparseDnMatSetStridedBatch)(descriptor, batch, stride));
    shadow.batch = batch;
    shadow.batch_stride = stride;
  });
}

cusparseStatus_t cusparseDnMatSetValues(cusparseDnMatDescr_t descriptor, void* values) {
  return sparse_call(__func__, [&] {
    DenseShadow& shadow = dense_shadow(descriptor);
    require_accepted(REAL(cusparseDnMatSetValues)(descriptor, values));
    shadow.values = values;
  });
}

cusparseStatus_t cusparseDestroyDnMat(cusparseConstDnMatDescr_t descriptor) {
  return sparse_call(__func__, [&] {
    forget<DenseShadow>(descriptor);
    require_accepted(REAL(cusparseDestroyDnMat)(descriptor));
  });
}

// ---- Dense vectors

cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t* descriptor, int64_t size, void* values,
                                     cudaDataType type) {
  return sparse_call(__func__, [&] {
    require_accepted(REAL(cusparseCreateDnVec)(descriptor, size, values, type));
    remember(*descriptor, DenseShadow{true, size, 1, 1, values, type, CUSPARSE_ORDER_ROW});
  });
}

cusparseStatus_t cusparseDnVecSetValues(cusparseDnVecDescr_t descriptor, void* values) {
  return sparse_call(__func__, [&] {
    DenseShadow& shadow = dense_shadow(descriptor);
    require_accepted(REAL(cusparseDnVecSetValues)(descriptor, values));
    shadow.values = values;
  });
}

cusparseStatus_t cusparseDestroyDnVec(cusparseConstDnVecDescr_t descriptor) {
  return sparse_call(__func__, [&] {
    forget<DenseShadow>(descriptor);
    require_accepted(REAL(cusparseDestroyDnVec)(descriptor));
  });
}

}  // extern "C"
