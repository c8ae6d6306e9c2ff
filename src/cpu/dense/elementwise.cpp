// Copies and elementwise formulas over any strides.
#include <algorithm>

#include "src/core/parallel.hpp"
#include "src/core/strides.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/dense/in_math_type.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

// An output is an input or is apart from it. GCC's own test would send the first to a scalar loop.
#if defined(__GNUC__) && !defined(__clang__)
#define SPGRAD_INDEPENDENT _Pragma("GCC ivdep")
#else
#define SPGRAD_INDEPENDENT
#endif

namespace spgrad::detail::cpu {
namespace {

struct Extents {
  std::int64_t rows, cols;
};

// A piece of the two innermost dimensions of a loop.
struct Tile {
  std::array<std::int64_t, 3> offsets;
  Loop::Dim rows, cols;

  template <class T>
  Strided2d<T> of(const View& view, std::size_t operand) const {
    return {reinterpret_cast<T*>(view.data) + offsets[operand], rows.strides[operand],
            cols.strides[operand]};
  }
};

// Covers the loop with tiles. This part knows no types, so it is compiled once.
void for_each_tile(const Loop& loop, double cost_per_element, FunctionRef<void(const Tile&)> body) {
  const Loop::Dim& rows = loop.dims[loop.rank - 2];
  const Loop::Dim& cols = loop.dims[loop.rank - 1];
  parallel_for(loop.steps, cost_per_element, [&](std::int64_t begin, std::int64_t end) {
    while (begin < end) {
      Tile tile{loop.offsets(begin, loop.rank), rows, cols};
      tile.cols.extent = std::min(cols.extent - begin % cols.extent, end - begin);
      const std::int64_t rows_left = rows.extent - begin / cols.extent % rows.extent;
      const bool whole_rows = tile.cols.extent == cols.extent;
      tile.rows.extent = whole_rows ? std::min(rows_left, (end - begin) / cols.extent) : 1;
      body(tile);
      begin += tile.rows.extent * tile.cols.extent;
    }
  });
}

// Steps that are constants let the compiler vectorise.
template <class F, class T, class Step, class StepX, class StepY>
void apply(F function, Extents extents, Strided2d<T> out, Strided2d<const T> x,
           Strided2d<const T> y, Step step, StepX step_x, StepY step_y) {
  const std::int64_t cols = extents.cols;
  for (std::int64_t r = 0; r < extents.rows; ++r) {
    T* result = &out(r, 0);
    const T* left = &x(r, 0);
    const T* right = &y(r, 0);
    SPGRAD_INDEPENDENT
    for (std::int64_t c = 0; c < cols; ++c) {
      result[c * step] = function(left[c * step_x], right[c * step_y]);
    }
  }
}

template <class F, class T>
void apply(F function, Extents extents, Strided2d<T> out, Strided2d<const T> x,
           Strided2d<const T> y) {
  if constexpr (std::is_floating_point_v<Math<T>>) {
    constexpr std::integral_constant<std::int64_t, 0> zero;
    constexpr std::integral_constant<std::int64_t, 1> one;
    const auto steps_are = [&](std::int64_t step_x, std::int64_t step_y) {
      return out.col_stride == 1 && x.col_stride == step_x && y.col_stride == step_y;
    };
    if (steps_are(1, 1)) return apply(function, extents, out, x, y, one, one, one);
    if constexpr (F::reads_y) {
      if (steps_are(1, 0)) return apply(function, extents, out, x, y, one, one, zero);
      if (steps_are(0, 1)) return apply(function, extents, out, x, y, one, zero, one);
    }
  }
  apply(function, extents, out, x, y, out.col_stride, x.col_stride, y.col_stride);
}

template <class To, class From>
void convert_tile(const Tile& tile, const View& out, const View& x) {
  transfer(tile.of<To>(out, 0), tile.of<const From>(x, 1), tile.rows.extent, tile.cols.extent);
}

// Strided elements are first brought together, so that they get the same bits as contiguous ones.
template <class T>
void apply_vectorised(VectorFunction<T> function, const View& out, const View& x) {
  const bool in_order = is_contiguous(x);
  if (!in_order) copy(out, x);
  T* target = reinterpret_cast<T*>(out.data);
  const T* source = in_order ? reinterpret_cast<const T*>(x.data) : target;
  parallel_for(element_count(out.shape), 1, [&](std::int64_t begin, std::int64_t end) {
    function(target + begin, source + begin, end - begin);
  });
}

double cost_of(DType dtype) { return is_half(dtype) || is_complex(dtype) ? 4 : 0.5; }

template <class T>
void apply_formula(const Formula& formula, Extents extents, Strided2d<T> out, Strided2d<const T> x,
                   Strided2d<const T> y) {
  visit_formula<T>(formula, [&](auto function) { apply(function, extents, out, x, y); });
}

// Elements that must be converted or brought together go through blocks that stay in L1.
constexpr std::int64_t block_size = 2048;

// What an operand repeats is converted once.
template <class Half>
Strided2d<const float> widen_block(float* block, Strided2d<const Half> x, Extents extents) {
  const std::int64_t rows = x.row_stride == 0 ? 1 : extents.rows;
  const std::int64_t cols = x.col_stride == 0 ? 1 : extents.cols;
  transfer<float, Half>({block, cols, 1}, {x.data, x.row_stride, cols == 1 ? 1 : x.col_stride},
                        rows, cols);
  return {block, x.row_stride == 0 ? 0 : cols, x.col_stride == 0 ? 0 : 1};
}

// Has compute(block, its extents, its first row and column) fill each block, and stores those.
template <class S, class Compute>
void write_in_blocks(Extents extents, Strided2d<S> out, const Compute& compute) {
  alignas(cache_line) Math<S> block[block_size];
  const std::int64_t width = std::min(extents.cols, block_size);
  const std::int64_t height = block_size / width;
  for (std::int64_t r = 0; r < extents.rows; r += height) {
    for (std::int64_t c = 0; c < extents.cols; c += width) {
      const Extents part{std::min(height, extents.rows - r), std::min(width, extents.cols - c)};
      compute(Strided2d<Math<S>>{block, part.cols, 1}, part, r, c);
      transfer<S, Math<S>>(out.from(r, c), {block, part.cols, 1}, part.rows, part.cols);
    }
  }
}

template <class S>
void apply_to_tile(const Formula& formula, VectorFunction<Math<S>> vectorised, Extents extents,
                   Strided2d<S> out, Strided2d<const S> x, Strided2d<const S> y) {
  if constexpr (std::is_floating_point_v<Math<S>>) {
    if (vectorised != nullptr) {
      return write_in_blocks(extents, out, [&](auto block, Extents part, auto r, auto c) {
        transfer(block, x.from(r, c), part.rows, part.cols);
        vectorised(block.data, block.data, part.rows * part.cols);
      });
    }
  }
  if constexpr (!is_half_v<S>) {
    apply_formula(formula, extents, out, x, y);
  } else if (formula.op == Op::constant) {
    apply(Function<Op::constant, S>{formula.p.as<float>(), 0}, extents, out, x, y);
  } else {
    alignas(cache_line) float operands[2][block_size];
    write_in_blocks(extents, out, [&](auto block, Extents part, auto r, auto c) {
      const auto left = widen_block(operands[0], x.from(r, c), part);
      const auto right =
          is_binary(formula.op) ? widen_block(operands[1], y.from(r, c), part) : left;
      apply_formula(formula, part, block, left, right);
    });
  }
}

}  // namespace

void copy(const View& out, const View& x) {
  const auto convert = visit_dtype(out.dtype, [&]<class To>(To) {
    return visit_dtype(x.dtype, []<class From>(From) { return &convert_tile<To, From>; });
  });
  const bool is_vectorised =
      math_dtype(out.dtype) == DType::float32 && math_dtype(x.dtype) == DType::float32;
  for_each_tile(
      make_loop(out, x, x, 2),
      is_vectorised ? cost_of(DType::float32) : std::max(cost_of(out.dtype), cost_of(x.dtype)),
      [&](const Tile& tile) { convert(tile, out, x); });
}

void elementwise(const Formula& formula, const View& out, const View& x, const View& y) {
  visit_dtype(out.dtype, [&]<class T>(T) {
    const VectorFunction<Math<T>> vectorised = micro_kernels<Math<T>>().function(formula.op);
    if constexpr (!is_half_v<T>) {
      if (vectorised != nullptr && is_contiguous(out)) return apply_vectorised(vectorised, out, x);
    }
    const bool is_slow = is_transcendental(formula.op) && vectorised == nullptr;
    const double cost = is_slow ? 40 : is_half_v<T> ? 1 : cost_of(out.dtype);
    for_each_tile(make_loop(out, x, y, 2), cost, [&](const Tile& tile) {
      apply_to_tile(formula, vectorised, {tile.rows.extent, tile.cols.extent}, tile.of<T>(out, 0),
                    tile.of<const T>(x, 1), tile.of<const T>(y, 2));
    });
  });
}

void CpuBackend::dropout(const Lines& out, const Lines& x, const Dropout& dropout) const {
  visit_dtype_where<is_floating>(x.dtype, [&]<class S>(S) {
    const auto drop = micro_kernels<Math<S>>().drop;
    parallel_for(x.length, 2, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t first = begin; first < end; first += block_size) {
        const std::int64_t count = std::min(block_size, end - first);
        in_math_type(&out.at<S>(0, first, 0), &x.at<S>(0, first, 0), count,
                     [&](auto* y, const auto* in) { drop(y, in, count, first, dropout); });
      }
    });
  });
}

}  // namespace spgrad::detail::cpu
