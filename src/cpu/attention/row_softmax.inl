// Softmax over each row of a block.

// Note [Unshifted softmax]. A row's maximum is subtracted from its scores only to keep their
// exponentials in range. Where all of a block's are in range as they are, that step is left out,
// and whole vectors run over the entries, however short the rows. No accuracy is lost: the terms
// and their sums are normal numbers, and are divided before they meet v.

constexpr int max_unshifted_score = 64;  // max_short_sum × exp(64) is far below 2¹²⁸

// Puts the exponentials of the scores in `scratch`, and returns whether all were in range.
template <class T>
bool exponentiate_unshifted(const AttentionBlock<T>& block) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  const std::int64_t count = block.block.entries();
  T* const scores = block.weights;
  T* const terms = block.scratch;
  hn::StoreU(hn::Zero(d), d, scores + count);
  hn::StoreU(hn::Zero(d), d, terms + count);
  const auto scale = hn::Set(d, block.scale);
  const auto limit = hn::Set(d, max_unshifted_score);
  for (std::int64_t e = 0; e < count; e += lanes) {
    const auto x = hn::Mul(hn::Load(d, scores + e), scale);
    if (!hn::AllTrue(d, hn::Le(hn::Abs(x), limit))) return false;
    hn::Store(bounded_exp(d, x), d, terms + e);
  }
  return true;
}

// The next two store whole vectors for each row, and the rows after it write over the excess. So
// most rows of a graph need no loop, whose end would be mispredicted.

// Puts the exponentials in `scratch` for any scores, by subtracting each row's maximum.
template <class T>
void exponentiate_shifted(const AttentionBlock<T>& block) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  const std::int64_t* const offsets = block.block.offsets;
  const T* scores = block.weights;
  T* const terms = block.scratch;
  std::int64_t count = 0;
  for (std::int64_t r = 0, rows = block.block.count; r < rows; ++r) {
    const std::int64_t length = offsets[r + 1] - offsets[r];
    const auto first = hn::LoadU(d, scores);
    auto top = hn::IfThenElse(hn::FirstN(d, std::min(length, lanes)), first, hn::Neg(hn::Inf(d)));
    for (std::int64_t e = length - lanes; e > 0; e -= lanes)
      top = hn::Max(top, hn::LoadU(d, scores + e));
    top = hn::MaxOfLanes(d, top);
    hn::StoreU(hn::Sub(first, top), d, terms + count);
    for (std::int64_t e = lanes; e < length; e += lanes)
      hn::StoreU(hn::Sub(hn::LoadU(d, scores + e), top), d, terms + count + e);
    scores += length;
    count += length;
  }
  const auto scale = hn::Set(d, block.scale);
  for (std::int64_t e = 0; e < count; e += lanes)
    hn::Store(whole_exp(d, hn::Mul(hn::Load(d, terms + e), scale)), d, terms + e);
}

// Divides the terms in `scratch` by their rows' sums.
template <class T>
void normalise_rows(const AttentionBlock<T>& block) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  const std::int64_t* const offsets = block.block.offsets;
  const T* terms = block.scratch;
  T* weights = block.weights;
  for (std::int64_t r = 0, rows = block.block.count; r < rows; ++r) {
    const std::int64_t length = offsets[r + 1] - offsets[r];
    if (length <= lanes) {
      const auto row = hn::LoadU(d, terms);
      const auto total = hn::SumOfLanes(d, hn::IfThenElseZero(hn::FirstN(d, length), row));
      hn::StoreU(hn::Div(row, total), d, weights);
    } else {
      const std::int64_t head = (length - 1) % lanes + 1;
      auto sums = hn::IfThenElseZero(hn::FirstN(d, head), hn::LoadU(d, terms));
      for (std::int64_t e = head; e < length; e += lanes)
        sums = hn::Add(sums, hn::LoadU(d, terms + e));
      const auto inverse = hn::Div(hn::Set(d, 1), hn::SumOfLanes(d, sums));
      for (std::int64_t e = 0; e < length; e += lanes)
        hn::StoreU(hn::Mul(hn::LoadU(d, terms + e), inverse), d, weights + e);
    }
    terms += length;
    weights += length;
  }
}

// One row of any length; see Note [Long sums]. It reads up to a vector past its end.
template <class T>
void long_row_softmax(T* scores, T* terms, std::int64_t count, T scale) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  const auto lowest = hn::Neg(hn::Inf(d));
  const auto load = [&](std::int64_t e) HWY_ATTR {
    return hn::IfThenElse(hn::FirstN(d, std::min(count - e, lanes)), hn::LoadU(d, scores + e),
                          lowest);
  };
  auto top = lowest;
  for (std::int64_t e = 0; e < count; e += lanes) top = hn::Max(top, load(e));
  top = hn::MaxOfLanes(d, top);

  double total = 0;
  for (std::int64_t piece = 0; piece < count; piece += max_short_sum) {
    auto sums = hn::Zero(d);
    for (std::int64_t e = piece; e < std::min(count, piece + max_short_sum); e += lanes) {
      const auto term = whole_exp(d, hn::Mul(hn::Sub(load(e), top), hn::Set(d, scale)));
      hn::Store(term, d, terms + e);
      sums = hn::Add(sums, term);
    }
    total += hn::GetLane(hn::SumOfLanes(d, sums));
  }
  const auto inverse = static_cast<T>(1 / total);
  for (std::int64_t e = 0; e < count; ++e) scores[e] = terms[e] * inverse;
}

template <class T>
void attention_weights(const AttentionBlock<T>& block) {
  const RowBlock& rows = block.block;
  if (rows.entries() == 0) return;
  score(block);
  if (!block.has_long_rows) {
    if (!exponentiate_unshifted(block)) exponentiate_shifted(block);
    return normalise_rows(block);
  }
  for (std::int64_t r = 0; r < rows.count; ++r) {
    long_row_softmax(block.weights + (rows.offsets[r] - rows.offsets[0]), block.scratch,
                     rows.offsets[r + 1] - rows.offsets[r], block.scale);
  }
}
