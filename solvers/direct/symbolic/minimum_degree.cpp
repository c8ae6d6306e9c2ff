#include <algorithm>

#include "solvers/direct/symbolic/ordering.hpp"
#include "solvers/private_eigen.hpp"

namespace spgrad::detail {

IndexVector minimum_degree_order(const Graph& graph) {
  const std::int64_t n = graph.size();
  const std::int64_t entries = std::ssize(graph.neighbours) / 2 + n;
  // It works in an array of both triangles, with room to spare.
  checked_bytes(entries * 5 / 2 + 2 * n, sizeof(AmdIndex));
  Csc<char, AmdIndex> upper(n, n);
  upper.resizeNonZeros(entries);
  AmdIndex* rows = upper.innerIndexPtr();
  for (std::int32_t col = 0; col < n; ++col) {
    rows = std::ranges::copy_if(graph.neighbours_of(col), rows, [&](auto row) {
             return row < col;
           }).out;
    *rows++ = col;
    upper.outerIndexPtr()[col + 1] = rows - upper.innerIndexPtr();
  }
  std::fill_n(upper.valuePtr(), entries, 1);

  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, AmdIndex> order;
  Eigen::AMDOrdering<AmdIndex>()(upper.selfadjointView<Eigen::Upper>(), order);
  return {order.indices().begin(), order.indices().end()};
}

}  // namespace spgrad::detail
