// Include before any Highway header. Arrays of vectors rule out the scalable instruction sets, and
// the minor variants of the others would add build time and no speed.
#pragma once

#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

// Loops over an array of vectors must unroll for the array to live in registers.
#define SPGRAD_UNROLL _Pragma("GCC unroll 32")
