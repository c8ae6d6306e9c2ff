// To and from Eigen's dense matrices and arrays. A type that is a vector at compile time, row or
// column, is a tensor of one dimension; any other has two.
#pragma once

#include <Eigen/Core>
#include <spgrad/eigen/common.hpp>
#include <spgrad/factories.hpp>
#include <spgrad/sparse.hpp>
#include <utility>

namespace spgrad {

namespace detail::eigen {

// A dense expression whose coefficients lie in memory, at fixed strides.
template <class E>
concept StoredDense = DenseExpression<E> && has_flag<E>(Eigen::DirectAccessBit);

// `dense` itself if it lies in memory, else its value.
template <class E>
decltype(auto) stored(const E& dense) {
  if constexpr (StoredDense<E>) {
    return dense;
  } else if constexpr (requires { dense.eval(); }) {
    return typename E::PlainObject(dense);
  } else {
    return dense.toDenseMatrix();  // diagonal, triangular and self-adjoint views
  }
}

template <class E>
Tensor borrow_dense(E&& dense, bool as_vector) {
  // Some views find their address by reading their first coefficient.
  auto* data = elements_of<E>(dense.size() == 0 ? nullptr : std::as_const(dense).data());
  if (as_vector) return borrow(data, {dense.size()}, {dense.innerStride()});
  return borrow(data, {dense.rows(), dense.cols()}, {dense.rowStride(), dense.colStride()});
}

template <class E>
E copy_to_dense(const Tensor& tensor, Size size) {
  const Tensor host = tensor.detach().to(Device::cpu());
  E out;
  out.resize(size.rows, size.cols);
  borrow_dense(out, false).copy_(host.reshape({size.rows, size.cols}));
  return out;
}

}  // namespace detail::eigen

/// A CPU tensor over the memory of a matrix, array, map or block with any strides, which must
/// outlive it and not be resized. It is read-only if `dense` is. O(1).
template <detail::eigen::StoredDense E>
Tensor borrow(E&& dense) requires(!detail::eigen::Expiring<E>) {
  return detail::eigen::borrow_dense(dense, detail::eigen::is_vector<E>);
}

/// The tensor would outlive a temporary's memory: name the matrix, or use `from_eigen`.
template <detail::eigen::Expiring E>
void borrow(E&& temporary) = delete;

/// A contiguous CPU tensor with the value of any dense expression.
template <detail::eigen::DenseExpression E>
Tensor from_eigen(const E& dense) {
  const auto& value = detail::eigen::stored(dense);
  return detail::eigen::as_op("from_eigen", [&] { return borrow(value).clone(); });
}

/// A copy, from any device, as an `Eigen::Matrix` or `Array` whose scalar is the tensor's dtype.
template <detail::eigen::DenseExpression E>
E to_eigen(const Tensor& tensor) {
  return detail::eigen::as_op("to_eigen", [&] {
    return detail::eigen::copy_to_dense<E>(tensor, detail::eigen::checked_size<E>(tensor));
  });
}

/// The same for a sparse tensor, whose duplicates are summed.
template <detail::eigen::DenseExpression E, Sparse S>
E to_eigen(const S& sparse) {
  return detail::eigen::as_op("to_eigen", [&] {
    const auto size = detail::eigen::checked_size<E>(sparse);
    return detail::eigen::copy_to_dense<E>(sparse.detach().to_dense(), size);
  });
}

/// A read-only E with any strides. Writing through it would go unseen by autograd.
template <class E>
using EigenView =
    Eigen::Map<const E, Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// The memory of a CPU tensor, which must outlive the result, as a `Matrix` or `Array`. O(1).
template <detail::eigen::DenseExpression E>
EigenView<E> eigen_view(const Tensor& tensor) {
  using T = typename E::Scalar;
  return detail::eigen::as_op("eigen_view", [&] {
    const auto [rows, cols] = detail::eigen::checked_size<E>(tensor);
    if (tensor.device() != Device::cpu()) {
      detail::eigen::fail<DeviceError>("the tensor is on ", tensor.device(),
                                       "; move it to the cpu, or copy it with to_eigen");
    }
    // One element is contiguous whatever the strides, so `data` gives its address.
    const Tensor first = tensor.detach().slice(0, 0, 1).slice(-1, 0, 1);
    const auto* data = reinterpret_cast<const T*>(first.data<detail::eigen::Element<T>>().data());
    const Eigen::Index down = tensor.strides()[0];
    const Eigen::Index across = tensor.strides().back();
    return EigenView<E>(data, rows, cols,
                        {E::IsRowMajor ? down : across, E::IsRowMajor ? across : down});
  });
}

/// The view would outlive a temporary's memory: name the tensor, or use `to_eigen`.
template <class E>
void eigen_view(const Tensor&& temporary) = delete;

}  // namespace spgrad
