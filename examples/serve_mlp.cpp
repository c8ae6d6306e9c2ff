// A pruned MLP, frozen once and served from a pool of request threads on their own buffers.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <future>
#include <iostream>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string_view>
#include <vector>

using namespace spgrad;

namespace {

using Clock = std::chrono::steady_clock;

constexpr int request_threads = 4;
constexpr std::int64_t request_count = 10'000;
constexpr std::int64_t features = 784;
constexpr std::int64_t hidden = 512;
constexpr std::int64_t classes = 10;

struct Layer {
  FrozenMatrix weight;
  Tensor bias;
  Activation activation;
};

// Random weights stand in for a checkpoint's. The largest tenth of them is kept.
CsrTensor pruned_weight(std::int64_t outputs, std::int64_t inputs, std::uint64_t seed) {
  const Tensor dense = randn({outputs, inputs}, seed) / std::sqrt(static_cast<double>(inputs));
  return prune(to_csr(dense), TopK{dense.numel() / 10});
}

// One thread's way into the shared model. It borrows its buffers once, so that a request allocates
// nothing.
class Worker {
 public:
  explicit Worker(const std::vector<Layer>& model) : model_(model) {
    views_.push_back(borrow(request_.data(), {features}));
    for (std::size_t i = 1; i < model.size(); ++i) {
      views_.push_back(empty({model[i].weight.shape()[1]}));
    }
    views_.push_back(borrow(scores_.data(), {classes}));
  }

  // Where the service decodes a request.
  std::vector<float>& request() { return request_; }

  const std::vector<float>& respond() {
    for (std::size_t i = 0; i < model_.size(); ++i) {
      const Layer& layer = model_[i];
      linear_out(views_[i + 1], views_[i], layer.weight, layer.bias, layer.activation);
    }
    return scores_;
  }

 private:
  const std::vector<Layer>& model_;
  std::vector<float> request_ = std::vector<float>(features);
  std::vector<float> scores_ = std::vector<float>(classes);
  std::vector<Tensor> views_;  // the request, each hidden layer's result, and the scores
};

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    std::cout << "Usage: " << argv[0]
              << "\n\nServes a pruned MLP from several threads, and times it.\n";
    return std::string_view(argv[1]) == "--help" ? 0 : 1;
  }

  // The model, and what dense products give for the samples that the requests will carry.
  constexpr std::int64_t sample_count = 64;
  const Tensor samples = randn({sample_count, features}, 1);
  Tensor answers = samples;
  std::vector<Layer> model;
  for (const std::int64_t outputs : {hidden, hidden, classes}) {
    const CsrTensor weight = pruned_weight(outputs, answers.shape()[1], 10 + model.size());
    const Tensor bias = randn({outputs}, 20 + model.size()) / 10;
    const bool is_last = outputs == classes;
    model.push_back({freeze(weight), bias, is_last ? Activation::none : Activation::relu});
    answers = linear(answers, weight.to_dense(), bias);
    if (!is_last) answers = relu(answers);
  }
  const std::vector<float> inputs = samples.to_vector<float>();
  const std::vector<float> expected = answers.to_vector<float>();
  const auto close = [](float a, float b) { return std::abs(a - b) < 1e-4F; };

  std::atomic<std::int64_t> next = 0;
  std::vector<double> latencies(request_count);
  const auto serve = [&] {
    // Both belong to this thread. The pool fills the cores, so an op need not split its work.
    const InferenceMode inference;
    const ThreadLimit limit(1);
    Worker worker(model);
    for (std::int64_t id = next++; id < request_count; id = next++) {
      const auto received = Clock::now();
      const std::int64_t sample = id % sample_count;
      std::copy_n(inputs.begin() + sample * features, features, worker.request().begin());
      const std::vector<float>& scores = worker.respond();
      latencies[id] = microseconds_since(received);
      if (!std::equal(scores.begin(), scores.end(), expected.begin() + sample * classes, close)) {
        throw std::runtime_error("a response differs from the dense model's");
      }
    }
  };

  const auto start = Clock::now();
  std::vector<std::future<void>> pool(request_threads);
  for (auto& thread : pool) thread = std::async(std::launch::async, serve);
  for (auto& thread : pool) thread.get();
  const double seconds = microseconds_since(start) / 1e6;

  std::sort(latencies.begin(), latencies.end());
  std::cout << request_count << " requests on " << request_threads << " threads, all correct\n"
            << "throughput: " << std::lround(request_count / seconds) << " requests/s\n"
            << "latency: p50 " << std::lround(latencies[request_count / 2]) << " us, p99 "
            << std::lround(latencies[request_count * 99 / 100]) << " us\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
