// Substitution with the columns of one front, a strip of them at a time.

// ---- One right-hand side. Vectors run down the columns.

// A sweep reads the factor from end to end, but in short runs side by side, which the processor
// can't follow. So each strip fetches as much as it reads, from this far beyond the next.
template <class W>
constexpr std::int64_t prefetch_lead = 4096 / sizeof(W);

// The place may be outside the factor.
template <int count, class W>
HWY_INLINE void prefetch_vectors(const W* base, std::int64_t offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + offset * sizeof(W);
  SPGRAD_UNROLL
  for (std::size_t byte = 0; byte < count * sizeof(Vec); byte += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address + byte), 0, 2);
  }
}

template <class W, int cols>
HWY_INLINE void forward_strip(W* x, const W* l, std::int64_t rows) {
  W known[cols];
  SPGRAD_UNROLL
  for (int j = 0; j < cols; ++j) {
    known[j] = x[j];
    SPGRAD_UNROLL
    for (int k = 0; k < j; ++k) known[j] -= product(l[k * rows + j], known[k]);
  }
  // The zeros on and above the diagonal let this write the unknowns too.
  const std::int64_t lead = cols * rows + prefetch_lead<W>;
  for (std::int64_t i = 0; i < rows; i += per_vector<W>) {
    prefetch_vectors<cols>(l, lead + cols * i);
    Vec sums[parts<W>];
    for (int h = 0; h < parts<W>; ++h) sums[h] = Full::splat(0);
    SPGRAD_UNROLL
    for (int j = 0; j < cols; ++j) {
      for (int h = 0; h < parts<W>; ++h) {
        sums[h] =
            Full::mul_add(Full::load(l + j * rows + i), Full::splat(part(known + j, h)), sums[h]);
      }
    }
    Full::store(x + i, Full::load(x + i) - combine<W>(sums, false));
  }
}

template <class W, int cols>
HWY_INLINE void backward_strip(W* x, const W* l, std::int64_t rows) {
  Vec sums[cols][parts<W>];
  SPGRAD_UNROLL
  for (int j = 0; j < cols; ++j) {
    for (int h = 0; h < parts<W>; ++h) sums[j][h] = Full::splat(0);
  }
  const std::int64_t lead = cols * rows + prefetch_lead<W>;
  const auto add = [&](std::int64_t i, Vec known) HWY_ATTR {
    prefetch_vectors<cols>(l, cols * i - lead);
    // The real and imaginary parts of conj(l) x are the sums of l's lanes times these.
    Vec by_part[parts<W>] = {known};
    if constexpr (parts<W> == 2) by_part[1] = Full::swap_parts(known) * signs(true);
    SPGRAD_UNROLL
    for (int j = 0; j < cols; ++j) {
      for (int h = 0; h < parts<W>; ++h) {
        sums[j][h] = Full::mul_add(Full::load(l + j * rows + i), by_part[h], sums[j][h]);
      }
    }
  };
  // From the far end, whose unknowns have been ready for longest.
  for (std::int64_t i = rows - per_vector<W>; i >= strip_rows; i -= per_vector<W>) {
    add(i, Full::load(x + i));
  }
  for (int v = cols / per_vector<W>; v < strip_vectors<W>; ++v) {
    add(v * per_vector<W>, without_first<W>(Full::load(x + v * per_vector<W>), v, cols));
  }

  W known[cols];
  SPGRAD_UNROLL
  for (int j = cols - 1; j >= 0; --j) {
    if constexpr (parts<W> == 1) {
      known[j] = x[j] - Full::sum(sums[j][0]);
    } else {
      known[j] = x[j] - W{Full::sum(sums[j][0]), Full::sum(sums[j][1])};
    }
    SPGRAD_UNROLL
    for (int k = cols - 1; k > j; --k) known[j] -= product(conjugated(l[j * rows + k]), known[k]);
    x[j] = known[j];
  }
}

// ---- A block. Vectors run along its rows, which makes its transpose the c and the a of a product.

