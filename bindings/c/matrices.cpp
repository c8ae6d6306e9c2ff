#include "bindings/c/handles.hpp"

using namespace spgrad;
using namespace spgrad::detail;
using namespace spgrad::detail::capi;

namespace {

// What frozen matrices and the others have in common.
spgrad_matrix_info outline(spgrad_layout layout, const Shape& shape, std::int64_t nnz,
                           Options options) {
  spgrad_matrix_info info{};
  info.layout = layout;
  info.dtype = from_dtype(options.dtype);
  info.device = from_device(options.device);
  info.ndim = static_cast<std::int32_t>(shape.size());
  info.shape = shape.begin();
  info.rows = shape[shape.size() - 2];
  info.cols = shape.back();
  info.nnz = nnz;
  return info;
}

spgrad_matrix_info describe(const FrozenMatrix& a) {
  return outline(SPGRAD_FROZEN, a.shape(), a.nnz(), {a.dtype(), a.device()});
}

spgrad_matrix_info describe(const AnySparse& a) {
  const bool is_csr = a.layout() == SparseLayout::csr;
  spgrad_matrix_info info =
      outline(is_csr ? SPGRAD_CSR : SPGRAD_COO, a.shape(), a.nnz(), {a.dtype(), a.device()});
  info.row_offsets = is_csr ? a.as_csr().row_offsets().data() : nullptr;
  info.row_indices = is_csr ? nullptr : a.as_coo().row_indices().data();
  info.col_indices = a.col_indices().data();
  return info;
}

}  // namespace

spgrad_status spgrad_matrix_csr(int64_t rows, int64_t cols, const spgrad_view* row_offsets,
                                const spgrad_view* col_indices, const spgrad_view* values,
                                spgrad_matrix** out) {
  return create(__func__, out, [&]() -> AnySparse {
    return csr(input(row_offsets, "row_offsets"), input(col_indices, "col_indices"),
               input(values, "values"), {rows, cols})
        .clone();
  });
}

spgrad_status spgrad_matrix_csr_from_unsorted(int64_t rows, int64_t cols,
                                              const spgrad_view* row_offsets,
                                              const spgrad_view* col_indices,
                                              const spgrad_view* values, spgrad_matrix** out) {
  return create(__func__, out, [&]() -> AnySparse {
    return csr_from_unsorted(input(row_offsets, "row_offsets"), input(col_indices, "col_indices"),
                             input(values, "values"), {rows, cols});
  });
}

spgrad_status spgrad_matrix_coo(int64_t rows, int64_t cols, const spgrad_view* row_indices,
                                const spgrad_view* col_indices, const spgrad_view* values,
                                spgrad_matrix** out) {
  return create(__func__, out, [&]() -> AnySparse {
    return coo(input(row_indices, "row_indices"), input(col_indices, "col_indices"),
               input(values, "values"), {rows, cols})
        .clone();
  });
}

spgrad_status spgrad_matrix_from_dense(const spgrad_view* dense, spgrad_matrix** out) {
  return create(__func__, out, [&]() -> AnySparse { return to_csr(input(dense, "dense")); });
}

spgrad_status spgrad_matrix_freeze(const spgrad_matrix* matrix, spgrad_matrix** out) {
  return create(__func__, out, [&] {
    const FrozenMatrix* frozen = as_frozen(matrix);
    return frozen != nullptr ? *frozen : spgrad::freeze(unfrozen(matrix));
  });
}

spgrad_status spgrad_matrix_to_device(const spgrad_matrix* matrix, int32_t device,
                                      spgrad_matrix** out) {
  return create(__func__, out, [&] { return unfrozen(matrix).to(to_device(device)); });
}

spgrad_status spgrad_matrix_with_values(const spgrad_matrix* matrix, const spgrad_tensor* values,
                                        spgrad_matrix** out) {
  return create(__func__, out, [&] { return unfrozen(matrix).with_values(tensor_of(values)); });
}

spgrad_status spgrad_matrix_with_values_copy(const spgrad_matrix* matrix, const spgrad_view* values,
                                             spgrad_matrix** out) {
  return create(__func__, out,
                [&] { return unfrozen(matrix).with_values(input(values, "values")).clone(); });
}

void spgrad_matrix_free(spgrad_matrix* matrix) { delete matrix; }

spgrad_status spgrad_matrix_describe(const spgrad_matrix* matrix, spgrad_matrix_info* info) {
  return guarded(__func__, [&] {
    check_struct_size(required(info, "info")->struct_size, sizeof *info, "info");
    const FrozenMatrix* frozen = as_frozen(matrix);
    write_struct(info, frozen != nullptr ? describe(*frozen) : describe(unfrozen(matrix)));
  });
}

spgrad_status spgrad_matrix_values(const spgrad_matrix* matrix, spgrad_tensor** out) {
  return create(__func__, out, [&] { return unfrozen(matrix).values(); });
}
