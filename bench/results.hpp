// What was measured, and the statistics that every report shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cases.hpp"

namespace spgrad::bench {

// One contender on one case. Times are seconds per call.
struct Timing {
  std::string_view library;
  std::string_view route;
  double first_call = 0;  // on a new matrix, so with its plan or analysis
  std::vector<double> rounds;
  std::optional<std::string> error;  // the first wrong result

  double median() const;
  double fastest() const;
  // The interquartile range of the rounds, over their median.
  double spread() const;
};

struct Result {
  std::string matrix;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t nnz = 0;
  Case config;
  Timing ours;
  std::vector<Timing> peers;  // each library's best route

  double gflops(const Timing& timing) const;
  // Above 1, spgrad is faster.
  double ratio_to(const Timing& peer) const { return peer.median() / ours.median(); }
  // Empty without peers.
  std::optional<double> ratio_to_best() const;
  // A line for each contender that gave a wrong result.
  std::vector<std::string> errors() const;
};

// Such as "mesh 64x5 float32".
std::string describe(std::string_view matrix, const Task& task);
// "n=32" for a width, "64x5" for a batch.
std::string shape_label(const Task& task);

// Geometric means over the cases that share a group, a mode, a layout and a thread count.
struct Summary {
  Case config;  // the first such case
  std::size_t cases = 0;
  double gflops = 0;
  std::vector<double> ratios;  // in the order of `Result::peers`
  std::optional<double> ratio_to_best;
  const Result* worst = nullptr;  // by ratio to the best; null without peers
};

std::vector<Summary> summarise(const std::vector<Result>& results);

// A ratio to the first peer that some of the cases should reach.
struct Target {
  std::string_view goal;
  bool (*covers)(const Case& config);
  double ratio;
};

struct Score {
  Target target;
  std::size_t cases = 0;
  std::size_t met = 0;  // by a case whose results were right
  double ratio = 0;     // the geometric mean
  const Result* worst = nullptr;
  double worst_ratio = 0;
};

// Leaves out a target that covers none of the results.
std::vector<Score> score(const std::vector<Result>& results, const std::vector<Target>& targets);

}  // namespace spgrad::bench
