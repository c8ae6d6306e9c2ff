// The values of sparse × sparse, by Gustavson's method: a row of c is spread over a dense array.
#include <algorithm>

#include "src/cpu/kernels.hpp"
#include "src/cpu/scratch.hpp"
#include "src/parallel.hpp"
#include "src/per_element.hpp"

namespace spgrad::detail::cpu {
namespace {

// Only the places of c's row are touched, so `dense` needs no clearing.
template <class T>
void multiply_row(T* out, const SparseProduct<CsrView>& product, const T* u, const T* w, T* dense,
                  std::int64_t row) {
  const auto [a, b, c, adjoint] = product;
  const std::int64_t begin = c.offsets[row];
  const std::int64_t end = c.offsets[row + 1];
  for (std::int64_t e = begin; e < end; ++e) dense[c.columns[e]] = adjoint ? u[e] : T{};
  for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
    const std::int64_t first = b.offsets[a.columns[e]];
    const std::int64_t last = b.offsets[a.columns[e] + 1];
    if (adjoint) {
      T total{};
      for (std::int64_t f = first; f < last; ++f) total = total + dense[b.columns[f]] * w[f];
      out[e] = total;
    } else {
      const T factor = u[e];
      for (std::int64_t f = first; f < last; ++f)
        dense[b.columns[f]] = dense[b.columns[f]] + factor * w[f];
    }
  }
  if (adjoint) return;
  for (std::int64_t e = begin; e < end; ++e) out[e] = dense[c.columns[e]];
}

template <class T>
void multiply_all(const Matrices& out, const SparseProduct<CsrView>& product, const Matrices& u,
                  const Matrices& w) {
  const CsrView& c = product.c;
  const double terms = static_cast<double>(product.a.nnz) * static_cast<double>(product.b.nnz) /
                       static_cast<double>(product.b.rows);
  const double cost =
      3 * static_cast<double>(out.batch) * (terms + static_cast<double>(c.nnz + c.rows));
  const int threads = threads_for(cost);
  const int pieces = pieces_for(cost, threads);
  if (is_hypersparse(c.cols, product.b.nnz + c.nnz)) {  // searching beats a dense row that long
    return parallel_for(out.batch * out.cols, 50, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        out.at<T>(i / out.cols, 0, i % out.cols) =
            spgemm_entry<T>(product, u, w, i / out.cols, i % out.cols);
      }
    });
  }
  const std::int64_t stride = round_up(c.cols, 16);
  const Scratch dense(stride * threads, sizeof(T));
  const auto first_row = [&](int part) {
    if (part == threads * pieces) return c.rows;
    return std::lower_bound(c.offsets, c.offsets + c.rows,
                            share_begin(c.nnz, part, std::int64_t{threads} * pieces)) -
           c.offsets;
  };
  parallel_balanced(threads, pieces, [&](int thread, int part) {
    const std::int64_t begin = first_row(part);
    const std::int64_t end = first_row(part + 1);
    for (std::int64_t item = 0; item < out.batch; ++item) {
      for (std::int64_t row = begin; row < end; ++row) {
        multiply_row(&out.at<T>(item, 0, 0), product, &u.at<T>(item, 0, 0), &w.at<T>(item, 0, 0),
                     dense.data<T>() + thread * stride, row);
      }
    }
  });
}

}  // namespace

void spgemm(const Matrices& out, const SparseProduct<CsrView>& product, const Matrices& u,
            const Matrices& w) {
  if (product.c.nnz == 0) return fill_with_zeros(out);
  const Staged left(u, u.dtype, !u.has_contiguous_rows());
  const Staged right(w, w.dtype, !w.has_contiguous_rows());
  visit_dtype_where<is_full_width>(
      out.dtype, [&]<class T>(T) { multiply_all<T>(out, product, left.load(), right.load()); });
}

}  // namespace spgrad::detail::cpu
