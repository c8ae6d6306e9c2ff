#include "src/cpu/spmm/fused_backward.hpp"

#include "src/cpu/spmm/csr_format.hpp"
#include "src/cpu/spmm/last_strategy.hpp"

namespace spgrad::detail::cpu {
namespace {

// The partial sums of this many entries stay in L1.
constexpr std::int64_t entries_per_step = 128;

// Aᵀ as a format that takes the values' gradient too.
template <class T>
class FusedBackward final : public BlockFormat<T> {
 public:
  FusedBackward(const SpmmProblem& problem, const IndexMap& order, const Matrices& x,
                const Matrices& values_gradient)
      : pattern_(problem.pattern),
        blocks_(RowBlocks::of(pattern_)),
        values_{&problem.values.at<T>(0, 0, 0), narrow_places(order)},
        x_{&x.at<T>(0, 0, 0), x.row_stride},
        gradient_(&values_gradient.at<T>(0, 0, 0)) {}

  const RowPartition& partition() const override { return blocks_.partition(); }
  std::int64_t scratch_size() const override {
    return (entries_per_step + max_short_sum) * kernels_.lanes;
  }

  void multiply(const BlockProduct<T>& p) const override {
    const RowBlock block = blocks_.block(pattern_, p.block);
    for (std::int64_t begin = 0, end = 0; begin < block.count; begin = end) {
      const std::int64_t first = block.offsets[begin];
      do {
        ++end;
      } while (end < block.count && block.offsets[end] - first < entries_per_step);
      kernels_.backward({block.part(begin, end),
                         values_,
                         gradient_,
                         {p.y[begin], p.y.stride},
                         {x_[block.first_row + begin], x_.stride},
                         p.x,
                         p.scratch,
                         end == block.count},
                        p.width, p.traffic);
    }
  }

 private:
  const SparseKernels<T>& kernels_ = sparse_kernels<T>();
  const CsrView& pattern_;
  const RowBlocks& blocks_;
  PermutedValues<T> values_;
  Rows<const T> x_;
  T* gradient_;
};

}  // namespace

bool can_fuse(const SpmmProblem& problem, const SpmmTraits& traits) {
  return sparse_kernels<float>().backward != nullptr && admits_fusing(problem, traits) &&
         problem.pattern.nnz <= UINT32_MAX && !RowBlocks::of(problem.pattern).has_long_rows();
}

void run_fused_backward(const SpmmProblem& problem, const SpmmTraits& traits, const IndexMap& order,
                        const Matrices& x, const Matrices& values_gradient) {
  const Strategy strategy = plan_route(Route::in_place, problem, traits);
  if (x.dtype == DType::float32) {
    run_product(strategy, problem, FusedBackward<float>(problem, order, x, values_gradient));
  } else {
    run_product(strategy, problem, FusedBackward<double>(problem, order, x, values_gradient));
  }
  last_strategy.route = "fused backward";
}

}  // namespace spgrad::detail::cpu
