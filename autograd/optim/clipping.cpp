#include <cmath>
#include <limits>
#include <spgrad/dense_ops.hpp>
#include <spgrad/optimizers.hpp>
#include <unordered_set>

#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"
#include "src/tensor/write_gate.hpp"

namespace spgrad {

using namespace detail;

namespace {

// The engine gives each leaf's gradient memory of its own, so only a repeated parameter shares any.
std::vector<Tensor> distinct_gradients(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  std::unordered_set<const TensorImpl*> seen;
  for (const Tensor& parameter : parameters) {
    const std::optional<Tensor> gradient = parameter.grad();
    if (gradient && seen.insert(&impl_of(*gradient)).second) gradients.push_back(*gradient);
  }
  return gradients;
}

// The norm of all their elements, each multiplied by `scale`.
double joint_norm(const std::vector<Tensor>& gradients, double scale) {
  double total = 0;
  for (const Tensor& gradient : gradients) {
    // A half type would round the norm to a few digits.
    const Tensor wide = raw::as_dtype(gradient, math_dtype(gradient.dtype()));
    const auto part = norm(scale == 1 ? wide : wide * scale).item<double>();
    if (std::isnan(part)) return part;  // which hypot would lose beside an infinity
    total = std::hypot(total, part);
  }
  return total;
}

void scale_gradients(const std::vector<Tensor>& gradients, double factor) {
  for (const Tensor& gradient : gradients) {
    const View& view = view_of(gradient);
    backend_of(gradient).elementwise({Op::scale, {{factor, 0}}}, view, view, view);
    impl_of(gradient).storage->count_write();
  }
}

}  // namespace

double clip_grad_norm_(const std::vector<Tensor>& parameters, double limit) {
  const OpScope scope("clip_grad_norm_");
  if (!(limit >= 0)) fail<Error>("the limit is {}; give at least 0", limit);
  const ForcedMode mode(Mode::no_grad);
  const std::vector<Tensor> gradients = distinct_gradients(parameters);

  // Finite elements can have a norm beyond their dtype, but not 2⁶⁴ times beyond it.
  double scale = 1;
  double scaled_norm = joint_norm(gradients, scale);
  if (std::isinf(scaled_norm)) {
    scale = 0x1p-64;
    scaled_norm = joint_norm(gradients, scale);
  }
  const double total = scaled_norm / scale;
  if (!std::isfinite(scaled_norm) || total <= limit) return total;

  for (const Tensor& gradient : gradients) const Write would_be_allowed(gradient);
  const double factor = limit / scaled_norm * scale;
  if (factor >= std::numeric_limits<float>::min()) {
    scale_gradients(gradients, factor);
  } else {  // The factor would underflow where the results needn't.
    const double root = std::sqrt(limit) / std::sqrt(scaled_norm) * std::sqrt(scale);
    scale_gradients(gradients, root);
    scale_gradients(gradients, root);
  }
  return total;
}

}  // namespace spgrad
