// The dense peer, through MKL's BLAS: y [inputs, out] = x [inputs, in] @ weightsᵀ.
#include <mkl_cblas.h>

#include "by_precision.hpp"
#include "dense_weights.hpp"
#include "peers.hpp"

namespace spgrad::bench::peers {
namespace {

template <class T>
struct Blas {
  static constexpr auto gemv = by_precision<T>(cblas_sgemv, cblas_dgemv);
  static constexpr auto gemm = by_precision<T>(cblas_sgemm, cblas_dgemm);
  static constexpr auto packed_bytes =
      by_precision<T>(cblas_sgemm_pack_get_size, cblas_dgemm_pack_get_size);
  static constexpr auto pack = by_precision<T>(cblas_sgemm_pack, cblas_dgemm_pack);
  static constexpr auto compute = by_precision<T>(cblas_sgemm_compute, cblas_dgemm_compute);
};

template <class T, Order Stored>
Product<T> plain(const Pattern& a, const T* values, DenseFormat format) {
  return [weights = dense_weights(a, values, Stored), inputs = format.width, in = a.cols,
          out = a.rows](const T* x, T* y) {
    constexpr bool out_in = Stored == Order::out_in;
    const MKL_INT stride = out_in ? in : out;
    if (inputs == 1) {
      Blas<T>::gemv(out_in ? CblasRowMajor : CblasColMajor, CblasNoTrans, out, in, 1, weights.get(),
                    stride, x, 1, 0, y, 1);
    } else {
      Blas<T>::gemm(CblasRowMajor, CblasNoTrans, out_in ? CblasTrans : CblasNoTrans, inputs, out,
                    in, 1, x, in, weights.get(), stride, 0, y, out);
    }
  };
}

// MKL's counterpart of freezing: the weights are laid out for its kernel once.
template <class T>
Product<T> packed(const Pattern& a, const T* values, DenseFormat format) {
  const MKL_INT inputs = format.width;
  const MKL_INT in = a.cols;
  const MKL_INT out = a.rows;
  const auto panels = aligned_array<T>(Blas<T>::packed_bytes(CblasBMatrix, inputs, out, in));
  Blas<T>::pack(CblasRowMajor, CblasBMatrix, CblasTrans, inputs, out, in, 1,
                dense_weights(a, values, Order::out_in).get(), in, panels.get());
  return [panels, inputs, in, out](const T* x, T* y) {
    Blas<T>::compute(CblasRowMajor, CblasNoTrans, CblasPacked, inputs, out, in, x, in, panels.get(),
                     in, 0, y, out);
  };
}

}  // namespace

Library dense_library() {
  const Library mkl = mkl_library();
  return {"dense",
          "mkl " + mkl.version,
          mkl.set_threads,
          Kind::dense,
          {{"plain", plain<float, Order::out_in>, plain<double, Order::out_in>},
           {"transposed", plain<float, Order::in_out>, plain<double, Order::in_out>},
           {"packed", packed<float>, packed<double>}},
          mkl.mkl_kernels};
}

}  // namespace spgrad::bench::peers
