// Trains a network whose first layer is sparse from the start, and moves that layer's entries to
// where they are needed, as in Evci et al., "Rigging the Lottery" (ICML 2020). It can stop at any
// step and resume with the same bits.
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <limits>
#include <numbers>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

using namespace spgrad;

namespace {

constexpr const char* usage = R"(Usage: %s [--stop N] [--fixed] [FILE]

Trains a sparse network on generated data for 1000 steps, pruning and regrowing its entries.
With a FILE, it resumes from that if it exists, and saves to it every 200 steps and at the end.
Without one, it shows that a run which stops halfway and resumes ends as an unbroken one does.

  --stop N  Stop after step N (default: 1000, or halfway without a FILE)
  --fixed   Keep the first, random pattern, for comparison
)";

constexpr std::int64_t features = 256;
constexpr std::int64_t useful_features = 8;
constexpr std::int64_t hidden = 64;
constexpr std::int64_t classes = 4;
constexpr std::int64_t entries = hidden * features / 50;

constexpr std::int64_t total_steps = 1000;
constexpr std::int64_t regrow_every = 25;
constexpr std::int64_t save_every = 200;

// A seed depends only on its purpose and the step, so there is no generator to save.
enum Purpose : std::uint64_t { for_teacher, for_weights, for_rows, for_columns, for_data };
std::uint64_t seed(Purpose purpose, std::int64_t step) { return step * (for_data + 1) + purpose; }

// Falls from 1 to 0 over the run.
double cosine_schedule(std::int64_t step) {
  return (1 + std::cos(std::numbers::pi * static_cast<double>(step) / total_steps)) / 2;
}

struct Batch {
  Tensor x, labels;
};

// The class depends on a few of the features, which a random pattern mostly misses.
Batch generate(std::int64_t size, std::int64_t step) {
  const Tensor x = randn({size, features}, seed(for_data, step));
  const Tensor teacher = randn({useful_features, classes}, seed(for_teacher, 0));
  return {x, argmax(matmul(x.slice(1, 0, useful_features), teacher))};
}

// Zeros at up to `count` random positions of the first layer.
CsrTensor random_pattern(std::int64_t count, std::int64_t step) {
  const auto draw = [&](std::int64_t end, Purpose purpose) {
    return (rand({count}, seed(purpose, step), {DType::float64}) * end).to(DType::int64);
  };
  return coo(draw(hidden, for_rows), draw(features, for_columns), zeros({count}),
             {hidden, features})
      .to_csr();
}

CsrTensor filled_with(const CsrTensor& pattern, double value) {
  return pattern.with_values(full({pattern.nnz()}, value));
}

StateDict initial_model() {
  const CsrTensor pattern = random_pattern(entries, 0);
  StateDict model;
  model.emplace("weight", pattern.with_values(randn({pattern.nnz()}, seed(for_weights, 0)) / 4));
  model.emplace("bias", zeros({hidden}));
  model.emplace("head", randn({classes, hidden}, seed(for_weights, 1)) / 8);
  model.emplace("step", zeros({}, {DType::int64}));
  return model;
}

class Trainer {
 public:
  // From the initial model, or from what `state` gave.
  explicit Trainer(const StateDict& state)
      : weight_(std::get<CsrTensor>(state.at("weight")).clone().requires_grad_()),
        bias_(std::get<Tensor>(state.at("bias")).clone().requires_grad_()),
        head_(std::get<Tensor>(state.at("head")).clone().requires_grad_()),
        step_(std::get<Tensor>(state.at("step")).item<std::int64_t>()),
        optimizer_(parameters(), {.weight_decay = 0.01}) {
    if (step_ > 0) optimizer_.load_state(state);
  }

  StateDict state() const {
    StateDict state = optimizer_.state();
    state.emplace("weight", weight_);
    state.emplace("bias", bias_);
    state.emplace("head", head_);
    state.emplace("step", tensor<std::int64_t>({step_}, {}));
    return state;
  }

  std::int64_t step() const { return step_; }

  void take_step(bool regrows) {
    const Batch batch = generate(128, ++step_);
    if (regrows && step_ % regrow_every == 0) regrow(batch);
    optimizer_.set_lr(0.02 * cosine_schedule(step_));
    optimizer_.zero_grad();
    cross_entropy(logits(weight_, batch.x), batch.labels).backward();
    clip_grad_norm_(parameters(), 1.0);
    optimizer_.step();
  }

