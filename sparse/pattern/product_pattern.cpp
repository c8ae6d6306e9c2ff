// A row of the product is the union of some rows of b. Those are held as 64-column words of bits,
// so that neighbouring columns merge at once, and only words need sorting.
#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>
#include <spgrad/runtime.hpp>

#include "sparse/pattern/pattern.hpp"
#include "src/core/parallel.hpp"

namespace spgrad::detail {
namespace {

constexpr std::size_t max_uncounted_bytes = std::size_t{4} << 20;

struct PackedRows {
  explicit PackedRows(const CsrView& b) : offsets(b.rows + 1), words(b.nnz), bits(b.nnz) {
    std::int64_t count = 0;
    for (std::int64_t r = 0; r < b.rows; ++r) {
      offsets[r] = count;
      std::int32_t previous = -1;
      std::uint64_t gathered = 0;
      for (std::int64_t e = b.offsets[r]; e < b.offsets[r + 1]; ++e) {
        const std::int32_t word = b.columns[e] >> 6;
        count += word != previous ? 1 : 0;
        gathered = (word != previous ? 0 : gathered) | std::uint64_t{1} << (b.columns[e] & 63);
        words[count - 1] = previous = word;
        bits[count - 1] = gathered;
      }
    }
    offsets[b.rows] = count;
  }

