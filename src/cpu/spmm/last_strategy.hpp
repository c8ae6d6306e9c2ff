#pragma once

namespace spgrad::detail::cpu {

// What last_product_strategy reports: the matrix's format, and the route that x took to it.
struct StrategyName {
  const char* format = nullptr;
  const char* route = nullptr;
};

inline thread_local constinit StrategyName last_strategy;

}  // namespace spgrad::detail::cpu
