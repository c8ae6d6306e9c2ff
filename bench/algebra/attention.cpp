// Times the fused attention against the three ops that it stands for. See `usage`.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <iterator>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/machine.hpp"
#include "support/matrix_files.hpp"
#include "support/program.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"
#include "support/turns.hpp"

namespace spgrad::bench {
namespace {

constexpr const char* usage = R"(Usage: spgrad-bench-attention FILE_OR_FOLDER...

Times one head of attention in float32 against spgrad's own sddmm, softmax and matmul, on the pattern
of each Matrix Market file, with random queries, keys and values of several widths. The separate ops
get queries that are already scaled. Every timed result is checked against float64.
)";

constexpr std::array<std::int64_t, 5> widths{8, 16, 32, 64, 128};
constexpr Rounds rounds{.fewest = 5, .most = 15, .budget_seconds = 0.5};

Tensor by_separate_ops(const CsrTensor& graph, const Tensor& scaled_q, const Tensor& k,
                       const Tensor& v) {
  return matmul(softmax(sddmm(graph, scaled_q, k.transpose())), v);
}

// Times one call. Checking and freeing its result are left out.
template <class Compute>
double time_checked(const Compute& compute, const Tensor& expected) {
  const Stopwatch watch;
  Tensor result = compute();
  const double seconds = watch.seconds();
  const auto close = [](float x, float y) { return std::abs(x - y) <= 1e-4F; };
  if (!std::ranges::equal(result.data<float>(), expected.data<float>(), close))
    throw WrongResult("a result differs from that in float64");
  result.fill_(std::numeric_limits<float>::quiet_NaN());  // the next call may get this memory
  return seconds;
}

// The separate ops' time and then the fused op's, for each count of threads.
std::vector<double> race(const CsrTensor& graph, std::int64_t width,
                         const std::vector<int>& thread_counts) {
  const Tensor q = randn({graph.shape()[0], width}, 1);
  const Tensor k = randn({graph.shape()[1], width}, 2);
  const Tensor v = randn({graph.shape()[1], width}, 3);
  const Tensor scaled_q = q / std::sqrt(static_cast<double>(width));
  const auto wide = [](const Tensor& x) { return x.to(DType::float64); };
  const Tensor expected = by_separate_ops(graph, wide(scaled_q), wide(k), wide(v)).to(q.dtype());

  const auto separate = [&] { return by_separate_ops(graph, scaled_q, k, v); };
  const auto fused = [&] { return attention(graph, q, k, v); };
  std::vector<Runner> runners;
  for (const int threads : thread_counts) {
    runners.push_back({threads, [&] { return time_checked(separate, expected); }});
    runners.push_back({threads, [&] { return time_checked(fused, expected); }});
  }
  return median_seconds(runners, rounds);
}

void print_header(const std::vector<int>& thread_counts) {
  fmt::print("Attention in float32 on {}: median ms (the separate ops' time / the fused op's)\n\n",
             cpu_name());
  fmt::print("{:<16}{:>6}", "matrix", "width");
  for (const int threads : thread_counts)
    fmt::print("{:>18}{:>19}", fmt::format("separate, {} thr", threads), "fused");
  fmt::print("\n");
}

void run(Arguments arguments) {
  std::vector<std::filesystem::path> files;
  for (const std::string& argument : arguments)
    std::ranges::copy(matrix_files(argument), std::back_inserter(files));
  if (files.empty()) throw std::runtime_error("no matrix was given; see --help");
  std::vector<int> thread_counts{1};
  if (num_threads() > 1) thread_counts.push_back(num_threads());

  const InferenceMode inference;
  print_header(thread_counts);
  std::vector<std::vector<Ratio>> ratios(thread_counts.size());
  for (const std::filesystem::path& file : files) {
    const CsrTensor graph = load_csr(file);
    const std::string name = printable(matrix_name(file));
    for (const std::int64_t width : widths) {
      std::vector<double> seconds;
      naming_errors(file.string(), [&] { seconds = race(graph, width, thread_counts); });
      fmt::print("{:<16}{:>6}", name, width);
      for (std::size_t i = 0; i < thread_counts.size(); ++i) {
        const double separate = seconds[2 * i];
        const double fused = seconds[2 * i + 1];
        fmt::print("{:>18.3f}{:>11.3f} ({:5.2f})", 1000 * separate, 1000 * fused, separate / fused);
        ratios[i].push_back({fmt::format("{}, width {}", name, width), separate / fused});
      }
      fmt::print("\n");
      std::fflush(stdout);
    }
  }
  fmt::print("\n");
  for (std::size_t i = 0; i < thread_counts.size(); ++i)
    print_summary(counted(thread_counts[i], "thread"), ratios[i], Better::higher);
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-attention", usage, argc, argv, run);
}
