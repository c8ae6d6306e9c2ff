// The values of sparse × sparse, by Gustavson's method: a row of c is spread over a dense array.
#include <algorithm>

#include "src/core/parallel.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail::cpu {
namespace {

// Only the places of c's row are touched, so `dense` needs no clearing. Sums are taken in S.
template <class S, class T>
void spgemm_row(T* out, const SparseProduct<CsrView>& product, const T* u, const T* w, S* dense,
                std::int64_t row) {
  const auto [a, b, c, adjoint] = product;
  const std::int64_t begin = c.offsets[row];
  const std::int64_t end = c.offsets[row + 1];
  for (std::int64_t e = begin; e < end; ++e) dense[c.columns[e]] = adjoint ? convert<S>(u[e]) : S{};
  for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
    const std::int64_t first = b.offsets[a.columns[e]];
    const std::int64_t last = b.offsets[a.columns[e] + 1];
    if (adjoint) {
      S total{};
      for (std::int64_t f = first; f < last; ++f)
        total = total + dense[b.columns[f]] * convert<S>(w[f]);
      out[e] = convert<T>(total);
    } else {
      const S factor = convert<S>(u[e]);
      for (std::int64_t f = first; f < last; ++f)
        dense[b.columns[f]] = dense[b.columns[f]] + factor * convert<S>(w[f]);
    }
  }
  if (adjoint) return;
  for (std::int64_t e = begin; e < end; ++e) out[e] = convert<T>(dense[c.columns[e]]);
}

// Whether a row's sums may be long; see Note [Long sums]. The adjoint's run along rows of b, and
// none of those is longer than the row of c that it goes into.
bool has_long_sums(const SparseProduct<CsrView>& product, std::int64_t row) {
  const std::int64_t* offsets = product.adjoint ? product.c.offsets : product.a.offsets;
  return offsets[row + 1] - offsets[row] > max_short_sum;
}

template <class T>
void spgemm_rows(const Matrices& out, const SparseProduct<CsrView>& product, const Matrices& u,
                 const Matrices& w) {
  const CsrView& c = product.c;
  const double terms = static_cast<double>(product.a.nnz) * static_cast<double>(product.b.nnz) /
                       static_cast<double>(product.b.rows);
  const double cost =
      3 * static_cast<double>(out.batch) * (terms + static_cast<double>(c.nnz + c.rows));
  const int threads = threads_for(cost);
  const int pieces = pieces_for(cost, threads);
  const std::int64_t stride = round_up(c.cols, 16);
  const Scratch dense(stride * threads, sizeof(T));
  const bool widens =
      has_wider_total_v<T> && longest_row(product.adjoint ? c : product.a) > max_short_sum;
  const Scratch wide_dense(widens ? stride * threads : 0, sizeof(Total<T>));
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
        const auto multiply = [&](auto* sums) {
          spgemm_row(&out.at<T>(item, 0, 0), product, &u.at<T>(item, 0, 0), &w.at<T>(item, 0, 0),
                     sums + thread * stride, row);
        };
        widens&& has_long_sums(product, row) ? multiply(wide_dense.data<Total<T>>())
                                             : multiply(dense.data<T>());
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
      out.dtype, [&]<class T>(T) { spgemm_rows<T>(out, product, left.load(), right.load()); });
}

}  // namespace spgrad::detail::cpu
