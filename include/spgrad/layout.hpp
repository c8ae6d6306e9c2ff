#pragma once

namespace spgrad {

class Tensor;
class CsrTensor;
class CooTensor;

/// How a tensor type arranges its elements.
enum class Layout { strided, csr, coo };

/// The layout of a tensor type, at compile time.
template <class T>
struct layout_traits;

template <>
struct layout_traits<Tensor> {
  static constexpr Layout layout = Layout::strided;
  static constexpr bool strided = true;
};

template <>
struct layout_traits<CsrTensor> {
  static constexpr Layout layout = Layout::csr;
  static constexpr bool strided = false;
};

template <>
struct layout_traits<CooTensor> {
  static constexpr Layout layout = Layout::coo;
  static constexpr bool strided = false;
};

/// A tensor type with strides and views.
template <class T>
concept Strided = layout_traits<T>::strided;

/// A tensor type with a pattern and values.
template <class T>
concept Sparse = !layout_traits<T>::strided;

}  // namespace spgrad
