// The vector forms of src/cpu/simd/krylov_kernels.hpp; see Note [Periods].

template <class T>
void axpby(Periodic run, T* out, const T* p, const T* x, const T* q, const T* y) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  const std::int64_t whole = run.count / lanes * lanes;
  for (std::int64_t slot = 0; slot < run.period; slot += lanes) {
    const auto of_x = hn::LoadU(d, p + slot);
    const auto of_y = hn::LoadU(d, q + slot);
    for (std::int64_t i = slot; i < whole; i += run.period) {
      const auto second = hn::Mul(of_y, hn::LoadU(d, y + i));
      hn::StoreU(hn::MulAdd(of_x, hn::LoadU(d, x + i), second), d, out + i);
    }
  }
  portable::axpby_from(whole, run, out, p, x, q, y);
}

template <class T>
void periodic_dot(Periodic run, T* sums, const T* x, const T* y) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  const std::int64_t whole = run.count / lanes * lanes;
  for (std::int64_t slot = 0; slot < run.period; slot += lanes) {
    auto even = hn::Zero(d);
    auto odd = hn::Zero(d);
    std::int64_t i = slot;
    for (; i + run.period < whole; i += 2 * run.period) {
      even = hn::MulAdd(hn::LoadU(d, x + i), hn::LoadU(d, y + i), even);
      odd = hn::MulAdd(hn::LoadU(d, x + i + run.period), hn::LoadU(d, y + i + run.period), odd);
    }
    if (i < whole) even = hn::MulAdd(hn::LoadU(d, x + i), hn::LoadU(d, y + i), even);
    hn::StoreU(hn::Add(even, odd), d, sums + slot);
  }
  portable::dot_from(whole, run, sums, x, y);
}

template <class T>
void update_residual(Periodic run, T* plain, T* weighted, T* r, const T* alpha, const T* q,
                     const T* weights) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  const std::int64_t whole = run.count / lanes * lanes;
  for (std::int64_t slot = 0; slot < run.period; slot += lanes) {
    const auto step = hn::LoadU(d, alpha + slot);
    auto squares = hn::Zero(d);
    auto weighted_squares = hn::Zero(d);
    for (std::int64_t i = slot; i < whole; i += run.period) {
      const auto next = hn::NegMulAdd(step, hn::LoadU(d, q + i), hn::LoadU(d, r + i));
      hn::StoreU(next, d, r + i);
      squares = hn::MulAdd(next, next, squares);
      const auto z = weights != nullptr ? hn::Mul(next, hn::LoadU(d, weights + i)) : next;
      weighted_squares = hn::MulAdd(next, z, weighted_squares);
    }
    hn::StoreU(squares, d, plain + slot);
    hn::StoreU(weighted_squares, d, weighted + slot);
  }
  portable::update_residual_from(whole, run, plain, weighted, r, alpha, q, weights);
}

template <class T>
void update_direction(Periodic run, T* x, T* p, const T* alpha, const T* beta, const T* weights,
                      const T* z) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  const std::int64_t whole = run.count / lanes * lanes;
  for (std::int64_t slot = 0; slot < run.period; slot += lanes) {
    const auto step = hn::LoadU(d, alpha + slot);
    const auto kept = hn::LoadU(d, beta + slot);
    for (std::int64_t i = slot; i < whole; i += run.period) {
      const auto direction = hn::LoadU(d, p + i);
      hn::StoreU(hn::MulAdd(step, direction, hn::LoadU(d, x + i)), d, x + i);
      auto steepest = hn::LoadU(d, z + i);
      if (weights != nullptr) steepest = hn::Mul(steepest, hn::LoadU(d, weights + i));
      hn::StoreU(hn::MulAdd(kept, direction, steepest), d, p + i);
    }
  }
  portable::update_direction_from(whole, run, x, p, alpha, beta, weights, z);
}
