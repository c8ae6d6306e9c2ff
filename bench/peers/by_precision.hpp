#pragma once

#include <type_traits>

namespace spgrad::bench::peers {

// Of a C library's two forms of a routine, the one for `T`.
template <class T, class ForFloat, class ForDouble>
constexpr auto by_precision(ForFloat for_float, ForDouble for_double) {
  if constexpr (std::is_same_v<T, float>) {
    return for_float;
  } else {
    return for_double;
  }
}

}  // namespace spgrad::bench::peers
