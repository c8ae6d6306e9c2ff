// Shares an optimiser's step among threads, and brings a strided parameter together for it.
#include <algorithm>
#include <array>

#include "src/core/parallel.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/optim/update_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

// Threads take whole blocks, so they share no cache line. One fits on any stack.
constexpr std::int64_t block_numbers = 512;

// Calls visit(place in the block, the parameter's number) for a block that starts at `begin`.
template <class T, class Visit>
void for_each_number(const OptimizerStep& step, std::int64_t begin, std::int64_t count,
                     const Visit& visit) {
  const Loop::Dim& row = step.loop.dims[step.loop.rank - 1];
  const std::int64_t parts = step.parts;
  for (std::int64_t i = 0; i < count;) {
    T* start = &step.number<T>(begin + i);
    const std::int64_t left_in_row = row.extent - (begin + i) / parts % row.extent;
    const std::int64_t elements = std::min(left_in_row, (count - i) / parts);
    for (std::int64_t e = 0; e < elements; ++e) {
      T* element = start + e * row.strides[1] * parts;
      visit(i++, element[0]);
      if (parts == 2) visit(i++, element[1]);
    }
  }
}

template <class T>
void update_range(const OptimizerStep& step, std::int64_t begin, std::int64_t end) {
  const UpdateKernel<T> kernel = update_kernel(T{});
  const auto rule = step.rule.as<Math<T>>();
  const auto arrays = step.arrays<T>();
  const Loop& loop = step.loop;
  if (loop.rank == 0 || (loop.rank == 1 && loop.dims[0].strides[1] == 1)) {
    return kernel(rule, arrays, begin, end - begin, reinterpret_cast<T*>(step.parameter) + begin);
  }
  std::array<T, block_numbers> block;
  for (; begin < end; begin += block_numbers) {
    const std::int64_t count = std::min(block_numbers, end - begin);
    for_each_number<T>(step, begin, count, [&](std::int64_t i, T& number) { block[i] = number; });
    kernel(rule, arrays, begin, count, block.data());
    for_each_number<T>(step, begin, count, [&](std::int64_t i, T& number) { number = block[i]; });
  }
}

}  // namespace

void CpuBackend::optimizer_step(const OptimizerStep& step) const {
  const std::int64_t numbers = step.numbers();
  const double cycles_per_number = step.second != nullptr ? 1 : 0.5;
  visit_dtype_where<is_real_floating>(step.dtype, [&]<class T>(T) {
    parallel_for(ceil_div(numbers, block_numbers), cycles_per_number * block_numbers,
                 [&](std::int64_t first, std::int64_t last) {
                   update_range<T>(step, first * block_numbers,
                                   std::min(last * block_numbers, numbers));
                 });
  });
}

}  // namespace spgrad::detail::cpu
