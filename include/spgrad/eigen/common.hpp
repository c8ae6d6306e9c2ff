// What the parts of the Eigen adapter share: traits of Eigen's types, checks and errors.
#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <concepts>
#include <spgrad/error.hpp>
#include <spgrad/tensor.hpp>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>

namespace spgrad {
template <class T>
class EigenOperator;
}

namespace spgrad::detail::eigen {

// ---- Eigen's types. E may be const or a reference.

template <class E>
concept SparseExpression =
    std::same_as<typename std::remove_cvref_t<E>::StorageKind, Eigen::Sparse>;

template <class E>
concept DenseExpression = !SparseExpression<E> && requires {
  typename std::remove_cvref_t<E>::StorageKind;
};

template <class E>
constexpr bool has_flag(unsigned flag) {
  return (static_cast<unsigned>(std::remove_cvref_t<E>::Flags) & flag) != 0;
}

template <class E>
inline constexpr bool is_vector = static_cast<bool>(std::remove_cvref_t<E>::IsVectorAtCompileTime);

// Overloads rather than specialisations, so that they match derived classes too.
std::false_type may_own(const void*);
template <class E>
std::true_type may_own(const Eigen::PlainObjectBase<E>*);
template <class T, int Order, class I>
std::true_type may_own(const Eigen::SparseMatrix<T, Order, I>*);
template <class T, int Order, class I>
std::true_type may_own(const Eigen::SparseVector<T, Order, I>*);
template <class T>
std::true_type may_own(const EigenOperator<T>*);
template <class E, int Alignment, class Stride>  // it holds a copy of what it can't point into
std::true_type may_own(const Eigen::Ref<const E, Alignment, Stride>*);

// Of the type that `E&&` deduces: the argument's memory may end with the call.
template <class E>
concept Expiring = !std::is_lvalue_reference_v<E> &&
                   decltype(may_own(static_cast<std::remove_reference_t<E>*>(nullptr)))::value;

// The tensor element that has the bits of Eigen's scalar T.
template <class T>
using Element =
    std::conditional_t<std::is_same_v<T, Eigen::half>, Float16,
                       std::conditional_t<std::is_same_v<T, Eigen::bfloat16>, BFloat16, T>>;

// A pointer into an E, as elements that are const unless E can be written.
template <class E, class T>
auto* elements_of(const T* scalars) {
  if constexpr (has_flag<E>(Eigen::LvalueBit) && !std::is_const_v<std::remove_reference_t<E>>) {
    return reinterpret_cast<Element<T>*>(const_cast<T*>(scalars));
  } else {
    return reinterpret_cast<const Element<T>*>(scalars);
  }
}

// ---- Errors

// Throws Failure with the parts as its text. Only for use under `as_op`, which names the op.
template <class Failure, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  ((message << "eigen: ") << ... << parts);
  throw Failure(message.str());
}

template <class Failure>
Failure renamed(const char* op, const Failure& error) {
  const std::string_view message = error.what();
  const auto colon = message.find(": ");
  if (colon == std::string_view::npos) return error;
  return Failure(op + std::string(message.substr(colon)));
}

// Runs `body` so that its errors name `op`, which the user called, and not the ops inside it.
template <class Body>
auto as_op(const char* op, const Body& body) {
  try {
    return body();
  } catch (const ShapeError& error) {
    throw renamed(op, error);
  } catch (const DTypeError& error) {
    throw renamed(op, error);
  } catch (const IndexError& error) {
    throw renamed(op, error);
  } catch (const DeviceError& error) {
    throw renamed(op, error);
  } catch (const MemoryError& error) {
    throw renamed(op, error);
  }
}

// ---- Checks, made before Eigen sees a size: its own are only asserts

struct Size {
  Eigen::Index rows;
  Eigen::Index cols;
};

// `fixed` and `most` are a type's extent and its bound, or Eigen::Dynamic.
inline void check_extent(const Shape& shape, const char* what, Eigen::Index extent, int fixed,
                         int most) {
  const bool exact = fixed != Eigen::Dynamic;
  if (exact ? extent == fixed : most == Eigen::Dynamic || extent <= most) return;
  fail<ShapeError>("shape ", shape, " has ", extent, ' ', what, ", but the Eigen type has ",
                   exact ? "" : "at most ", exact ? fixed : most,
                   "; reshape the tensor, or ask for a type of dynamic size");
}

// The size of the E that holds `tensor`. One dimension makes a column, unless E is a row.
template <class E, class AnyTensor>
Size checked_size(const AnyTensor& tensor) {
  constexpr DType wanted = dtype_of<Element<typename E::Scalar>>();
  if (tensor.dtype() != wanted) {
    fail<DTypeError>("the tensor is ", tensor.dtype(), ", but the Eigen type holds ", wanted,
                     "; convert it with to(DType), or ask for a type that holds ", tensor.dtype());
  }
  const Shape& shape = tensor.shape();
  if (shape.size() != 1 && shape.size() != 2) {
    fail<ShapeError>("shape ", shape, " is neither a vector nor a matrix; ",
                     shape.empty() ? "read it with item" : "take one matrix of the batch");
  }
  Size size{shape[0], shape.size() == 2 ? shape[1] : 1};
  if (shape.size() == 1 && E::RowsAtCompileTime == 1) size = {1, shape[0]};
  check_extent(shape, "rows", size.rows, E::RowsAtCompileTime, E::MaxRowsAtCompileTime);
  check_extent(shape, "columns", size.cols, E::ColsAtCompileTime, E::MaxColsAtCompileTime);
  return size;
}

}  // namespace spgrad::detail::eigen
