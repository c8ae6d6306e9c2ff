// Takahashi's recurrence, a front at a time from the root down. With the front's part of the factor
// padded by the identity, and Z₂₂ handed down by the parent, the inverse on the front's rows is
//
//   Z = L⁻ᴴ [D⁻¹ 0; 0 Z₂₂] L⁻¹.
//
// Its derivative takes a sweep upward first, as in Andersen, Dahl and Vandenberghe (2013).
#include "solvers/direct/numeric/selected_inverse.hpp"

#include "solvers/direct/numeric/square_front.hpp"

namespace spgrad::detail {
namespace {

template <class W>
void clear_rows(const Block<W>& block, std::int64_t begin, std::int64_t end) {
  for (std::int64_t row = begin; row < end; ++row) {
    for (std::int64_t i = 0; i < block.width; i += line_of<W>)
      std::fill_n(block[row] + i, line_of<W>, W{});
  }
}

// One supernode's share of the factors.
template <class W>
struct Pivots {
  Pivots(const Multifrontal<W>& factors, std::int32_t s)
      : node(factors.analysis().supernodes[s]),
        l(factors.front(s).side(0)),
        inverses(factors.inverse_pivots() + node.first) {}

  double inverse(std::int64_t j) const { return std::real(inverses[j]); }

  // Completes z from Z₂₂. A panel of pivots at a time, so that symmetry saves half the work.
  void invert(const SquareFront<W>& z) const {
    constexpr std::int64_t panel_width = 96;
    for (std::int64_t end = node.pivots; end > 0;) {
      const std::int64_t begin = (end - 1) / panel_width * panel_width;
      z.for_each_block(end, z.size(), end - begin,
                       [&](const Block<W>& block, std::int64_t /*left*/) {
                         clear_rows(block, begin, end);
                         kernels.backward(block, z.size(), l, begin, end);
                       });
      z.mirror_rows(begin, end);
      z.for_each_block(begin, end, end - begin, [&](const Block<W>& block, std::int64_t left) {
        clear_rows(block, begin, end);
        for (std::int64_t j = left; j < std::min(end, left + block.width); ++j)
          block[j][j - left] = 1;
        kernels.forward(block, end, l, strip_start(left), end);
        for (std::int64_t j = left; j < end; ++j) {
          for (W& element : std::span(block[j], block.width)) element *= inverse(j);
        }
        kernels.backward(block, z.size(), l, begin, end);
      });
      end = begin;
    }
  }

  // x = S x Sᴴ, where `substitute` applies S.
  void on_both_sides(const SquareFront<W>& x,
                     typename SolverKernels<W>::Substitute substitute) const {
    for (int pass = 0; pass < 2; ++pass) {
      x.for_each_block(0, x.size(), node.pivots, [&](const Block<W>& block, std::int64_t /*left*/) {
        substitute(block, x.size(), l, 0, node.pivots);
      });
      x.take_adjoint();
    }
  }

  // The pivots' rows of x, beside the border, become −y Z₂₂, where y is pivots × border by rows.
  void set_rows(const SquareFront<W>& x, const W* y, const SquareFront<W>& z) const {
    const std::int64_t k = node.pivots;
    x.for_each_block(k, x.size(), k, [&](const Block<W>& block, std::int64_t left) {
      kernels.subtract_product({block[0],
                                block.stride,
                                {&z(k, left), strip_rows, z.stride()},
                                {y, node.border, 1},
                                block.width,
                                k,
                                node.border,
                                false,
                                true});
    });
  }

  const SolverKernels<W>& kernels = solver_kernels(W{});
  const Supernode& node;
  Trapezoid<W> l;
  const W* inverses;
};

// Calls body(entry, row, column) for the matrix's entries that belong in this supernode's front.
template <class Body>
void for_each_entry(const Analysis& analysis, const Supernode& node, const Body& body) {
  for (std::int64_t col = 0; col < node.pivots; ++col) {
    for (const Slot& slot : analysis.slots_of(node.first + col)) {
      if (slot.lower >= 0) body(slot.lower, slot.row, col);
      if (slot.upper >= 0 && slot.row != col) body(slot.upper, col, slot.row);
    }
  }
}

// Calls body(node, blocks) for each supernode, whose block holds `squares` SquareFronts.
template <class W, class Body>
void sweep_squares(const Multifrontal<W>& factors, Direction direction, int squares,
                   const Body& body) {
  const Analysis& analysis = factors.analysis();
  const FrontBlocks layout(analysis, factors.schedule(), [&](std::int32_t s) {
    return squares * SquareFront<W>::elements(analysis.supernodes[s].rows());
  });
  layout.sweep(direction, sizeof(W), analysis.cycles,
               [&](const Schedule::Job& job, int /*thread*/, BlockTable blocks) {
                 for (std::int32_t step = 0; step < job.end - job.begin; ++step) {
                   body(direction == Direction::upward ? job.begin + step : job.end - 1 - step,
                        blocks);
                 }
               });
}

template <class W>
SquareFront<W> square_of(const Analysis& analysis, BlockTable blocks, std::int32_t s,
                         int index = 0) {
  const std::int64_t rows = analysis.supernodes[s].rows();
  return {blocks.of<W>(s) + index * SquareFront<W>::elements(rows), rows};
}

// The direction in the factors' coordinates, H = L⁻¹ Ḟ L⁻ᴴ for each front's change Ḟ. H₂₂ is the
// change in the contribution block. The rest is kept for the way down.
template <class W>
class TransformedDirection {
 public:
  // Each by rows.
  struct Parts {
    W* corner;  // D⁻¹ H₁₁ D⁻¹
    W* right;   // D⁻¹ H₁₂
    W* below;   // D⁻¹ H₂₁ᴴ
  };

