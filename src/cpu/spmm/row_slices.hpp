#pragma once

#include <cstdint>

#include "src/core/function_ref.hpp"
#include "src/core/host_memory.hpp"
#include "src/core/view.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {

// A matrix repacked for products with one vector, in the manner of SELL-C-σ. Rows of like length
// lie side by side, one to a lane, so no sum crosses lanes and short rows end their loops together.
// Nothing is padded: what sticks out beyond a slice's shortest row goes into a plain list. Long
// rows are cut into pieces, which keeps that list short.
template <class T>
class RowSlices {
 public:
  // Part of a product, in memory that the receiver may change.
  struct Result {
    std::int64_t window, first_row, rows;
    T* totals;
  };

  // The pattern and the values must outlive it.
  RowSlices(const CsrView& pattern, const T* values);

  std::int64_t windows() const { return std::ssize(windows_) - 1; }
  // Hands over A @ x a window at a time, on any thread.
  void spmv(const T* x, FunctionRef<void(const Result&)> receive) const;

 private:
  // Consecutive rows, within which pieces are sorted by length.
  struct Window {
    std::int64_t first_row, first_slice, first_entry, first_leftover;
    std::int64_t work_before() const { return first_entry + first_leftover + 2 * first_row; }
  };

  template <class Column>
  void add_window(const CsrView& pattern, const T* values, Column* columns, std::int64_t end);

  CsrView pattern_;
  const T* source_values_;
  HostVector<std::int64_t> long_rows_;  // which are read from those two

  HostVector<Window> windows_;  // and one past the last
  HostVector<RowSlice> slices_;
  // A window's entries are its slices' and then its leftovers.
  HostVector<T> values_;
  HostVector<std::uint16_t> narrow_columns_;  // this or the next, as the columns allow
  HostVector<std::uint32_t> wide_columns_;
  HostVector<std::uint8_t> leftover_rows_;
};

}  // namespace spgrad::detail::cpu
