#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "autograd/engine/node.hpp"
#include "autograd/optim/optimizer_impl.hpp"
#include "src/backend/optimizer_step.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"
#include "src/tensor/write_gate.hpp"

namespace spgrad {

using namespace detail;

namespace {

void check_option(const char* option, double value, double end = INFINITY) {
  if (value >= 0 && value < end) return;
  fail<Error>("{} is {}; give at least 0, and less than {}", option, value, end);
}

OptimizerSettings settings_of(const SgdOptions& options) {
  return {OptimizerKind::sgd, options.lr, options.weight_decay, options.momentum};
}

OptimizerSettings settings_of(OptimizerKind kind, const AdamOptions& options) {
  return {.kind = kind,
          .lr = options.lr,
          .weight_decay = options.weight_decay,
          .beta1 = options.beta1,
          .beta2 = options.beta2,
          .eps = options.eps};
}

// For a parameter's step number `step`, from 1.
UpdateRule<double> rule_for(const OptimizerSettings& settings, std::int64_t step) {
  if (settings.kind == OptimizerKind::sgd) {
    return {.step_size = settings.lr,
            .weight_decay = settings.weight_decay,
            .beta1 = settings.momentum};
  }
  const bool decoupled = settings.kind == OptimizerKind::adamw;
  const auto bias = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(step)); };
  return {.step_size = settings.lr / bias(settings.beta1),
          .weight_decay = decoupled ? 0 : settings.weight_decay,
          .shrink = decoupled ? 1 - settings.lr * settings.weight_decay : 1,
          .beta1 = settings.beta1,
          .gain1 = 1 - settings.beta1,
          .beta2 = settings.beta2,
          .gain2 = 1 - settings.beta2,
          .correction = 1 / std::sqrt(bias(settings.beta2)),
          .eps = settings.eps};
}

// The part of a step that can fail. It returns the gradient, and changes nothing that shows.
std::optional<Tensor> prepare_step(const OptimizerSettings& settings, const Tensor& parameter,
                                   History& history) {
  const std::optional<Tensor> gradient = parameter.grad();
  if (!gradient) return std::nullopt;
  const Write would_be_allowed(parameter);
  for (const Kept which : all_kept) {
    if (history.tensors[which] || !keeps(settings, which, parameter.dtype())) continue;
    history.tensors[which] =
        raw::filled(parameter.shape(), {math_dtype(parameter.dtype()), parameter.device()});
  }
  return raw::contiguous(*gradient);
}

void take_step(const OptimizerSettings& settings, const Tensor& parameter, const Tensor& gradient,
               History& history) {
  const auto data = [&](Kept which) {
    const std::optional<Tensor>& kept = history.tensors[which];
    return kept ? view_of(*kept).data : nullptr;
  };
  const View& view = view_of(parameter);
  backend_of(parameter).optimizer_step({.rule = rule_for(settings, ++history.steps),
                                        .dtype = real_dtype(view.dtype),
                                        .parts = is_complex(view.dtype) ? 2 : 1,
                                        .loop = make_loop(view_of(gradient), view, view, 0),
                                        .parameter = view.data,
                                        .gradient = view_of(gradient).data,
                                        .first = data(first_moment),
                                        .second = data(second_moment),
                                        .master = data(master_copy)});
  impl_of(parameter).storage->count_write();
}

}  // namespace

namespace detail {

const char* name_of(OptimizerKind kind) {
  if (kind == OptimizerKind::sgd) return "Sgd";
  return kind == OptimizerKind::adam ? "Adam" : "AdamW";
}

void check_settings(const OptimizerSettings& settings) {
  check_option("lr", settings.lr);
  check_option("weight_decay", settings.weight_decay);
  check_option("momentum", settings.momentum);
  check_option("beta1", settings.beta1, 1);
  check_option("beta2", settings.beta2, 1);
  check_option("eps", settings.eps);
}

void check_parameter(const Tensor& parameter, std::size_t index) {
  const TensorImpl& impl = impl_of(parameter);
  if (!impl.requires_grad) {
    fail<AutogradError>("parameter {} doesn't require grad; call requires_grad_() on it", index);
  }
  if (!impl.node->is_leaf) {
    fail<AutogradError>(
        "parameter {} is the result of {}, not a leaf; make it one with detach().requires_grad_()",
        index, impl.node->name);
  }
}

bool keeps(const OptimizerSettings& settings, Kept which, DType parameter) {
  if (which == master_copy) return is_half(parameter);
  return settings.kind != OptimizerKind::sgd || (which == first_moment && settings.momentum != 0);
}

}  // namespace detail

Optimizer::Impl::Impl(std::vector<Tensor> leaves, const OptimizerSettings& options)
    : settings(options),
      parameters(std::move(leaves)),
      histories(parameters.size()),
      gradients(parameters.size()) {
  const OpScope scope(name_of(settings.kind));
  check_settings(settings);
  std::unordered_set<const TensorImpl*> seen;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    check_parameter(parameters[i], i);
    if (!seen.insert(&impl_of(parameters[i])).second) {
      fail<AutogradError>("parameter {} is repeated; list it once", i);
    }
  }
}

Optimizer::Optimizer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::step() {
  const OpScope scope("step");
  const ForcedMode mode(Mode::no_grad);
  auto& [settings, parameters, histories, gradients] = *impl_;
  try {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      gradients[i] = prepare_step(settings, parameters[i], histories[i]);
    }
  } catch (...) {
    std::ranges::fill(gradients, std::optional<Tensor>());
    throw;
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (const auto gradient = std::exchange(gradients[i], std::nullopt)) {
      take_step(settings, parameters[i], *gradient, histories[i]);
    }
  }
}

void Optimizer::zero_grad() {
  for (Tensor& parameter : impl_->parameters) parameter.zero_grad();
}

double Optimizer::lr() const { return impl_->settings.lr; }

void Optimizer::set_lr(double lr) {
  const OpScope scope("set_lr");
  check_option("lr", lr);
  impl_->settings.lr = lr;
}

Sgd::Sgd(std::vector<Tensor> parameters, SgdOptions options)
    : Optimizer(std::make_unique<Impl>(std::move(parameters), settings_of(options))) {}

Adam::Adam(std::vector<Tensor> parameters, AdamOptions options)
    : Optimizer(std::make_unique<Impl>(std::move(parameters),
                                       settings_of(OptimizerKind::adam, options))) {}

AdamW::AdamW(std::vector<Tensor> parameters, AdamOptions options)
    : Optimizer(std::make_unique<Impl>(std::move(parameters),
                                       settings_of(OptimizerKind::adamw, options))) {}

}  // namespace spgrad
