// spgrad as a user calls it.
#include <functional>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <utility>

#include "contender.hpp"
#include "platform.hpp"
#include "support/random.hpp"

namespace spgrad::bench {
namespace {

// For each entry of the tensor, its place in the Matrix. Empty if the two agree.
using Order = std::vector<std::int32_t>;

Tensor leaf_values(const std::vector<double>& values, const Problem& problem) {
  const Task& task = problem.task();
  // Outside InferenceMode these are a model's weights, whether or not it is being trained.
  Tensor leaf = tensor(values).to(task.dtype).to(problem.x().device());
  return task.mode == RunMode::inference ? leaf : leaf.requires_grad_();
}

// Each call makes a tensor with a pattern of its own, from the same arrays.
template <Sparse S>
using Builder = std::function<S()>;

Builder<CsrTensor> csr_builder(const Problem& problem) {
  const Matrix& a = problem.matrix();
  return [&a, values = leaf_values(a.values, problem)] {
    return csr(a.row_offsets, a.col_indices, values, {a.rows, a.cols});
  };
}

Builder<CooTensor> shuffled_coo_builder(const Problem& problem, const Order& order) {
  const Matrix& a = problem.matrix();
  std::vector<std::int32_t> row_of_entry;
  for (std::int32_t row = 0; row < a.rows; ++row) row_of_entry.resize(a.row_offsets[row + 1], row);
  std::vector<std::int32_t> rows;
  std::vector<std::int32_t> cols;
  std::vector<double> values;
  for (const std::int32_t entry : order) {
    rows.push_back(row_of_entry[entry]);
    cols.push_back(a.col_indices[entry]);
    values.push_back(a.values[entry]);
  }
  return [&a, rows = std::move(rows), cols = std::move(cols), leaf = leaf_values(values, problem)] {
    return coo(rows, cols, leaf, {a.rows, a.cols});
  };
}

template <Sparse S>
class Forward final : public Contender {
 public:
  Forward(const Problem& problem, const Platform& platform, const S& a)
      : platform_(&platform), a_(a), x_(problem.x()), y_(problem.y()) {}

  double time(std::int64_t calls) override {
    return platform_->time([&] {
      for (std::int64_t call = 0; call < calls; ++call) matmul_out(y_, a_, x_);
    });
  }

  void poison() override { fill_with_nan(y_); }
  std::vector<Tensor> outputs() const override { return {y_}; }

  std::string strategy() override {
    time(1);
    return last_product_strategy();
  }

 private:
  const Platform* platform_;
  S a_;
  Tensor x_;
  Tensor y_;
};

// Freezing is part of the first call, as a peer's analysis is.
class Frozen final : public Contender {
 public:
  Frozen(const Problem& problem, const Platform& platform, const CsrTensor& a)
      : platform_(&platform),
        a_(a),
        layer_(problem.task().layer()),
        x_(problem.x()),
        y_(problem.y()) {}

  double time(std::int64_t calls) override {
    return platform_->time([&] {
      if (!frozen_) frozen_.emplace(freeze(a_));
      for (std::int64_t call = 0; call < calls; ++call) {
        if (layer_) {
          linear_out(y_, x_, *frozen_);
        } else {
          matmul_out(y_, *frozen_, x_);
        }
      }
    });
  }

  void poison() override { fill_with_nan(y_); }
  std::vector<Tensor> outputs() const override { return {y_}; }

  std::string strategy() override {
    time(1);
    return last_product_strategy();
  }

 private:
  const Platform* platform_;
  CsrTensor a_;
  std::optional<FrozenMatrix> frozen_;
  bool layer_;
  Tensor x_;
  Tensor y_;
};

// Recording the graph and allocating the results are part of a step, so they are timed. So are
// building and freeing the matrix, if its pattern is used once.
template <Sparse S>
class Training final : public Contender {
 public:
  Training(const Problem& problem, const Platform& platform, const Builder<S>& build, Order order)
      : platform_(&platform),
        rebuild_(problem.task().once() ? build : nullptr),
        a_(build()),
        order_(std::move(order)),
        x_(problem.x().detach().requires_grad_()),
        grad_y_(problem.grad_y()) {}

  double time(std::int64_t calls) override {
    return platform_->time([&] {
      for (std::int64_t call = 0; call < calls; ++call) {
        results_.clear();
        if (rebuild_) a_ = rebuild_();
        const Tensor y = matmul(a_, x_);
        const auto gradients = grad(y, {a_.values(), x_}, grad_y_);
        results_ = {y, gradients[0], gradients[1]};
      }
    });
  }

  // The allocator is likely to hand the last results' memory out again.
  void poison() override {
    for (const Tensor& result : results_) fill_with_nan(result);
  }

  std::vector<Tensor> outputs() const override {
    if (order_.empty()) return results_;
    const auto shuffled = results_[1].template to_vector<double>();
    std::vector<double> sorted(order_.size());
    for (std::size_t i = 0; i < order_.size(); ++i) sorted[order_[i]] = shuffled.at(i);
    return {results_[0], tensor(sorted), results_[2]};
  }

  std::string strategy() override {
    static_cast<void>(matmul(rebuild_ ? rebuild_() : a_, x_));
    return last_product_strategy();
  }

 private:
  const Platform* platform_;
  Builder<S> rebuild_;  // empty if the pattern is kept
  S a_;
  Order order_;
  Tensor x_;
  Tensor grad_y_;
  std::vector<Tensor> results_;
};

template <Sparse S>
Entrant entrant(const Problem& problem, const Platform& platform, const Builder<S>& build,
                const Order& order) {
  if (problem.task().training()) {
    return {"spgrad", "direct", std::make_unique<Training<S>>(problem, platform, build, order)};
  }
  return {"spgrad", "direct", std::make_unique<Forward<S>>(problem, platform, build())};
}

}  // namespace

// Each entrant has a new pattern, so its first call builds the plan.
Entrant spgrad_entrant(const Problem& problem, Storage layout, const Platform& platform) {
  if (layout == Storage::coo) {
    const Order order = Random(6).permutation(problem.matrix().nnz());
    return entrant(problem, platform, shuffled_coo_builder(problem, order), order);
  }
  const Builder<CsrTensor> build = csr_builder(problem);
  if (layout == Storage::csr) return entrant(problem, platform, build, {});
  return {"spgrad", "direct", std::make_unique<Frozen>(problem, platform, build())};
}

}  // namespace spgrad::bench
