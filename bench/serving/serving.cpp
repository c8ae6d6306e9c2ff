// spgrad-bench-serving: what a long-running service sees. The cost of a small call, throughput with
// more request threads than cores, and memory over time.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <future>
#include <span>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <vector>

#include "support/machine.hpp"
#include "support/program.hpp"
#include "support/quantile.hpp"
#include "support/random.hpp"
#include "support/scoped_mode.hpp"
#include "support/stopwatch.hpp"
#include "support/turns.hpp"

namespace spgrad::bench {
namespace {

constexpr const char* usage = R"(Usage: spgrad-bench-serving [--quick] [calls] [throughput] [memory]

Runs the parts that are named, or all three, in float32.

  calls       The time of an 8 x 8 CSR times an 8 x 5 matrix, in each mode
  throughput  Requests a second through a pruned MLP, from 2 and from 8 threads
  memory      Resident memory over 10,000,000 calls of varying shapes
  --quick     Too short to measure anything: it shows that the program works
)";

struct Effort {
  int rounds = 9;
  std::chrono::milliseconds turn{250};
  std::int64_t memory_calls = 10'000'000;
};

// About `density` of the elements are stored.
CsrTensor pruned(std::int64_t rows, std::int64_t cols, double density, std::uint64_t seed) {
  const double row_length = density * static_cast<double>(cols);
  const auto count = static_cast<std::int64_t>(row_length * static_cast<double>(rows));
  return prune(to_csr(randn({rows, cols}, seed) / std::sqrt(row_length)), TopK{count});
}

// The answers come from dense products in float64.
Tensor wide(const Tensor& x) { return x.detach().to(DType::float64); }

void check(std::span<const float> actual, const Tensor& expected) {
  const auto close = [](float a, double b) { return std::abs(a - b) <= 1e-3 * (1 + std::abs(b)); };
  if (!std::ranges::equal(actual, expected.data<double>(), close)) {
    throw WrongResult("a result is wrong");
  }
}

// ---- The cost of a call

constexpr int calls_per_run = 1000;  // so that reading the clock costs nothing

enum class Call { into_buffer, borrowing_too, allocating };

// The dense operands are made in the mode, as a service's would be.
template <class Matrix>
double time_calls(const Matrix& a, const Tensor& source, const Tensor& expected, Call call,
                  Mode mode) {
  const ScopedMode scope(mode);
  const std::vector<float> input = source.to_vector<float>();
  std::vector<float> output(expected.numel());
  const Tensor out = borrow(output.data(), expected.shape());
  Tensor x = call == Call::allocating ? source.clone() : borrow(input.data(), source.shape());
  if (call == Call::allocating && mode == Mode::grad) x.requires_grad_();

  const Stopwatch watch;
  for (int i = 0; i < calls_per_run; ++i) {
    if (call == Call::into_buffer) {
      matmul_out(out, a, x);
    } else if (call == Call::borrowing_too) {
      matmul_out(borrow(output.data(), expected.shape()), a, borrow(input.data(), source.shape()));
    } else {
      matmul(a, x);
    }
  }
  const double seconds = watch.seconds();

  check(call == Call::allocating ? matmul(a, x).template to_vector<float>() : output, expected);
  return seconds;
}

void report_calls() {
  const CsrTensor a = pruned(8, 8, 0.25, 1);
  const CsrTensor trainable = a.clone().requires_grad_();
  const FrozenMatrix frozen = freeze(a);
  const Tensor x = randn({8, 5}, 2);
  const Tensor expected = matmul(wide(a.to_dense()), wide(x));

  constexpr std::array modes{Mode::grad, Mode::no_grad, Mode::inference};
  std::vector<std::string_view> names;
  std::vector<Runner> runners;
  const auto add = [&](std::string_view name, const auto& matrix, Call call) {
    names.push_back(name);
    for (const Mode mode : modes) {
      const auto time = [=] { return time_calls(matrix, x, expected, call, mode); };
      runners.push_back({num_threads(), time});
    }
  };
  add("matmul_out", a, Call::into_buffer);
  add("matmul_out, frozen", frozen, Call::into_buffer);
  add("2 borrows and matmul_out", a, Call::borrowing_too);
  add("matmul", trainable, Call::allocating);
  add("matmul, frozen", frozen, Call::allocating);
  const std::vector<double> seconds = median_seconds(runners);

  fmt::print("\n8 x 8 with {} entries times 8 x 5: median ns a call\n", a.nnz());
  fmt::print("{:<26}{:>10}{:>10}{:>15}\n", "", "grad mode", "NoGrad", "InferenceMode");
  for (std::size_t row = 0; row < names.size(); ++row) {
    const auto ns = [&](std::size_t mode) {
      return 1e9 * seconds[row * modes.size() + mode] / calls_per_run;
    };
    fmt::print("{:<26}{:>10.0f}{:>10.0f}{:>15.0f}\n", names[row], ns(0), ns(1), ns(2));
  }
  fmt::print("In grad mode, matmul is recorded. Target: matmul_out under 200 ns.\n");
}

// ---- Throughput

struct Layer {
  FrozenMatrix weight;
  Tensor bias;
  Activation activation;
};

// 784 → 1024 → 1024 → 10, and one request with its answer.
struct Model {
  explicit Model(std::int64_t batch) : request(randn({batch, 784}, 3)), answer(wide(request)) {
    for (const std::int64_t outputs : {1024, 1024, 10}) {
      const bool is_last = outputs == 10;
      const CsrTensor weight = pruned(outputs, answer.shape().back(), 0.1, 4 + layers.size());
      const Tensor bias = randn({outputs}, 8 + layers.size());
      layers.push_back({freeze(weight), bias, is_last ? Activation::none : Activation::relu});
      answer = linear(answer, wide(weight.to_dense()), wide(bias));
      answer = is_last ? answer.contiguous() : relu(answer);
    }
  }

