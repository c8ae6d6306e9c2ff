// What an optimiser holds.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <spgrad/optimizers.hpp>
#include <vector>

namespace spgrad {
namespace detail {

// Saved states hold these numbers, so they never change.
enum class OptimizerKind { sgd = 0, adam = 1, adamw = 2 };

const char* name_of(OptimizerKind kind);

// The options of every kind.
struct OptimizerSettings {
  OptimizerKind kind;
  double lr, weight_decay;
  double momentum = 0;
  double beta1 = 0, beta2 = 0, eps = 0;
};

// An Error for a setting that is out of range.
void check_settings(const OptimizerSettings& settings);
// An AutogradError unless the tensor is a leaf that requires grad. `index` names it.
void check_parameter(const Tensor& parameter, std::size_t index);

// The tensors that an optimiser may keep for a parameter; see UpdateArrays. Each is contiguous, and
// has the parameter's shape, device and math_dtype.
enum Kept : std::size_t { first_moment, second_moment, master_copy };
constexpr std::array all_kept{first_moment, second_moment, master_copy};

bool keeps(const OptimizerSettings& settings, Kept which, DType parameter);

// What an optimiser remembers of one parameter. Before the first step, tensors are absent or zero.
struct History {
  std::int64_t steps = 0;
  std::array<std::optional<Tensor>, all_kept.size()> tensors{};
};

}  // namespace detail

struct Optimizer::Impl {
  Impl(std::vector<Tensor> leaves, const detail::OptimizerSettings& options);

  detail::OptimizerSettings settings;
  std::vector<Tensor> parameters;
  std::vector<detail::History> histories;
  std::vector<std::optional<Tensor>> gradients;  // during a step; kept so that it allocates nothing
};

}  // namespace spgrad
