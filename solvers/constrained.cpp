// Dirichlet conditions, by elimination. The fixed unknowns stay in the system as rows of the
// identity with a right-hand side of zero. So the options' vectors and the rows in errors keep the
// caller's numbering, and multigrid still finds whole nodes. It is made of differentiable ops.
#include <algorithm>
#include <spgrad/dense_ops.hpp>
#include <spgrad/factories.hpp>

#include "autograd/ops/ops.hpp"
#include "solvers/kept_plan.hpp"
#include "solvers/solve_options.hpp"
#include "solvers/system.hpp"
#include "sparse/ops/sparse_dense.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/index_list.hpp"

namespace spgrad::detail {
namespace {

// A canonical pattern's entries, by whether their rows and columns are free or fixed.
struct Partition {
  using Map = std::shared_ptr<const IndexMap>;

  Map fixed, free;
  // The free rows and columns, and the fixed diagonal. Its values come from the matrix's, followed
  // by a 1 for each fixed unknown.
  Pattern::Ptr inner;
  Map inner_sources;
  // n × m: the free rows of the fixed columns, in the order of `fixed`.
  Pattern::Ptr coupling;
  Map coupling_sources;

  // x with zeros in the fixed rows.
  Tensor masked(const Tensor& x, std::size_t dim) const {
    return scatter_add(gather(x, dim, *free), dim, *free);
  }
};

// For each unknown, its place in `fixed`, or -1.
HostVector<std::int32_t> places_among(const IndexMap& fixed) {
  HostVector<std::int32_t> places(fixed.range(), -1);
  for (std::int64_t j = 0; j < fixed.size(); ++j) {
    std::int32_t& place = places[fixed[j]];
    if (place >= 0) {
      fail<IndexError>("fixed[{}] and fixed[{}] are both unknown {}; list each unknown once", place,
                       j, fixed[j]);
    }
    place = static_cast<std::int32_t>(j);
  }
  return places;
}

Partition make_partition(const Pattern& pattern, const IndexMap& fixed) {
  const CsrView a = pattern.view();
  const HostVector<std::int32_t> places = places_among(fixed);
  HostVector<std::int64_t> free, inner_sources, coupling_sources;
  Pattern::Offsets offsets{0};
  Pattern::Coordinates columns, coupling_rows, coupling_columns;
  for (std::int32_t row = 0; row < a.rows; ++row) {
    if (places[row] >= 0) {
      columns.push_back(row);
      inner_sources.push_back(a.nnz + places[row]);
    } else {
      free.push_back(row);
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        const std::int32_t place = places[a.columns[e]];
        (place < 0 ? inner_sources : coupling_sources).push_back(e);
        if (place < 0) {
          columns.push_back(a.columns[e]);
        } else {
          coupling_rows.push_back(row);
          coupling_columns.push_back(place);
        }
      }
    }
    offsets.push_back(std::ssize(columns));
  }
  trim(offsets, columns);
  return {
      IndexMap::of(fixed.size(), a.rows, true, [&](std::int64_t j) { return fixed[j]; }),
      IndexMap::from(free, a.rows, true),
      Pattern::compressed(a.rows, a.rows, std::move(offsets), std::move(columns)),
      IndexMap::from(inner_sources, a.nnz + fixed.size(), true),
      Pattern::listed(a.rows, fixed.size(), std::move(coupling_rows), std::move(coupling_columns)),
      IndexMap::from(coupling_sources, a.nnz, true)};
}

struct RecentPartitions {
  // The last used come first. A program seldom has more sets of conditions on one mesh.
  using Entries = std::array<std::shared_ptr<const Partition>, 4>;
  mutable Entries entries;  // under a GlobalLock
};

std::shared_ptr<const Partition> partition_of(const Pattern& pattern, const IndexMap& fixed) {
  const auto& kept = kept_in(pattern.analyses().partitions, [] { return RecentPartitions{}; });
  RecentPartitions::Entries entries = [&] {
    const GlobalLock<RecentPartitions> lock;
    return kept.entries;
  }();
  const auto is_same = [&](const std::shared_ptr<const Partition>& known) {
    bool same = known && known->fixed->size() == fixed.size();
    for (std::int64_t j = 0; same && j < fixed.size(); ++j) same = (*known->fixed)[j] == fixed[j];
    return same;
  };
  const auto place = std::find_if(entries.begin(), entries.end() - 1, is_same);
  if (!is_same(*place)) *place = std::make_shared<Partition>(make_partition(pattern, fixed));
  std::shared_ptr<const Partition> partition = *place;
  std::rotate(entries.begin(), place, place + 1);
  const GlobalLock<RecentPartitions> lock;
  kept.entries.swap(entries);  // the old ones are freed after the lock
  return partition;
}

// The options for the system whose fixed rows are zero.
SolveOptions restricted(SolveOptions options, const std::shared_ptr<const Partition>& partition) {
  if (options.null_space) options.null_space = partition->masked(*options.null_space, 0);
  if (auto* custom = std::get_if<CustomPreconditioner>(&options.preconditioner)) {
    for (auto* function : {&custom->apply, &custom->apply_adjoint}) {
      if (!*function) continue;
      *function = [partition, whole = *function](const Tensor& r) {
        const Tensor inside = partition->masked(r, 0);
        const Tensor outside = r - inside;
        const Tensor z = whole(inside);
        // What is unlike its argument is for the solver to refuse.
        const bool is_alike =
            z.shape() == r.shape() && z.dtype() == r.dtype() && z.device() == r.device();
        return is_alike ? partition->masked(z, 0) + outside : z;
      };
    }
  }
  return options;
}

}  // namespace

