#include "src/cuda/device_lanes.hpp"

#include <type_traits>
#include <utility>

#include "src/cuda/context.hpp"
#include "src/cuda/kernels/lane_passes.hpp"
#include "src/cuda/staging.hpp"

namespace spgrad::detail::cuda {
namespace {

static_assert(max_lanes == max_krylov_width);
static_assert(std::is_trivially_copyable_v<Lane>);

class DeviceLanes final : public LaneOps {
 public:
  explicit DeviceLanes(const Context& context)
      : device_(context.device()),
        lanes_there_(context, max_lanes, sizeof(Lane)),
        partial_sums_(context, ColumnGrid::most_blocks * max_lanes, sizeof(LaneSums)) {}

  bool is_queued() const override { return true; }
  void store() override {
    Context(device_).upload(lanes_there_.data(), lanes().data(), lanes().size() * sizeof(Lane));
  }
  void fetch() override {
    Context(device_).download(lanes().data(), lanes_there_.data(), lanes().size() * sizeof(Lane));
  }

  std::span<const LaneSums> take_log() override {
    taken_.resize(std::exchange(logged_, 0));
    Context(device_).download(taken_.data(), log_.data(), taken_.size() * sizeof(LaneSums));
    return taken_;
  }

  void advance(KrylovStep step) override { advance_by(Context(device_), step, 0); }

  void combine(const View& out, LaneFactor p, const View& x, LaneFactor q, const View& y) override {
    kernels::combine(pass_over(Context(device_), x), out.data, p, x.data, q, y.data);
  }

  void add_weighted(const View& y, const Coefficients& weights, const View& x) override {
    std::array<Complex128, max_lanes> plain{};
    std::ranges::transform(weights, plain.begin(), [](VectorOps::Coefficient weight) {
      return Complex128{weight.real(), weight.imag()};
    });
    kernels::add_weighted(pass_over(Context(device_), x), y.data, plain, x.data);
  }

  void keep_marked(const View& best, const View& x) override {
    kernels::keep_marked(pass_over(Context(device_), x), best.data, x.data);
  }

  void dot(const View& x, const View& y, KrylovStep then) override { any_dot(x, y, false, then); }
  void real_dot(const View& x, const View& y, KrylovStep then) override {
    any_dot(x, y, true, then);
  }

  void apply_and_dot(KrylovOperator& a, const View& out, const View& x, KrylovStep then) override {
    a.apply(out, x);
    real_dot(x, out, then);
  }

  void update_residual(const View& r, const View& q, const View* d, KrylovStep then) override {
    const Context context(device_);
    const LanePass pass = pass_over(context, r);
    kernels::update_residual(pass, r.data, q.data, d != nullptr ? d->data : nullptr);
    advance_by(context, then, pass.grid.blocks);
  }

  void update_direction(const View& x, const View& p, const View* d, const View& z,
                        const View& best) override {
    kernels::update_direction(pass_over(Context(device_), x), x.data, p.data,
                              d != nullptr ? d->data : nullptr, z.data, best.data);
  }

 private:
  Lane* lanes_there() const { return reinterpret_cast<Lane*>(lanes_there_.data()); }
  LaneSums* partial_sums() const { return reinterpret_cast<LaneSums*>(partial_sums_.data()); }

  LanePass pass_over(const Context& context, const View& block) const {
    return {context.stream(), ColumnGrid::of(block.shape[0], block.shape[1]), block.dtype,
            lanes_there(), partial_sums()};
  }

  void any_dot(const View& x, const View& y, bool real_part, KrylovStep then) {
    const Context context(device_);
    const LanePass pass = pass_over(context, x);
    kernels::lane_dot(pass, x.data, y.data, real_part);
    advance_by(context, then, pass.grid.blocks);
  }

  void advance_by(const Context& context, KrylovStep step, std::int64_t blocks) {
    const std::int64_t width = std::ssize(lanes());
    kernels::advance_lanes(context.stream(), step, lanes_there(), width, partial_sums(), blocks,
                           is_logged(step) ? extend_log(context, width) : nullptr);
  }

  // Returns the place of the new sums.
  LaneSums* extend_log(const Context& context, std::int64_t count) {
    if ((logged_ + count) * sizeof(LaneSums) > log_.bytes()) {
      Buffer larger(context, 2 * (logged_ + count), sizeof(LaneSums));
      const auto filled = [&](const Buffer& log) {
        return View{log.data(), DType::complex128, {logged_}, {1}};
      };
      copy(context, filled(larger), filled(log_));
      log_ = std::move(larger);
    }
    return reinterpret_cast<LaneSums*>(log_.data()) + std::exchange(logged_, logged_ + count);
  }

  int device_;
  Buffer lanes_there_, partial_sums_, log_;
  std::int64_t logged_ = 0;
  std::vector<LaneSums> taken_;
};

}  // namespace

std::unique_ptr<LaneOps> device_lanes(int device) {
  return std::make_unique<DeviceLanes>(Context(device));
}

}  // namespace spgrad::detail::cuda