// x[targets] −= l x[sources], for `count` targets and `depth` sources.
template <class W>
HWY_INLINE void subtract_rows(const Block<W>& x, std::int64_t target, std::int64_t count,
                              const Multiplicand<W>& l, bool conjugates, std::int64_t source,
                              std::int64_t depth) {
  if (depth == 0) return;
  subtract_product<W>({x[target],
                       x.stride,
                       {x[source], strip_rows, x.stride},
                       l,
                       x.width,
                       count,
                       depth,
                       conjugates});
}

// Within one strip, in registers.
template <bool is_adjoint, class W>
HWY_NOINLINE void solve_triangle(const Block<W>& x, const Trapezoid<W>& l, std::int64_t top,
                                 std::int64_t bottom) {
  const W* corner = &l(top, top);
  const std::int64_t stride = l.stride(top);
  const Block<W> rows{x[top], x.stride, x.width};
  with_constant<strip_rows>(bottom - top, [&]<int count>() HWY_ATTR {
    for (std::int64_t col = 0; count > 1 && col < rows.width; col += per_vector<W>) {
      Vec known[count];
      SPGRAD_UNROLL
      for (int step = 0; step < count; ++step) {
        const int i = is_adjoint ? count - 1 - step : step;
        known[step] = Full::load(rows[i] + col);
        SPGRAD_UNROLL
        for (int k = 0; k < step; ++k) {
          const W& element =
              is_adjoint ? corner[i * stride + count - 1 - k] : corner[k * stride + i];
          known[step] = known[step] - times(known[k], element, is_adjoint);
        }
        Full::store(rows[i] + col, known[step]);
      }
    }
  });
}

template <class W>
HWY_NOINLINE void forward_block(const Block<W>& x, std::int64_t rows, const Trapezoid<W>& l,
                                std::int64_t begin, std::int64_t end) {
  // The columns that are read side by side. The prefetcher follows about this many.
  constexpr std::int64_t depth = 32;
  for (std::int64_t first = begin; first < end; first += depth) {
    const std::int64_t last = std::min(end, first + depth);
    for (std::int64_t top = first; top < last; top += strip_rows) {
      const std::int64_t bottom = std::min(last, top + strip_rows);
      subtract_rows(x, top, bottom - top, l.transposed_from(top, first), false, first, top - first);
      solve_triangle<false>(x, l, top, bottom);
    }
    if (last == rows) return;
    subtract_rows(x, last, rows - last, l.transposed_from(last, first), false, first, last - first);
  }
}

template <class W>
HWY_NOINLINE void backward_block(const Block<W>& x, std::int64_t rows, const Trapezoid<W>& l,
                                 std::int64_t begin, std::int64_t end) {
  for (std::int64_t top = strip_start(end - 1); top >= begin; top -= strip_rows) {
    const std::int64_t bottom = std::min(end, top + strip_rows);
    if (bottom < rows) {
      subtract_rows(x, top, bottom - top, {&l(bottom, top), l.stride(top), 1}, true, bottom,
                    rows - bottom);
    }
    solve_triangle<true>(x, l, top, bottom);
  }
}

template <class W>
void forward(const Block<W>& x, std::int64_t rows, const Trapezoid<W>& l, std::int64_t begin,
             std::int64_t end) {
  if (x.width > 1) return forward_block(x, rows, l, begin, end);
  for (std::int64_t top = begin; top < end; top += strip_rows) {
    with_constant<strip_rows>(end - top, [&]<int cols>() HWY_ATTR {
      forward_strip<W, cols>(x[top], &l(top, top), l.stride(top));
    });
  }
}

template <class W>
void backward(const Block<W>& x, std::int64_t rows, const Trapezoid<W>& l, std::int64_t begin,
              std::int64_t end) {
  if (x.width > 1) return backward_block(x, rows, l, begin, end);
  for (std::int64_t top = strip_start(end - 1); top >= begin; top -= strip_rows) {
    with_constant<strip_rows>(end - top, [&]<int cols>() HWY_ATTR {
      backward_strip<W, cols>(x[top], &l(top, top), l.stride(top));
    });
  }
}
