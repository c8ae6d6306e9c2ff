#pragma once

#include <cstdint>

#include "src/cpu/micro_kernels.hpp"
#include "src/host_memory.hpp"
#include "src/view.hpp"

namespace spgrad::detail::cpu {

// A matrix repacked for products with one vector, in the manner of SELL-C-σ. Rows of like length
// lie side by side, one to a lane, so no sum crosses lanes and short rows end their loops together.
//
// Long rows are cut into pieces, which bounds the padding. A padding entry is 0 and points at a 0
// after the end of a copy of x, so it never meets real data.
template <class T>
class RowSlices {
 public:
  RowSlices(const CsrView& pattern, const T* values);

  // out = epilogue(A @ x), for one column of the dtype T, or of a half type for float.
  void multiply(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const;

 private:
  // Consecutive rows, within which pieces are sorted by length.
  struct Window {
    std::int64_t first_row, first_slice, first_entry;
  };

  void add_window(const CsrView& pattern, const T* values, std::int64_t first, std::int64_t end);
  std::int64_t work_before(const Window& window) const;

  std::int64_t cols_;
  HostVector<Window> windows_;  // and one past the last
  HostVector<RowSlice> slices_;
  HostVector<T> values_;
  HostVector<std::uint16_t> narrow_columns_;  // this or the next, as the columns allow
  HostVector<std::uint32_t> wide_columns_;
};

}  // namespace spgrad::detail::cpu
