// The order and the scales in which a matrix is factorised incompletely.
#pragma once

#include "solvers/preconditioners/incomplete/crout.hpp"
#include "solvers/square_matrix.hpp"

namespace spgrad::detail {

// Line i of the arranged matrix is line `sources[i]` of the given one, times `scales[i]`.
struct ArrangedLines {
  HostVector<std::int32_t> sources;
  HostVector<double> scales;
};

// The rows and then the columns, or one for both if the matrix is Hermitian.
using Arrangement = std::vector<ArrangedLines>;

// The largest entry of each line comes out near 1, and hubs come last.
Arrangement arrange(const SquareMatrix& a, bool is_hermitian);

// The arranged matrix. W is the type of its wide values.
template <class W>
Triangles<W> arranged_triangles(const SquareMatrix& a, const Arrangement& arrangement);

}  // namespace spgrad::detail
