#include "verdict_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "support/text.hpp"

namespace spgrad::bench {
namespace {

// The cases of one layer that differ only in their number of inputs.
using Row = std::vector<const Result*>;

auto row_key(const Result& result) {
  const Case& config = result.config;
  return std::tie(result.matrix, result.rows, result.cols, result.nnz, config.task.dtype,
                  config.task.mode, config.threads);
}

// Layers of one name from different folders get a row each.
std::vector<Row> rows_of(const std::vector<Result>& results) {
  std::vector<Row> rows;
  for (const Result& result : results) {
    if (result.peer(dense_peer) == nullptr) continue;
    const auto row = std::ranges::find_if(rows, [&](const Row& cases) {
      return row_key(*cases.front()) == row_key(result) &&
             std::ranges::none_of(cases, [&](const Result* other) {
               return other->config.task == result.config.task;
             });
    });
    (row == rows.end() ? rows.emplace_back() : *row).push_back(&result);
  }
  return rows;
}

std::string cell(const Result& result) {
  const std::optional<Verdict> verdict = result.verdict();
  if (!verdict) return "WRONG";
  const char* answer = *verdict == Verdict::sparse  ? "yes"
                       : *verdict == Verdict::dense ? "no"
                                                    : "tie";
  return fmt::format("{}{} {:5.2f}x", answer, result.noisy ? '?' : ' ',
                     result.ratio_to(*result.peer(dense_peer)));
}

}  // namespace

void print_verdicts(const std::vector<Result>& results) {
  const auto is_layer = [](const Result& result) { return result.config.task.layer(); };
  if (std::ranges::none_of(results, is_layer)) return;
  const std::vector<Row> rows = rows_of(results);
  if (rows.empty()) {
    fmt::print(
        "\nNo layer has a verdict: that takes the CPU's dense peer, in float32 or float64.\n");
    return;
  }

  std::size_t width = 5;
  for (const Row& row : rows) width = std::max(width, count_characters(printable(row[0]->matrix)));
  fmt::print(
      "\nDoes sparse beat dense? A ratio is dense's time over spgrad's, and ? marks a noisy "
      "case.\n");
  fmt::print("  {:<{}} {:>6} {:<8} {:<9} {:>7}", "layer", width, "zeros", "dtype", "mode",
             "threads");
  // Every layer runs the same numbers of inputs.
  for (const Result* result : rows.front()) fmt::print(" {:>13}", shape_label(result->config.task));
  fmt::print("\n");
  for (const Row& row : rows) {
    const Result& layer = *row.front();
    const double zeros = 1 - static_cast<double>(layer.nnz) / layer.rows / layer.cols;
    fmt::print("  {:<{}} {:>5.1f}% {:<8} {:<9} {:>7}", printable(layer.matrix), width, 100 * zeros,
               name(layer.config.task.dtype), label(layer.config.task.mode), layer.config.threads);
    for (const Result* result : row) fmt::print(" {:>13}", cell(*result));
    fmt::print("\n");
  }
}

}  // namespace spgrad::bench
