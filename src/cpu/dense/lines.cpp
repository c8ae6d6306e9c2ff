// Kernels along one dimension: sums, gathers and scatters.
#include <algorithm>
#include <array>

#include "src/core/parallel.hpp"
#include "src/core/scratch.hpp"
#include "src/cpu/cpu_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

// A long line is cut at fixed places, so that its sum doesn't depend on the thread count.
constexpr std::int64_t chunk_length = 4096;
constexpr std::int64_t chunk_width = 64;

template <class T>
Total<T> sum_contiguous(const T* x, std::int64_t length) {
  std::array<Total<T>, 8> lanes{};  // independent, so that they vectorise
  constexpr auto count = static_cast<std::int64_t>(lanes.size());
  std::int64_t j = 0;
  for (; j + count <= length; j += count) {
    for (std::int64_t l = 0; l < count; ++l) lanes[l] = lanes[l] + convert<Total<T>>(x[j + l]);
  }
  Total<T> total{};
  for (; j < length; ++j) total = total + convert<Total<T>>(x[j]);
  for (const Total<T>& lane : lanes) total = total + lane;
  return total;
}

// Sums `width` neighbouring lines of a chunk.
template <class T>
void sum_chunk(Total<T>* totals, const T* x, std::int64_t length, std::int64_t inner,
               std::int64_t width) {
  std::array<Math<T>, is_half_v<T> ? chunk_length : 1> wide;
  if (inner == 1) {
    totals[0] = sum_contiguous(widened(x, length, wide.data()), length);
    return;
  }
  std::fill_n(totals, width, Total<T>{});
  constexpr std::int64_t band = chunk_length / chunk_width;
  for (std::int64_t top = 0; top < length; top += band) {
    const std::int64_t rows = std::min(band, length - top);
    Rows<const Math<T>> terms{wide.data(), width};
    if constexpr (is_half_v<T>) {
      vector_kernels(T{}).widen({wide.data(), width}, {x + top * inner, inner}, rows, width);
    } else {
      terms = {x + top * inner, inner};
    }
    for (std::int64_t j = 0; j < rows; ++j) {
      for (std::int64_t i = 0; i < width; ++i)
        totals[i] = totals[i] + convert<Total<T>>(terms[j][i]);
    }
  }
}

template <class T>
void sum_as(T* out, const Lines& x, double divisor) {
  const std::int64_t chunks = ceil_div(x.length, chunk_length);
  const std::int64_t strips = ceil_div(x.inner, chunk_width);
  const Scratch memory(x.outer * chunks * x.inner, sizeof(Total<T>));
  auto* partial = memory.data<Total<T>>();

  const std::int64_t cost = std::min(x.length, chunk_length) * std::min(x.inner, chunk_width);
  const auto sum_chunks = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t o = task / strips / chunks;
      const std::int64_t j = task / strips % chunks * chunk_length;
      const std::int64_t i = task % strips * chunk_width;
      sum_chunk(partial + task / strips * x.inner + i,
                reinterpret_cast<const T*>(x.data) + (o * x.length + j) * x.inner + i,
                std::min(chunk_length, x.length - j), x.inner, std::min(chunk_width, x.inner - i));
    }
  };
  parallel_for(x.outer * chunks * strips, static_cast<double>(cost), sum_chunks);

  for (std::int64_t o = 0; o < x.outer; ++o) {
    for (std::int64_t i = 0; i < x.inner; ++i) {
      Total<T> total{};
      for (std::int64_t c = 0; c < chunks; ++c) {
        total = total + partial[(o * chunks + c) * x.inner + i];
      }
      out[o * x.inner + i] = finish_sum<T>(total, divisor);
    }
  }
}

// Calls body(o, begin, end) over the pieces of outer × map, in parallel. Positions that repeat
// must stay in order on one thread, which `split_lines` = false ensures.
void for_each_piece(const Lines& x, const IndexMap& map, bool split_lines,
                    FunctionRef<void(std::int64_t, std::int64_t, std::int64_t)> body) {
  const std::int64_t size = map.size();
  if (size == 0 || x.inner == 0) return;
  const std::int64_t unit = split_lines ? 1 : size;
  const double cost = static_cast<double>(unit * (4 + x.inner)) / 2;
  parallel_for(x.outer * size / unit, cost, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t at = first * unit; at < last * unit;) {
      const std::int64_t begin = at % size;
      const std::int64_t end = std::min(size, begin + last * unit - at);
      body(at / size, begin, end);
      at += end - begin;
    }
  });
}

template <class T>
void gather_lines(const Lines& out, const Matrices& x, const IndexMap& map) {
  for_each_piece(out, map, true, [&](std::int64_t o, std::int64_t begin, std::int64_t end) {
    const std::int64_t inner = out.inner;
    T* target = &out.at<T>(o, 0, 0);
    const Strided2d<const T> source{&x.at<T>(o, 0, 0), x.row_stride, x.col_stride};
    map.visit([&](const auto* positions) {
      if (inner == 1 && source.row_stride == 1) {
        for (std::int64_t j = begin; j < end; ++j) target[j] = source.data[positions[j]];
        return;
      }
      for (std::int64_t j = begin; j < end; ++j) {
        for (std::int64_t i = 0; i < inner; ++i) target[j * inner + i] = source(positions[j], i);
      }
    });
  });
}

// Calls move(out's element, x's element) for each element of x.
template <class T, class Move>
void scatter_lines(const Lines& out, const Lines& x, const IndexMap& map, bool split_lines,
                   Move move) {
  for_each_piece(x, map, split_lines, [&](std::int64_t o, std::int64_t begin, std::int64_t end) {
    const std::int64_t inner = x.inner;
    T* target = &out.at<T>(o, 0, 0);
    const T* source = &x.at<T>(o, 0, 0);
    map.visit([&](const auto* positions) {
      if (inner == 1) {
        for (std::int64_t j = begin; j < end; ++j) move(target[positions[j]], source[j]);
        return;
      }
      for (std::int64_t j = begin; j < end; ++j) {
        T* line = target + positions[j] * inner;
        for (std::int64_t i = 0; i < inner; ++i) move(line[i], source[j * inner + i]);
      }
    });
  });
}

}  // namespace

void CpuBackend::sum(const Lines& out, const Lines& x, double divisor) const {
  visit_dtype(x.dtype, [&]<class T>(T) { sum_as(reinterpret_cast<T*>(out.data), x, divisor); });
}

void CpuBackend::gather(const Lines& out, const Matrices& x, const IndexMap& map) const {
  visit_dtype(x.dtype, [&]<class T>(T) { gather_lines<T>(out, x, map); });
}

void plain_scatter(const Lines& out, const Lines& x, const IndexMap& map, bool accumulate) {
  visit_dtype(x.dtype, [&]<class T>(T) {
    const auto assign = [](T& target, const T& source) { target = source; };
    const auto add = [](T& target, const T& source) {
      target = narrow<T>(widen(target) + widen(source));
    };
    if (!accumulate) return scatter_lines<T>(out, x, map, true, assign);
    scatter_lines<T>(out, x, map, map.injective(), add);
  });
}

}  // namespace spgrad::detail::cpu
