#pragma once

namespace spgrad {

class Tensor;
class CsrTensor;
class CooTensor;
class AnySparse;

/// The layout of a sparse tensor, at run time.
enum class SparseLayout {
  csr,  ///< As in CsrTensor.
  coo   ///< As in CooTensor.
};

/// The layout of a tensor type, at compile time.
template <class T>
struct layout_traits;

/// Dense tensors.
template <>
struct layout_traits<Tensor> {
  static constexpr bool strided = true;  ///< It has strides and views.
};

/// Compressed sparse rows.
template <>
struct layout_traits<CsrTensor> {
  static constexpr bool strided = false;  ///< It has a pattern and values.
};

/// Coordinates.
template <>
struct layout_traits<CooTensor> {
  static constexpr bool strided = false;  ///< It has a pattern and values.
};

/// Either sparse layout.
template <>
struct layout_traits<AnySparse> {
  static constexpr bool strided = false;  ///< It has a pattern and values.
};

/// A tensor type with strides and views.
template <class T>
concept Strided = layout_traits<T>::strided;

/// A tensor type with a pattern and values.
template <class T>
concept Sparse = !layout_traits<T>::strided;

}  // namespace spgrad
