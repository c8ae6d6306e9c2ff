// Serves a pruned transformer encoder layer from a safetensors checkpoint.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "encoder_layer.hpp"

using namespace spgrad;

namespace {

constexpr const char* usage = R"(Usage: %s [MODEL.safetensors [HEADS]]

Prunes the first layer of a BERT-style encoder to 90%% zeros, checks it against dense ops, and times
it. HEADS is the model's number of attention heads (default: 12). The default model is
random_encoder.safetensors, which it fills with random weights if there is no such file.
)";

// A layer of the size of all-MiniLM-L6-v2's.
void write_random_checkpoint(const std::filesystem::path& path, const std::string& prefix) {
  constexpr std::int64_t features = 384;
  StateDict state;
  const auto add = [&](const std::string& name, const Tensor& weight) {
    state.emplace(prefix + name + ".weight", weight);
    state.emplace(prefix + name + ".bias", randn({weight.shape()[0]}, state.size()) / 10);
  };
  const auto add_linear = [&](const std::string& name, std::int64_t out, std::int64_t in) {
    add(name, randn({out, in}, 100 + state.size()) / std::sqrt(static_cast<double>(in)));
  };
  for (const char* name : {"self.query", "self.key", "self.value", "output.dense"})
    add_linear(std::string("attention.") + name, features, features);
  add_linear("intermediate.dense", 4 * features, features);
  add_linear("output.dense", features, 4 * features);
  add("attention.output.LayerNorm", 1 + randn({features}, 1) / 10);
  add("output.LayerNorm", 1 + randn({features}, 2) / 10);
  save_state(path, state);
}

// The same layer as the textbook has it: dense, a head at a time, and in double precision.
Tensor dense_layer(const std::filesystem::path& checkpoint, const EncoderSettings& settings,
                   const Tensor& input) {
  const auto vector = [&](const std::string& name) {
    return load_dense(checkpoint, settings.prefix + name, DType::float64);
  };
  const auto dense = [&](const Tensor& x, const std::string& name) {
    const auto weight =
        load_pruned(checkpoint, settings.prefix + name + ".weight", settings.sparsity);
    return linear(x, weight.to_dense().to(DType::float64), vector(name + ".bias"));
  };
  const auto normalised = [&](const Tensor& x, const std::string& name) {
    return layer_norm(x, vector(name + ".weight"), vector(name + ".bias"), 1e-12);
  };
  const Tensor x = input.to(DType::float64);
  const Tensor q = dense(x, "attention.self.query");
  const Tensor k = dense(x, "attention.self.key");
  const Tensor v = dense(x, "attention.self.value");
  const std::int64_t width = q.shape()[1] / settings.heads;
  std::vector<Tensor> heads;
  for (std::int64_t first = 0; first < q.shape()[1]; first += width) {
    const auto head = [&](const Tensor& all) { return all.slice(1, first, first + width); };
    const Tensor scores = linear(head(q), head(k)) / std::sqrt(static_cast<double>(width));
    heads.push_back(matmul(softmax(scores), head(v)));
  }
  const Tensor h =
      normalised(x + dense(cat(heads, 1), "attention.output.dense"), "attention.output.LayerNorm");
  const Tensor fed = dense(gelu(dense(h, "intermediate.dense")), "output.dense");
  return normalised(h + fed, "output.LayerNorm");
}

double median_microseconds(const EncoderLayer& layer, const Tensor& x) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times(21);
  for (double& time : times) {
    const auto start = Clock::now();
    layer(x);
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
    std::printf(usage, argv[0]);
    return std::string_view(argv[1]) == "--help" ? 0 : 1;
  }
  const InferenceMode inference;
  EncoderSettings settings;
  if (argc > 2) {
    char* rest = nullptr;
    settings.heads = std::strtoll(argv[2], &rest, 10);
    if (*rest != '\0') throw std::invalid_argument("HEADS takes a whole number");
  }
  const std::filesystem::path checkpoint = argc > 1 ? argv[1] : "random_encoder.safetensors";
  if (argc == 1 && !exists(checkpoint)) write_random_checkpoint(checkpoint, settings.prefix);

  const EncoderLayer layer(checkpoint, settings);
  for (const std::int64_t tokens : {1, 16, 128}) {
    const Tensor x = randn({tokens, layer.features()}, 1);
    const Tensor expected = dense_layer(checkpoint, settings, x);
    const Tensor error = max(abs(layer(x).to(DType::float64) - expected)) / max(abs(expected));
    if (!(error.item<double>() < 1e-5)) throw std::runtime_error("it differs from the dense layer");
    std::printf("tokens: %3d   time: %5.0f us   error: %.1e\n", static_cast<int>(tokens),
                median_microseconds(layer, x), error.item<double>());
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
