// How a sparse × dense product is cut up. These are pure functions, so tests can try any strategy
// and any processor's choices on one machine. product.hpp carries them out.
//
// The columns of x are cut into panels, each multiplied in one pass over the matrix.
#pragma once

#include "src/cpu/caches.hpp"
#include "src/cpu/simd/sparse_kernels.hpp"
#include "src/cpu/spmm/pattern_statistics.hpp"

namespace spgrad::detail::cpu {

// Only shapes, strides and dtypes are read.
struct SpmmProblem {
  const Matrices& out;
  const CsrView& pattern;
  const Matrices& values;
  const Matrices& x;
  const Epilogue& epilogue;
};

// What the pattern's plan and the processor add to that.
struct SpmmTraits {
  PatternStatistics pattern;
  std::int64_t lanes;
  CacheSizes caches;
  bool is_packed = false;  // into PackedTiles
  bool is_banded = false;  // and by ranges of columns
};

// How the micro-kernel goes through the matrix.
enum class Format {
  rows,         // CSR, row by row
  tiles,        // CSR, by tiles; see Note [Row tiles]
  packed_tiles  // a frozen matrix's own tiles
};

// How x reaches the micro-kernel.
enum class Route {
  in_place,         // item by item, where it lies
  packed,           // item by item, through panels in scratch memory
  folded_in_place,  // a batch whose items already lie side by side, as one wide operand
  folded,           // narrow items packed side by side, so the matrix is read once for many
  interleaved       // the same with the items' columns taking turns, so packing is a transposition
};

const char* name(Format format);
const char* name(Route route);

// The rows of a panel that stay in L1 while items fill them.
constexpr std::int64_t band_rows = 64;

struct Strategy {
  Format format;
  Route route;
  bool folds, packs_x;
  bool preloads_x;  // each pass first reads its x in order, which is faster than entry by entry
  bool stages_y;    // results pass through scratch memory
  std::int64_t interleaved_items;  // in a panel; 0 on other routes
  std::int64_t panel_width, panel_stride, stage_stride;
  std::int64_t packed_rows, staged_rows;  // copied at a time, of x and at least of y
  std::int64_t threads_to_share;          // from this many on, threads pack each panel together
  Traffic traffic;
};

// Whether half operands are converted whole, in their own memory order, before any route is chosen.
bool widens_operands(const SpmmProblem& problem);
// Whether the product takes less time than choosing a strategy would.
bool is_tiny(const SpmmProblem& problem);
// Whether its narrow products do.
bool is_tiny(const CsrView& pattern);

// Whether the route gives the right result, however slowly.
bool admits(Route route, const SpmmProblem& problem, const SpmmTraits& traits);
Route choose_route(const SpmmProblem& problem, const SpmmTraits& traits);
// The sizes and hints for a route that the problem admits, by rows.
Strategy plan_route(Route route, const SpmmProblem& problem, const SpmmTraits& traits);

bool tiles_pay(const Strategy& strategy, const SpmmProblem& problem, const SpmmTraits& traits);
// All of those choices.
Strategy choose_strategy(const SpmmProblem& problem, const SpmmTraits& traits);

// ---- For the product Aᵀ @ g of a backward pass

// Whether it passes over one item's values so often that they had better be permuted beforehand.
bool rereads_values(const Strategy& strategy, const SpmmProblem& problem);
// Whether the values' gradient can be taken in the same pass, and whether that beats `unfused`.
bool admits_fusing(const SpmmProblem& problem, const SpmmTraits& traits);
bool fusing_pays(const Strategy& unfused, const SpmmProblem& problem, const SpmmTraits& traits);

// ---- For a matrix whose values are fixed

struct TileLayout {
  std::int64_t band_width;  // in columns, or 0 for no such bands; see PackedTiles
  bool shares_loads;        // or else rows are only grouped by length
};
TileLayout choose_tile_layout(const CsrView& pattern);
// Whether tiles that save so few loads need the CSR beside them, and whether a product then takes
// it.
bool keeps_rows(const TileLayout& layout, double loads_saved_per_tile);
bool prefers_rows(const Strategy& strategy, const SpmmTraits& traits);
// The most bytes that windows may take for each entry; see Note [Windows].
double max_window_bytes(const CsrView& pattern, DType dtype, const CacheSizes& caches);

}  // namespace spgrad::detail::cpu
