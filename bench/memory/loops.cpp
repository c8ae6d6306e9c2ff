#include "loops.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/machine.hpp"
#include "support/program.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

constexpr Options doubles{DType::float64};

// Heat on a square grid, where each cell conducts better as it warms, by a parameter of its own.
class Diffusion {
 public:
  static constexpr std::int32_t side = 100;
  static constexpr std::int32_t cells = side * side;

  Tensor run(const Tensor& parameters, int steps, bool checkpoints) const {
    const TensorFunction step = [this, parameters](const std::vector<Tensor>& u) {
      const Tensor conductivity = 1 + parameters * u[0] * u[0];
      const Tensor at_entries =
          index_select(conductivity, 0, rows_) * index_select(conductivity, 0, cols_);
      return solve(laplacian_.with_values(identity_ + laplacian_.values() * at_entries * 0.1),
                   u[0]);
    };
    Tensor u = 1 + randn({cells}, 1, doubles) / 4;
    for (int i = 0; i < steps; ++i) u = checkpoints ? checkpoint(step, {u}) : step({u});
    return mean(u * u);
  }

 private:
  static CsrTensor five_point_stencil() {
    std::vector<std::int32_t> rows, cols;
    std::vector<double> values;
    const auto add = [&](std::int32_t row, std::int32_t col, double value) {
      rows.push_back(row);
      cols.push_back(col);
      values.push_back(value);
    };
    for (std::int32_t cell = 0; cell < cells; ++cell) {
      add(cell, cell, 4);
      if (cell % side > 0) add(cell, cell - 1, -1);
      if (cell % side < side - 1) add(cell, cell + 1, -1);
      if (cell >= side) add(cell, cell - side, -1);
      if (cell < cells - side) add(cell, cell + side, -1);
    }
    return coo(rows, cols, tensor(values), {cells, cells}).to_csr();
  }

  static Tensor listed(std::span<const std::int32_t> indices) {
    return tensor(std::vector(indices.begin(), indices.end()));
  }

  CsrTensor laplacian_ = five_point_stencil();
  CooTensor triplets_ = laplacian_.to_coo();
  Tensor rows_ = listed(triplets_.row_indices());
  Tensor cols_ = listed(triplets_.col_indices());
  Tensor identity_ = equal(rows_, cols_).to(DType::float64);
};

double page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_minflt + usage.ru_majflt);
}

// Prints the least time and the mean faults of a warm turn.
void print_turns(const std::function<void()>& turn) {
  constexpr int warm_up = 3;
  constexpr int turns = 5;
  for (int i = 0; i < warm_up; ++i) turn();
  const double faults = page_faults();
  double seconds = INFINITY;
  for (int i = 0; i < turns; ++i) {
    const Stopwatch watch;
    turn();
    seconds = std::min(seconds, watch.seconds());
  }
  fmt::print(" {:12.3f} {:8.0f}", 1e3 * seconds, (page_faults() - faults) / turns);
}

void print_verdict(bool is_right) {
  fmt::print("results: {}\n", is_right ? "correct" : "WRONG");
  if (!is_right) throw WrongResult("a result is wrong");
}

}  // namespace

void measure_time_steps(int steps, bool checkpoints) {
  fmt::print("{} steps, {} unknowns, float64, {}, threads: {}\n", steps, Diffusion::cells,
             checkpoints ? "checkpointed" : "plain", num_threads());
  const Diffusion model;
  const Tensor parameters = full({Diffusion::cells}, 0.1, doubles).requires_grad_();
  const Stopwatch watch;
  const Tensor loss = model.run(parameters, steps, checkpoints);
  const double forward = watch.seconds();
  const Tensor gradient = grad(loss, {parameters})[0];
  const auto slope = sum(gradient).item<double>();
  fmt::print("forward: {:.2f} s\nbackward: {:.2f} s\npeak RSS: {:.0f} MB\ngradient's sum: {}\n",
             forward, watch.seconds() - forward, peak_megabytes(), slope);

  const NoGrad unrecorded;
  constexpr double shift = 1e-7;
  const Tensor moved = model.run(parameters + shift, steps, false);
  print_verdict(std::abs((moved - loss).item<double>() / shift - slope) < 1e-4 * std::abs(slope));
}

void measure_temporaries(double most_mebibytes) {
  fmt::print("tanh(x * 2 + 1) * x, float32, threads: {}\n{:>8} {:>12} {:>8} {:>12} {:>8}\n",
             num_threads(), "MiB", "forward ms", "faults", "gradient ms", "faults");
  const auto chain = [](const Tensor& x) { return tanh(x * 2 + 1) * x; };
  const auto ends_near = [](const Tensor& y, double expected) {
    return std::abs(y.data<float>().back() - expected) < 1e-5;
  };
  constexpr std::int64_t floats_in_mebibyte = 1 << 18;
  const double level = std::tanh(2.0);
  bool is_right = true;
  for (std::int64_t count = floats_in_mebibyte / 4; count <= most_mebibytes * floats_in_mebibyte;
       count *= 4) {
    release_scratch();
    const Tensor x = full({count}, 0.5).requires_grad_();
    fmt::print("{:8}", static_cast<double>(count) / floats_in_mebibyte);
    print_turns([&] { is_right = ends_near(chain(x.detach()), level / 2) && is_right; });
    print_turns([&] {
      is_right = ends_near(grad(sum(chain(x)), {x})[0], level + 1 - level * level) && is_right;
    });
    fmt::print("\n");
  }
  print_verdict(is_right);
}

}  // namespace spgrad::bench
