// Seeded matrices that are non-singular, and that call for every kind of pivot.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "support/linear_systems.hpp"
#include "support/triplets.hpp"

namespace spgrad::test {

enum class Kind { definite, indefinite, saddle_point, hollow, unsymmetric, scrambled };

inline constexpr std::array all_kinds{Kind::definite, Kind::indefinite,  Kind::saddle_point,
                                      Kind::hollow,   Kind::unsymmetric, Kind::scrambled};

inline bool is_hermitian(Kind kind) { return kind != Kind::unsymmetric && kind != Kind::scrambled; }

/// On the CPU, with an even size. Each row has about 2 × `degree` entries within `reach` of the
/// diagonal: a short reach gives a deep tree of small fronts, and a long one gives large fronts.
inline CsrTensor pivoting_system(Random& random, Kind kind, DType dtype, Index n, Index degree,
                                 Index reach) {
  std::vector<Index> rows, cols;
  std::vector<Complex> values;
  const auto noise = random.tensor({n * (degree + 3)}, {dtype}).to_vector<Complex>();
  auto next = noise.begin();
  std::vector<Index> shuffled(n);
  std::iota(shuffled.begin(), shuffled.end(), 0);
  for (Index i = 1; kind == Kind::scrambled && i < n; ++i) {
    std::swap(shuffled[i], shuffled[random.below(i + 1)]);
  }
  const auto add = [&](Index i, Index j, Complex value) {
    rows.push_back(shuffled[i]);
    cols.push_back(j);
    values.push_back(value);
  };
  std::vector<double> sizes(n, 0.5);
  const auto couple = [&](Index i, Index j, Complex value) {
    add(i, j, value);
    if (is_hermitian(kind)) add(j, i, std::conj(value));
    for (const Index end : {i, j}) sizes[end] += std::abs(value);
  };
  // The odd rows of a saddle point are its constraints.
  const auto has_diagonal = [&](Index i) {
    return kind != Kind::hollow && (kind != Kind::saddle_point || i % 2 == 0);
  };
  for (Index i = 0; i < n; ++i) {
    for (Index k = 0; k < degree; ++k) {
      const Index j = std::clamp<Index>(i + random.below(2 * reach + 1) - reach, 0, n - 1);
      const bool joins_constraints = kind == Kind::saddle_point && i % 2 == 1 && j % 2 == 1;
      if (j != i && !joins_constraints) couple(i, j, *next++);
    }
    // These alone would make it non-singular.
    if (!has_diagonal(i) || !is_hermitian(kind)) couple(i, i ^ 1, 4.0 + *next++ / 4.0);
  }
  for (Index i = 0; i < n; ++i) {
    if (!has_diagonal(i)) continue;
    const bool is_dominant = kind == Kind::definite || kind == Kind::saddle_point;
    const double small = next++->real() * (random.one_in(2) ? 1 : 1e-3);
    add(i, i, is_dominant ? sizes[i] : small);
  }
  const Tensor complex = tensor(values);
  return coo(rows, cols, (is_complex(dtype) ? complex : real(complex)).to(dtype), {n, n}).to_csr();
}

/// A grid with fronts that are worth sharing among threads. From a side of 22 it is dissected.
inline CsrTensor cube(Index side, double shift, double drift = 0) {
  Triplets a(side * side * side);
  for (Index node = 0; node < side * side * side; ++node) {
    a.add(node, node, shift);
    for (const Index stride : {Index{1}, side, side * side}) {
      if (node / stride % side == 0) continue;
      a.connect(node - stride, node, 1);
      a.add(node, node - stride, -drift);
    }
  }
  return a.matrix(DType::float64);
}

}  // namespace spgrad::test
