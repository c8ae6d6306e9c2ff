// Calls the C API on tensors, so that its results can be compared with the C++ API's.
#pragma once

#include <spgrad/spgrad.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {

/// In the order of spgrad_dtype.
inline constexpr std::array c_dtypes{DType::float32,  DType::float64,   DType::float16,
                                     DType::bfloat16, DType::complex64, DType::complex128,
                                     DType::int32,    DType::int64};

/// A tensor's memory, which it keeps alive, as an argument.
struct Arg {
  explicit Arg(const Tensor& source) : tensor(source.detach()) {
    const auto dtype = std::find(c_dtypes.begin(), c_dtypes.end(), tensor.dtype());
    view = {const_cast<void*>(detail::expose("test", tensor).data),
            static_cast<spgrad_dtype>(dtype - c_dtypes.begin()),
            static_cast<std::int32_t>(tensor.shape().size()),
            tensor.shape().begin(),
            tensor.strides().begin(),
            tensor.device() == Device::cpu() ? 0 : 1 + tensor.device().index()};
  }
  operator const spgrad_view*() const { return &view; }

  Tensor tensor;
  spgrad_view view{};
};

/// An output of sevens, which a refused call must leave as it is.
inline Arg sevens(const Shape& shape, DType dtype = DType::float64) {
  return Arg(full(shape, 7, {dtype, test_device()}));
}

inline void expect_untouched(const Arg& out, Where where = Where()) {
  expect_values(out.tensor, std::vector<Complex>(out.tensor.numel(), 7), where);
}

inline void expect_ok(spgrad_status status, Where where = Where()) {
  expect(status == SPGRAD_OK, text(spgrad_status_name(status), ": ", spgrad_last_error()), where);
}

/// The status is `wanted`, with a message that names a C function and contains `fragment`.
inline void expect_status(spgrad_status status, spgrad_status wanted, const std::string& fragment,
                          Where where = Where()) {
  const std::string message = spgrad_last_error();
  expect(status == wanted && message.starts_with("spgrad_"),
         text("wanted ", spgrad_status_name(wanted), ", not ", spgrad_status_name(status), ": ",
              message),
         where);
  expect_mentions(message, {fragment}, where);
}

/// Frees the handle that a call has written to `out()`.
template <class T, void (*release)(T*)>
class Handle {
 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { reset(); }

  T** out() { return &pointer_; }
  operator const T*() const { return pointer_; }
  void reset() {
    release(pointer_);
    pointer_ = nullptr;
  }

 private:
  T* pointer_ = nullptr;
};

using MatrixHandle = Handle<spgrad_matrix, spgrad_matrix_free>;
using TensorHandle = Handle<spgrad_tensor, spgrad_tensor_free>;
using FactorizationHandle = Handle<spgrad_factorization, spgrad_factorization_free>;

inline constexpr std::array all_c_layouts{SPGRAD_CSR, SPGRAD_COO, SPGRAD_FROZEN};

/// The entries of `a`, in their order.
struct Matrix : MatrixHandle {
  explicit Matrix(const CsrTensor& a, spgrad_layout layout = SPGRAD_CSR) {
    const auto list = [](auto indices) {
      return Arg(tensor(std::vector(indices.begin(), indices.end())));
    };
    const std::int64_t rows = std::ssize(a.row_offsets()) - 1;
    const std::int64_t cols = a.shape().back();
    const Arg columns = list(a.col_indices());
    const Arg values(a.values());
    if (layout == SPGRAD_COO) {
      const CooTensor listed = a.to_coo();
      expect_ok(spgrad_matrix_coo(rows, cols, list(listed.row_indices()), columns, values, out()));
      return;
    }
    MatrixHandle plain;
    expect_ok(spgrad_matrix_csr(rows, cols, list(a.row_offsets()), columns, values,
                                layout == SPGRAD_CSR ? out() : plain.out()));
    if (layout == SPGRAD_FROZEN) expect_ok(spgrad_matrix_freeze(plain, out()));
  }
};

inline spgrad_view view_of(const spgrad_tensor* handle) {
  spgrad_view view{};
  expect_ok(spgrad_tensor_view(handle, &view));
  return view;
}

/// A C struct, prepared as the header asks.
template <class T>
T sized() {
  T value{};
  value.struct_size = sizeof value;
  return value;
}

inline spgrad_matrix_info info_of(const spgrad_matrix* matrix) {
  auto info = sized<spgrad_matrix_info>();
  expect_ok(spgrad_matrix_describe(matrix, &info));
  return info;
}

/// The elements of a float64 matrix, by way of a product.
inline Tensor dense_of(const spgrad_matrix* matrix) {
  const spgrad_matrix_info info = info_of(matrix);
  const Arg out = sevens({info.rows, info.cols});
  expect_ok(spgrad_matmul(matrix, Arg(eye(info.cols, {DType::float64, test_device()})), out));
  return out.tensor;
}

}  // namespace spgrad::test
