// Kernels over whole lines. Each takes the widest vector that fits in its lines, and covers a
// line's end with one that overlaps; see Note [Overlapping tails].

template <class T>
constexpr std::size_t widest = hn::MaxLanes(hn::ScalableTag<T>());

// Calls body(j) for vectors that cover a line.
template <class D, class Body>
HWY_INLINE void for_each_vector(D /*d*/, std::int64_t length, const Body& body) {
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  for (std::int64_t j = 0; j < length - lanes; j += lanes) body(j);
  body(length - lanes);
}

// The sum of term(j) over a line. See Note [Long sums].
template <class D, class Term>
HWY_INLINE double add_up(D d, std::int64_t length, const Term& term) {
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  constexpr std::int64_t piece = 256 * lanes;
  const std::int64_t whole = length / lanes * lanes;
  auto even = hn::Zero(d);
  if (whole < length) {
    even = hn::IfThenZeroElse(hn::FirstN(d, static_cast<std::size_t>(whole + lanes - length)),
                              term(length - lanes));
  }
  double total = 0;
  for (std::int64_t j = 0; j < whole; even = hn::Zero(d)) {
    const std::int64_t end = std::min(j + piece, whole);
    auto odd = hn::Zero(d);
    for (; j + lanes < end; j += 2 * lanes) {
      even = hn::Add(even, term(j));
      odd = hn::Add(odd, term(j + lanes));
    }
    if (j < end) even = hn::Add(even, term(j));
    j = end;
    total += hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  }
  return total;
}

// The largest of sign × x, in every lane. It may be anything if the line has a NaN.
template <int sign, class D, class T>
HWY_INLINE auto maximum_of(D d, const T* x, std::int64_t length) {
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  const auto load = [&](std::int64_t j) HWY_ATTR {
    return sign < 0 ? hn::Neg(hn::LoadU(d, x + j)) : hn::LoadU(d, x + j);
  };
  auto even = load(0);
  auto odd = load(length - lanes);
  std::int64_t j = lanes;
  for (; j + 2 * lanes <= length; j += 2 * lanes) {
    even = hn::Max(even, load(j));
    odd = hn::Max(odd, load(j + lanes));
  }
  if (j + lanes < length) even = hn::Max(even, load(j));
#if HWY_TARGET == HWY_EMU128
  // Its MaxOfLanes starts from the lowest finite number, so it never gives −∞.
  std::array<T, lanes> each{};
  hn::StoreU(hn::Max(even, odd), d, each.data());
  return hn::Set(d, *std::max_element(each.begin(), each.end()));
#else
  return hn::MaxOfLanes(d, hn::Max(even, odd));
#endif
}

// Whether a sum of squares has neither overflowed nor lost a term that matters to underflow.
template <class T>
bool is_safe_sum(double squares) {
  return squares >= (sizeof(T) == 4 ? 0x1p-80 : 0x1p-900) &&
         squares <= std::numeric_limits<double>::max();
}

// Lines go through each step in groups, so that one's reductions overlap with the others'.
constexpr std::int64_t lines_at_once = 8;

inline std::int64_t group_size(std::int64_t length) {
  constexpr std::int64_t elements_in_l1 = 2048;
  return std::clamp<std::int64_t>(elements_in_l1 / length, 1, lines_at_once);
}

template <class T, std::size_t lanes = widest<T>>
void softmax(const LineRun<T>& lines, bool logarithm) {
  const std::int64_t length = lines.length;
  if constexpr (lanes > 1) {
    if (length < static_cast<std::int64_t>(lanes)) return softmax<T, lanes / 2>(lines, logarithm);
  }
  const hn::CappedTag<T, lanes> d;
  const std::int64_t group = group_size(length);
  for (std::int64_t first = 0; first < lines.count; first += group) {
    const std::int64_t count = std::min(group, lines.count - first);
    const Rows<const T> x{lines.x + first * length, length};
    const Rows<T> y{lines.out + first * length, length};
    T tops[lines_at_once];
    T totals[lines_at_once];
    for (std::int64_t r = 0; r < count; ++r) tops[r] = hn::GetLane(maximum_of<1>(d, x[r], length));
    for (std::int64_t r = 0; r < count; ++r) {
      const auto top = hn::Set(d, tops[r]);
      for_each_vector(d, length, [&](std::int64_t j) HWY_ATTR {
        hn::StoreU(bounded_exp(d, hn::Sub(hn::LoadU(d, x[r] + j), top)), d, y[r] + j);
      });
    }
    for (std::int64_t r = 0; r < count; ++r) {
      const auto weight = [&](std::int64_t j) HWY_ATTR { return hn::LoadU(d, y[r] + j); };
      totals[r] = static_cast<T>(add_up(d, length, weight));
    }
    for (std::int64_t r = 0; r < count; ++r) {
      if (logarithm) {
        const auto top = hn::Set(d, tops[r]);
        const auto lower = hn::Set(d, std::log(totals[r]));
        for_each_vector(d, length, [&](std::int64_t j) HWY_ATTR {
          hn::StoreU(hn::Sub(hn::Sub(hn::LoadU(d, x[r] + j), top), lower), d, y[r] + j);
        });
        continue;
      }
      const auto scale = hn::Set(d, 1 / totals[r]);
      const std::int64_t last = length - static_cast<std::int64_t>(lanes);
      const auto tail = hn::LoadU(d, y[r] + last);  // before a vector that overlaps it is scaled
      for_each_vector(d, length, [&](std::int64_t j) HWY_ATTR {
        hn::StoreU(hn::Mul(j == last ? tail : hn::LoadU(d, y[r] + j), scale), d, y[r] + j);
      });
    }
  }
}

