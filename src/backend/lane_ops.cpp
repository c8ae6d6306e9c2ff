#include "src/backend/lane_ops.hpp"

#include <algorithm>

#include "src/backend/queued_backend.hpp"

namespace spgrad::detail {
namespace {

class HostLaneOps final : public LaneOps {
 public:
  explicit HostLaneOps(VectorOps& vectors) : vectors_(vectors) {}

  std::span<const LaneSums> take_log() override {
    taken_.swap(log_);
    log_.clear();
    return taken_;
  }

  void advance(KrylovStep step) override {
    advance_by(step, [](std::size_t) { return LaneSums{}; });
  }

  void combine(const View& out, LaneFactor p, const View& x, LaneFactor q, const View& y) override {
    vectors_.axpby(out, gather(of_x_, p), x, gather(of_y_, q), y);
  }

  void add_weighted(const View& y, const Coefficients& weights, const View& x) override {
    vectors_.axpby(y, VectorOps::all(1), y, weights, x);
  }

  void dot(const View& x, const View& y, KrylovStep then) override {
    if (!is_complex(x.dtype)) return real_dot(x, y, then);
    const Coefficients sums = vectors_.dot(x, y);
    advance_by(then, [&](std::size_t j) { return LaneSums{sums[j].real(), sums[j].imag()}; });
  }

  void real_dot(const View& x, const View& y, KrylovStep then) override {
    advance_by_reals(then, vectors_.real_dot(x, y));
  }

  void apply_and_dot(KrylovOperator& a, const View& out, const View& x, KrylovStep then) override {
    advance_by_reals(then, a.apply_and_dot(out, x, vectors_));
  }

  void update_residual(const View& r, const View& q, const View* d, KrylovStep then) override {
    const VectorOps::Squares sums =
        vectors_.update_residual(r, real_parts(alphas_, &Lane::alpha), q, d);
    advance_by(then, [&](std::size_t j) { return LaneSums{sums.plain[j], sums.weighted[j]}; });
  }

  void update_direction(const View& x, const View& p, const View* d, const View& z,
                        const View& /*best*/) override {
    vectors_.update_direction(x, p, real_parts(alphas_, &Lane::alpha),
                              real_parts(betas_, &Lane::beta), d, z);
  }

 private:
  const Coefficients& gather(Coefficients& factors, LaneFactor factor) {
    std::ranges::transform(lanes(), factors.begin(), [&](const Lane& lane) {
      const auto [re, im] = factor.of(lane);
      return VectorOps::Coefficient(re, im);
    });
    return factors;
  }

  const VectorOps::Reals& real_parts(VectorOps::Reals& parts, Complex128 Lane::*member) {
    std::ranges::transform(lanes(), parts.begin(),
                           [&](const Lane& lane) { return (lane.*member).re; });
    return parts;
  }

  template <class SumsOf>
  void advance_by(KrylovStep step, const SumsOf& sums_of) {
    std::size_t j = 0;
    for (Lane& lane : lanes()) {
      const LaneSums sums = sums_of(j++);
      if (is_logged(step)) log_.push_back(sums);
      advance_lane(step, lane, sums);
    }
  }

  void advance_by_reals(KrylovStep step, const VectorOps::Reals& sums) {
    advance_by(step, [&](std::size_t j) { return LaneSums{sums[j], 0}; });
  }

  VectorOps& vectors_;
  // Kept, as zeroing them for each pass slows a small solve.
  Coefficients of_x_, of_y_;
  VectorOps::Reals alphas_{}, betas_{};
  std::vector<LaneSums> log_, taken_;
};

}  // namespace

std::unique_ptr<LaneOps> lane_ops_for(const Backend& backend, VectorOps& vectors) {
  if (const QueuedBackend* queued = as_queued(backend)) return queued->lane_ops();
  return std::make_unique<HostLaneOps>(vectors);
}

}  // namespace spgrad::detail
