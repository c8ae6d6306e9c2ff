// The products on CUDA; Backend has their contracts.
#pragma once

#include "src/core/view.hpp"
#include "src/cuda/context.hpp"

namespace spgrad::detail::cuda {

void gemm(const Context& context, const Matrices& out, const Matrices& a, const Matrices& b);
void spmm(const Context& context, const Matrices& out, const CsrView& pattern,
          const Matrices& values, const Matrices& x);
void sddmm(const Context& context, const Matrices& out, const CsrView& pattern, const Matrices& u,
           const Matrices& v);

}  // namespace spgrad::detail::cuda
