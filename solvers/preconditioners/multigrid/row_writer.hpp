// Builds a matrix row by row, on several threads, without knowing the rows' lengths beforehand.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "solvers/preconditioners/multigrid/level_matrix.hpp"

namespace spgrad::detail::multigrid {

// Blocks grow fast, as only large ones get huge pages, and room that is never touched costs
// nothing.
constexpr int block_growth = 16;

// Takes one thread's rows, in order. It grows by whole blocks, so that nothing is moved.
template <class W>
class RowWriter {
 public:
  struct Row {
    std::int32_t* columns;
    W* values;
  };

  Row add_row(std::int64_t length) {
    if (blocks_.empty() || blocks_.back().used + length > std::ssize(blocks_.back().values)) {
      const std::int64_t size =
          std::max(length, std::clamp(block_growth * entries_, min_block, max_block));
      blocks_.push_back({Pattern::Coordinates(size), HostVector<W>(size), 0});
    }
    Block& block = blocks_.back();
    const Row row{block.columns.data() + block.used, block.values.data() + block.used};
    block.used += length;
    ends_.push_back(entries_ += length);
    return row;
  }

  // Calls write(writer, begin, end) for shares of [0, count), and joins the rows that they add.
  template <class Write>
  static LevelMatrix assemble(std::int64_t count, std::int64_t cols, double cost,
                              const Write& write) {
    const int parts = threads_for(cost);
    std::vector<RowWriter> writers(parts);
    parallel(parts, [&](int part) {
      const std::int64_t begin = share_begin(count, part, parts),
                         end = share_begin(count, part + 1, parts);
      RowWriter writer;
      writer.ends_.reserve(end - begin);
      write(writer, begin, end);
      writers[part] = std::move(writer);
    });

    std::vector<std::int64_t> first_rows{0}, first_entries{0};
    for (const RowWriter& writer : writers) {
      first_rows.push_back(first_rows.back() + std::ssize(writer.ends_));
      first_entries.push_back(first_entries.back() + writer.entries_);
    }
    Pattern::Offsets offsets(first_rows.back() + 1);
    Pattern::Coordinates columns(first_entries.back());
    const DType dtype = std::is_same_v<W, double> ? DType::float64 : DType::complex128;
    const Tensor values = raw::allocate({first_entries.back()}, {dtype, Device::cpu()});
    offsets[0] = 0;
    parallel(parts, [&](int part) {
      std::int64_t next = first_entries[part];
      std::ranges::transform(writers[part].ends_, offsets.begin() + first_rows[part] + 1,
                             [&](std::int64_t end) { return next + end; });
      for (const Block& block : writers[part].blocks_) {
        std::copy_n(block.columns.data(), block.used, columns.data() + next);
        std::copy_n(block.values.data(), block.used, data_of<W>(values) + next);
        next += block.used;
      }
    });
    return {Pattern::compressed(first_rows.back(), cols, std::move(offsets), std::move(columns)),
            values};
  }

 private:
  static constexpr std::int64_t min_block = 1 << 12, max_block = 1 << 21;

  struct Block {
    Pattern::Coordinates columns;
    HostVector<W> values;
    std::int64_t used;
  };

  std::vector<Block> blocks_;
  Pattern::Offsets ends_;
  std::int64_t entries_ = 0;
};

}  // namespace spgrad::detail::multigrid
