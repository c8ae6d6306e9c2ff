// The opt-in adapter for Eigen 3.4 and 5. `from_eigen` and `to_eigen` copy; `borrow` and
// `eigen_view` share memory; EigenOperator puts spgrad's kernels under Eigen's iterative solvers.
//
// It is header-only because Eigen's types depend on the program's flags and version of Eigen, so
// none may cross into the compiled library.
#pragma once

#include <spgrad/eigen/dense.hpp>
#include <spgrad/eigen/operator.hpp>
#include <spgrad/eigen/sparse.hpp>
