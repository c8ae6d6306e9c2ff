// What several formats share in keeping to FileLimits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <spgrad/io.hpp>

#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {

// Rejects the shape of a result that is past `rank` or `extent`. It is declared on `line`.
void check_dimensions(const Shape& shape, const FileLimits& limits, std::int64_t line = whole_file);

// What a loader makes of a file's entries.
enum class Target { coo, csr, dense };

// Rejects a sparse matrix whose `shape` alone would cost `target` more than `shape_bytes`.
void check_shape_bytes(const Shape& shape, DType dtype, Target target, const FileLimits& limits);
// The same for some `rows` of a matrix, as CSR.
void check_offset_bytes(std::int64_t rows, const FileLimits& limits);

// Counts all that one call inflates, in however many files and members.
class InflationBudget {
 public:
  explicit InflationBudget(const FileLimits& limits) : limit_(limits.decompressed_bytes) {}

  // Each rejects further `bytes` that would go past `decompressed_bytes`.
  void check(std::uint64_t bytes) const;
  void spend(std::uint64_t bytes);

 private:
  std::uint64_t limit_;
  std::uint64_t spent_ = 0;
};

// Rejects consecutive comments and blank lines, found at `line`, past `comment_bytes`.
void check_comments(std::size_t bytes, std::int64_t line, const FileLimits& limits);

// How many of a file's `declared` items to make room for, when `arrived` of them have been read.
// It is at most about 8 times those, and the steps end on `declared`, so little is copied.
std::size_t trusted_capacity(std::size_t arrived, std::size_t declared);

}  // namespace spgrad::detail::io
