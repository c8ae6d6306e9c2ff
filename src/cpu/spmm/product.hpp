// Carries out a strategy for a matrix in any format: packs x, stages y, and shares out the work.
#pragma once

#include "src/core/interface.hpp"
#include "src/cpu/spmm/row_partition.hpp"
#include "src/cpu/spmm/strategy.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail::cpu {

// y = one block of the matrix's rows @ x, over `width` columns.
template <class T>
struct BlockProduct {
  std::int64_t item, block;
  Rows<T> y;
  Rows<const T> x;
  std::int64_t width;
  Traffic traffic;
  T* scratch;  // the calling thread's own, aligned for any vector
};

// A matrix that is multiplied a block of rows at a time, with arithmetic in T.
template <class T>
class BlockFormat : public Interface {
 public:
  virtual const RowPartition& partition() const = 0;
  // The elements of scratch that `multiply` needs.
  virtual std::int64_t scratch_size() const = 0;
  virtual void multiply(const BlockProduct<T>& product) const = 0;
};

// Of the problem's pattern and values it reads only the sizes. There must be entries and results.
template <class T>
void run_product(const Strategy& strategy, const SpmmProblem& problem,
                 const BlockFormat<T>& matrix);

SpmmTraits traits_of(const PatternStatistics& pattern, DType dtype);

// Calls run(problem), with half operands converted whole first if that is faster.
template <class Run>
void with_operands_widened(const SpmmProblem& problem, const Run& run) {
  if (!widens_operands(problem)) return run(problem);
  const auto& [out, pattern, values, x, epilogue] = problem;
  const auto along_memory = [](const Matrices& m, const Matrices& like) {
    return like.has_contiguous_rows() ? m : m.transposed();
  };
  const Staged wide_out(along_memory(out, out), DType::float32);
  const Staged wide_x(along_memory(x, x), DType::float32);
  run(SpmmProblem{along_memory(wide_out.matrices(), out), pattern, values,
                  along_memory(wide_x.load(), x), epilogue});
  wide_out.store();
}

}  // namespace spgrad::detail::cpu
