#pragma once

#include <memory>

#include "distributed/communicator.hpp"

namespace spgrad::mpi::detail {

// The parts of a half type's sum are added before it is rounded, as in one process.
inline Tensor widened(const Tensor& x) {
  const bool is_half = x.dtype() == DType::float16 || x.dtype() == DType::bfloat16;
  return is_half ? x.to(DType::float32) : x;
}

// `all_reduce`: collective and recorded.
Tensor sum_over_ranks(const std::shared_ptr<Communicator>& communicator, const Tensor& x);

}  // namespace spgrad::mpi::detail
