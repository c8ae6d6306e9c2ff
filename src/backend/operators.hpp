// A matrix whose values stay fixed, in whatever format its back end multiplies fastest. These
// classes work through the back end's plain kernels, and a back end overrides what it can do
// better.
#pragma once

#include <optional>

#include "src/backend/vector_ops.hpp"

namespace spgrad::detail {

// One matrix on a device. Its memory must outlive an operator that borrows it.
struct MatrixView {
  Device device;
  CsrView pattern;
  View values;  // [nnz], contiguous, and of a half type only if the back end asks for that

  Matrices values_for(std::int64_t batch) const {
    return {values.data, values.dtype, batch, 1, pattern.nnz, 0, 0, 1};
  }
};

// What follows a product: y = activation(y + bias), or a part of that.
struct Epilogue {
  const std::byte* bias = nullptr;  // one for each row, contiguous, and of no half type
  std::optional<Op> activation{};

  explicit operator bool() const { return bias != nullptr || activation; }
};

// The epilogue as passes of its own.
void run_epilogue(const Backend& backend, const Matrices& y, const Epilogue& epilogue);

// For serving. Any number of threads may apply one.
class FrozenOperator : public Interface {
 public:
  explicit FrozenOperator(MatrixView a) : a_(std::move(a)) {}

  // out = epilogue(A @ x). Operands of a half type are rounded once, at the end.
  virtual void apply(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const;

  // If not, the caller may free the matrix, and `unpack` gives back its arrays in host memory.
  virtual bool borrows_matrix() const { return true; }
  virtual void unpack(std::int64_t* /*offsets*/, std::int32_t* /*columns*/,
                      std::byte* /*values*/) const {}

 protected:
  MatrixView a_;
};

// All that a Krylov method knows of its matrix. One serves one solve, on contiguous blocks [n, k].
class KrylovOperator : public Interface {
 public:
  // out = A x.
  virtual void apply(const View& out, const View& x) = 0;
  // The same, and returns the real part of xᴴ out for each column.
  virtual VectorOps::Reals apply_and_dot(const View& out, const View& x, VectorOps& vectors) {
    apply(out, x);
    return vectors.real_dot(x, out);
  }
};

class CsrOperator : public KrylovOperator {
 public:
  explicit CsrOperator(MatrixView a) : a_(std::move(a)) {}
  void apply(const View& out, const View& x) override;

 protected:
  MatrixView a_;
};

}  // namespace spgrad::detail
