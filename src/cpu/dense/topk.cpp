// The extreme elements of dense lines.
#include <algorithm>

#include "src/backend/per_line.hpp"
#include "src/core/parallel.hpp"
#include "src/core/scratch.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/simd/line_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

template <class T>
struct Candidate {
  T value;
  std::int64_t place;
};

// Leaves the best k at the front of `pool`, in order. The pool has room for `capacity`, which is
// the line's length or at least 2k. Whenever it is full it is cut back to the best k, and the last
// of those then keeps out most of what follows.
template <bool smallest, class T>
void select_best(Candidate<T>* pool, std::int64_t capacity, std::int64_t k, const T* x,
                 std::int64_t length) {
  const auto before = [](const Candidate<T>& a, const Candidate<T>& b) {
    return ranks_before(a.value, a.place, b.value, b.place, smallest);
  };
  for (std::int64_t j = 0; j < capacity; ++j) pool[j] = {x[j], j};
  std::int64_t j = capacity;
  for (std::int64_t size = capacity; size > k;) {
    std::nth_element(pool, pool + k - 1, pool + size, before);
    const T bar = pool[k - 1].value;
    for (size = k; j < length && size < capacity; ++j) {
      if (math::beats(x[j], bar, smallest)) pool[size++] = {x[j], j};
    }
  }
  std::sort(pool, pool + k, before);
}

template <class S, class T = Math<S>>
void topk_lines(const Ranking& out, const Lines& x, std::int64_t begin, std::int64_t end) {
  const std::int64_t k = out.values.length;
  const std::int64_t capacity = std::min(x.length, 2 * k + 16);
  // Half types are converted in runs that stay in L1.
  const std::int64_t run = ceil_div(4096, x.length);
  const Scratch wide(is_half_v<S> ? run * x.length : 0, sizeof(T));
  const Scratch memory(capacity, sizeof(Candidate<T>));
  auto* pool = memory.data<Candidate<T>>();
  const auto select = out.smallest ? select_best<true, T> : select_best<false, T>;
  const T* line = nullptr;
  for (std::int64_t o = begin, run_end = begin; o < end; ++o, line += x.length) {
    if (o == run_end) {
      run_end = std::min(o + run, end);
      line = widened(&x.at<S>(o, 0, 0), (run_end - o) * x.length, wide.data<T>());
    }
    bool is_found = false;
    if constexpr (std::is_floating_point_v<T>) {
      is_found = k == 1;
      if (is_found) pool[0].place = line_kernels(T{}).find_extreme(line, x.length, out.smallest);
    }
    if (!is_found) select(pool, capacity, k, line, x.length);
    for (std::int64_t rank = 0; rank < k; ++rank) {
      out.places.at<std::int64_t>(o, rank, 0) = pool[rank].place;
      out.values.at<S>(o, rank, 0) = x.at<S>(o, pool[rank].place, 0);
    }
  }
}

}  // namespace

void CpuBackend::topk(const Ranking& out, const Lines& x) const {
  if (out.values.length == 0) return;
  const auto cost = static_cast<double>(x.length + 64 * out.values.length);
  visit_dtype_where<is_ordered>(x.dtype, [&]<class S>(S) {
    parallel_for(x.outer, cost,
                 [&](std::int64_t begin, std::int64_t end) { topk_lines<S>(out, x, begin, end); });
  });
}

}  // namespace spgrad::detail::cpu
