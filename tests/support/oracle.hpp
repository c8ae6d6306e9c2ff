// Dense linear algebra by Eigen, to check the library against. A Tensor is only a container here:
// no op of the library is called. Inputs have any dtype; results are complex128, on the CPU.
#pragma once

#include <complex>
#include <cstdint>
#include <spgrad/tensor.hpp>
#include <vector>

namespace spgrad::test::oracle {

/// The positions of a sparse matrix's entries. One may be listed more than once.
struct Entries {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> cols;
};

/// [..., nnz] to [..., height, width]. Repeated positions add up.
Tensor scatter(const Entries& entries, const Tensor& values);
/// [..., height, width] to [..., nnz].
Tensor gather(const Entries& entries, const Tensor& dense);

/// NumPy's `matmul`.
Tensor product(const Tensor& a, const Tensor& b);

struct Gradients {
  Tensor a;
  Tensor b;
};
/// The gradients of `product(a, b)`, given that of its result.
Gradients product_gradients(const Tensor& a, const Tensor& b, const Tensor& upstream);

/// Of one matrix, without conjugating.
Tensor transposed(const Tensor& matrix);
/// Of one matrix, by Jacobi's SVD. Singular values below 1e-12 of the largest count as zero.
Tensor pseudo_inverse(const Tensor& matrix);
/// `factor * x`.
Tensor scaled(std::complex<double> factor, const Tensor& x);
/// `x + y`, where `y` broadcasts to `x`.
Tensor plus(const Tensor& x, const Tensor& y);
/// Sums `x` over the dimensions along which `shape` would broadcast to it.
Tensor summed_to(const Shape& shape, const Tensor& x);

}  // namespace spgrad::test::oracle
