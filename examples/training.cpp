#include "training.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

using namespace spgrad;

namespace {

constexpr const char* usage = R"(Usage: %s [OPTION...] [FOLDER]

Trains a network to classify the nodes of a graph. Without a FOLDER it generates one.
FOLDER holds adjacency.mtx, features.mtx, labels.txt (each node's class), and train.txt and
test.txt (lists of nodes). Classes and nodes count from 0.

  --seeds N       Train N times, from consecutive seeds (default: 1)
  --first-seed N  The first of those seeds (default: 0)
  --threads N     Use at most N threads (default: all cores, or under MPI an even share)
)";

struct Settings {
  bool help = false;
  int seeds = 1;
  int first_seed = 0;
  int threads = num_threads();
  std::optional<std::filesystem::path> folder;
};

Settings parse(int argc, char** argv) {
  Settings settings;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const auto next_integer = [&](int least) {
      const std::string_view text = ++i < argc ? argv[i] : "";
      int value = 0;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (error != std::errc() || end != text.data() + text.size() || value < least) {
        throw std::runtime_error(word + " takes an integer of at least " + std::to_string(least));
      }
      return value;
    };
    if (word == "--help" || word == "-h") {
      settings.help = true;
    } else if (word == "--seeds") {
      settings.seeds = next_integer(1);
    } else if (word == "--first-seed") {
      settings.first_seed = next_integer(0);
    } else if (word == "--threads") {
      settings.threads = next_integer(1);
    } else if (word.starts_with('-') || settings.folder) {
      throw std::runtime_error("unexpected argument " + word + "; see --help");
    } else {
      settings.folder = word;
    }
  }
  return settings;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

Tensor glorot(const Shape& shape, std::uint64_t seed) {
  const double bound = std::sqrt(6.0 / static_cast<double>(shape[shape.size() - 2] + shape.back()));
  return ((2 * rand(shape, seed) - 1) * bound).requires_grad_();
}

CsrTensor dropout(const CsrTensor& x, double p, std::uint64_t seed) {
  return x.with_values(dropout(x.values(), p, seed));
}

Tensor loss(const Tensor& logits, const Split& split) {
  return cross_entropy(index_select(logits, 0, split.nodes), split.labels);
}

std::int64_t hits(const Tensor& logits, const Split& split) {
  const Tensor misses = argmax(index_select(logits, 0, split.nodes)) - split.labels;
  return std::ranges::count(misses.data<std::int64_t>(), 0);
}

double accuracy(const Tensor& logits, const Split& split) {
  return static_cast<double>(hits(logits, split)) / static_cast<double>(split.nodes.numel());
}

double run_epochs(int count, const std::function<void()>& epoch) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds(count);
  auto last_report = Clock::now();
  for (int done = 0; done < count; ++done) {
    const auto start = Clock::now();
    epoch();
    const auto end = Clock::now();
    seconds[done] = std::chrono::duration<double>(end - start).count();
    if (end - last_report < std::chrono::seconds(1)) continue;
    std::printf("epoch %d of %d\n", done + 1, count);
    std::fflush(stdout);
    last_report = end;
  }
  return median(seconds);
}

Graph whole_graph(const std::optional<std::filesystem::path>& folder) {
  return folder ? load_graph(*folder) : generate_graph();
}

int run_trials(int argc, char** argv, Trial (*train)(const Graph& graph, std::uint64_t seed),
               Graph (*get_graph)(const std::optional<std::filesystem::path>&)) try {
  const Settings settings = parse(argc, argv);
  if (settings.help) {
    std::printf(usage, argv[0]);
    return 0;
  }
  set_num_threads(settings.threads);
  const Graph graph = get_graph(settings.folder);

  double total_accuracy = 0;
  std::vector<double> epoch_seconds;
  for (int i = 0; i < settings.seeds; ++i) {
    const long long seed = static_cast<long long>(settings.first_seed) + i;
    const Trial trial = train(graph, seed);
    std::printf("seed %lld: test accuracy %.2f%%\n", seed, 100 * trial.test_accuracy);
    std::fflush(stdout);
    total_accuracy += trial.test_accuracy;
    epoch_seconds.push_back(trial.epoch_seconds);
  }
  std::printf("mean test accuracy: %.2f%%\n", 100 * total_accuracy / settings.seeds);
  std::printf("median training epoch: %.3f ms\n", 1000 * median(epoch_seconds));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
