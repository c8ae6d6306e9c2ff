// spgrad: sparse linear algebra with gradients. This header is the whole C++ API, but for the
// opt-in adapters eigen.hpp and dlpack.hpp. Nothing in spgrad::detail is for use outside.
#pragma once

#include <spgrad/autograd.hpp>
#include <spgrad/comparisons.hpp>
#include <spgrad/cuda.hpp>
#include <spgrad/dense_ops.hpp>
#include <spgrad/device.hpp>
#include <spgrad/dtype.hpp>
#include <spgrad/eigenpairs.hpp>
#include <spgrad/error.hpp>
#include <spgrad/factories.hpp>
#include <spgrad/frozen.hpp>
#include <spgrad/functions.hpp>
#include <spgrad/indices.hpp>
#include <spgrad/io.hpp>
#include <spgrad/layout.hpp>
#include <spgrad/least_squares.hpp>
#include <spgrad/modes.hpp>
#include <spgrad/optimizers.hpp>
#include <spgrad/products.hpp>
#include <spgrad/roots.hpp>
#include <spgrad/runtime.hpp>
#include <spgrad/scalar.hpp>
#include <spgrad/shape.hpp>
#include <spgrad/solvers.hpp>
#include <spgrad/sparse.hpp>
#include <spgrad/sparse_ops.hpp>
#include <spgrad/state_dict.hpp>
#include <spgrad/tensor.hpp>
