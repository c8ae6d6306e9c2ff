// Differentiable functions of dense tensors: mathematics, activations and losses.
// None but `abs` takes integers.
#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/comparisons.hpp>
#include <spgrad/scalar.hpp>
#include <spgrad/tensor.hpp>

namespace spgrad {

// ---- Elementwise, real or complex (on the principal branch)

/// The exponential.
SPGRAD_API Tensor exp(const Tensor& x);
/// The natural logarithm; NaN for a negative real.
SPGRAD_API Tensor log(const Tensor& x);
/// log(1 + x), accurate for a small x.
SPGRAD_API Tensor log1p(const Tensor& x);
/// The square root; NaN for a negative real.
SPGRAD_API Tensor sqrt(const Tensor& x);
/// x to the power `exponent`; 1 if that is 0.
SPGRAD_API Tensor pow(const Tensor& x, Scalar exponent);
/// The sine, of radians.
SPGRAD_API Tensor sin(const Tensor& x);
/// The cosine, of radians.
SPGRAD_API Tensor cos(const Tensor& x);
/// The hyperbolic tangent.
SPGRAD_API Tensor tanh(const Tensor& x);
/// 1 / (1 + exp(-x)).
SPGRAD_API Tensor sigmoid(const Tensor& x);
/// The magnitude, which is real. The gradient at 0 is 0.
SPGRAD_API Tensor abs(const Tensor& x);

/// Zeroes each element with probability `p`, in [0, 1], and scales the others by 1 / (1 - p).
/// It does so in every mode. A seed picks the same elements on every device.
SPGRAD_API Tensor dropout(const Tensor& x, double p, std::uint64_t seed);

// ---- Real only

/// x where it is positive, else `negative_slope * x`.
SPGRAD_API Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// x times the normal distribution function of x: the exact form, not the one with tanh.
/// As in PyTorch, -∞ gives NaN, and so does the gradient at either infinity.
SPGRAD_API Tensor gelu(const Tensor& x);
/// x times its sigmoid; 0 at -∞.
SPGRAD_API Tensor silu(const Tensor& x);
/// log(1 + exp(x)), without overflow.
SPGRAD_API Tensor softplus(const Tensor& x);

/// (x - mean) / √(variance + eps) × weight + bias, over the last dimension. `weight` and `bias` are
/// vectors of its length. The variance is the mean square, and a large mean costs no accuracy.
SPGRAD_API Tensor layer_norm(const Tensor& x, const std::optional<Tensor>& weight = {},
                             const std::optional<Tensor>& bias = {}, double eps = 1e-5);

/// exp(x) over its sum along `dim`, without overflow.
SPGRAD_API Tensor softmax(const Tensor& x, int dim = -1);
/// Its logarithm, without underflow.
SPGRAD_API Tensor log_softmax(const Tensor& x, int dim = -1);
/// The mean over rows of -log_softmax(logits)[label], for logits [..., classes] and int32 or int64
/// labels [...], on the CPU or on the logits' device.
SPGRAD_API Tensor cross_entropy(const Tensor& logits, const Tensor& labels);
/// The mean of -t log(sigmoid(x)) - (1 - t) log(1 - sigmoid(x)), for logits x and targets t of one
/// shape and dtype. A term whose factor is 0 is left out, so a logit may be infinite.
SPGRAD_API Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets);

}  // namespace spgrad
