#include "solvers/direct/numeric/staged_factors.hpp"

#include <algorithm>

#include "src/core/parallel.hpp"
#include "src/core/scratch.hpp"

namespace spgrad::detail {
namespace {

template <class T>
HostVector<T> elements_at(const T* all, const IndexVector& places) {
  HostVector<T> some(places.size());
  std::ranges::transform(places, some.begin(), [&](std::int32_t place) { return all[place]; });
  return some;
}

template <class W>
class StagedFactors final : public BlockFactors<W> {
 public:
  StagedFactors(std::shared_ptr<const std::vector<Stage>> stages, const CsrView& a, const W* values)
      : stages_(std::move(stages)), a_(a), values_(values), factors_(stages_->size()) {}

  bool factorise(const Scales& scales, const Recipe& recipe) {
    double cycles = 0;
    double most_cycles = 0;
    double elements = 0;
    for (const Stage& stage : *stages_) {
      cycles += stage.analysis->cycles;
      most_cycles = std::max(most_cycles, stage.analysis->cycles);
      elements += 2 * static_cast<double>(stage.analysis->panel_elements);
      tallest_ = std::max(tallest_, stage.analysis->size());
    }
    check_factor_fits(recipe, a_.rows, elements * sizeof(W));
    // A stage that is much of the work has more use for the threads itself.
    const std::int64_t count = std::ssize(factors_);
    const double cost = most_cycles > cycles / 4 ? 0 : cycles / static_cast<double>(count);
    parallel_for(count, cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t index = begin; index < end; ++index) {
        const Stage& stage = (*stages_)[index];
        factors_[index] =
            Multifrontal<W>::make(stage.analysis, elements_at(values_, stage.entries).data(),
                                  {elements_at(scales.rows.data(), stage.rows),
                                   elements_at(scales.cols.data(), stage.cols)},
                                  recipe);
      }
    });
    return std::ranges::all_of(factors_, [](const auto& factors) { return factors != nullptr; });
  }

  using BlockFactors<W>::solve;
  void solve(const Block<W>& x, const Block<const W>& b, bool adjoint) const override {
    const std::int64_t width = x.width;
    const Scratch memory((a_.rows + 2 * tallest_) * width, sizeof(W));
    const Block<W> rest{memory.data<W>(), width, width};  // b, less what is known
    const Block<W> side{rest[a_.rows], width, width};
    const Block<W> solved{side[tallest_], width, width};
    const auto copy_row = [&](W* to, const W* from) {
      for (std::int64_t j = 0; j < width; ++j) to[j] = from[j];
    };
    for (std::int64_t i = 0; i < a_.rows; ++i) copy_row(rest[i], b[i]);

    for (std::size_t step = 0; step < factors_.size(); ++step) {
      const std::size_t index = adjoint ? factors_.size() - 1 - step : step;
      const Stage& stage = (*stages_)[index];
      const IndexVector& equations = adjoint ? stage.cols : stage.rows;
      const IndexVector& unknowns = adjoint ? stage.rows : stage.cols;
      if (!adjoint) subtract_couplings(rest, stage, x, false);
      for (std::int64_t i = 0; i < std::ssize(equations); ++i)
        copy_row(side[i], rest[equations[i]]);
      factors_[index]->solve(solved, side, adjoint);
      for (std::int64_t i = 0; i < std::ssize(unknowns); ++i) copy_row(x[unknowns[i]], solved[i]);
      if (adjoint) subtract_couplings(rest, stage, x, true);
    }
  }

 private:
  // rest −= C x, or Cᴴ x, where C holds the stage's couplings.
  void subtract_couplings(const Block<W>& rest, const Stage& stage, const Block<W>& x,
                          bool adjoint) const {
    for (std::size_t i = 0; i < stage.rows.size(); ++i) {
      for (std::int32_t k = stage.coupling_starts[i]; k < stage.coupling_starts[i + 1]; ++k) {
        const std::int32_t e = stage.couplings[k];
        const W value = adjoint ? conjugate(values_[e]) : values_[e];
        W* target = rest[adjoint ? a_.columns[e] : stage.rows[i]];
        const W* known = x[adjoint ? stage.rows[i] : a_.columns[e]];
        for (std::int64_t j = 0; j < x.width; ++j) target[j] -= value * known[j];
      }
    }
  }

  std::shared_ptr<const std::vector<Stage>> stages_;
  CsrView a_;
  const W* values_;
  std::vector<std::unique_ptr<const Multifrontal<W>>> factors_;
  std::int64_t tallest_ = 0;
};

}  // namespace

template <class W>
std::unique_ptr<const BlockFactors<W>> factorise_stages(
    std::shared_ptr<const std::vector<Stage>> stages, const CsrView& a, const W* values,
    const Scales& scales, const Recipe& recipe) {
  auto factors = std::make_unique<StagedFactors<W>>(std::move(stages), a, values);
  return factors->factorise(scales, recipe) ? std::move(factors) : nullptr;
}

template std::unique_ptr<const BlockFactors<double>> factorise_stages(
    std::shared_ptr<const std::vector<Stage>>, const CsrView&, const double*, const Scales&,
    const Recipe&);
template std::unique_ptr<const BlockFactors<std::complex<double>>> factorise_stages(
    std::shared_ptr<const std::vector<Stage>>, const CsrView&, const std::complex<double>*,
    const Scales&, const Recipe&);

}  // namespace spgrad::detail
