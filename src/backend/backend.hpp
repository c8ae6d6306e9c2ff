#pragma once

#include <cstddef>
#include <memory>
#include <spgrad/device.hpp>

#include "src/backend/formula.hpp"
#include "src/backend/random.hpp"
#include "src/core/index_map.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail {

class FrozenOperator;
class KrylovOperator;
class LevelOperator;
class VectorOps;
struct Attention;
struct MatrixView;
struct Operand;
struct OptimizerStep;

// The pattern of Aᵀ, and for each of its entries, the place of that among A's.
struct Transposition {
  CsrView pattern;
  const IndexMap& order;
};

struct SpmmGradients {
  const View& values;  // contiguous
  const View& x;
};

// Every kernel of a device. A back end that lacks one doesn't compile.
//
// The ops above have checked shapes and dtypes, so a kernel raises no user's error. It takes every
// dtype unless it says otherwise, any strides, and extents of 0. It writes all of `out`, and reads
// it only where it says so. `out` overlaps neither itself nor an input, but for `elementwise`,
// where it may be an input.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  // ---- Memory

  virtual std::byte* allocate(std::size_t bytes) const = 0;
  virtual void release(std::byte* data) const noexcept = 0;
  virtual void upload(std::byte* data, const std::byte* host, std::size_t bytes) const = 0;
  virtual void download(std::byte* host, const std::byte* data, std::size_t bytes) const = 0;

  // ---- Dense kernels

  // out = x, of one shape and any two dtypes.
  virtual void copy(const View& out, const View& x) const = 0;
  // out = formula(x, y), of one shape and dtype. For an operand that isn't read, pass any other.
  virtual void elementwise(const Formula& formula, const View& out, const View& x,
                           const View& y) const = 0;
  // out[o, 0, i] = the sum over j of x[o, j, i], divided by `divisor`.
  virtual void sum(const Lines& out, const Lines& x, double divisor) const = 0;
  // out[o, j, i] = x[o, map[j], i].
  virtual void gather(const Lines& out, const Matrices& x, const IndexMap& map) const = 0;
  // out[o, map[j], i] = x[o, j, i] for an injective map, or += for any map, in the order of j.
  // The other elements of `out` stay.
  virtual void scatter(const Lines& out, const Lines& x, const IndexMap& map,
                       bool accumulate) const = 0;
  // out = dropout(x, the element's place), for floating dtypes and one line.
  virtual void dropout(const Lines& out, const Lines& x, const Dropout& dropout) const = 0;
  // Softmax, or its logarithm, for real floating dtypes and an `inner` of 1: over each line or, if
  // the lines are the values of a pattern, over each of its rows.
  virtual void softmax(const Lines& out, const Lines& x, const CsrView* rows,
                       bool logarithm) const = 0;
  // Layer normalisation of each line, for real floating dtypes and an `inner` of 1.
  virtual void layer_norm(const LayerNorm& out, const Lines& x) const = 0;
  // The Euclidean norm of each line, for float32 and float64 and an `inner` of 1.
  virtual void norm(const Lines& out, const Lines& x) const = 0;
  // The extreme elements of each line, as many as `out` is long, for ordered dtypes and an `inner`
  // of 1.
  virtual void topk(const Ranking& out, const Lines& x) const = 0;

  // One fused update of a parameter and its state; see optimizer_step.hpp.
  virtual void optimizer_step(const OptimizerStep& step) const = 0;

  // ---- Products, item by item over batches of one size

  // out = a @ b.
  virtual void gemm(const Matrices& out, const Matrices& a, const Matrices& b) const = 0;
  // out = A @ x, where A has the pattern and the values.
  virtual void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values,
                    const Matrices& x) const = 0;
  // out = the values of u @ v at the pattern's entries. Each item of `out` is contiguous.
  virtual void sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u,
                     const Matrices& v) const = 0;
  // Like spmm with the extreme of the terms in place of their sum, for ordered dtypes.
  virtual void spmm_extreme(const Extremes& out, const CsrView& pattern, const Matrices& values,
                            const Matrices& x) const = 0;
  // The values of c = a @ b, from those of a (u) and b (w). Or, for the adjoint, those of c @ bᵀ at
  // a's entries, from those of c (u) and b (w). Each item of `out` is contiguous. No extent is
  // hypersparse.
  virtual void spgemm(const Matrices& out, const SparseProduct<CsrView>& product, const Matrices& u,
                      const Matrices& w) const = 0;

  // ---- By default each of these is made of the kernels above.

  // out = Aᵀ @ x, over batches that broadcast. `values` are contiguous and in A's order.
  virtual void spmm_transposed(Device device, const Operand& out, const Transposition& transposed,
                               const View& values, const Operand& x) const;
  // Both gradients of A @ x, given the product's, with the very bits of spmm_transposed and sddmm.
  // For float32 and float64, contiguous values, and no batch.
  virtual void spmm_backward(Device device, const SpmmGradients& out, const CsrView& pattern,
                             const Transposition& transposed, const View& values, const View& x,
                             const View& g) const;
  // Attention in one pass, where the back end has that; see attention.hpp. If it returns false, it
  // has done nothing.
  virtual bool attention(const Attention& /*attention*/) const { return false; }
  virtual std::unique_ptr<const FrozenOperator> frozen_operator(const MatrixView& a) const;
  // Whether that takes half values as they are, rather than as float32.
  virtual bool freezes_half_types() const { return false; }
  virtual std::unique_ptr<KrylovOperator> krylov_operator(const MatrixView& a) const;
  virtual std::unique_ptr<const LevelOperator> level_operator(const MatrixView& a) const;
  // For blocks no wider than `spare`. It may overwrite that, and `scalars`, which is two such rows.
  virtual std::unique_ptr<VectorOps> vector_ops(const View& spare, const View& scalars) const;

 protected:
  // Back ends are never destroyed, so a tensor with static storage can outlive anything.
  ~Backend() = default;
};

// A DeviceError if the device isn't there.
const Backend& backend_for(Device device);

// The DeviceError for reaching into a tensor on the meta device.
[[noreturn]] void refuse_meta_data();

const Backend& cpu_backend();
const Backend& cuda_backend(int index);

// Runs the cpu device on another back end that uses host memory, such as the reference. Null
// restores the tuned one.
void substitute_cpu_backend(const Backend* backend);

}  // namespace spgrad::detail