Tensor solve_constrained(const SparseParts& a, const Tensor& b, const Indices& fixed,
                         const Tensor& values, const SolveOptions& options) {
  const OpScope scope("solve_constrained");
  const Shape solution = check_system(a, b);
  const std::int64_t n = a.pattern->rows();
  check_options(options, n, b);
  Steering steering = check_steering(options, b, solution);
  check_alike(values, b);
  const auto positions = IndexList(fixed, "fixed").positions(n);
  const bool is_vector = b.shape().size() == 1;
  const std::size_t dim = solution.size() - (is_vector ? 1 : 2);
  const Shape fixed_shape = resized(solution, dim, positions->size());
  const Tensor by_row = !is_vector && values.shape().size() == 1 ? values.unsqueeze(1) : values;
  if (!broadcasts_to(by_row.shape(), fixed_shape)) {
    fail<ShapeError>("the values are {} for {} fixed unknowns; make them [{}] or {}",
                     values.shape(), positions->size(), positions->size(), fixed_shape);
  }
  const auto partition = partition_of(a.pattern->canonical(), *positions);

  // With columns, a batch of vectors can't be mistaken for a matrix.
  const auto as_columns = [&](const Tensor& x) { return is_vector ? x.unsqueeze(-1) : x; };
  const Tensor given = by_row.expand(fixed_shape);
  if (b.device() != Device::meta()) {
    finite_on_host(as_columns(given.detach()), as_columns(given.detach()).shape(), "`values`");
  }
  const SparseParts whole = canonical(a);
  const std::size_t entries = entry_dim(whole.values);
  const Tensor units =
      ones(resized(whole.values.shape(), entries, positions->size()), options_of(b));
  const SparseParts inner =
      make_parts(SparseLayout::csr, *partition->inner,
                 gather(cat({whole.values, units}, -1), entries, *partition->inner_sources));
  const Tensor pull =
      spmm(*partition->coupling, gather(whole.values, entries, *partition->coupling_sources),
           as_columns(given));
  const Tensor load =
      as_columns(partition->masked(b, b.shape().size() - (is_vector ? 1 : 2))) - pull;

  steering.is_vector = is_vector;
  for (auto* guess : {&steering.guess, &steering.adjoint_guess}) {
    if (*guess) *guess = partition->masked((*guess)->expand(solution), dim);
  }
  const auto completed = [&](const Tensor& x) {
    return partition->masked(x, dim) + scatter_add(given, dim, *partition->fixed);
  };
  try {
    const Tensor x = solve_checked(inner, load, restricted(options, partition), steering);
    return completed(is_vector ? x.squeeze(-1) : x);
  } catch (ConvergenceError& error) {
    error.best_iterate = completed(error.best_iterate).detach();
    throw;
  }
}

}  // namespace spgrad::detail
