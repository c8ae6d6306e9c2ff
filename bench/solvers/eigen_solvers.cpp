#include "eigen_solvers.hpp"

#include <Eigen/IterativeLinearSolvers>
#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <complex>
#include <memory>

namespace spgrad::bench::peers {
namespace {

template <class T>
using Csr = Eigen::SparseMatrix<T, Eigen::RowMajor, std::int32_t>;
template <class T>
using Csc = Eigen::SparseMatrix<T, Eigen::ColMajor, std::int32_t>;

template <class Solver, class T>
void solve_into(const Solver& solver, const T* b, T* x) {
  if (solver.info() != Eigen::Success) return;
  Eigen::Map<Eigen::VectorX<T>>(x, solver.rows()) =
      solver.solve(Eigen::Map<const Eigen::VectorX<T>>(b, solver.rows()));
}

template <class Solver, class T>
Solve<T> direct(const Csc<T>& a, bool cold) {
  if (cold) {
    return [a](const T* b, T* x) {
      solve_into(Solver(a), b, x);
      return 0;
    };
  }
  const auto solver = std::make_shared<Solver>();
  solver->analyzePattern(a);
  return [a, solver](const T* b, T* x) {
    solver->factorize(a);
    solve_into(*solver, b, x);
    return 0;
  };
}

// Both triangles of a row-major matrix: Eigen's fastest form, and the one whose product it threads.
template <class Preconditioner, class T>
Solve<T> conjugate_gradients(const Csr<T>& a, SolverSetup setup) {
  return [a, setup](const T* b, T* x) {
    Eigen::setNbThreads(setup.threads);
    Eigen::ConjugateGradient<Csr<T>, Eigen::Lower | Eigen::Upper, Preconditioner> solver(a);
    solver.setTolerance(setup.tolerance).setMaxIterations(10 * a.rows());
    solve_into(solver, b, x);
    return solver.iterations() + 1;  // Eigen doesn't count the one that converges
  };
}

}  // namespace

template <class T>
Solve<T> eigen_solver(const Pattern& a, const T* values, SolverSetup setup) {
  const Csr<T> matrix = Eigen::Map<const Csr<T>>(a.rows, a.cols, a.row_offsets[a.rows],
                                                 a.row_offsets, a.col_indices, values);
  if (setup.algorithm == Algorithm::cg) {
    return conjugate_gradients<Eigen::DiagonalPreconditioner<T>>(matrix, setup);
  }
  if (setup.algorithm == Algorithm::incomplete_cg) {
    // Its default order reduces fill, which makes it a worse approximation.
    using Factors =
        Eigen::IncompleteCholesky<T, Eigen::Lower, Eigen::NaturalOrdering<std::int32_t>>;
    return conjugate_gradients<Factors>(matrix, setup);
  }
  if (setup.algorithm == Algorithm::lu) {
    return direct<Eigen::SparseLU<Csc<T>>, T>(matrix, setup.cold);
  }
  return direct<Eigen::SimplicialLLT<Csc<T>>, T>(matrix, setup.cold);
}

template Solve<double> eigen_solver(const Pattern&, const double*, SolverSetup);
template Solve<std::complex<double>> eigen_solver(const Pattern&, const std::complex<double>*,
                                                  SolverSetup);

}  // namespace spgrad::bench::peers
