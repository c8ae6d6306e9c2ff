// One step of any optimiser, written once for every back end. C++17, so that nvcc takes it.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "src/core/numeric.hpp"
#include "src/core/operands.hpp"

namespace spgrad::detail {

// The constants of update_number. The defaults leave the parameter as it is.
template <class M>
struct UpdateRule {
  M step_size = 0;
  M weight_decay = 0;         // added to the gradient
  M shrink = 1;               // decoupled weight decay
  M beta1 = 0, gain1 = 1;     // what the first moment keeps, and what it takes in
  M beta2 = 0, gain2 = 1;     // likewise for the second
  M correction = 1, eps = 0;  // of the second moment's root

  template <class To>
  SPGRAD_HOST_DEVICE UpdateRule<To> as() const {
    return {To(step_size), To(weight_decay), To(shrink),     To(beta1), To(gain1),
            To(beta2),     To(gain2),        To(correction), To(eps)};
  }
};

// The contiguous arrays that go with a parameter of the real type T.
template <class T>
struct UpdateArrays {
  const T* gradient;
  Math<T>* first;   // null for plain gradient descent
  Math<T>* second;  // null but for Adam
  float* master;    // a half type's value before rounding, without which small steps would be lost
};

// Updates `parameter`, and place `i` of the arrays. A vectorised form must give the same bits.
template <class T>
SPGRAD_HOST_DEVICE void update_number(const UpdateRule<Math<T>>& rule,
                                      const UpdateArrays<T>& arrays, std::int64_t i, T& parameter) {
  using M = Math<T>;
  M x = widen(parameter);
  if constexpr (is_half_v<T>) {
    // Where the master copy doesn't round to the parameter, someone else has written to that.
    if (widen(narrow<T>(arrays.master[i])) == x) x = arrays.master[i];
  }
  M g = widen(arrays.gradient[i]);
  if (rule.weight_decay != 0) g = g + rule.weight_decay * x;
  M direction = g;
  if (arrays.first != nullptr) {
    direction = rule.beta1 * arrays.first[i] + rule.gain1 * g;
    arrays.first[i] = direction;
  }
  if (arrays.second != nullptr) {
    const M second = rule.beta2 * arrays.second[i] + rule.gain2 * g * g;
    arrays.second[i] = second;
    direction = direction / (std::sqrt(second) * rule.correction + rule.eps);
  }
  x = x * rule.shrink - rule.step_size * direction;
  if constexpr (is_half_v<T>) arrays.master[i] = x;
  parameter = narrow<T>(x);
}

// A parameter, with any strides, and its UpdateArrays. No two of them overlap. The kernel allocates
// nothing, so an optimiser that has begun to write can finish.
struct OptimizerStep {
  UpdateRule<double> rule;
  DType dtype;         // real and floating
  std::int64_t parts;  // the numbers in an element: 2 if the parameter is complex, else 1
  Loop loop;           // over elements, in row-major order; operand 1 is the parameter
  std::byte* parameter;
  const std::byte* gradient;
  std::byte *first, *second, *master;

  SPGRAD_HOST_DEVICE std::int64_t numbers() const { return loop.steps * parts; }

  template <class T>
  SPGRAD_HOST_DEVICE UpdateArrays<T> arrays() const {
    return {reinterpret_cast<const T*>(gradient), reinterpret_cast<Math<T>*>(first),
            reinterpret_cast<Math<T>*>(second), reinterpret_cast<float*>(master)};
  }

  // The parameter's number that goes with place `i` of the arrays.
  template <class T>
  SPGRAD_HOST_DEVICE T& number(std::int64_t i) const {
    const std::int64_t element = loop.offsets(i / parts, loop.rank)[1];
    return reinterpret_cast<T*>(parameter)[element * parts + i % parts];
  }

  template <class T>
  SPGRAD_HOST_DEVICE void update(std::int64_t i) const {
    update_number<T>(rule.as<Math<T>>(), arrays<T>(), i, number<T>(i));
  }
};

}  // namespace spgrad::detail
