// An optimiser's state as named tensors. docs/training.md lists the names, which saved files hold.
#include <set>
#include <spgrad/factories.hpp>
#include <string>
#include <string_view>

#include "autograd/optim/optimizer_impl.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad {

using namespace detail;

namespace {

constexpr std::string_view state_prefix = "optimizer.";
constexpr std::array<const char*, all_kept.size()> kept_names{"first_moment", "second_moment",
                                                              "master_copy"};

std::string entry_name(const char* field) { return fmt::format("{}{}", state_prefix, field); }

std::string entry_name(std::size_t parameter, const char* field) {
  return fmt::format("{}{}.{}", state_prefix, parameter, field);
}

// Calls visit(name, value) for each setting that the kind has.
template <class Settings, class Visit>
void for_each_setting(Settings& settings, const Visit& visit) {
  visit("lr", settings.lr);
  visit("weight_decay", settings.weight_decay);
  if (settings.kind == OptimizerKind::sgd) return visit("momentum", settings.momentum);
  visit("beta1", settings.beta1);
  visit("beta2", settings.beta2);
  visit("eps", settings.eps);
}

// Hands out the optimiser's entries of a state, checked, and notices any that are left over.
class StateEntries {
 public:
  explicit StateEntries(const StateDict& state) : state_(state) {}

  const Tensor& take(const std::string& name) {
    const auto found = state_.find(name);
    if (found == state_.end()) {
      fail<Error>("the state has no entry '{}'; pass all that an optimiser's state() gave", name);
    }
    const Tensor* tensor = std::get_if<Tensor>(&found->second);
    if (tensor == nullptr) fail<Error>("'{}' is sparse; pass it as state() gave it", name);
    taken_.insert(found->first);
    return *tensor;
  }

  const Tensor& take(const std::string& name, DType dtype) {
    const Tensor& tensor = take(name);
    if (tensor.dtype() != dtype) {
      fail<DTypeError>("'{}' is {}, not {}; pass it as state() gave it", name, tensor.dtype(),
                       dtype);
    }
    return tensor;
  }

  const Tensor& take(const std::string& name, DType dtype, const Shape& shape) {
    const Tensor& tensor = take(name, dtype);
    if (tensor.shape() != shape) {
      fail<ShapeError>("'{}' has shape {}, not {}; pass it as state() gave it", name,
                       tensor.shape(), shape);
    }
    return tensor;
  }

  // An integer in [0, end).
  std::int64_t take_count(const std::string& name, std::int64_t end = INT64_MAX / 2) {
    const auto count = take(name, DType::int64, {}).item<std::int64_t>();
    if (count < 0 || count >= end) {
      fail<Error>("'{}' is {}, which no optimiser here writes; pass it as state() gave it", name,
                  count);
    }
    return count;
  }

  void check_all_taken() const {
    for (const auto& [name, value] : state_) {
      if (!name.starts_with(state_prefix) || taken_.contains(name)) continue;
      fail<Error>(
          "'{}' is no part of this optimiser's state; give your own entries names that don't "
          "start with '{}'",
          name, state_prefix);
    }
  }

 private:
  const StateDict& state_;
  std::set<std::string_view> taken_;
};

OptimizerSettings take_settings(StateEntries& entries, OptimizerSettings settings) {
  constexpr auto kinds = static_cast<std::int64_t>(OptimizerKind::adamw) + 1;
  const auto kind = static_cast<OptimizerKind>(entries.take_count(entry_name("kind"), kinds));
  if (kind != settings.kind) {
    fail<Error>("the state is that of {0}, not of {1}; load it into an {0}", name_of(kind),
                name_of(settings.kind));
  }
  for_each_setting(settings, [&](const char* name, double& value) {
    value = entries.take(entry_name(name), DType::float64, {}).item<double>();
  });
  check_settings(settings);
  return settings;
}

void check_described(StateEntries& entries, const Tensor& parameter, std::size_t index) {
  constexpr std::string_view remedy =
      "give the optimiser the parameters that were saved, in the same order";
  const DType dtype = entries.take(entry_name(index, "dtype")).dtype();
  if (dtype != parameter.dtype()) {
    fail<DTypeError>("parameter {} is {}, but was {} in the state; {}", index, parameter.dtype(),
                     dtype, remedy);
  }
  const Shape shape =
      entries.take(entry_name(index, "shape"), DType::int64).to_vector<std::int64_t>();
  if (shape != parameter.shape()) {
    fail<ShapeError>("parameter {} has shape {}, but had {} in the state; {}", index,
                     parameter.shape(), shape, remedy);
  }
}

History take_history(StateEntries& entries, const OptimizerSettings& settings,
                     const Tensor& parameter, std::size_t index) {
  check_described(entries, parameter, index);
  History history{entries.take_count(entry_name(index, "steps"))};
  for (const Kept which : all_kept) {
    if (history.steps == 0 || !keeps(settings, which, parameter.dtype())) continue;
    const Tensor& saved = entries.take(entry_name(index, kept_names[which]),
                                       math_dtype(parameter.dtype()), parameter.shape());
    history.tensors[which] = saved.device() == parameter.device()
                                 ? raw::copy(saved, saved.dtype())
                                 : raw::on_device(saved, parameter.device());
  }
  return history;
}

}  // namespace

StateDict Optimizer::state() const {
  const OpScope scope("state");
  const auto& [settings, parameters, histories, gradients] = *impl_;
  const auto integer = [](auto value) {
    return tensor<std::int64_t>({static_cast<std::int64_t>(value)}, {});
  };
  StateDict state;
  state.emplace(entry_name("kind"), integer(settings.kind));
  state.emplace(entry_name("parameters"), integer(parameters.size()));
  for_each_setting(settings, [&](const char* name, double value) {
    state.emplace(entry_name(name), tensor<double>({value}, {}));
  });
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Shape& shape = parameters[i].shape();
    state.emplace(entry_name(i, "shape"), tensor(std::vector(shape.begin(), shape.end())));
    state.emplace(entry_name(i, "dtype"), raw::allocate({0}, {parameters[i].dtype()}));
    state.emplace(entry_name(i, "steps"), integer(histories[i].steps));
    for (const Kept which : all_kept) {
      const std::optional<Tensor>& kept = histories[i].tensors[which];
      if (histories[i].steps == 0 || !kept) continue;
      state.emplace(entry_name(i, kept_names[which]), raw::copy(*kept, kept->dtype()));
    }
  }
  return state;
}

void Optimizer::load_state(const StateDict& state) {
  const OpScope scope("load_state");
  const ForcedMode mode(Mode::no_grad);
  const std::vector<Tensor>& parameters = impl_->parameters;
  StateEntries entries(state);
  const OptimizerSettings settings = take_settings(entries, impl_->settings);
  const std::int64_t count = entries.take_count(entry_name("parameters"));
  if (count != std::ssize(parameters)) {
    fail<Error>(
        "the state is for {} parameters, but the optimiser has {}; give it the parameters that "
        "were saved, in the same order",
        count, parameters.size());
  }
  std::vector<History> histories;
  histories.reserve(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    histories.push_back(take_history(entries, settings, parameters[i], i));
  }
  entries.check_all_taken();
  impl_->settings = settings;
  impl_->histories.swap(histories);
}

}  // namespace spgrad
