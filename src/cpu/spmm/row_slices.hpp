#pragma once

#include <cstdint>

#include "src/core/function_ref.hpp"
#include "src/core/host_memory.hpp"
#include "src/core/view.hpp"
#include "src/cpu/simd/sparse_kernels.hpp"

namespace spgrad::detail::cpu {

// A matrix of real numbers of type S, repacked for products with one vector. Rows lie side by side,
// one to a lane, so no sum crosses lanes and short rows end their loops together.
//
// A group of rows reads x through windows where that is faster; see Note [Windows]. Otherwise it
// gathers x, in the manner of SELL-C-σ, but without padding: what sticks out beyond a slice's
// shortest row goes into a plain list. Long rows are cut into pieces, which keeps that list short.
template <class S>
class RowSlices {
 public:
  using T = Math<S>;

  // Part of a product, in memory that the receiver may change.
  struct Result {
    std::int64_t group, first_row, rows;
    T* totals;
  };

  // Whether the pattern's rows are short enough for their pieces to be added in single precision.
  static bool can_hold(const CsrView& pattern);

  // A group takes windows only if they need at most this many bytes for each of its entries.
  RowSlices(const CsrView& pattern, const S* values, double max_bytes_per_entry);

  std::int64_t groups() const { return std::ssize(groups_) - 1; }
  std::size_t bytes() const;
  bool is_mostly_windows() const { return 2 * picks_.size() > values_.size(); }
  // Hands over A @ x a group at a time, on any thread.
  void spmv(const T* x, FunctionRef<void(const Result&)> receive) const;

 private:
  // Consecutive rows, and where they begin in each array.
  struct Group {
    std::int64_t first_row, work_before, first_value;
    std::int64_t first_slice, first_column, first_leftover;
    std::int64_t first_window_slice, first_step;
  };

  // Each returns the work of the last group, which ends at row `end`, in gathered entries.
  template <class Column>
  std::int64_t add_gathered(const CsrView& pattern, const S* values, HostVector<Column>& columns,
                            std::int64_t end);
  std::int64_t replace_by_windows(const CsrView& pattern, const S* values, std::int64_t end,
                                  std::int64_t work, double max_bytes_per_entry);
  void multiply(const Group* group, const T* x, T* totals, T* scratch) const;

  const SparseKernels<T>& kernels_ = sparse_kernels<T>();
  HostVector<Group> groups_;  // and one past the last
  HostVector<S> values_;
  std::int64_t max_group_values_ = 0;

  // A gathering group's entries are its slices' and then its leftovers. A stencil's slice has
  // columns only for its first lane.
  HostVector<RowSlice> slices_;
  HostVector<std::uint16_t> narrow_columns_;  // this or the next, as the columns allow
  HostVector<std::uint32_t> wide_columns_;
  HostVector<std::uint8_t> leftover_rows_;

  HostVector<WindowSlice> window_slices_;
  HostVector<std::int32_t> starts_;
  HostVector<std::int8_t> picks_;
};

}  // namespace spgrad::detail::cpu