  std::vector<Layer> layers;
  Tensor request;
  Tensor answer;
};

// Serves at least one request, then more until `stop`. Returns their number.
std::int64_t serve(const Model& model, bool limited, const std::atomic<bool>& stop) {
  const InferenceMode inference;
  const ThreadLimit limit(limited ? 1 : num_threads());
  std::vector<Tensor> values{model.request};
  for (const Layer& layer : model.layers) {
    values.push_back(empty({model.request.shape()[0], layer.weight.shape()[0]}));
  }
  std::int64_t served = 0;
  do {
    for (std::size_t i = 0; i < model.layers.size(); ++i) {
      const Layer& layer = model.layers[i];
      linear_out(values[i + 1], values[i], layer.weight, layer.bias, layer.activation);
    }
    ++served;
  } while (!stop.load(std::memory_order_relaxed));
  check(values.back().data<float>(), model.answer);
  return served;
}

double requests_per_second(const Model& model, int callers, bool limited, const Effort& effort) {
  let_workers_settle();
  std::atomic<bool> stop = false;
  std::vector<std::future<std::int64_t>> threads(callers);
  const Stopwatch watch;
  try {
    for (auto& thread : threads) {
      thread = std::async(std::launch::async, [&] { return serve(model, limited, stop); });
    }
  } catch (...) {
    stop = true;  // or the threads that did start would be waited for in vain
    throw;
  }
  std::this_thread::sleep_for(effort.turn);
  stop = true;
  std::int64_t served = 0;
  for (auto& thread : threads) served += thread.get();
  return static_cast<double>(served) / watch.seconds();
}

void report_throughput(const Effort& effort) {
  fmt::print("\nMLP 784-1024-1024-10 with 10% of its weights: median requests a second\n");
  fmt::print("{:<7}{:<16}{:>12}{:>12}{:>8}\n", "batch", "cap", "2 threads", "8 threads", "8 / 2");
  for (const std::int64_t batch : {1, 16}) {
    const Model model(batch);
    for (const bool limited : {false, true}) {
      std::vector<double> few(effort.rounds);
      std::vector<double> many(effort.rounds);
      for (int round = 0; round < effort.rounds; ++round) {
        few[round] = requests_per_second(model, 2, limited, effort);
        many[round] = requests_per_second(model, 8, limited, effort);
      }
      fmt::print("{:<7}{:<16}{:>12.0f}{:>12.0f}{:>7.0f}%\n", batch,
                 limited ? "ThreadLimit(1)" : "default", median(few), median(many),
                 100 * median(many) / median(few));
      std::fflush(stdout);
    }
  }
  fmt::print("Target: at least 90%, on 2 cores.\n");
}

// ---- Memory

double resident_megabytes() {
  std::ifstream statm("/proc/self/statm");
  double pages = 0;
  if (!(statm >> pages >> pages)) throw std::runtime_error("/proc/self/statm cannot be read");
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

// Calls on borrowed buffers, each with a matrix, a width and an op drawn at random.
class Traffic {
 public:
  Traffic() {
    for (std::int64_t rows = 4; rows <= max_size; rows += 4) {
      const CsrTensor a = pruned(rows, 4 + random_.below(max_size - 3), 0.25, rows);
      matrices_.push_back({a, a.transpose().to_coo().transpose(), freeze(a)});
    }
  }

  void call(bool checked) {
    const Matrix& a = matrices_[random_.below(static_cast<std::int32_t>(matrices_.size()))];
    const std::int64_t width = 1 + random_.below(max_width);
    const std::int64_t rows = a.sorted.shape()[0];
    const Tensor x = borrow(input_.data(), {a.sorted.shape()[1], width});
    Tensor y = borrow(output_.data(), {rows, width});
    switch (random_.below(6)) {
      case 0:
        matmul_out(y, a.sorted, x);
        break;
      case 1:
        matmul_out(y, a.unsorted, x);
        break;
      case 2:
        matmul_out(y, a.frozen, x);
        break;
      case 3:
        linear_out(y.transpose(), x.transpose(), a.frozen);
        break;
      case 4:
        y = matmul(a.sorted, x);
        break;
      default:
        y = linear(x.transpose(), a.frozen).transpose();
    }
    if (!checked) return;
    check(y.to_vector<float>(), matmul(wide(a.sorted.to_dense()), wide(x)).contiguous());
  }

 private:
  static constexpr std::int32_t max_size = 64;
  static constexpr std::int32_t max_width = 32;

  struct Matrix {
    CsrTensor sorted;
    CooTensor unsorted;
    FrozenMatrix frozen;
  };

  Random random_{1};
  std::vector<Matrix> matrices_;
  std::vector<float> input_ = randn({max_size, max_width}, 1).to_vector<float>();
  std::vector<float> output_ = input_;
};

void report_memory(const Effort& effort) {
  constexpr int intervals = 10;
  const InferenceMode inference;
  Traffic traffic;
  fmt::print("\nProducts of varying shapes, allocating and not\n");
  fmt::print("{:>10}{:>14}\n", "calls", "resident MB");
  std::array<double, intervals> megabytes{};
  std::int64_t calls = 0;
  for (int interval = 0; interval < intervals; ++interval) {
    for (; calls < effort.memory_calls * (interval + 1) / intervals; ++calls) {
      traffic.call(calls % 1000 == 0);
    }
    megabytes[interval] = resident_megabytes();
    fmt::print("{:>10}{:>14.2f}\n", calls, megabytes[interval]);
    std::fflush(stdout);
  }
  fmt::print("Growth after the first interval: {:.2f} MB. Target: none.\n",
             megabytes.back() - megabytes.front());
}

void run(Arguments arguments) {
  const auto take = [&](std::string_view word) { return std::erase(arguments, word) > 0; };
  const Effort effort =
      take("--quick") ? Effort{1, std::chrono::milliseconds(5), 20'000} : Effort{};
  const bool all = arguments.empty();
  const bool calls = take("calls") || all;
  const bool throughput = take("throughput") || all;
  const bool memory = take("memory") || all;
  if (!arguments.empty()) {
    throw std::runtime_error(fmt::format("unexpected argument {}; see --help", arguments[0]));
  }

  fmt::print("{}, default thread cap: {}\n", cpu_name(), num_threads());
  if (calls) report_calls();
  if (throughput) report_throughput(effort);
  if (memory) report_memory(effort);
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-serving", usage, argc, argv, run);
}
