#include "solvers/preconditioners/multigrid/interpolation.hpp"

#include <algorithm>
#include <numeric>

namespace spgrad::detail::multigrid {
namespace {

// Padding is written too, which needs no branch. So the arrays have a spare place at their end.
LevelMatrix without_spare(std::int64_t cols, Pattern::Offsets offsets, Pattern::Coordinates columns,
                          const Tensor& values) {
  const std::int64_t rows = std::ssize(offsets) - 1;
  columns.pop_back();
  View stored = view_of(values);
  stored.shape = {offsets.back()};
  return {Pattern::compressed(rows, cols, std::move(offsets), std::move(columns)),
          raw::alias(values, stored)};
}

template <class W>
LevelMatrix adjoint_of_padded(const PaddedRows& p, const W* from, std::int64_t cols) {
  Pattern::Offsets ends(cols + max_scalar_entries + 2, 0);
  for (const PaddedRows::Columns own : p.columns) {
    for (const std::int64_t col : own) ++ends[col + 2];
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const std::int64_t nnz = ends[cols + 1];
  Pattern::Coordinates rows(nnz + 1);
  const Tensor values = raw::allocate({nnz + 1}, options_of(p.values));
  W* to = data_of<W>(values);
  for (std::int64_t row = 0; row < std::ssize(p.columns); ++row) {
    const PaddedRows::Columns own = p.columns[row];
    std::array<std::int64_t, max_scalar_entries> places{};
    for (std::int64_t k = 0; k < max_scalar_entries; ++k)
      places[k] = std::min(ends[own[k] + 1]++, nnz);
    for (std::int64_t k = 0; k < max_scalar_entries; ++k) {
      rows[places[k]] = static_cast<std::int32_t>(row);
      to[places[k]] = conjugate(from[row * max_scalar_entries + k]);
    }
  }
  ends.resize(cols + 1);
  return without_spare(std::ssize(p.columns), std::move(ends), std::move(rows), values);
}

template <class W>
LevelMatrix compress_padded(const PaddedRows& p, const W* from, std::int64_t cols,
                            std::int64_t nnz) {
  Pattern::Offsets offsets(p.columns.size() + 1);
  Pattern::Coordinates columns(nnz + 1);
  const Tensor values = raw::allocate({nnz + 1}, options_of(p.values));
  W* to = data_of<W>(values);
  std::int64_t e = offsets[0] = 0;
  for (std::int64_t row = 0; row < std::ssize(p.columns); ++row) {
    const PaddedRows::Columns own = p.columns[row];
    for (std::int64_t k = 0; k < max_scalar_entries; ++k) {
      columns[e] = own[k];
      to[e] = from[row * max_scalar_entries + k];
      e += own[k] < cols ? 1 : 0;
    }
    offsets[row + 1] = e;
  }
  return without_spare(cols, std::move(offsets), std::move(columns), values);
}

}  // namespace

Interpolation::Interpolation(PaddedRows p, std::int64_t aggregates)
    : restrictor(visit_data(
          p.values, [&](const auto* values) { return adjoint_of_padded(p, values, aggregates); })),
      width(1),
      padded(std::move(p)) {}

LevelMatrix Interpolation::prolongator() const {
  if (blocks) return *blocks;
  const PaddedRows& p = padded.value();
  return visit_data(p.values, [&](const auto* values) {
    return compress_padded(p, values, restrictor.rows(), restrictor.pattern->nnz());
  });
}

}  // namespace spgrad::detail::multigrid
