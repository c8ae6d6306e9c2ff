#pragma once

#include <cstdint>

#include "src/backend/optimizer_step.hpp"

namespace spgrad::detail::cpu {

// update_number for `count` consecutive numbers of a parameter, whose places start at `begin`.
template <class T>
using UpdateKernel = void (*)(const UpdateRule<Math<T>>& rule, const UpdateArrays<T>& arrays,
                              std::int64_t begin, std::int64_t count, T* parameter);

// Those of the best instruction set that this processor has.
UpdateKernel<Float16> update_kernel(Float16 tag);
UpdateKernel<BFloat16> update_kernel(BFloat16 tag);
UpdateKernel<float> update_kernel(float tag);
UpdateKernel<double> update_kernel(double tag);

}  // namespace spgrad::detail::cpu
