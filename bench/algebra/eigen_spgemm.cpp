#include "eigen_spgemm.hpp"

#include <Eigen/SparseCore>

namespace spgrad::bench::peers {

SparseMatrix eigen_square(const SparseMatrix& a) {
  using Csr = Eigen::SparseMatrix<double, Eigen::RowMajor, std::int32_t>;
  const auto [rows, cols, row_offsets, col_indices] = a.pattern;
  const Eigen::Map<const Csr> operand(rows, cols, row_offsets[rows], row_offsets, col_indices,
                                      a.values);
  const auto product = std::make_shared<Csr>(operand * operand);
  product->makeCompressed();
  return {{rows, cols, product->outerIndexPtr(), product->innerIndexPtr()},
          product->valuePtr(),
          product};
}

}  // namespace spgrad::bench::peers
