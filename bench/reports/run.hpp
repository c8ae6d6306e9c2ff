// A run as its JSON document records it. Every report is made from this, and so can be made again
// from a saved run. All its text is `printable`, and its times and rates are positive.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad::bench::reports {

// One contender on one case.
struct Time {
  std::string library;
  std::string route;
  double seconds = 0;
  double spread = 0;
  double first_call_seconds = 0;
};

// One case.
struct Record {
  std::string matrix;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t nnz = 0;
  std::string group;
  std::int64_t batch = 0;
  std::int64_t width = 0;
  std::string dtype;
  std::string mode;
  std::string layout;
  std::int64_t threads = 0;
  bool correct = false;
  double gflops = 0;
  Time ours;
  std::vector<Time> peers;
  // A run may lack these.
  std::optional<double> flops;
  std::optional<double> bytes;
  std::optional<double> ceiling_seconds;
  std::string strategy;
  std::string verdict;  // of a layer: "sparse", "dense" or "tie"
  bool noisy = false;

  // These are null or empty if there is no such peer.
  const Time* peer(std::string_view library) const;
  const Time* best_peer() const;
  std::optional<double> ratio_to(std::string_view library) const;
  std::optional<double> speedup() const;

  std::optional<double> ceiling_share() const;

  // "n=32" for a width, "64x5" for a batch, "b=16" for a layer's inputs.
  std::string shape() const;
  // Such as "mesh 64x5 float32".
  std::string title() const;
  // The group, and whatever else sets its summary apart, such as "vector frozen".
  std::string series() const;
  // Tells apart files of one name from different folders.
  std::string matrix_with_size() const;
};

struct Bandwidth {
  std::string level;
  double bytes_per_second = 0;
};

// The machine's measured rates on one thread count.
struct Roof {
  std::int64_t threads = 0;
  double float32_flops = 0;
  double float64_flops = 0;
  std::vector<Bandwidth> bandwidths;
};

struct Pattern {
  std::string name;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t nnz = 0;
  std::vector<std::vector<double>> density;  // a rectangle of fractions, never empty
};

struct Run {
  std::string cpu;
  std::optional<std::string> gpu;
  std::string versions;                    // such as "spgrad 0.1.0, eigen 3.4.0"
  std::optional<std::string> mkl_kernels;  // also named in `versions`
  std::int64_t rounds = 0;
  double round_ms = 0;
  std::vector<Record> cases;  // never empty
  std::vector<Roof> roofs;
  std::vector<Pattern> patterns;

  const std::string& processor() const { return gpu ? *gpu : cpu; }
};

// If the document is not a report, the error names `source` and the field at fault.
Run parse_run(std::string_view document, std::string_view source);
Run load_run(const std::string& path);

}  // namespace spgrad::bench::reports
