// How a sparse × dense product is cut up. These are pure functions, so tests can try any strategy
// and any processor's choices on one machine. spmm.cpp carries them out.
//
// The columns of x are cut into panels, each multiplied in one pass over the matrix.
#pragma once

#include "src/cpu/caches.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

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
  bool is_local;  // see RowBlocks
  std::int64_t lanes;
  CacheSizes caches;
};

// How x reaches the micro-kernel.
enum class Route {
  in_place,         // item by item, where it lies
  packed,           // item by item, through panels in scratch memory
  folded_in_place,  // a batch whose items already lie side by side, as one wide operand
  folded,           // narrow items packed side by side, so the matrix is read once for many
  interleaved       // the same with the items' columns taking turns, so packing is a transposition
};

const char* name(Route route);

struct Strategy {
  bool folds, packs_x;
  bool stages_y;                   // results pass through a tile in scratch memory
  std::int64_t interleaved_items;  // in a panel; 0 on other routes
  std::int64_t panel_width, panel_stride, tile_stride;
  std::int64_t threads_to_share;  // from this many on, threads pack each panel together
  Traffic traffic;
};

// Whether half operands are converted whole, in their own memory order, before any route is chosen.
bool widens_operands(const SpmmProblem& problem);
// Whether the product takes less time than choosing a strategy would.
bool is_tiny(const SpmmProblem& problem);

// Whether the route gives the right result, however slowly.
bool admits(Route route, const SpmmProblem& problem, const SpmmTraits& traits);
Route choose_route(const SpmmProblem& problem, const SpmmTraits& traits);
// The sizes and hints for a route that the problem admits.
Strategy plan_route(Route route, const SpmmProblem& problem, const SpmmTraits& traits);

// Runs a product that has entries and results. The values are contiguous and of no half type.
void run_strategy(const Strategy& strategy, const SpmmProblem& problem);

}  // namespace spgrad::detail::cpu
