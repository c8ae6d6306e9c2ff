// Loops that run at the machine's limits, on the peers' threads and in its widest vectors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "peers.hpp"

namespace spgrad::bench::peers {

constexpr std::int64_t page_bytes = 4096;

struct alignas(page_bytes) Page {
  std::array<std::byte, page_bytes> bytes;
};

// Independent multiply-adds in registers. Gives the flops of all the threads.
template <class T>
SPGRAD_PEERS_API double multiply_add(std::int64_t repeats);

// Each thread reads `each` pages of its own. Gives the bytes read by all.
SPGRAD_PEERS_API double read_pages(const Page* pages, std::int64_t each, std::int64_t repeats);

}  // namespace spgrad::bench::peers
