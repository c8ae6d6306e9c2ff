// The pages that play device memory. Any access faults, except between `expose` and `seal`.
#pragma once

#include <cstddef>

namespace spgrad::stand_in::arena {

// For a size that is a power of two, of 256 or more; the block is aligned to 256. Like a memory
// pool, it hands out again at once what was given back.
std::byte* take(std::size_t size);
void give_back(std::byte* block, std::size_t size);

bool contains(const void* address);

// Makes a block accessible, and with it its neighbours.
void expose(const std::byte* block);
void seal();

}  // namespace spgrad::stand_in::arena
