// MKL's inspector-executor API: create, hint and optimise once, then multiply.
#include <mkl_cblas.h>
#include <mkl_service.h>
#include <mkl_spblas.h>

#include <fstream>
#include <memory>
#include <stdexcept>
#include <type_traits>

#include "by_precision.hpp"
#include "peers.hpp"

namespace spgrad::bench::peers {
namespace {

template <class T>
struct SparseBlas {
  static constexpr auto create_csr =
      by_precision<T>(mkl_sparse_s_create_csr, mkl_sparse_d_create_csr);
  static constexpr auto mv = by_precision<T>(mkl_sparse_s_mv, mkl_sparse_d_mv);
  static constexpr auto mm = by_precision<T>(mkl_sparse_s_mm, mkl_sparse_d_mm);
};

using Handle = std::shared_ptr<std::remove_pointer_t<sparse_matrix_t>>;

constexpr sparse_operation_t plain = SPARSE_OPERATION_NON_TRANSPOSE;
constexpr sparse_operation_t transposed = SPARSE_OPERATION_TRANSPOSE;
constexpr matrix_descr general{SPARSE_MATRIX_TYPE_GENERAL, SPARSE_FILL_MODE_FULL,
                               SPARSE_DIAG_NON_UNIT};
constexpr MKL_INT expected_calls = 1'000'000;  // enough to repay any analysis

void require(sparse_status_t status, const char* step) {
  if (status == SPARSE_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("MKL: ") + step + " gave status " + std::to_string(status));
}

template <class T>
Handle create(const Pattern& a, const T* values) {
  // MKL's signature lacks const, but only its ordering and editing routines write.
  auto* offsets = const_cast<MKL_INT*>(a.row_offsets);
  auto* cols = const_cast<MKL_INT*>(a.col_indices);
  sparse_matrix_t handle = nullptr;
  require(SparseBlas<T>::create_csr(&handle, SPARSE_INDEX_BASE_ZERO, a.rows, a.cols, offsets,
                                    offsets + 1, cols, const_cast<T*>(values)),
          "create_csr");
  return {handle, mkl_sparse_destroy};
}

template <class T>
Product<T> prepare(const Pattern& a, const T* values, DenseFormat format) {
  const Handle handle = create(a, values);
  const MKL_INT width = format.width;
  if (width == 1) {
    require(mkl_sparse_set_mv_hint(handle.get(), plain, general, expected_calls), "set_mv_hint");
    require(mkl_sparse_optimize(handle.get()), "optimize");
    return [handle](const T* x, T* y) {
      require(SparseBlas<T>::mv(plain, 1, handle.get(), general, x, 0, y), "mv");
    };
  }
  const auto layout = format.column_major ? SPARSE_LAYOUT_COLUMN_MAJOR : SPARSE_LAYOUT_ROW_MAJOR;
  const MKL_INT ldx = format.column_major ? a.cols : width;
  const MKL_INT ldy = format.column_major ? a.rows : width;
  require(mkl_sparse_set_mm_hint(handle.get(), plain, general, layout, width, expected_calls),
          "set_mm_hint");
  require(mkl_sparse_optimize(handle.get()), "optimize");
  return [handle, layout, width, ldx, ldy](const T* x, T* y) {
    require(SparseBlas<T>::mm(plain, 1, handle.get(), general, layout, x, width, ldx, 0, y, ldy),
            "mm");
  };
}

enum class Once { transposed_op, transposed_copy, optimised };

template <class T, Once How>
void once(const BothProducts<T>& p) {
  constexpr sparse_layout_t layout = SPARSE_LAYOUT_ROW_MAJOR;
  const auto multiply = [&](sparse_operation_t operation, const Handle& a, const T* x, T* y) {
    require(SparseBlas<T>::mm(operation, 1, a.get(), general, layout, x, p.width, p.width, 0, y,
                              p.width),
            "mm");
  };
  const Handle a = create(p.a, p.values);
  if constexpr (How == Once::optimised) {
    for (const sparse_operation_t operation : {plain, transposed}) {
      require(mkl_sparse_set_mm_hint(a.get(), operation, general, layout, p.width, expected_calls),
              "set_mm_hint");
    }
    require(mkl_sparse_optimize(a.get()), "optimize");
  }
  multiply(plain, a, p.x, p.y);
  if constexpr (How == Once::transposed_copy) {
    sparse_matrix_t copy = nullptr;
    require(mkl_sparse_convert_csr(a.get(), transposed, &copy), "convert_csr");
    multiply(plain, Handle(copy, mkl_sparse_destroy), p.grad_y, p.grad_x);
  } else {
    multiply(transposed, a, p.grad_y, p.grad_x);
  }
}

template <Once How>
OnceMethod once_method(std::string_view name) {
  return {name, once<float, How>, once<double, How>};
}

std::string version() {
  MKLVersion numbers{};
  mkl_get_version(&numbers);
  return std::to_string(numbers.MajorVersion) + '.' + std::to_string(numbers.UpdateVersion);
}

// Each set is a library of its own, which the first computation loads.
std::string loaded_kernels() {
  const float one = 1;
  cblas_sdot(1, &one, 1, &one, 1);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    for (const std::string set : {"avx10", "avx512", "avx2", "avx", "mc3", "def"}) {
      if (line.find("/libmkl_" + set + ".so") == std::string::npos) continue;
      return set == "def" ? "generic" : set;
    }
  }
  return "unknown";
}

}  // namespace

Library mkl_library() {
  return {"mkl",
          version(),
          mkl_set_num_threads,
          Kind::sparse,
          {{"", prepare<float>, prepare<double>}},
          loaded_kernels(),
          {once_method<Once::transposed_op>("transposed-op"),
           once_method<Once::transposed_copy>("transposed-copy"),
           once_method<Once::optimised>("optimised")}};
}

}  // namespace spgrad::bench::peers
