#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <spgrad/device.hpp>
#include <spgrad/dtype.hpp>
#include <spgrad/export.hpp>
#include <spgrad/scalar.hpp>
#include <spgrad/shape.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace spgrad {

namespace detail {
struct Access;
struct ReadType;
struct TensorImpl;
}  // namespace detail

/// What a backward pass leaves behind.
struct GradOptions {
  bool retain_graph = false;  ///< Keep the graph for another pass.
  bool create_graph = false;  ///< Record the pass, for gradients of gradients. Retains the graph.
};

/// A dense, strided tensor. A shared handle: a copy is the same tensor, and `clone` is a new one.
/// Wherever a dimension or an index is asked for, a negative one counts from the end.
class SPGRAD_API Tensor {
 public:
  /// Another handle to the same tensor. Moving copies too, so a handle is never empty.
  Tensor(const Tensor&) = default;
  /// Rebinds the handle. To write into a view, use `copy_`.
  Tensor& operator=(const Tensor&) & = default;
  ~Tensor() = default;

  /// The extent of each dimension.
  const Shape& shape() const;
  /// The step along each dimension, in elements.
  const Shape& strides() const;
  /// The number of elements.
  std::int64_t numel() const;
  /// The type of the elements.
  DType dtype() const;
  /// Where the elements live.
  Device device() const;
  /// Whether the elements lie in row-major order without gaps. Size-1 dimensions don't count.
  bool is_contiguous() const;

  // ---- Reading and writing elements

  /// A row-major copy, converted to T, from any device. Floats become integers by truncation. A
  /// value outside T's range is a DTypeError.
  template <class T>
  std::vector<T> to_vector() const;
  /// The one element, converted in the same way.
  template <class T>
  T item() const;
  /// The elements of a contiguous CPU tensor whose dtype is T's, without a copy.
  template <class T>
  std::span<const T> data() const&;
  /// The span would outlive a temporary's memory: name the tensor, or use `to_vector`.
  template <class T>
  void data() const&& = delete;
  /// An in-place op of the caller's: `edit` gets the elements in row-major order. The dtype must be
  /// T's. It costs a copy, from which the elements are restored if `edit` throws.
  template <class T>
  void write(const std::function<void(std::span<T>)>& edit);

  // ---- Copies and conversions. All but `detach` are differentiable.

  /// This tensor if it is there already, else a copy.
  Tensor to(Device target) const;
  /// This tensor if it has that dtype, else a copy. Floats become integers by truncation, and
  /// saturate. Complex to real is a DTypeError: use `real`.
  Tensor to(DType target) const;
  /// A contiguous copy in new memory.
  Tensor clone() const;
  /// The same memory, outside the graph.
  Tensor detach() const;
  /// This tensor if it is contiguous, else a copy.
  Tensor contiguous() const;

  // ---- Views: differentiable, O(1), and sharing this tensor's memory

  /// One extent may be -1. Copies where the strides allow no view.
  Tensor reshape(const Shape& requested) const;
  /// Repeats size-1 and new leading dimensions; -1 keeps an extent. The result can't be written.
  Tensor expand(const Shape& requested) const;
  /// Swaps two dimensions.
  Tensor transpose(int dim0 = -2, int dim1 = -1) const;
  /// Dimension i of the result is dimension `order[i]` of this tensor.
  Tensor permute(const std::vector<int>& order) const;
  /// Python's `begin:end:step`: the bounds are clamped. `step` is positive.
  Tensor slice(int dim, std::int64_t begin, std::int64_t end, std::int64_t step = 1) const;
  /// Drops `dim`, keeping its element `index`.
  Tensor select(int dim, std::int64_t index) const;
  /// Drops `dim`, which must have size 1.
  Tensor squeeze(int dim) const;
  /// Inserts a dimension of size 1.
  Tensor unsqueeze(int dim) const;

  // ---- In-place ops: never recorded. Operands broadcast to this tensor, and may overlap it.

  /// Sets every element.
  Tensor& fill_(Scalar value);
  /// Copies the elements of `source`, which has this tensor's dtype and device.
  Tensor& copy_(const Tensor& source);
  /// Adds `alpha * other`.
  Tensor& add_(const Tensor& other, Scalar alpha = 1);
  /// Scales every element.
  Tensor& mul_(Scalar factor);
  /// The in-place form of `index_put`.
  Tensor& index_put_(const std::vector<Tensor>& indices, const Tensor& values,
                     bool accumulate = false);

  // ---- Gradients

  /// Whether ops on this tensor are recorded in grad mode.
  bool requires_grad() const;
  /// Makes this tensor a leaf that collects gradients, or stops that. Returns this tensor.
  Tensor requires_grad_(bool required = true);
  /// The sum of the gradients that backward passes have left on this leaf.
  std::optional<Tensor> grad() const;
  /// Afterwards `grad()` is empty.
  void zero_grad();
  /// Adds the gradient of this real, one-element tensor to `grad()` of each leaf behind it.
  void backward(GradOptions options = {}) const;
  /// The same for any shape, given the gradient of a loss with respect to this tensor.
  void backward(const Tensor& grad_output, GradOptions options = {}) const;
  /// Whether the memory was made or borrowed under InferenceMode.
  bool is_inference() const;
  /// The number of in-place writes to the memory, through any alias. Empty for inference tensors.
  std::optional<std::uint64_t> version() const;

 private:
  friend struct detail::Access;
  explicit Tensor(std::shared_ptr<detail::TensorImpl> impl) : impl_(std::move(impl)) {}

  Tensor host_copy(const char* op, const detail::ReadType& type, bool one_element) const;
  const void* checked_data(DType wanted) const;
  void write_bytes(DType asked, const std::function<void(void*)>& edit);

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// Prints the elements (the edges of a large tensor), then the dtype and shape.
SPGRAD_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

namespace detail {
// The element type through which a tensor is read as T.
template <class T>
using ReadAs = std::conditional_t<
    std::is_integral_v<T> && !std::is_same_v<T, bool>,
    std::conditional_t<std::is_same_v<T, std::int32_t>, T, std::int64_t>,
    std::conditional_t<std::is_arithmetic_v<T> && !std::is_same_v<T, float>, double, T>>;

struct ReadType {
  DType dtype;
  int digits;  // of an integer type, without its sign
  bool is_signed;
};
template <class T>
inline constexpr ReadType read_type{dtype_of<ReadAs<T>>(), std::numeric_limits<T>::digits,
                                    std::is_signed_v<T>};
}  // namespace detail

template <class T>
std::vector<T> Tensor::to_vector() const {
  const Tensor host = host_copy("to_vector", detail::read_type<T>, false);
  const auto elements = host.data<detail::ReadAs<T>>();
  return std::vector<T>(elements.begin(), elements.end());
}

template <class T>
T Tensor::item() const {
  const Tensor host = host_copy("item", detail::read_type<T>, true);
  return static_cast<T>(host.data<detail::ReadAs<T>>()[0]);
}

template <class T>
std::span<const T> Tensor::data() const& {
  return {static_cast<const T*>(checked_data(dtype_of<T>())), static_cast<std::size_t>(numel())};
}

template <class T>
void Tensor::write(const std::function<void(std::span<T>)>& edit) {
  write_bytes(dtype_of<T>(), [&](void* elements) {
    edit({static_cast<T*>(elements), static_cast<std::size_t>(numel())});
  });
}

}  // namespace spgrad
