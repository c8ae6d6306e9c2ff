// A few eigenvalues and eigenvectors of a Hermitian sparse matrix, with gradients.
#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/layout.hpp>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>

namespace spgrad {

/// An end of the spectrum. Signs count: −5 is smaller than 1.
enum class Spectrum {
  smallest,  ///< The lowest eigenvalues.
  largest    ///< The highest.
};

/// Which eigenpairs `eigsh` finds.
struct EigenOptions {
  Spectrum which = Spectrum::smallest;  ///< Ignored if there is a shift.
  std::optional<double> shift = {};     ///< If set, the eigenvalues nearest to it.
  /// A positive definite matrix, for `a v = λ mass v`. It gets a gradient too.
  std::optional<CsrTensor> mass = {};
  /// The largest residual to accept, relative to the size of the matrices. The default is 1e-10
  /// in double precision, and 1e-8, before the result is rounded, in single.
  std::optional<double> tolerance = {};
};

/// What `eigsh` returns.
struct Eigenpairs {
  Tensor values;   ///< [k], real and ascending.
  Tensor vectors;  ///< [n, k], orthonormal in `mass`.
};

namespace detail {
SPGRAD_API Eigenpairs eigsh(const SparseParts& a, std::int64_t k, const EigenOptions& options);
}  // namespace detail

/// `k` eigenpairs of a Hermitian matrix, counting every copy of a repeated eigenvalue. Values and
/// vectors have first derivatives. Where one doesn't exist, backward throws a SolveError.
template <Sparse S>
Eigenpairs eigsh(const S& hermitian, std::int64_t k, EigenOptions options = {}) {
  return detail::eigsh(parts_of(hermitian), k, options);
}

}  // namespace spgrad
