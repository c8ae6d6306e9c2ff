#include "io/limits.hpp"

#include "src/core/format.hpp"
#include "src/core/host_memory.hpp"

namespace spgrad::detail::io {

void check_dimensions(const Shape& shape, const FileLimits& limits, std::int64_t line) {
  if (shape.size() > limits.rank) {
    reject(line,
           "the shape {} has more dimensions than the limit of {}; if you expect that, raise "
           "FileLimits::rank",
           shape, limits.rank);
  }
  for (const std::int64_t extent : shape) {
    if (extent <= limits.extent) continue;
    reject(line,
           "the shape {} has a dimension above the limit of {}; if you expect that, raise "
           "FileLimits::extent",
           shape, limits.extent);
  }
}

void check_shape_bytes(const Shape& shape, DType dtype, Target target, const FileLimits& limits) {
  const auto elements = static_cast<std::size_t>(shape[0] * shape[1]);
  if (target == Target::coo || (target == Target::dense && elements == 0)) return;
  // A dense result is made from CSR, so the row offsets count beside its elements.
  std::size_t bytes = target == Target::dense ? checked_bytes(elements, element_size(dtype)) : 0;
  bytes += checked_bytes(static_cast<std::size_t>(shape[0]) + 1, sizeof(std::int64_t));
  if (bytes <= limits.shape_bytes) return;
  reject(whole_file,
         "its shape {} takes {} bytes in this layout, above the limit of {}; raise "
         "FileLimits::shape_bytes, or in C++ use load_coo",
         shape, bytes, limits.shape_bytes);
}

void check_offset_bytes(std::int64_t rows, const FileLimits& limits) {
  const std::size_t bytes = checked_bytes(static_cast<std::size_t>(rows) + 1, sizeof(std::int64_t));
  if (bytes <= limits.shape_bytes) return;
  reject(whole_file,
         "the offsets of {} of its rows take {} bytes, above the limit of {}; raise "
         "FileLimits::shape_bytes, or load fewer rows",
         rows, bytes, limits.shape_bytes);
}

void InflationBudget::check(std::uint64_t bytes) const {
  if (bytes <= limit_ - spent_) return;
  reject(whole_file,
         "it inflates to more than the limit of {} bytes; if you trust the file, raise "
         "FileLimits::decompressed_bytes",
         limit_);
}

void InflationBudget::spend(std::uint64_t bytes) {
  check(bytes);
  spent_ += bytes;
}

void check_comments(std::size_t bytes, std::int64_t line, const FileLimits& limits) {
  if (bytes <= limits.comment_bytes) return;
  reject(line,
         "the comments and blank lines here run past the limit of {} bytes; remove them, or raise "
         "FileLimits::comment_bytes",
         limits.comment_bytes);
}

std::size_t trusted_capacity(std::size_t arrived, std::size_t declared) {
  constexpr std::size_t on_trust = std::size_t{1} << 16;
  constexpr std::size_t growth = 8;
  std::size_t capacity = declared;
  while (capacity > on_trust && capacity / growth > arrived) capacity /= growth;
  return capacity;
}

}  // namespace spgrad::detail::io
