// The dense peer where there is no MKL: y [out, inputs] = weights @ x [in, inputs], column-major.
#include <Eigen/Core>

#include "dense_weights.hpp"
#include "peers.hpp"

namespace spgrad::bench::peers {
namespace {

template <class T, Order Stored>
Product<T> plain(const Pattern& a, const T* values, DenseFormat format) {
  using Weights = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic,
                                Stored == Order::out_in ? Eigen::RowMajor : Eigen::ColMajor>;
  return [weights = dense_weights(a, values, Stored), inputs = format.width, in = a.cols,
          out = a.rows](const T* x, T* y) {
    // Eigen turns to its matrix-vector kernel by itself.
    Eigen::Map<Eigen::MatrixX<T>>(y, out, inputs).noalias() =
        Eigen::Map<const Weights, Eigen::Aligned64>(weights.get(), out, in) *
        Eigen::Map<const Eigen::MatrixX<T>>(x, in, inputs);
  };
}

}  // namespace

Library dense_library() {
  const Library eigen = eigen_library();
  return {"dense",
          "eigen " + eigen.version,
          eigen.set_threads,
          Kind::dense,
          {{"plain", plain<float, Order::out_in>, plain<double, Order::out_in>},
           {"transposed", plain<float, Order::in_out>, plain<double, Order::in_out>}}};
}

}  // namespace spgrad::bench::peers
