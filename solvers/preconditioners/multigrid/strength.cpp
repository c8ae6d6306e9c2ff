#include "solvers/preconditioners/multigrid/strength.hpp"

#include <algorithm>
#include <cmath>

namespace spgrad::detail::multigrid {
namespace {

// A node whose links add up to less of its diagonal than this needs no coarse level (Notay, "An
// aggregation-based algebraic multigrid method", 2010).
constexpr double min_coupled_share = 0.2;

// A hub has this many times the average number of links, and no fewer than a fine mesh might.
constexpr std::int64_t hub_factor = 8;
constexpr std::int64_t min_hub_links = 64;

Couplings unweighed(Pattern::Ptr graph) {
  const std::int64_t nodes = graph->rows(), links = graph->nnz();
  return {std::move(graph), HostVector<float>(links), HostVector<double>(nodes),
          std::max(min_hub_links, hub_factor * links / nodes)};
}

// (A + Aᴴ) / 2, so that a link has one weight from both ends.
template <class W>
LevelMatrix hermitian_part(const LevelMatrix& a) {
  const LevelMatrix adjoint = a.adjoint();
  const CsrView own = a.pattern->view(), mirrored = adjoint.pattern->view();
  Pattern::Offsets offsets(own.rows + 1, 0);
  Pattern::Coordinates columns(2 * own.nnz);
  const Tensor values = a.allocate({2 * own.nnz});
  const W* x = data_of<W>(a.values);
  const W* y = data_of<W>(adjoint.values);
  W* out = data_of<W>(values);
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < own.rows; ++row) {
    merge_rows(own, mirrored, row, [&](std::int32_t col, std::int64_t e, std::int64_t f) {
      columns[count] = col;
      out[count++] = 0.5 * ((e < 0 ? W{} : x[e]) + (f < 0 ? W{} : y[f]));
    });
    offsets[row + 1] = count;
  }
  columns.resize(count);
  return {Pattern::compressed(own.rows, own.rows, std::move(offsets), std::move(columns)), values};
}

// With one vector v, a link weighs −v̄ᵢ aᵢⱼ vⱼ. So an entry of the wrong sign is no link, and a
// change of units changes nothing.
template <class W>
Couplings scalar_couplings(const LevelMatrix& a, const W* inverse_diagonal, const W* v) {
  const CsrView links = a.pattern->view();
  const W* values = data_of<W>(a.values);
  Couplings result = unweighed(a.pattern);
  for_each_row(links, [&](std::int64_t row) {
    const auto weight = [&](std::int64_t e) {
      const double signed_weight = -std::real(conjugate(v[row]) * values[e] * v[links.columns[e]]);
      return (signed_weight + std::abs(signed_weight)) / 2;  // at least 0, without a branch
    };
    double heaviest = 0, total = 0;
    for (std::int64_t e = links.offsets[row]; e < links.offsets[row + 1]; ++e) {
      heaviest = std::max(heaviest, weight(e));
      total += weight(e);
    }
    const bool is_coupled =
        total * modulus(inverse_diagonal[row]) > min_coupled_share * std::norm(v[row]) &&
        std::isnormal(heaviest);
    result.heaviest[row] = is_coupled ? heaviest : 0;
    const double scale = is_coupled ? 1 / heaviest : 0;
    for (std::int64_t e = links.offsets[row]; e < links.offsets[row + 1]; ++e) {
      result.shares[e] = static_cast<float>(weight(e) * scale);
    }
  });
  return result;
}

// The matrix of the blocks' Frobenius norms, once the diagonal is scaled to 1.
template <class W>
std::pair<Pattern::Ptr, HostVector<double>> block_norms(const LevelMatrix& a,
                                                        const W* inverse_diagonal,
                                                        const NearNullSpace& space) {
  const CsrView pattern = a.pattern->view();
  const W* values = data_of<W>(a.values);
  const auto& starts = space.node_starts;
  HostVector<std::int32_t> node_of(a.rows());
  for (std::int32_t node = 0; node < space.nodes(); ++node) {
    std::fill(node_of.begin() + starts[node], node_of.begin() + starts[node + 1], node);
  }

  Pattern::Offsets offsets{0};
  Pattern::Coordinates neighbours;
  HostVector<double> norms, squares(space.nodes(), 0.0);
  for (std::int64_t node = 0; node < space.nodes(); ++node) {
    for (std::int64_t row = starts[node]; row < starts[node + 1]; ++row) {
      const double row_scale = modulus(inverse_diagonal[row]);
      for (std::int64_t e = pattern.offsets[row]; e < pattern.offsets[row + 1]; ++e) {
        const std::int32_t col = pattern.columns[e];
        const double square = std::norm(values[e]) * row_scale * modulus(inverse_diagonal[col]);
        if (squares[node_of[col]] == 0 && square > 0) neighbours.push_back(node_of[col]);
        squares[node_of[col]] += square;
      }
    }
    std::sort(neighbours.begin() + offsets.back(), neighbours.end());
    for (std::int64_t e = offsets.back(); e < std::ssize(neighbours); ++e) {
      norms.push_back(std::sqrt(std::exchange(squares[neighbours[e]], 0)));
    }
    offsets.push_back(std::ssize(neighbours));
  }
  return {
      Pattern::compressed(space.nodes(), space.nodes(), std::move(offsets), std::move(neighbours)),
      std::move(norms)};
}

// With several vectors, a link weighs its block's norm times the vectors' sizes at both ends.
template <class W>
Couplings block_couplings(const LevelMatrix& a, const W* inverse_diagonal,
                          const NearNullSpace& space) {
  // The least of a node's rows decides its size, so that a penalty on another doesn't.
  HostVector<double> sizes(space.nodes());
  const W* vectors = data_of<W>(space.vectors);
  for (std::int64_t node = 0; node < space.nodes(); ++node) {
    double inverse_sum = 0;
    for (std::int64_t row = space.node_starts[node]; row < space.node_starts[node + 1]; ++row) {
      double square = 0;
      for (std::int64_t c = 0; c < space.width(); ++c) {
        square += std::norm(vectors[row * space.width() + c]);
      }
      if (square > 0) inverse_sum += modulus(inverse_diagonal[row]) / square;
    }
    sizes[node] = inverse_sum > 0 ? 1 / std::sqrt(inverse_sum) : 0;
  }

  const auto blocks = block_norms(a, inverse_diagonal, space);
  const HostVector<double>& norms = blocks.second;
  const CsrView links = blocks.first->view();
  Couplings result = unweighed(blocks.first);
  for_each_row(links, [&](std::int64_t node) {
    const auto weight = [&](std::int64_t e) {
      return links.columns[e] == node ? 0 : sizes[node] * norms[e] * sizes[links.columns[e]];
    };
    double heaviest = 0, total = 0;
    for (std::int64_t e = links.offsets[node]; e < links.offsets[node + 1]; ++e) {
      heaviest = std::max(heaviest, weight(e));
      total += weight(e);
    }
    const bool is_coupled =
        total > min_coupled_share * sizes[node] * sizes[node] && std::isnormal(heaviest);
    result.heaviest[node] = is_coupled ? heaviest : 0;
    for (std::int64_t e = links.offsets[node]; e < links.offsets[node + 1]; ++e) {
      result.shares[e] = is_coupled ? static_cast<float>(weight(e) / heaviest) : 0;
    }
  });
  return result;
}

}  // namespace

Couplings measure_couplings(const LevelMatrix& a, const Relaxation& relaxation,
                            const NearNullSpace& space, bool is_hermitian) {
  return a.visit([&]<class W>(const W* /*values*/) {
    const LevelMatrix hermitian = is_hermitian ? a : hermitian_part<W>(a);
    const W* inverses = data_of<W>(relaxation.inverse_diagonal);
    return space.width() == 1 ? scalar_couplings(hermitian, inverses, data_of<W>(space.vectors))
                              : block_couplings(hermitian, inverses, space);
  });
}

}  // namespace spgrad::detail::multigrid
