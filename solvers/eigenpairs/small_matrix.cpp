#include "solvers/eigenpairs/small_matrix.hpp"

#include "solvers/private_eigen.hpp"
#include "src/core/fail.hpp"
// Only now, so that it joins the private namespace.
#include <Eigen/Eigenvalues>

namespace spgrad::detail::spectral {

template <class W>
HostVector<double> diagonalise(SmallMatrix<W>& matrix) {
  using ByColumns = Eigen::Matrix<W, Eigen::Dynamic, Eigen::Dynamic>;
  using ByRows = Eigen::Matrix<W, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const std::int64_t size = matrix.rows();
  Eigen::Map<ByRows> elements(matrix.elements().data(), size, size);
  try {
    const Eigen::SelfAdjointEigenSolver<ByColumns> solver(elements);
    if (solver.info() != Eigen::Success) {
      fail<SolveError>(
          "the QR algorithm did not converge on a projection to {} vectors; try another shift",
          size);
    }
    elements = solver.eigenvectors();
    return {solver.eigenvalues().data(), solver.eigenvalues().data() + size};
  } catch (const std::bad_alloc&) {
    fail<MemoryError>("out of memory with a basis of {} vectors; ask for fewer pairs", size);
  }
}

template HostVector<double> diagonalise(SmallMatrix<double>&);
template HostVector<double> diagonalise(SmallMatrix<std::complex<double>>&);

}  // namespace spgrad::detail::spectral
