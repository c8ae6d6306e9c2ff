#include "src/cpu/spmm/last_strategy.hpp"

#include <spgrad/runtime.hpp>

namespace spgrad {

std::string last_product_strategy() {
  const auto [format, route] = detail::cpu::last_strategy;
  if (format == nullptr) return {};
  return route == nullptr ? format : std::string(format) + ", " + route;
}

}  // namespace spgrad
