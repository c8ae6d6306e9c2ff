// spgrad's kernels under Eigen's iterative solvers.
#pragma once

#include <Eigen/IterativeLinearSolvers>
#include <Eigen/SparseCore>
#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <spgrad/eigen/dense.hpp>
#include <spgrad/eigen/sparse.hpp>
#include <spgrad/products.hpp>
#include <spgrad/sparse_ops.hpp>
#include <type_traits>
#include <utility>
#include <vector>

template <class T>
struct Eigen::internal::traits<spgrad::EigenOperator<T>>
    : traits<Ref<const SparseMatrix<T, RowMajor, std::int32_t>>> {};

namespace spgrad {

namespace detail::eigen {
template <class T, int UpLo>
class Mirrored;
}

/// A read-only Eigen sparse matrix whose products with dense operands run on spgrad's kernels. As
/// the matrix type of `ConjugateGradient` or `BiCGSTAB`, it takes any matrix that they did before.
/// It holds a copy, on the CPU and outside any graph. A shared handle, which any thread may use.
template <class T>
class EigenOperator : public Eigen::SparseCompressedBase<EigenOperator<T>> {
 public:
  /// How Eigen's expressions hold one.
  using Nested = const EigenOperator&;

  /// 0 × 0.
  EigenOperator() : EigenOperator(Eigen::SparseMatrix<T>()) {}
  /// From one matrix of T's dtype, on any device, with fewer than 2³¹ entries.
  template <Sparse S>
  explicit EigenOperator(const S& matrix) : state_(make_state([&] { return copy_of(matrix); })) {}
  /// From any of Eigen's sparse expressions whose scalar is T.
  template <detail::eigen::SparseExpression E>
  explicit EigenOperator(const E& matrix) : state_(make_state([&] { return from_eigen(matrix); })) {
    static_assert(std::is_same_v<typename E::Scalar, T>, "the scalars differ; use cast<T>()");
  }
  /// Another handle to the same copy. Moving copies too, so a handle is never empty.
  EigenOperator(const EigenOperator&) = default;
  EigenOperator& operator=(const EigenOperator&) & = default;
  ~EigenOperator() = default;

  /// The number of rows.
  Eigen::Index rows() const { return state_->matrix.shape()[0]; }
  /// The number of columns.
  Eigen::Index cols() const { return state_->matrix.shape()[1]; }

  // Eigen's preconditioners read the entries through these.
  // NOLINTBEGIN(readability-identifier-naming)
  /// The values, row by row.
  const T* valuePtr() const { return state_->values; }
  /// The column of each.
  const std::int32_t* innerIndexPtr() const { return state_->cols; }
  /// Where each row starts, and the last ends.
  const std::int32_t* outerIndexPtr() const { return state_->offsets.data(); }
  /// Null, as the matrix is always compressed.
  const std::int32_t* innerNonZeroPtr() const { return nullptr; }
  // NOLINTEND(readability-identifier-naming)

 private:
  template <class, int>
  friend class detail::eigen::Mirrored;
  template <class, class, class, class, int>
  friend struct Eigen::internal::generic_product_impl;

  struct State {
    explicit State(const CsrTensor& own) : matrix(own), cols(own.col_indices().data()) {
      if (own.nnz() > INT32_MAX) {
        detail::eigen::fail<IndexError>("the matrix has ", own.nnz(), " entries, but Eigen's",
                                        " indices end at ", INT32_MAX, "; use spgrad::solve");
      }
      offsets.assign(own.row_offsets().begin(), own.row_offsets().end());
      const Tensor elements = own.values();
      values = reinterpret_cast<const T*>(elements.data<detail::eigen::Element<T>>().data());
    }

    CsrTensor matrix;
    const std::int32_t* cols;
    const T* values;
    std::vector<std::int32_t> offsets;  // Eigen wants them as narrow as the columns

    std::mutex mutex;
    std::array<std::shared_ptr<State>, 2> mirrors;  // of the lower and upper triangles; on demand
  };

  explicit EigenOperator(std::shared_ptr<State> state) : state_(std::move(state)) {}

  template <class Make>
  static std::shared_ptr<State> make_state(const Make& matrix) {
    return detail::eigen::as_op("EigenOperator", [&] { return std::make_shared<State>(matrix()); });
  }

  template <class S>
  static CsrTensor copy_of(const S& matrix) {
    detail::eigen::checked_size<EigenOperator>(matrix);
    return matrix.detach().to(Device::cpu()).to_csr();
  }

