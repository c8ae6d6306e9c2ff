// The members of the sparse tensors. Each is a dense op on the values, so it is differentiable
// without a rule of its own.
#include "autograd/ops/ops.hpp"
#include "sparse/ops/parts.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad {
namespace detail {

template <class S>
std::span<const std::int32_t> SparseTensor<S>::col_indices() const {
  return parts_.pattern->col_indices();
}

template <class S>
S SparseTensor<S>::with_values(const Tensor& values) const {
  const OpScope scope("with_values");
  return from_parts<S>(make_parts(parts_.layout, *parts_.pattern, values));
}

template <class S>
S SparseTensor<S>::to(Device device) const {
  return with_values(parts_.values.to(device));
}

template <class S>
S SparseTensor<S>::to(DType dtype) const {
  return with_values(parts_.values.to(dtype));
}

template <class S>
S SparseTensor<S>::clone() const {
  return with_values(parts_.values.clone());
}

template <class S>
S SparseTensor<S>::detach() const {
  return with_values(parts_.values.detach());
}

template <class S>
S SparseTensor<S>::transpose() const {
  const OpScope scope("transpose");
  const auto& [layout, pattern, values, shape] = parts_;
  if (layout == SparseLayout::coo)
    return from_parts<S>(make_parts(layout, pattern->swapped(), values.clone()));
  return from_parts<S>(transposed(parts_));
}

template <class S>
S SparseTensor<S>::slice(int dim, std::int64_t begin, std::int64_t end, std::int64_t step) const {
  const OpScope scope("slice");
  return from_parts<S>(detail::slice(parts_, dim, begin, end, step));
}

template <class S>
CsrTensor SparseTensor<S>::to_csr() const {
  const OpScope scope("to_csr");
  return from_parts<CsrTensor>(merged_copy(parts_, SparseLayout::csr));
}

template <class S>
CooTensor SparseTensor<S>::to_coo() const {
  const OpScope scope("to_coo");
  return from_parts<CooTensor>(
      make_parts(SparseLayout::coo, *parts_.pattern, parts_.values.clone()));
}

template <class S>
Tensor SparseTensor<S>::to_dense() const {
  const OpScope scope("to_dense");
  const auto& [layout, pattern, values, shape] = parts_;
  return scatter_add(values, entry_dim(values), pattern->dense_map()).reshape(shape);
}

template <class S>
S SparseTensor<S>::requires_grad_(bool required) {
  parts_.values.requires_grad_(required);
  return from_parts<S>(parts_);
}

template <class S>
std::optional<S> SparseTensor<S>::grad() const {
  const OpScope scope("grad");
  const std::optional<Tensor> gradient = parts_.values.grad();
  if (!gradient) return std::nullopt;
  if (parts_.pattern->has_duplicates()) {
    fail<AutogradError>(
        "the matrix has duplicates, and each holds its position's whole gradient, so as a matrix "
        "they would add up wrongly; read values().grad()");
  }
  return with_values(*gradient);
}

template class SparseTensor<CsrTensor>;
template class SparseTensor<CooTensor>;
template class SparseTensor<AnySparse>;

}  // namespace detail

using namespace detail;

std::span<const std::int64_t> CsrTensor::row_offsets() const {
  const OpScope scope("row_offsets");
  return parts_of(*this).pattern->row_offsets();
}

std::span<const std::int32_t> CooTensor::row_indices() const {
  const OpScope scope("row_indices");
  return parts_of(*this).pattern->row_indices();
}

CooTensor CooTensor::coalesce() const {
  const OpScope scope("coalesce");
  return from_parts<CooTensor>(merged_copy(parts_of(*this), SparseLayout::coo));
}

CsrTensor AnySparse::as_csr() const {
  const OpScope scope("as_csr");
  if (layout() != SparseLayout::csr) fail<Error>("the tensor is COO; convert it with to_csr()");
  return from_parts<CsrTensor>(parts_of(*this));
}

CooTensor AnySparse::as_coo() const {
  const OpScope scope("as_coo");
  if (layout() != SparseLayout::coo) fail<Error>("the tensor is CSR; convert it with to_coo()");
  return from_parts<CooTensor>(parts_of(*this));
}

}  // namespace spgrad
