#include <algorithm>

#include "solvers/preconditioners/incomplete/incomplete_factors.hpp"

namespace spgrad::detail {
namespace {

// An entry of a block takes about a third of the time of one on its own.
constexpr double least_block_density = 0.6;

template <int Size>
class BlockSweeps final : public IncompleteFactors<double> {
 public:
  explicit BlockSweeps(Triangles<NodeBlock<Size>> factors)
      : lower_(std::move(factors.sides.front())), inverse_pivots_(std::move(factors.diagonal)) {
    for (auto& pivot : inverse_pivots_) pivot = inverse_of(pivot);
  }

  void solve(double* x, int width, bool /*adjoint*/) const override {
    with_sweep_width(width, [&]<int Width>() {
      this->template sweep_down<Width>(x);
      this->template sweep_up<Width>(x);
    });
  }

 private:
  // One node's rows of x.
  template <int Width>
  using Node = std::array<double, std::size_t{Size} * Width>;

  template <int Width>
  static Node<Width> load(const double* x, std::int64_t node) {
    Node<Width> result;
    for (int i = 0; i < Size * Width; ++i) result[i] = x[node * Size * Width + i];
    return result;
  }

  template <int Width>
  static Node<Width> times(const NodeBlock<Size>& block, const Node<Width>& x) {
    Node<Width> result;
    for (int i = 0; i < Size; ++i) {
      for (int j = 0; j < Width; ++j) {
        double sum = block.at[i][0] * x[j];
        for (int k = 1; k < Size; ++k) sum += block.at[i][k] * x[k * Width + j];
        result[i * Width + j] = sum;
      }
    }
    return result;
  }

  template <int Width>
  void sweep_down(double* x) const {
    for (std::int64_t node = 0; node < std::ssize(inverse_pivots_); ++node) {
      const Node<Width> known = load<Width>(x, node);
      for (std::int64_t e = lower_.starts[node]; e < lower_.starts[node + 1]; ++e) {
        const Node<Width> term = times<Width>(lower_.values[e], known);
        double* target = x + std::int64_t{lower_.rows[e]} * Size * Width;
        for (int i = 0; i < Size * Width; ++i) target[i] -= term[i];
      }
    }
  }

  template <int Width>
  void sweep_up(double* x) const {
    for (std::int64_t node = std::ssize(inverse_pivots_) - 1; node >= 0; --node) {
      Node<Width> sums = times<Width>(inverse_pivots_[node], load<Width>(x, node));
      // The nearest nodes come last, as their results may still be on the way.
      for (std::int64_t e = lower_.starts[node + 1] - 1; e >= lower_.starts[node]; --e) {
        const Node<Width> term =
            times<Width>(conjugate(lower_.values[e]), load<Width>(x, lower_.rows[e]));
        for (int i = 0; i < Size * Width; ++i) sums[i] -= term[i];
      }
      std::ranges::copy(sums, x + node * Size * Width);
    }
  }

  StrictTriangle<NodeBlock<Size>> lower_;
  HostVector<NodeBlock<Size>> inverse_pivots_;
};

}  // namespace

template <int Size>
std::optional<Triangles<NodeBlock<Size>>> in_node_blocks(const Triangles<double>& matrix) {
  const StrictTriangle<double>& entries = matrix.sides.front();
  const std::int64_t nodes = std::ssize(matrix.diagonal) / Size;
  if (nodes * Size != std::ssize(matrix.diagonal)) return std::nullopt;
  const auto most_blocks = static_cast<std::size_t>(static_cast<double>(entries.rows.size()) /
                                                    (least_block_density * Size * Size));

  Triangles<NodeBlock<Size>> result{HostVector<NodeBlock<Size>>(nodes, NodeBlock<Size>{}), {{}}};
  StrictTriangle<NodeBlock<Size>>& blocks = result.sides.front();
  blocks.starts.push_back(0);
  blocks.rows.reserve(most_blocks);
  blocks.values.reserve(most_blocks);
  HostVector<std::int64_t> last_in_row(nodes, -1);
  for (std::int64_t col = 0; col < nodes * Size; ++col) {
    auto& diagonal = result.diagonal[col / Size].at;
    diagonal[col % Size][col % Size] = matrix.diagonal[col];
    for (std::int64_t e = entries.starts[col]; e < entries.starts[col + 1]; ++e) {
      const std::int32_t node = entries.rows[e] / Size;
      const std::size_t within = static_cast<std::size_t>(entries.rows[e]) % Size;
      if (node == col / Size) {
        diagonal[within][col % Size] = diagonal[col % Size][within] = entries.values[e];
        continue;
      }
      if (last_in_row[node] < blocks.starts.back()) {
        if (blocks.rows.size() == most_blocks) return std::nullopt;
        last_in_row[node] = std::ssize(blocks.rows);
        blocks.rows.push_back(node);
        blocks.values.push_back(NodeBlock<Size>{});
      }
      blocks.values[last_in_row[node]].at[within][col % Size] = entries.values[e];
    }
    if (col % Size == Size - 1) blocks.starts.push_back(std::ssize(blocks.rows));
  }
  return result;
}

template <int Size>
IncompleteFactorsPtr<double> prepare_block_sweeps(Triangles<NodeBlock<Size>> factors) {
  return std::make_unique<BlockSweeps<Size>>(std::move(factors));
}

template std::optional<Triangles<NodeBlock<2>>> in_node_blocks(const Triangles<double>&);
template std::optional<Triangles<NodeBlock<3>>> in_node_blocks(const Triangles<double>&);
template IncompleteFactorsPtr<double> prepare_block_sweeps(Triangles<NodeBlock<2>>);
template IncompleteFactorsPtr<double> prepare_block_sweeps(Triangles<NodeBlock<3>>);

}  // namespace spgrad::detail
