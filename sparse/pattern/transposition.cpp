#include "sparse/pattern/transposition.hpp"

#include <algorithm>
#include <bit>
#include <bitset>
#include <spgrad/runtime.hpp>
#include <type_traits>
#include <utility>

#include "src/core/parallel.hpp"
#include "src/core/scratch.hpp"

namespace spgrad::detail {
namespace {

using KeyOffsets = HostVector<std::int64_t>;
using Route = TranspositionStrategy::Route;

constexpr std::int64_t line_bytes = 64;

// The thresholds were measured on an EPYC with 1 MB of L2 a core and 32 MB of L3.

// A second thread loses at 10,000 entries, and gains at 50,000.
constexpr std::int64_t min_entries_per_thread = 16 << 10;
// A result of up to 16 MB stays in L3, where scattered writes cost less than a second pass.
constexpr std::int64_t max_cached_entries = 2 << 20;
// On the direct route each thread has a cursor for every column, which costs time and memory.
constexpr std::int64_t min_entries_per_cursor = 2;
// Buckets take about this many times the work of a direct sort that hits the cache.
constexpr int bucketed_work_ratio = 3;
// Sorting a bucket takes 10 bytes an entry, which leaves room in L2.
constexpr std::int64_t entries_per_bucket = 32 << 10;
// The partition writes to three pages for each bucket. More of them would overflow the TLB.
constexpr std::int64_t max_buckets = 1024;
// For sharing out the buckets.
constexpr double cycles_per_bucketed_entry = 10;

// Whether entries that are near each other go to few cache lines of the result, as in a mesh or
// a matrix of few columns. Judged from a sample of more than max_cached_entries.
bool has_local_writes(const CsrView& a) {
  constexpr std::int64_t windows = 8;
  constexpr std::int64_t window = 8 << 10;  // entries whose lines would fill L2, if all differed
  constexpr std::int64_t min_writes_per_line = 2;
  constexpr int hash_bits = 16;
  constexpr std::uint32_t golden_ratio = 0x9e3779b9;  // Fibonacci hashing
  constexpr std::int64_t entries_per_line = line_bytes / sizeof(std::int32_t);

  const auto columns_per_line = static_cast<std::uint64_t>(entries_per_line * a.cols / a.nnz);
  const auto shift = std::countr_zero(std::bit_floor(std::max<std::uint64_t>(columns_per_line, 1)));
  std::int64_t lines = 0;
  for (std::int64_t w = 0; w < windows; ++w) {
    std::bitset<1 << hash_bits> seen;
    for (const std::int32_t column :
         std::span(a.columns + share_begin(a.nnz, w, windows), window)) {
      const auto line = static_cast<std::uint32_t>(std::int64_t{column} >> shift);
      seen[line * golden_ratio >> (32 - hash_bits)] = true;
    }
    lines += static_cast<std::int64_t>(seen.count());
  }
  return lines * min_writes_per_line <= windows * window;
}

// The hardware follows a few dozen streams of writes, and a sort has many more. The line may lie
// beyond the array, so its address is made as an integer.
void prefetch_next_line(const void* place) {
  const std::uintptr_t next = reinterpret_cast<std::uintptr_t>(place) + line_bytes;
  __builtin_prefetch(reinterpret_cast<const void*>(next), 1);  // NOLINT(performance-no-int-to-ptr)
}

// A stable counting sort of the entries by their key, column >> shift. Each thread takes a share of
// the entries, and has a cursor of its own for each key. Calls write(to, entry, row, column) for
// each entry, and returns where each key starts.
template <class I, class Shift, class Write>
KeyOffsets distribute(const CsrView& a, int threads, Shift shift, const Write& write) {
  const std::int64_t keys = ceil_div(a.cols, std::int64_t{1} << shift);
  const std::int64_t stride = round_up(keys, line_bytes / sizeof(I));
  HostVector<I> cursors(threads * stride);
  KeyOffsets offsets(keys + 1);
  const auto start_of = [&](int thread) { return share_begin(a.nnz, thread, threads); };

  // The threads copy what their loops read, or the compiler would reload it after every store.
  parallel(threads, [&](int thread) {
    const Shift by = shift;
    I* const counts = cursors.data() + thread * stride;
    std::fill_n(counts, keys, 0);
    for (const std::int32_t column :
         std::span(a.columns + start_of(thread), a.columns + start_of(thread + 1))) {
      ++counts[column >> by];
    }
  });
  I start = 0;
  for (std::int64_t key = 0; key < keys; ++key) {
    offsets[key] = start;
    start += std::exchange(cursors[key], start);
    for (int t = 1; t < threads; ++t) start += std::exchange(cursors[t * stride + key], start);
  }
  offsets[keys] = start;
  parallel(threads, [&](int thread) {
    const Shift by = shift;
    const Write write_entry = write;
    const std::int64_t* const starts = a.offsets;
    const std::int32_t* const columns = a.columns;
    I* const next = cursors.data() + thread * stride;
    std::int64_t e = start_of(thread);
    const std::int64_t end = start_of(thread + 1);
    for (auto row = std::upper_bound(starts, starts + a.rows, e) - starts - 1; e < end; ++row) {
      for (const std::int64_t stop = std::min(starts[row + 1], end); e < stop; ++e) {
        const std::int32_t column = columns[e];
        write_entry(next[column >> by]++, static_cast<I>(e), static_cast<std::int32_t>(row),
                    column);
      }
    }
  });
  return offsets;
}

template <bool prefetches, class I>
KeyOffsets sort_directly(const CsrView& a, int threads, std::int32_t* rows, I* places) {
  const auto write = [=](I to, I entry, std::int32_t row, std::int32_t /*column*/) {
    rows[to] = row;
    places[to] = entry;
    if constexpr (prefetches) {
      prefetch_next_line(rows + to);
      prefetch_next_line(places + to);
    }
  };
  return distribute<I>(a, threads, std::integral_constant<int, 0>(), write);
}

// A stable counting sort of one bucket, which starts at entry `first` of the result. It moves the
// rows and then the places, so that it needs a copy of only one of them at a time.
template <class I>
void sort_bucket(std::span<const std::uint16_t> columns, std::int64_t first,
                 std::span<std::int64_t> offsets, std::int32_t* rows, I* places) {
  const std::int64_t count = std::ssize(columns), width = std::ssize(offsets);
  const Scratch cursors(width, sizeof(I)), copy(count, sizeof(I));
  I* const next = cursors.data<I>();
  std::fill_n(next, width, 0);
  for (const std::uint16_t column : columns) ++next[column];
  I start = 0;
  for (std::int64_t c = 0; c < width; ++c) {
    offsets[c] = first + start;
    start += std::exchange(next[c], start);
  }
  auto* const old_rows = copy.data<std::int32_t>();
  std::copy_n(rows, count, old_rows);
  for (std::int64_t i = 0; i < count; ++i) rows[next[columns[i]]++] = old_rows[i];
  // The cursors have reached the ends of their columns, and now go back.
  I* const old_places = copy.data<I>();
  std::copy_n(places, count, old_places);
  for (std::int64_t i = count - 1; i >= 0; --i) places[--next[columns[i]]] = old_places[i];
}

// A bucket is partitioned into the part of the result that it will fill, and sorted there.
template <class I>
KeyOffsets sort_in_buckets(const CsrView& a, int threads, int bits, std::int32_t* rows, I* places) {
  const std::int64_t width = std::int64_t{1} << bits;
  HostVector<std::uint16_t> columns(a.nnz);  // counted from their bucket's first
  const auto write = [=, low = columns.data()](I to, I entry, std::int32_t row, std::int32_t col) {
    rows[to] = row;
    places[to] = entry;
    low[to] = static_cast<std::uint16_t>(col & (width - 1));
    prefetch_next_line(rows + to);
    prefetch_next_line(places + to);
    prefetch_next_line(low + to);
  };
  const KeyOffsets starts = distribute<I>(a, threads, bits, write);

  KeyOffsets offsets(a.cols + 1);
  const int pieces = pieces_for(cycles_per_bucketed_entry * static_cast<double>(a.nnz), threads);
  const int parts = threads * pieces;
  // Parts are cut by entries, since a graph's hubs may fill a few buckets.
  const auto bucket_from = [&](int part) -> std::int64_t {
    if (part == parts) return std::ssize(starts) - 1;
    return std::ranges::lower_bound(starts, share_begin(a.nnz, part, parts)) - starts.begin();
  };
  parallel_balanced(threads, pieces, [&](int /*thread*/, int part) {
    for (std::int64_t b = bucket_from(part), end = bucket_from(part + 1); b < end; ++b) {
      const std::int64_t first = starts[b], column = b * width;
      sort_bucket(std::span(columns).subspan(first, starts[b + 1] - first), first,
                  std::span(offsets).subspan(column, std::min(width, a.cols - column)),
                  rows + first, places + first);
    }
  });
  offsets.back() = a.nnz;
  return offsets;
}

}  // namespace

TranspositionStrategy choose_transposition(const CsrView& a) {
  const auto threads =
      static_cast<int>(std::clamp<std::int64_t>(a.nnz / min_entries_per_thread, 1, num_threads()));
  const auto direct_threads = static_cast<int>(
      std::clamp<std::int64_t>(a.nnz / (min_entries_per_cursor * a.cols + 1), 1, threads));
  if (a.nnz <= max_cached_entries) return {Route::cached, direct_threads};
  if (threads <= bucketed_work_ratio * direct_threads && has_local_writes(a)) {
    return {Route::streamed, direct_threads};
  }
  const std::int64_t buckets = std::min(a.nnz / entries_per_bucket, max_buckets);
  const auto bits = static_cast<int>(std::bit_width<std::uint64_t>((a.cols - 1) / buckets));
  return {Route::bucketed, threads, std::min(bits, TranspositionStrategy::max_bucket_bits)};
}

template <class I>
KeyOffsets transpose_entries(const CsrView& a, const TranspositionStrategy& strategy,
                             std::span<std::int32_t> rows, std::span<I> places) {
  const auto [route, threads, bucket_bits] = strategy;
  if (route == Route::cached) return sort_directly<false>(a, threads, rows.data(), places.data());
  if (route == Route::streamed) return sort_directly<true>(a, threads, rows.data(), places.data());
  return sort_in_buckets(a, threads, bucket_bits, rows.data(), places.data());
}

template KeyOffsets transpose_entries(const CsrView&, const TranspositionStrategy&,
                                      std::span<std::int32_t>, std::span<std::uint32_t>);
template KeyOffsets transpose_entries(const CsrView&, const TranspositionStrategy&,
                                      std::span<std::int32_t>, std::span<std::int64_t>);

}  // namespace spgrad::detail
