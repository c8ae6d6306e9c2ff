#include "ceiling.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace spgrad::bench {
namespace {

constexpr double index_bytes = 4;
constexpr double cache_line = 64;

// The columns that hold an entry. The operand's other rows are never read.
double used_columns(const Matrix& a) {
  std::vector<char> used(a.cols);
  for (const std::int32_t col : a.col_indices) used[col] = 1;
  return static_cast<double>(std::ranges::count(used, 1));
}

// Threads divide the compulsory bytes between their caches, but each needs the whole panel.
enum class Sharing { divided, whole };

const Level& level_holding(double bytes, Sharing sharing, const Rates& rates) {
  for (const Level& level : rates.levels) {
    const double copies = sharing == Sharing::divided ? level.copies : 1;
    if (level.capacity && bytes <= copies * static_cast<double>(*level.capacity)) return level;
  }
  return rates.levels.back();
}

}  // namespace

Work work_of(const Matrix& a, const Task& task) {
  const auto element = static_cast<double>(element_size(task.dtype));
  const double n = static_cast<double>(task.batch) * task.width;
  const double nnz = a.nnz();
  const double used = used_columns(a);
  const double row_bytes = n * element;

  Work work;
  work.flops = 2 * nnz * n;
  work.bytes =
      nnz * (element + index_bytes) + (a.rows + 1.0) * index_bytes + (used + a.rows) * row_bytes;
  work.loaded_bytes = nnz * row_bytes;
  work.panel_bytes = used * std::min(row_bytes, cache_line);
  if (task.training()) {
    work.flops *= 3;
    work.bytes += nnz * element + (static_cast<double>(a.rows) + a.cols) * row_bytes;
    work.loaded_bytes *= 2;  // the two gradients can share each load of the incoming one
  }
  return work;
}

std::string_view label(Bound bound) {
  if (bound == Bound::fma) return "fma";
  return bound == Bound::bytes ? "bytes" : "loads";
}

Ceiling ceiling_of(const Work& work, DType dtype, const Rates& rates) {
  const double peak = dtype == DType::float64 ? rates.float64_flops : rates.float32_flops;
  const Level& all = level_holding(work.bytes, Sharing::divided, rates);
  const Level& panel = level_holding(work.panel_bytes, Sharing::whole, rates);
  const std::array times{
      Ceiling{work.flops / peak, Bound::fma, {}},
      Ceiling{work.bytes / all.bytes_per_second, Bound::bytes, all.name},
      Ceiling{work.loaded_bytes / panel.bytes_per_second, Bound::loads, panel.name}};
  return *std::ranges::max_element(times, {}, &Ceiling::seconds);
}

}  // namespace spgrad::bench