  // The Hermitian matrix that one triangle stands for.
  EigenOperator mirrored(bool upper) const {
    const std::lock_guard lock(state_->mutex);
    std::shared_ptr<State>& mirror = state_->mirrors[upper ? 1 : 0];
    if (mirror != nullptr) return EigenOperator(mirror);
    mirror = make_state([&] {
      const CsrTensor& a = state_->matrix;
      if (rows() != cols()) {
        detail::eigen::fail<ShapeError>("shape ", a.shape(), " has no triangle to mirror; give",
                                        " this solver a square matrix");
      }
      const CsrTensor other = (upper ? triu(a, 1) : tril(a, -1)).transpose();
      return (upper ? triu(a) : tril(a)) + other.with_values(conj(other.values()));
    });
    return EigenOperator(mirror);
  }

  std::shared_ptr<State> state_;
};

/// Takes T from Eigen's scalar.
template <detail::eigen::SparseExpression E>
EigenOperator(const E&) -> EigenOperator<typename E::Scalar>;

namespace detail::eigen {

// What a solver makes of its matrix when UpLo names one triangle.
template <class T, int UpLo>
class Mirrored : public EigenOperator<T> {
 public:
  explicit Mirrored(const EigenOperator<T>& matrix)
      : EigenOperator<T>(matrix.mirrored(UpLo == Eigen::Upper)) {}
};

}  // namespace detail::eigen

}  // namespace spgrad

// NOLINTBEGIN(readability-identifier-naming)
namespace Eigen::internal {

template <class T>
struct evaluator<spgrad::EigenOperator<T>>
    : evaluator<SparseCompressedBase<spgrad::EigenOperator<T>>> {
  using evaluator<SparseCompressedBase<spgrad::EigenOperator<T>>>::evaluator;
};

template <class T, class Rhs, int Kind>
struct generic_product_impl<spgrad::EigenOperator<T>, Rhs, SparseShape, DenseShape, Kind>
    : generic_product_impl_base<
          spgrad::EigenOperator<T>, Rhs,
          generic_product_impl<spgrad::EigenOperator<T>, Rhs, SparseShape, DenseShape, Kind>> {
  static_assert(std::is_same_v<typename Rhs::Scalar, T>, "the scalars differ; use cast<T>()");
  using Result = Matrix<T, Dynamic, Rhs::ColsAtCompileTime == 1 ? 1 : Dynamic>;

  template <class Dest>
  static void evalTo(Dest& out, const spgrad::EigenOperator<T>& a, const Rhs& x) {
    namespace adapter = spgrad::detail::eigen;
    if constexpr (adapter::StoredDense<Dest>) {
      constexpr bool vectors = Dest::ColsAtCompileTime == 1 && Rhs::ColsAtCompileTime == 1;
      const auto& operand = adapter::stored(x);
      adapter::as_op("EigenOperator", [&] {
        spgrad::matmul_out(adapter::borrow_dense(out, vectors), a.state_->matrix,
                           adapter::borrow_dense(operand, vectors));
      });
    } else {
      out = product(a, x);
    }
  }

  template <class Dest>
  static void scaleAndAddTo(Dest& out, const spgrad::EigenOperator<T>& a, const Rhs& x,
                            const T& alpha) {
    out += alpha * product(a, x);
  }

  static Result product(const spgrad::EigenOperator<T>& a, const Rhs& x) {
    Result out(a.rows(), x.cols());
    evalTo(out, a, x);
    return out;
  }
};

template <class T>
struct is_ref_compatible<spgrad::EigenOperator<T>> : std::false_type {};

// How a solver holds its matrix. Eigen's own wrapper for an operator keeps a pointer, and so can't
// convert what `compute` is given; and it refuses ConjugateGradient's default, one triangle.
template <class T>
class generic_matrix_wrapper<spgrad::EigenOperator<T>, true> {
 public:
  using ActualMatrixType = spgrad::EigenOperator<T>;
  template <int UpLo>
  struct ConstSelfAdjointViewReturnType {
    using Type = spgrad::detail::eigen::Mirrored<T, UpLo>;
  };
  static constexpr bool MatrixFree = false;

  generic_matrix_wrapper() = default;
  template <class E>
  explicit generic_matrix_wrapper(const E& source) : matrix_(source) {}

  const ActualMatrixType& matrix() const { return matrix_; }
  template <class E>
  void grab(const E& source) {
    matrix_ = ActualMatrixType(source);
  }

 private:
  ActualMatrixType matrix_;
};

}  // namespace Eigen::internal
// NOLINTEND(readability-identifier-naming)
