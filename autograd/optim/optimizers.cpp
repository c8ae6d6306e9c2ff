#include <cmath>
#include <spgrad/dense_ops.hpp>
#include <spgrad/functions.hpp>
#include <spgrad/optimizers.hpp>
#include <unordered_set>

#include "autograd/engine/node.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"
#include "src/tensor/write_gate.hpp"

namespace spgrad {

using namespace detail;

namespace {

// What an optimiser remembers of one parameter. A step makes new tensors, so it can be abandoned.
struct History {
  std::int64_t steps = 0;
  std::vector<Tensor> moments;
  // A half type's value before rounding. Small steps would otherwise all be rounded away.
  std::optional<Tensor> master;
};

// Advances the history by a gradient, and gives the direction to step against.
using Rule = std::function<Tensor(const Tensor& gradient, History& history)>;

// a * x + b * y in one pass.
Tensor blend(double a, const Tensor& x, double b, const Tensor& y) {
  return raw::evaluate({Op::combine, check_scalar(a, x.dtype()), check_scalar(b, x.dtype())},
                       x.shape(), x, y);
}

// A contiguous tensor's memory as one dimension of another dtype.
Tensor reinterpreted(const Tensor& x, DType dtype) {
  const auto count =
      static_cast<std::int64_t>(x.numel() * element_size(x.dtype()) / element_size(dtype));
  return raw::alias(x, {view_of(x).data, dtype, {count}, {1}});
}

void check_option(const char* option, double value, double end = INFINITY) {
  if (value >= 0 && value < end) return;
  fail<Error>("{} is {}; give at least 0, and less than {}", option, value, end);
}

Rule sgd_rule(const SgdOptions& options) {
  const OpScope scope("Sgd");
  check_option("momentum", options.momentum);
  return [momentum = options.momentum](const Tensor& gradient, History& history) {
    if (momentum == 0) return gradient;
    history.moments = {history.steps == 1 ? gradient.clone()
                                          : blend(momentum, history.moments[0], 1, gradient)};
    return history.moments[0];
  };
}

Rule adam_rule(const AdamOptions& options) {
  const OpScope scope("Adam");
  check_option("beta1", options.beta1, 1);
  check_option("beta2", options.beta2, 1);
  check_option("eps", options.eps);
  return [options](const Tensor& gradient, History& history) {
    const Tensor g = reinterpreted(raw::contiguous(gradient), real_dtype(gradient.dtype()));
    if (history.steps == 1) history.moments.assign(2, raw::filled(g.shape(), options_of(g)));
    const Tensor first = blend(options.beta1, history.moments[0], 1 - options.beta1, g);
    const Tensor second = blend(options.beta2, history.moments[1], 1 - options.beta2, g * g);
    history.moments = {first, second};

    // The two bias corrections, folded into the divisor.
    const auto steps = static_cast<double>(history.steps);
    const double first_weight = 1 - std::pow(options.beta1, steps);
    const double second_weight = 1 - std::pow(options.beta2, steps);
    const Tensor divisor =
        sqrt(second) * (first_weight / std::sqrt(second_weight)) + options.eps * first_weight;
    return reinterpreted(first / divisor, gradient.dtype()).reshape(gradient.shape());
  };
}

}  // namespace

struct Optimizer::Impl {
  Impl(const char* name, std::vector<Tensor> leaves, double rate, double decay, Rule update)
      : parameters(std::move(leaves)),
        histories(parameters.size()),
        lr(rate),
        weight_decay(decay),
        rule(std::move(update)) {
    const OpScope scope(name);
    check_option("lr", lr);
    check_option("weight_decay", weight_decay);
    std::unordered_set<const TensorImpl*> seen;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const TensorImpl& impl = impl_of(parameters[i]);
      if (!impl.requires_grad) {
        fail<AutogradError>("parameter {} doesn't require grad; call requires_grad_() on it", i);
      }
      if (!impl.node->is_leaf) {
        fail<AutogradError>(
            "parameter {} is the result of {}, not a leaf; make it one with "
            "detach().requires_grad_()",
            i, impl.node->name);
      }
      if (!seen.insert(&impl).second)
        fail<AutogradError>("parameter {} is repeated; list it once", i);
    }
  }

  std::vector<Tensor> parameters;
  std::vector<History> histories;
  double lr, weight_decay;
  Rule rule;
};

Optimizer::Optimizer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::step() {
  const OpScope scope("step");
  const ForcedMode mode(Mode::no_grad);
  // Every new value is made before any is written.
  std::vector<History> histories = impl_->histories;
  std::vector<std::pair<Tensor, Tensor>> writes;
  for (std::size_t i = 0; i < histories.size(); ++i) {
    const Tensor& parameter = impl_->parameters[i];
    const std::optional<Tensor> found = parameter.grad();
    if (!found) continue;
    const Write would_be_allowed(parameter);
    History& history = histories[i];
    Tensor value = parameter.to(math_dtype(parameter.dtype()));
    if (history.master) value = value + raw::lost_in_rounding(*history.master, parameter);
    Tensor gradient = found->to(value.dtype());
    if (impl_->weight_decay != 0) gradient = blend(1, gradient, impl_->weight_decay, value);
    ++history.steps;
    value = blend(1, value, -impl_->lr, impl_->rule(gradient, history));
    if (is_half(parameter.dtype())) history.master = value;
    writes.emplace_back(parameter, value.to(parameter.dtype()));
  }
  for (auto& [parameter, value] : writes) parameter.copy_(value);
  impl_->histories.swap(histories);
}

void Optimizer::zero_grad() {
  for (Tensor& parameter : impl_->parameters) parameter.zero_grad();
}

double Optimizer::lr() const { return impl_->lr; }

void Optimizer::set_lr(double lr) {
  const OpScope scope("set_lr");
  check_option("lr", lr);
  impl_->lr = lr;
}

Sgd::Sgd(std::vector<Tensor> parameters, SgdOptions options)
    : Optimizer(std::make_unique<Impl>("Sgd", std::move(parameters), options.lr,
                                       options.weight_decay, sgd_rule(options))) {}

Adam::Adam(std::vector<Tensor> parameters, AdamOptions options)
    : Optimizer(std::make_unique<Impl>("Adam", std::move(parameters), options.lr,
                                       options.weight_decay, adam_rule(options))) {}

}  // namespace spgrad
