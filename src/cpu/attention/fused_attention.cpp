// Attention in one pass over the pattern. A block of rows gets its scores, its weights and its
// result in turn, so the scores never leave L1, and the threads meet only once.
#include <optional>

#include "src/backend/attention.hpp"
#include "src/backend/temporary.hpp"
#include "src/cpu/attention/attention_kernels.hpp"
#include "src/cpu/caches.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/long_sums.hpp"
#include "src/cpu/spmm/row_blocks.hpp"

namespace spgrad::detail::cpu {
namespace {

// The matrices of an operand for each item of the result's batch, with contiguous rows.
template <class T>
class Heads {
 public:
  Heads(const View& x, const View& out) : view_(x), rank_(out.shape.size() - 2) {
    if (x.shape.back() > 1 && x.strides.back() != 1)
      view_ = copy_.emplace(x, x.dtype, Device::cpu()).view();
    const Shape size = subshape(x.shape, x.shape.size() - 2, x.shape.size());
    view_ = broadcast(view_, join(subshape(out.shape, 0, rank_), size));
  }

  Rows<const T> operator[](std::int64_t item) const {
    const T* data = reinterpret_cast<const T*>(view_.data);
    for (std::size_t d = rank_; d-- > 0; item /= view_.shape[d])
      data += item % view_.shape[d] * view_.strides[d];
    return {data, view_.strides[rank_]};
  }

 private:
  std::optional<Temporary> copy_;
  View view_;
  std::size_t rank_;  // of the batch
};

// None of this changes a result.
struct AttentionTraffic {
  bool prefetch_k;
  Traffic of_product;
};

AttentionTraffic choose_traffic(const Attention& problem, std::int64_t element_bytes) {
  const CacheSizes& caches = cache_sizes();
  const CsrView& pattern = problem.pattern;
  const std::int64_t row_bytes = (problem.k.shape.back() + problem.v.shape.back()) * element_bytes;
  // Keys and values are read at random, and share L2. As for a product, other cores share the rest.
  const bool misses = pattern.cols * row_bytes > 2 * caches.second_level;
  const bool from_memory = (pattern.rows + pattern.cols) * row_bytes > caches.last_level / 2;
  return {misses, {.prefetch_x = misses, .stream_y = from_memory}};
}

template <class T>
bool attend(const Attention& problem) {
  const WeightsKernel<T> weigh = weights_kernel<T>();
  if (weigh == nullptr) return false;
  const SparseKernels<T>& kernels = sparse_kernels<T>();
  const CsrView& pattern = problem.pattern;
  const RowBlocks& blocks = RowBlocks::of(pattern);
  const std::uint8_t* entry_rows = blocks.entry_rows(pattern);
  const Heads<T> q(problem.q, problem.out);
  const Heads<T> k(problem.k, problem.out);
  const Heads<T> v(problem.v, problem.out);
  const std::int64_t depth = problem.q.shape.back();
  const std::int64_t width = problem.v.shape.back();
  const std::int64_t items = element_count(problem.out.shape) / (pattern.rows * width);
  const AttentionTraffic traffic = choose_traffic(problem, sizeof(T));

  const auto cost = static_cast<double>(4 + ceil_div(depth + width, kernels.lanes));
  blocks.partition().for_each_block(items, cost, [&](std::int64_t item, std::int64_t index) {
    const RowBlock block = blocks.block(pattern, index);
    const std::int64_t first = block.offsets[0];
    constexpr std::int64_t line = cache_line / sizeof(T);
    const std::int64_t room = round_up(block.entries(), line) + line;
    const Scratch memory(2 * room, sizeof(T));
    T* weights = memory.data<T>();

    const Rows<const T> queries = q[item];
    const bool has_long_rows = blocks.has_long_rows(index);
    weigh({.block = block,
           .entry_rows = entry_rows + first,
           .has_long_rows = has_long_rows,
           .q = {queries[block.first_row], queries.stride},
           .k = k[item],
           .depth = depth,
           .scale = static_cast<T>(problem.scale),
           .prefetch_k = traffic.prefetch_k,
           .weights = weights,
           .scratch = weights + room});

    T* out =
        reinterpret_cast<T*>(problem.out.data) + (item * pattern.rows + block.first_row) * width;
    const auto multiply = has_long_rows ? spmm_any_rows<T> : kernels.spmm;
    multiply({out, width}, block, weights, v[item], width, traffic.of_product);
  });
  return true;
}

}  // namespace

bool CpuBackend::attention(const Attention& problem) const {
  // The separate kernels take these rare cases. For the first, see Note [Long sums].
  const std::int64_t depth = problem.q.shape.back();
  if (depth > max_short_sum || depth == 0 || problem.pattern.nnz == 0) return false;
  if (element_count(problem.out.shape) == 0) return true;
  return problem.out.dtype == DType::float32 ? attend<float>(problem) : attend<double>(problem);
}

}  // namespace spgrad::detail::cpu
