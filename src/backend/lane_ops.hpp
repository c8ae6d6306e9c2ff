#pragma once

#include <memory>
#include <span>
#include <vector>

#include "src/backend/krylov_steps.hpp"
#include "src/backend/operators.hpp"

namespace spgrad::detail {

// The passes of Krylov methods over contiguous blocks [n, k], with a lane for each column. Factors
// come from the lanes, and each sum goes to the step that follows it. So no number has to reach the
// caller, and a device that keeps the lanes can run for many iterations without the host.
class LaneOps : public Interface {
 public:
  using Coefficients = VectorOps::Coefficients;

  // The host's copy of the lanes. If `is_queued`, the passes work on another, which `store`
  // replaces and `fetch` waits for.
  std::vector<Lane>& lanes() { return lanes_; }
  virtual bool is_queued() const { return false; }
  virtual void store() {}
  virtual void fetch() {}
  // The sums of the logged steps since the last call, [steps, lanes]. It waits for them, and they
  // last until the next step.
  virtual std::span<const LaneSums> take_log() = 0;

  // A step that takes no sums.
  virtual void advance(KrylovStep step) = 0;

  // out = p x + q y. An input may be the output.
  virtual void combine(const View& out, LaneFactor p, const View& x, LaneFactor q,
                       const View& y) = 0;
  // y += weights x, for weights that the host has worked out.
  virtual void add_weighted(const View& y, const Coefficients& weights, const View& x) = 0;
  // Copies the marked lanes of x. Only a queued one marks any, as the host can choose for itself.
  virtual void keep_marked(const View& /*best*/, const View& /*x*/) {}

  // xᴴ y, and its real part.
  virtual void dot(const View& x, const View& y, KrylovStep then) = 0;
  virtual void real_dot(const View& x, const View& y, KrylovStep then) = 0;
  // out = A x, and the real part of xᴴ out.
  virtual void apply_and_dot(KrylovOperator& a, const View& out, const View& x,
                             KrylovStep then) = 0;

  // As VectorOps's, with the lanes' alpha and beta. The second also does `keep_marked`.
  virtual void update_residual(const View& r, const View& q, const View* d, KrylovStep then) = 0;
  virtual void update_direction(const View& x, const View& p, const View* d, const View& z,
                                const View& best) = 0;

 private:
  std::vector<Lane> lanes_;
};

// The back end's own if it is queued, or else one that works on the host's lanes with `vectors`.
std::unique_ptr<LaneOps> lane_ops_for(const Backend& backend, VectorOps& vectors);

}  // namespace spgrad::detail