  HostVector<std::int64_t> offsets;
  HostVector<std::int32_t> words;
  HostVector<std::uint64_t> bits;
};

// A portable build has no instruction for this, and the compiler's routine is a call.
int count_bits(std::uint64_t x) {
  x -= (x >> 1) & 0x5555555555555555U;
  x = (x & 0x3333333333333333U) + ((x >> 2) & 0x3333333333333333U);
  return static_cast<int>((((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U) >> 56);
}

// One thread's set of columns. It is empty between rows.
class RowUnion {
 public:
  explicit RowUnion(std::int64_t cols)
      : bits_(ceil_div(cols, 64), 0),
        summary_(ceil_div(cols, 4096), 0),
        touched_(bits_.size() + 1) {}

  std::int64_t count(const CsrView& a, const PackedRows& b, std::int64_t row) {
    const std::int64_t words = gather(a, b, row);
    std::int64_t total = 0;
    for (std::int64_t i = 0; i < words; ++i)
      total += count_bits(std::exchange(bits_[touched_[i]], 0));
    return total;
  }

  // Returns the end of what it wrote.
  std::int32_t* list(const CsrView& a, const PackedRows& b, std::int64_t row, std::int32_t* out) {
    const std::int64_t words = gather(a, b, row);
    sort_touched(words);
    for (std::int64_t i = 0; i < words; ++i)
      out = list_bits(std::exchange(bits_[touched_[i]], 0), touched_[i], out);
    return out;
  }

 private:
  static std::int32_t* list_bits(std::uint64_t bits, std::int64_t word, std::int32_t* out) {
    for (; bits != 0; bits &= bits - 1)
      *out++ = static_cast<std::int32_t>(word * 64 + std::countr_zero(bits));
    return out;
  }

  // Returns how many words it touched.
  std::int64_t gather(const CsrView& a, const PackedRows& b, std::int64_t row) {
    std::int64_t count = 0;
    for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
      const std::int64_t end = b.offsets[a.columns[e] + 1];
      for (std::int64_t f = b.offsets[a.columns[e]]; f < end; ++f) {
        const std::int32_t word = b.words[f];
        touched_[count] = word;  // kept only if the word is new, without a branch
        count += bits_[word] == 0 ? 1 : 0;
        bits_[word] |= b.bits[f];
      }
    }
    return count;
  }

  // Through a bit for each word, unless there are too few words to repay scanning those.
  void sort_touched(std::int64_t words) {
    if (8 * words < std::ssize(summary_))
      return std::sort(touched_.begin(), touched_.begin() + words);
    for (std::int64_t i = 0; i < words; ++i)
      summary_[touched_[i] >> 6] |= std::uint64_t{1} << (touched_[i] & 63);
    std::int32_t* out = touched_.data();
    for (std::int64_t s = 0; s < std::ssize(summary_); ++s)
      out = list_bits(std::exchange(summary_[s], 0), s, out);
  }

  HostVector<std::uint64_t> bits_, summary_;
  HostVector<std::int32_t> touched_;
};

// For operands without a hypersparse extent.
Pattern::Ptr multiply_patterns(const CsrView& left, const CsrView& right, std::size_t items,
                               std::size_t value_size) {
  const std::size_t entry_size = std::max(sizeof(std::int32_t), checked_bytes(items, value_size));

  // A row is at least as long as the longest that goes into it, which stops the hopeless at once,
  // and at most as long as all of them.
  Pattern::Offsets room(left.rows + 1);
  room[0] = 0;
  double terms = 0;
  std::int64_t at_least = 0;
  for (std::int64_t r = 0; r < left.rows; ++r) {
    std::int64_t longest = 0;
    std::int64_t total = 0;
    for (std::int64_t e = left.offsets[r]; e < left.offsets[r + 1]; ++e) {
      const std::int64_t length =
          right.offsets[left.columns[e] + 1] - right.offsets[left.columns[e]];
      longest = std::max(longest, length);
      total += length;
    }
    room[r + 1] = total;
    terms += static_cast<double>(total);
    at_least += longest;
  }
  checked_bytes(at_least, entry_size);

  const PackedRows packed(right);
  const double cost = 2 * terms + 20 * static_cast<double>(left.rows);
  const int threads = threads_for(cost);
  const int pieces =
      4 * pieces_for(cost, threads);  // rows differ more in cost here than in entries
  std::vector<RowUnion> unions(threads, RowUnion(right.cols));
  const auto for_each_piece = [&](auto body) {
    const std::int64_t parts = std::int64_t{threads} * pieces;
    parallel_balanced(threads, pieces, [&](int thread, int part) {
      body(unions[thread], share_begin(left.rows, part, parts),
           share_begin(left.rows, part + 1, parts));
    });
  };

  // A small product can afford room for every term. Any other is counted first.
  const auto limit = static_cast<double>(std::min(allocation_limit(), max_uncounted_bytes));
  if (terms * static_cast<double>(entry_size) > limit) {
    std::atomic<std::int64_t> counted = 0;
    for_each_piece([&](RowUnion& set, std::int64_t begin, std::int64_t end) {
      std::int64_t total = 0;
      for (std::int64_t r = begin; r < end; ++r) total += room[r + 1] = set.count(left, packed, r);
      checked_bytes(counted += total, entry_size);
    });
  }
  std::partial_sum(room.begin(), room.end(), room.begin());

  Pattern::Coordinates columns(room.back());
  Pattern::Offsets offsets(left.rows + 1);
  offsets[0] = 0;
  for_each_piece([&](RowUnion& set, std::int64_t begin, std::int64_t end) {
    for (std::int64_t r = begin; r < end; ++r) {
      std::int32_t* row = columns.data() + room[r];
      offsets[r + 1] = set.list(left, packed, r, row) - row;
    }
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  if (offsets.back() < room.back()) {
    Pattern::Coordinates tight(offsets.back());
    for (std::int64_t r = 0; r < left.rows; ++r) {
      std::copy_n(columns.data() + room[r], offsets[r + 1] - offsets[r], tight.data() + offsets[r]);
    }
    columns.swap(tight);
  }
  return Pattern::compressed(left.rows, right.cols, std::move(offsets), std::move(columns));
}

Pattern::Coordinates copy_of(std::span<const std::int32_t> coordinates) {
  return {coordinates.begin(), coordinates.end()};
}

// Drops each k at which both a's column and b's row are empty.
void compact_depth(Pattern::Ptr& a, Pattern::Ptr& b) {
  const std::int64_t split = a->nnz();
  const std::int64_t count = split + b->nnz();
  const auto depths =
      IndexMap::of(count, a->cols(), false, [&, rows = b->row_indices()](std::int64_t e) {
        return e < split ? a->col_indices()[e] : rows[e - split];
      });
  const auto [used, ranks] = rank_positions(*depths);
  a = Pattern::listed(a->rows(), used->size(), copy_of(a->row_indices()),
                      coordinates_of(*ranks, 0, split));
  b = Pattern::listed(used->size(), b->cols(), coordinates_of(*ranks, split, count),
                      copy_of(b->col_indices()));
}

Pattern::Coordinates restored(std::span<const std::int32_t> ranks,
                              const Pattern::Compact* compact) {
  Pattern::Coordinates coordinates = copy_of(ranks);
  if (compact == nullptr) return coordinates;
  for (std::int32_t& place : coordinates)
    place = static_cast<std::int32_t>((*compact->used)[place]);
  return coordinates;
}

}  // namespace

Paired product_pattern(const Pattern& a, const Pattern& b, std::size_t items,
                       std::size_t value_size) {
  const Pattern::Compact* rows = a.compact_rows();
  const Pattern::Compact* cols = b.compact_columns();
  Pattern::Ptr left = rows != nullptr ? rows->pattern : a.share();
  Pattern::Ptr right = cols != nullptr ? cols->pattern : b.share();
  if (is_hypersparse(a.cols(), a.nnz() + b.nnz())) compact_depth(left, right);

  Paired result{multiply_patterns(left->view(), right->view(), items, value_size)};
  if (left.get() != &a) result.compact.a = left;
  if (right.get() != &b) result.compact.b = right;
  if (rows != nullptr || cols != nullptr) {
    const Pattern& c = *(result.compact.c = result.pattern);
    result.pattern = Pattern::listed(a.rows(), b.cols(), restored(c.row_indices(), rows),
                                     restored(c.col_indices(), cols));
  }
  return result;
}

}  // namespace spgrad::detail
