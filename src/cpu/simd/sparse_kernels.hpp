// The innermost sparse loops, and the formats that they read. They are serial, and take operands
// whose rows are contiguous.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "src/backend/operators.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {

// Consecutive rows of a pattern. Row numbers count from the block's first, and so do the values
// that a kernel is given with it.
struct RowBlock {
  std::int64_t first_row, count;
  const std::int64_t* offsets;
  const std::int32_t* columns;  // of the whole pattern, as is the next
  std::int64_t last_entry;
  // Null, or the rows from the shortest to the longest.
  const std::uint8_t* by_length = nullptr;

  std::int64_t entries() const { return offsets[count] - offsets[0]; }
  // Its rows [begin, end), in their own order.
  RowBlock part(std::int64_t begin, std::int64_t end) const {
    return {first_row + begin, end - begin, offsets + begin, columns, last_entry};
  }
};

// Where the dot products of an SDDMM are taken.
struct SampledEntries {
  std::int64_t count;
  const std::uint8_t* rows;
  const std::int32_t* columns;
};

// The values of A, as the entries of Aᵀ find them. Its entries count from the pattern's first.
template <class T>
struct PermutedValues {
  const T* values;
  const std::uint32_t* places;

  const T* at(std::int64_t entry) const { return values + places[entry]; }
};

// The widest row of x for which a kernel fetches those itself. A narrow product leaves the loads
// time to overlap, and a wider one hardly notices a copy.
constexpr std::int64_t max_permuted_row_bytes = 128;

// Rows of Aᵀ, for both gradients of A @ x. None has a long sum; see Note [Long sums].
template <class T>
struct FusedRows {
  RowBlock block;
  PermutedValues<T> values;
  T* values_gradient;  // in the order of A
  Rows<T> y;           // from the block's first row on, as is the next
  Rows<const T> x;
  Rows<const T> g;
  T* scratch;       // an aligned vector for each entry
  bool ends_block;  // so streamed stores must now be flushed, which is slow
};

// In loads of x: far enough ahead for a row to arrive in time.
constexpr int prefetch_distance = 16;

// For operands that outgrow the caches. Neither changes a result.
struct Traffic {
  bool prefetch_x = false;
  bool stream_y = false;  // write past the cache, so that the lines aren't fetched first
};

// Note [Row tiles]. A tile is three rows that are multiplied together. Its columns are grouped by
// their mask, the set of its rows that hold an entry, and each mask has a loop of its own. So one
// load of x serves every row of the mask, and no zero is multiplied. This is sparse register tiling
// (Wilkinson, Cheshmi and Dehnavi, PLDI 2023). Three rows of four vectors fill 16 registers, and
// taller tiles lose to the mispredicted ends of their many loops what they save in loads.
//
// A tile's entries come in this order, and within a column from its first row to its last:
//   1. `common` columns with which all its rows begin. CSR reads these without any plan.
//   2. `steps[0]` times, an unshared entry of each row in turn, so that their additions overlap.
//   3. `steps[mask]` columns of each mask from 1 to 7.
struct Tile {
  static constexpr int height = 3;
  static constexpr int masks = 1 << height;

  std::array<std::uint8_t, height> rows{};  // a shorter tile repeats its first, without entries
  std::array<std::uint16_t, masks> steps{};
  std::uint16_t common = 0;
  bool is_even = false;  // only `steps[0]` isn't 0
  bool adds = false;     // to what an earlier tile has put in y
};

// Tiles over the arrays of CSR. A place counts entries from the tile's first.
template <class T>
struct PlacedEntries {
  const std::int64_t* offsets;  // from the block's first row on
  const std::int32_t* columns;  // from its first entry on, as is the next
  const T* values;
  const std::uint16_t* places;
};

// Tiles with arrays of their own: a column for each load of x, and a value for each entry. The
// columns go on for `prefetch_distance` past the last, and the values for one.
template <class T, class Column>
struct PackedEntries {
  const Column* columns;
  const T* values;
};

// Rows side by side: `length` steps, each with one entry for each lane. See RowSlices.
struct RowSlice {
  static constexpr int height = 8;
  std::int32_t length;
  bool is_stencil;  // each lane's row and columns are one past those of the lane before
  std::array<std::uint8_t, height> rows;  // where each lane's sum is added
};

struct SliceRun {
  std::span<const RowSlice> slices;
  std::span<const std::uint8_t> leftover_rows;  // of the entries after theirs
  const std::uint16_t* narrow_columns;          // this or the next is null
  const std::uint32_t* wide_columns;
};

// Note [Windows]. Gathering x costs a load for each entry. But where the next entries of many rows
// lie within two vectors' length of each other, as in a mesh or a pruned layer, that window of x is
// loaded whole, and one shuffle hands each lane its element. This takes in dense blocks, runs and
// diagonals alike. A lane whose row has no entry in the window is masked off, and meets no data.
struct WindowSlice {
  static constexpr int max_height = 16;
  std::int32_t steps;
  bool is_consecutive;                        // each lane's row is one past that of the lane before
  std::array<std::uint8_t, max_height> rows;  // where each lane's sum is added
};

struct WindowRun {
  std::span<const WindowSlice> slices;
  const std::int32_t* starts;  // for each step, the window's first column
  const std::int8_t* picks;    // for each step and lane, a place in the window or -1
};

template <class T>
struct SparseKernels {
  template <class Entries>
  using TileKernel = void (*)(Rows<T> y, std::span<const Tile> tiles, const Entries& entries,
                              Rows<const T> x, std::int64_t width, Traffic traffic);

  // Elements in a vector.
  std::int64_t lanes;

  // y = block @ x over `width` columns.
  void (*spmm)(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
               std::int64_t width, Traffic traffic);
  // out[e] = u[rows[e]] · v[columns[e]] over `depth` elements.
  void (*sddmm)(T* out, const SampledEntries& entries, Rows<const T> u, Rows<const T> v,
                std::int64_t depth);
  // The epilogue, for rows of the product from `first_row` on.
  void (*finish)(Rows<T> y, std::int64_t rows, std::int64_t width, const Epilogue& how,
                 std::int64_t first_row);
  // Adds each entry's term to its row of `totals`.
  void (*spmv)(T* totals, const SliceRun& run, const T* values, const T* x);

  // The rest are only for real types, on some instruction sets.

  // The bits of `spmm`, for a width from 2 elements to `max_permuted_row_bytes`.
  void (*spmm_permuted)(Rows<T> y, const RowBlock& block, PermutedValues<T> values, Rows<const T> x,
                        std::int64_t width, Traffic traffic) = nullptr;
  // y = block @ g, and each entry's x[row] · g[column], over a whole number of vectors.
  void (*backward)(const FusedRows<T>& rows, std::int64_t width, Traffic traffic) = nullptr;

  // y = tiles @ x over `width` columns.
  TileKernel<PlacedEntries<T>> placed_tiles = nullptr;
  TileKernel<PackedEntries<T, std::uint32_t>> packed_tiles = nullptr;
  TileKernel<PackedEntries<T, std::uint8_t>> narrow_tiles = nullptr;

  // Like `spmv`, for slices of `lanes` rows, with a value for each step and lane. Those may be of a
  // half type.
  void (*spmv_windows)(T* totals, const WindowRun& run, const void* values, DType stored,
                       const T* x) = nullptr;
  // How many entries `spmv` gathers in the time of one such step.
  double window_step_cost = 0;
};

// The kernels for the best instruction set of this CPU. T is no half type.
template <class T>
const SparseKernels<T>& sparse_kernels();

}  // namespace spgrad::detail::cpu
