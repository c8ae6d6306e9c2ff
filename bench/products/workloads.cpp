#include "workloads.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <spgrad/dense_ops.hpp>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "support/random.hpp"

namespace spgrad::bench {
namespace {

// ---- Generated workloads

// The columns of each row, in any order and with repeats.
using Rows = std::vector<std::vector<std::int32_t>>;

Matrix with_random_values(Rows rows, std::int32_t cols) {
  Matrix a{{}, static_cast<std::int32_t>(rows.size()), cols, {0}, {}, {}};
  for (auto& row : rows) {
    std::sort(row.begin(), row.end());
    a.col_indices.insert(a.col_indices.end(), row.begin(), std::unique(row.begin(), row.end()));
    a.row_offsets.push_back(static_cast<std::int32_t>(a.col_indices.size()));
  }
  a.values.resize(a.col_indices.size());
  Random random(1);
  for (double& value : a.values) value = random.value();
  return a;
}

Matrix uniform(std::int32_t height, std::int32_t width, double density) {
  Random random(2);
  Rows rows(height);
  for (auto& row : rows) {
    for (std::int32_t col = 0; col < width; ++col) {
      if (random.unit() < density) row.push_back(col);
    }
  }
  return with_random_values(std::move(rows), width);
}

// An undirected graph grown by preferential attachment: a few hubs and many short rows.
Matrix power_law(std::int32_t nodes, int edges_per_node) {
  Random random(3);
  const auto label = random.permutation(nodes);  // or the hubs would be the first rows
  std::vector<std::int32_t> endpoints{label[0]};
  Rows rows(nodes);
  for (std::int32_t i = 1; i < nodes; ++i) {
    const auto known = static_cast<std::int32_t>(endpoints.size());
    for (int edge = 0; edge < edges_per_node; ++edge) {
      const std::int32_t other = endpoints[random.below(known)];
      rows[label[i]].push_back(other);
      rows[other].push_back(label[i]);
      endpoints.insert(endpoints.end(), {label[i], other});
    }
  }
  return with_random_values(std::move(rows), nodes);
}

// Trilinear finite elements on a cube: each node meets its 3 × 3 × 3 neighbourhood.
Matrix mesh(std::int32_t side) {
  const std::int32_t nodes = side * side * side;
  const auto inside = [side](std::int32_t at) { return at >= 0 && at < side; };
  Rows rows(nodes);
  for (std::int32_t node = 0; node < nodes; ++node) {
    for (int neighbour = 0; neighbour < 27; ++neighbour) {
      const std::int32_t x = node % side + neighbour % 3 - 1;
      const std::int32_t y = node / side % side + neighbour / 3 % 3 - 1;
      const std::int32_t z = node / side / side + neighbour / 9 - 1;
      if (inside(x) && inside(y) && inside(z)) rows[node].push_back((z * side + y) * side + x);
    }
  }
  return with_random_values(std::move(rows), nodes);
}

struct Generator {
  std::string_view name;
  Matrix (*make)();
};

constexpr std::array generators{
    Generator{"sparse4045", [] { return uniform(4045, 4045, 0.006); }},
    Generator{"power-law", [] { return power_law(8000, 4); }},
    Generator{"mesh", [] { return mesh(16); }},
    Generator{"pruned", [] { return uniform(2048, 512, 0.1); }},
};

// ---- Files

// Equal values, as in a pattern file, would hide a kernel that reads the wrong one; values that
// overflow float32 would leave nothing to compare.
bool can_be_checked(const std::vector<double>& values) {
  const auto differs = [&](double value) { return value != values.front(); };
  const auto moderate = [](double value) { return std::abs(value) < 1e30; };
  return std::ranges::any_of(values, differs) && std::ranges::all_of(values, moderate);
}

}  // namespace

Matrix transposed(const Matrix& a) {
  Matrix t{a.name, a.cols, a.rows, {}, a.col_indices, a.values};
  t.row_offsets.resize(static_cast<std::size_t>(t.rows) + 1);
  for (const std::int32_t col : a.col_indices) ++t.row_offsets[col + 1];
  std::partial_sum(t.row_offsets.begin(), t.row_offsets.end(), t.row_offsets.begin());
  std::vector<std::int32_t> next = t.row_offsets;
  for (std::int32_t row = 0; row < a.rows; ++row) {
    for (std::int32_t entry = a.row_offsets[row]; entry < a.row_offsets[row + 1]; ++entry) {
      const std::int32_t place = next[a.col_indices[entry]]++;
      t.col_indices[place] = row;
      t.values[place] = a.values[entry];
    }
  }
  return t;
}

bool looks_pruned(const Matrix& a) {
  if (a.nnz() < 10'000 || a.nnz() < 0.02 * a.rows * a.cols) return false;
  if (a.rows != a.cols) return true;
  const auto cols = a.col_indices.begin();
  for (std::int32_t row = 0; row < a.rows; ++row) {
    if (!std::binary_search(cols + a.row_offsets[row], cols + a.row_offsets[row + 1], row))
      return true;
  }
  return false;
}

std::vector<std::string> generated_names() {
  std::vector<std::string> names;
  names.reserve(generators.size());
  for (const Generator& generator : generators) names.emplace_back(generator.name);
  return names;
}

std::optional<Matrix> generated(std::string_view name) {
  const auto* generator = std::ranges::find(generators, name, &Generator::name);
  if (generator == generators.end()) return std::nullopt;
  Matrix a = generator->make();
  a.name = name;
  return a;
}

Matrix matrix_of(const CsrTensor& stored, std::string name, std::string_view source) {
  if (stored.nnz() == 0 || stored.nnz() > std::numeric_limits<std::int32_t>::max()) {
    throw std::runtime_error(fmt::format(
        "{} has {} entries; a workload needs at least 1 and below 2^31", source, stored.nnz()));
  }
  const Tensor values = is_complex(stored.dtype()) ? real(stored.values()) : stored.values();
  Matrix a{std::move(name),
           static_cast<std::int32_t>(stored.shape()[0]),
           static_cast<std::int32_t>(stored.shape()[1]),
           {stored.row_offsets().begin(), stored.row_offsets().end()},
           {stored.col_indices().begin(), stored.col_indices().end()},
           values.to(DType::float64).to_vector<double>()};
  if (!can_be_checked(a.values)) {
    Random random(1);
    for (double& value : a.values) value = random.value();
  }
  return a;
}

}  // namespace spgrad::bench
