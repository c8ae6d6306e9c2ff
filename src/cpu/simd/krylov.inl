// The passes of Krylov methods over a piece of their vectors; src/backend/vector_ops.hpp says
// what each does.

template <class T>
T dot(const T* x, const T* y, std::int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  std::int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = hn::MulAdd(hn::LoadU(d, x + i), hn::LoadU(d, y + i), even);
    odd = hn::MulAdd(hn::LoadU(d, x + i + lanes), hn::LoadU(d, y + i + lanes), odd);
  }
  return hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd))) +
         portable::dot(x + i, y + i, count - i);
}

template <class T>
std::array<T, 2> update_residual(T* r, T alpha, const T* q, const T* weights, std::int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  const auto step = hn::Set(d, alpha);
  auto plain = hn::Zero(d);
  auto weighted = hn::Zero(d);
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto next = hn::NegMulAdd(step, hn::LoadU(d, q + i), hn::LoadU(d, r + i));
    hn::StoreU(next, d, r + i);
    plain = hn::MulAdd(next, next, plain);
    const auto z = weights != nullptr ? hn::Mul(next, hn::LoadU(d, weights + i)) : next;
    weighted = hn::MulAdd(next, z, weighted);
  }
  const auto tail = portable::update_residual(
      r + i, alpha, q + i, weights != nullptr ? weights + i : nullptr, count - i);
  return {hn::GetLane(hn::SumOfLanes(d, plain)) + tail[0],
          hn::GetLane(hn::SumOfLanes(d, weighted)) + tail[1]};
}

template <class T>
void update_direction(T* x, T* p, T alpha, T beta, const T* weights, const T* z,
                      std::int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  const auto step = hn::Set(d, alpha);
  const auto kept = hn::Set(d, beta);
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto direction = hn::LoadU(d, p + i);
    hn::StoreU(hn::MulAdd(step, direction, hn::LoadU(d, x + i)), d, x + i);
    auto steepest = hn::LoadU(d, z + i);
    if (weights != nullptr) steepest = hn::Mul(steepest, hn::LoadU(d, weights + i));
    hn::StoreU(hn::MulAdd(kept, direction, steepest), d, p + i);
  }
  portable::update_direction(x + i, p + i, alpha, beta, weights != nullptr ? weights + i : nullptr,
                             z + i, count - i);
}