  void report() const {
    const InferenceMode inference;
    const Batch test = generate(2000, 0);
    const Tensor hits = equal(argmax(logits(weight_, test.x)), test.labels);
    std::printf("step %4lld: test accuracy %.1f%%, %lld of %lld entries on useful features\n",
                static_cast<long long>(step_), 100 * mean(hits.to(DType::float64)).item<double>(),
                static_cast<long long>(weight_.slice(1, 0, useful_features).nnz()),
                static_cast<long long>(weight_.nnz()));
    std::fflush(stdout);
  }

 private:
  std::vector<Tensor> parameters() const { return {weight_.values(), bias_, head_}; }

  Tensor logits(const CsrTensor& weight, const Tensor& x) const {
    return linear(relu(linear(x, weight, bias_)), head_);
  }

  // Drops the smallest entries, and grows as many where the gradient is largest. That is looked for
  // among random candidates, so nothing is ever as large as the dense layer.
  void regrow(const Batch& batch) {
    const std::int64_t count = weight_.nnz();
    const auto dropped = std::llround(0.3 * cosine_schedule(step_) * static_cast<double>(count));
    const CsrTensor kept = prune(weight_.detach(), TopK{count - dropped});

    const CsrTensor probe = (weight_.detach() + random_pattern(4 * count, step_)).requires_grad_();
    const Tensor loss = cross_entropy(logits(probe, batch.x), batch.labels);
    const CsrTensor scores = probe.with_values(abs(grad(loss, {probe.values()})[0])) +
                             filled_with(kept, std::numeric_limits<double>::infinity());

    // New entries start at zero, so they don't disturb the network.
    const CsrTensor next = (kept + filled_with(prune(scores, TopK{count}), 0)).requires_grad_();
    optimizer_.replace(weight_, next);
    weight_ = next;
  }

  CsrTensor weight_;
  Tensor bias_, head_;
  std::int64_t step_;
  AdamW optimizer_;
};

struct Settings {
  bool help = false;
  bool regrows = true;
  std::optional<std::int64_t> stop;
  std::optional<std::filesystem::path> file;
};

Settings parse(int argc, char** argv) {
  Settings settings;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    if (word == "--help" || word == "-h") {
      settings.help = true;
    } else if (word == "--fixed") {
      settings.regrows = false;
    } else if (word == "--stop") {
      const std::string_view text = ++i < argc ? argv[i] : "";
      std::int64_t stop = 0;
      const char* end = text.data() + text.size();
      if (std::from_chars(text.data(), end, stop).ptr != end || stop < 1 || stop > total_steps) {
        throw std::runtime_error("--stop takes an integer from 1 to 1000");
      }
      settings.stop = stop;
    } else if (word.starts_with('-') || settings.file) {
      throw std::runtime_error("unexpected argument " + word + "; see --help");
    } else {
      settings.file = word;
    }
  }
  return settings;
}

// Takes the run in `file` up to step `stop`, and returns its state.
StateDict train(const std::filesystem::path& file, std::int64_t stop, bool regrows) {
  const bool resumes = std::filesystem::exists(file);
  Trainer trainer(resumes ? load_state(file) : initial_model());
  if (resumes) std::printf("resumed from %s\n", file.c_str());
  trainer.report();
  while (trainer.step() < stop) {
    trainer.take_step(regrows);
    if (trainer.step() % save_every != 0 && trainer.step() != stop) continue;
    save_state(file, trainer.state());
    trainer.report();
  }
  return trainer.state();
}

void demonstrate(std::int64_t stop, bool regrows) {
  const std::filesystem::path file = "sparse_training_demo.safetensors";
  if (std::filesystem::exists(file)) {
    throw std::runtime_error(file.string() + " is in the way; remove it, or pass it to resume");
  }
  train(file, stop, regrows);
  const StateDict resumed = train(file, total_steps, regrows);
  std::filesystem::remove(file);

  Trainer unbroken(initial_model());
  while (unbroken.step() < total_steps) unbroken.take_step(regrows);
  const auto layer = [](const StateDict& state) {
    return std::get<CsrTensor>(state.at("weight")).to_dense().to_vector<float>();
  };
  if (layer(resumed) != layer(unbroken.state())) throw std::runtime_error("the two runs differ");
  std::printf("an unbroken run ends with exactly the same layer\n");
}

}  // namespace

int main(int argc, char** argv) try {
  const Settings settings = parse(argc, argv);
  if (settings.help) {
    std::printf(usage, argv[0]);
  } else if (settings.file) {
    train(*settings.file, settings.stop.value_or(total_steps), settings.regrows);
  } else {
    demonstrate(settings.stop.value_or(total_steps / 2), settings.regrows);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
