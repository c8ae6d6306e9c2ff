#pragma once

#include <utility>

#include "src/core/lazy.hpp"

namespace spgrad::detail {

template <class T>
struct KeptPlan final : Plan {
  explicit KeptPlan(T kept) : value(std::move(kept)) {}
  T value;
};

// What `make` returned when the place was first asked. Every caller must make the same type.
template <class Make>
const auto& kept_in(const Lazy<Plan>& place, const Make& make) {
  using Held = KeptPlan<decltype(make())>;
  return static_cast<const Held&>(place.get([&] { return std::make_shared<Held>(make()); })).value;
}

}  // namespace spgrad::detail
