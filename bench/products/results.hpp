// What was measured, and the statistics that every report shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cases.hpp"
#include "ceiling.hpp"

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

// The peer that multiplies a layer's zeros too.
constexpr std::string_view dense_peer = "dense";

// Which form of a layer is faster: spgrad's or the dense peer's.
enum class Verdict { sparse, dense, tie };

std::string_view label(Verdict verdict);

struct Result {
  std::string matrix;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t nnz = 0;
  Case config;
  Timing ours;
  std::vector<Timing> peers;         // the best route of each library that takes this case
  std::optional<Timing> in_float32;  // of a half-precision case: spgrad's, from the same race
  Work work;
  std::optional<Ceiling> ceiling;  // empty where the machine's rates weren't measured
  std::string strategy{};          // of spgrad's forward product; empty on a GPU
  int attempts = 1;
  bool noisy = false;  // even in the steadiest attempt

  // These are null if there is no such peer.
  const Timing* peer(std::string_view library) const;
  const Timing* best_peer() const;

  double gflops(const Timing& timing) const;
  // Above 1, spgrad is faster.
  double ratio_to(const Timing& peer) const { return peer.median() / ours.median(); }
  // Empty without peers.
  std::optional<double> ratio_to_best() const;
  // The ceiling's time over ours.
  std::optional<double> ceiling_share() const;
  // Our time over our time in float32.
  std::optional<double> over_float32() const;
  // Empty without the dense peer, or if a result was wrong.
  std::optional<Verdict> verdict() const;
  // A line for each contender that gave a wrong result.
  std::vector<std::string> errors() const;
};

// Such as "mesh 64x5 float32".
std::string describe(std::string_view matrix, const Task& task);
// "n=32" for a width, "64x5" for a batch, "b=16" for a layer's inputs.
std::string shape_label(const Task& task);

// One quantity, over the cases that have it.
struct Figure {
  std::size_t cases = 0;
  double mean = 0;  // geometric
  const Result* worst = nullptr;
  double worst_value = 0;
};

struct PeerRatio {
  std::string_view library;
  double ratio = 0;
};

// A case is losing below this ratio to its best peer.
constexpr double losing_ratio = 0.9;
// A case should gain from threads if one thread takes more seconds than this.
constexpr double long_case = 200e-6;

// Geometric means over the cases that share a group, a mode, a layout and a thread count. Each
// half-precision dtype is summarised apart, so all the cases have the same peers.
struct Summary {
  Case config;  // the first such case
  std::size_t cases = 0;
  double gflops = 0;
  std::vector<PeerRatio> ratios;
  std::optional<double> ratio_to_best;
  const Result* worst = nullptr;  // by ratio to the best; null without peers
  std::size_t losing = 0;
  std::size_t noisy = 0;
  std::optional<Figure> ceiling_share;
  std::optional<Figure> thread_speedup;       // over one thread, on the long cases
  std::optional<Figure> first_call_over_mkl;  // ours over MKL's create, optimise and first call
  std::optional<Figure> over_float32;
};

// The group's name, with the dtype if that is of half precision.
std::string group_label(const Task& task);

std::vector<Summary> summarise(const std::vector<Result>& results);

// A ratio to the first peer that some of the cases should reach.
struct Target {
  std::string_view goal;
  bool (*covers)(const Case& config);
  double ratio;
};

struct Score {
  Target target;
  std::size_t met = 0;  // by a case whose results were right
  Figure ratio;
};

// Leaves out a target that covers none of the results.
std::vector<Score> score_targets(const std::vector<Result>& results,
                                 const std::vector<Target>& targets);

}  // namespace spgrad::bench