  TransformedDirection(const Multifrontal<W>& factors, const W* direction)
      : analysis_(factors.analysis()) {
    offsets_.push_back(0);
    for (const Supernode& node : analysis_.supernodes) {
      offsets_.push_back(offsets_.back() + std::int64_t{node.pivots} * (node.rows() + node.border));
    }
    elements_.resize(offsets_.back());
    sweep_squares(factors, Direction::upward, 1, [&](std::int32_t s, BlockTable blocks) {
      const Pivots<W> pivots(factors, s);
      const SquareFront<W> h = square_of<W>(analysis_, blocks, s);
      h.clear();
      for_each_entry(analysis_, pivots.node,
                     [&](std::int32_t e, std::int64_t row, std::int64_t col) {
                       h(col, row) = conjugate(direction[e]);
                     });
      analysis_.for_each_child(s, [&](std::int32_t c) {
        square_of<W>(analysis_, blocks, c)
            .with_parent(h, analysis_.rows_in_parent(analysis_.supernodes[c]),
                         [](const W& own, W& sum) { sum += own; });
      });
      pivots.on_both_sides(h, pivots.kernels.forward);
      keep(parts_of(s), h, pivots);
    });
  }

  Parts parts_of(std::int32_t s) {
    const Supernode& node = analysis_.supernodes[s];
    W* corner = elements_.data() + offsets_[s];
    W* right = corner + std::int64_t{node.pivots} * node.pivots;
    return {corner, right, right + std::int64_t{node.pivots} * node.border};
  }

 private:
  static void keep(Parts out, const SquareFront<W>& h, const Pivots<W>& pivots) {
    for (std::int64_t i = 0; i < pivots.node.pivots; ++i) {
      const double inverse = pivots.inverse(i);
      for (std::int64_t j = 0; j < pivots.node.pivots; ++j)
        *out.corner++ = h(i, j) * inverse * pivots.inverse(j);
      for (std::int64_t j = pivots.node.pivots; j < h.size(); ++j) {
        *out.right++ = h(i, j) * inverse;
        *out.below++ = conjugate(h(j, i)) * inverse;
      }
    }
  }

  const Analysis& analysis_;
  HostVector<std::int64_t> offsets_;
  HostVector<W> elements_;
};

template <class W>
void hand_down(const Analysis& analysis, BlockTable blocks, std::int32_t s, int index) {
  analysis.for_each_child(s, [&](std::int32_t c) {
    square_of<W>(analysis, blocks, c, index)
        .inherit(square_of<W>(analysis, blocks, s, index),
                 analysis.rows_in_parent(analysis.supernodes[c]));
  });
}

}  // namespace

template <class W>
void selected_inverse(W* out, const Multifrontal<W>& factors) {
  const Analysis& analysis = factors.analysis();
  sweep_squares(factors, Direction::downward, 1, [&](std::int32_t s, BlockTable blocks) {
    const Pivots<W> pivots(factors, s);
    const SquareFront<W> z = square_of<W>(analysis, blocks, s);
    pivots.invert(z);
    for_each_entry(analysis, pivots.node, [&](std::int32_t e, std::int64_t row, std::int64_t col) {
      out[e] = z(row, col);
    });
    hand_down<W>(analysis, blocks, s, 0);
  });
}

// Ż = L⁻ᴴ [−D⁻¹ H₁₁ D⁻¹, −D⁻¹ H₁₂ Z₂₂; −Z₂₂ H₂₁ D⁻¹, Ż₂₂] L⁻¹.
template <class W>
void selected_inverse_change(W* out, const Multifrontal<W>& factors, const W* direction) {
  const Analysis& analysis = factors.analysis();
  TransformedDirection<W> transformed(factors, direction);
  sweep_squares(factors, Direction::downward, 2, [&](std::int32_t s, BlockTable blocks) {
    const Pivots<W> pivots(factors, s);
    const std::int64_t k = pivots.node.pivots;
    const SquareFront<W> z = square_of<W>(analysis, blocks, s, 0);
    const SquareFront<W> change = square_of<W>(analysis, blocks, s, 1);
    const auto h = transformed.parts_of(s);
    change.for_each_block(
        0, k, 0, [&](const Block<W>& block, std::int64_t /*left*/) { clear_rows(block, 0, k); });
    pivots.set_rows(change, h.below, z);
    change.mirror_rows(0, k);
    pivots.set_rows(change, h.right, z);
    for (std::int64_t i = 0; i < k; ++i) {
      for (std::int64_t j = 0; j < k; ++j) change(i, j) = -h.corner[i * k + j];
    }
    pivots.on_both_sides(change, pivots.kernels.backward);
    for_each_entry(analysis, pivots.node, [&](std::int32_t e, std::int64_t row, std::int64_t col) {
      out[e] = change(row, col);
    });

    if (pivots.node.subtree_begin == s) return;
    pivots.invert(z);
    for (const int index : {0, 1}) hand_down<W>(analysis, blocks, s, index);
  });
}

template void selected_inverse(double*, const Multifrontal<double>&);
template void selected_inverse(std::complex<double>*, const Multifrontal<std::complex<double>>&);
template void selected_inverse_change(double*, const Multifrontal<double>&, const double*);
template void selected_inverse_change(std::complex<double>*,
                                      const Multifrontal<std::complex<double>>&,
                                      const std::complex<double>*);

}  // namespace spgrad::detail