// The mean is kept in two parts: a rough one, whose differences from the elements are exact where
// it is large beside them, and the mean of those differences.
template <class T, std::size_t lanes = widest<T>>
void layer_norm(const LineRun<T>& lines, T* inverse_deviations, const T* weight, const T* bias,
                double eps) {
  const std::int64_t length = lines.length;
  if constexpr (lanes > 1) {
    if (length < static_cast<std::int64_t>(lanes))
      return layer_norm<T, lanes / 2>(lines, inverse_deviations, weight, bias, eps);
  }
  const hn::CappedTag<T, lanes> d;
  const double share = 1 / static_cast<double>(length);
  const std::int64_t group = group_size(length);
  for (std::int64_t first = 0; first < lines.count; first += group) {
    const std::int64_t count = std::min(group, lines.count - first);
    const Rows<const T> x{lines.x + first * length, length};
    const Rows<T> y{lines.out + first * length, length};
    T rough[lines_at_once];
    double rest[lines_at_once];
    double spread[lines_at_once];
    for (std::int64_t r = 0; r < count; ++r) {
      const auto element = [&](std::int64_t j) HWY_ATTR { return hn::LoadU(d, x[r] + j); };
      rough[r] = static_cast<T>(add_up(d, length, element) * share);
    }
    for (std::int64_t r = 0; r < count; ++r) {
      const auto mean = hn::Set(d, rough[r]);
      const auto offset = [&](std::int64_t j)
                              HWY_ATTR { return hn::Sub(hn::LoadU(d, x[r] + j), mean); };
      const auto square = [&](std::int64_t j) HWY_ATTR { return hn::Mul(offset(j), offset(j)); };
      rest[r] = add_up(d, length, offset) * share;
      spread[r] = std::max(add_up(d, length, square) * share - rest[r] * rest[r], 0.0) + eps;
    }
    for (std::int64_t r = 0; r < count; ++r) {
      double inverse = 1 / std::sqrt(spread[r]);
      if (is_safe_sum<T>(spread[r])) {
        const auto mean = hn::Set(d, rough[r]);
        const auto correction = hn::Set(d, static_cast<T>(rest[r]));
        const auto scale = hn::Set(d, static_cast<T>(inverse));
        for_each_vector(d, length, [&](std::int64_t j) HWY_ATTR {
          auto v = hn::Mul(hn::Sub(hn::Sub(hn::LoadU(d, x[r] + j), mean), correction), scale);
          if (weight != nullptr) v = hn::Mul(v, hn::LoadU(d, weight + j));
          if (bias != nullptr) v = hn::Add(v, hn::LoadU(d, bias + j));
          hn::StoreU(v, d, y[r] + j);
        });
      } else {
        inverse = layer_norm_line(y[r], x[r], length, weight, bias, eps);
      }
      if (inverse_deviations != nullptr) inverse_deviations[first + r] = static_cast<T>(inverse);
    }
  }
}

template <class T, std::size_t lanes = widest<T>>
void norm(const LineRun<T>& lines) {
  const std::int64_t length = lines.length;
  if constexpr (lanes > 1) {
    if (length < static_cast<std::int64_t>(lanes)) return norm<T, lanes / 2>(lines);
  }
  const hn::CappedTag<T, lanes> d;
  for (std::int64_t r = 0; r < lines.count; ++r) {
    const T* x = lines.x + r * length;
    const double squares = add_up(d, length, [&](std::int64_t j) HWY_ATTR {
      return hn::Mul(hn::LoadU(d, x + j), hn::LoadU(d, x + j));
    });
    lines.out[r] =
        static_cast<T>(is_safe_sum<T>(squares) ? std::sqrt(squares) : norm_line(x, length));
  }
}

template <class T, std::size_t lanes = widest<T>>
std::int64_t find_extreme(const T* x, std::int64_t length, bool smallest) {
  if constexpr (lanes > 1) {
    if (length < static_cast<std::int64_t>(lanes))
      return find_extreme<T, lanes / 2>(x, length, smallest);
  }
  const hn::CappedTag<T, lanes> d;
  auto nans = hn::FirstN(d, 0);
  for_each_vector(d, length, [&](std::int64_t j) HWY_ATTR {
    nans = hn::Or(nans, hn::IsNaN(hn::LoadU(d, x + j)));
  });
  if (!hn::AllFalse(d, nans)) return std::find_if(x, x + length, math::is_nan<T>) - x;
  const auto extreme =
      smallest ? hn::Neg(maximum_of<-1>(d, x, length)) : maximum_of<1>(d, x, length);
  for (std::int64_t next = 0;; next += lanes) {
    const std::int64_t j = std::min<std::int64_t>(next, length - lanes);
    const auto lane = hn::FindFirstTrue(d, hn::Eq(hn::LoadU(d, x + j), extreme));
    if (lane >= 0) return j + lane;
  }
}
