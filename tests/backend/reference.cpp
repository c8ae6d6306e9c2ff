#include "tests/backend/reference.hpp"

#include <vector>

#include "src/backend/host_backend.hpp"
#include "src/backend/optimizer_step.hpp"
#include "src/backend/per_element.hpp"
#include "src/backend/per_line.hpp"
#include "src/core/strides.hpp"

namespace spgrad::detail {
namespace {

// Element `index` of a view, counting in row-major order.
template <class T>
T& at(const View& view, std::int64_t index) {
  std::int64_t offset = 0;
  for (std::size_t d = view.shape.size(); d-- > 0; index /= view.shape[d]) {
    offset += index % view.shape[d] * view.strides[d];
  }
  return reinterpret_cast<T*>(view.data)[offset];
}

// Calls body(T{}, a, b) for each pair of indices below the two extents.
template <bool (*InFamily)(DType) = is_any_dtype, class Body>
void for_each_pair(DType dtype, std::int64_t first, std::int64_t second, const Body& body) {
  visit_dtype_where<InFamily>(dtype, [&](auto element) {
    for (std::int64_t a = 0; a < first; ++a) {
      for (std::int64_t b = 0; b < second; ++b) body(element, a, b);
    }
  });
}

template <class T>
Total<T> term(T a, T b) {
  return convert<Total<T>>(a) * convert<Total<T>>(b);
}

// Element (row, col) of one item of a @ b.
template <class T>
T dot(const Matrices& a, const Matrices& b, std::int64_t item, std::int64_t row, std::int64_t col) {
  Total<T> total{};
  for (std::int64_t k = 0; k < a.cols; ++k) {
    total = total + term(a.at<T>(item, row, k), b.at<T>(item, k, col));
  }
  return convert<T>(total);
}

class ReferenceBackend final : public HostBackend {
 public:
  void copy(const View& out, const View& x) const override {
    visit_dtype(out.dtype, [&]<class To>(To) {
      visit_dtype(x.dtype, [&]<class From>(From) {
        for (std::int64_t i = 0; i < element_count(out.shape); ++i) {
          at<To>(out, i) = convert<To>(at<From>(x, i));
        }
      });
    });
  }

  void elementwise(const Formula& formula, const View& out, const View& x,
                   const View& y) const override {
    visit_dtype(out.dtype, [&]<class T>(T) {
      visit_formula<T>(formula, [&](auto function) {
        for (std::int64_t i = 0; i < element_count(out.shape); ++i) {
          at<T>(out, i) = function(at<T>(x, i), at<T>(y, i));
        }
      });
    });
  }

  void sum(const Lines& out, const Lines& x, double divisor) const override {
    for_each_pair(x.dtype, x.outer, x.inner, [&]<class T>(T, std::int64_t o, std::int64_t i) {
      Total<T> total{};
      for (std::int64_t j = 0; j < x.length; ++j) {
        total = total + convert<Total<T>>(x.at<T>(o, j, i));
      }
      out.at<T>(o, 0, i) = finish_sum<T>(total, divisor);
    });
  }

  void gather(const Lines& out, const Matrices& x, const IndexMap& map) const override {
    for_each_pair(x.dtype, x.batch, x.cols, [&]<class T>(T, std::int64_t o, std::int64_t i) {
      for (std::int64_t j = 0; j < map.size(); ++j) out.at<T>(o, j, i) = x.at<T>(o, map[j], i);
    });
  }

  void scatter(const Lines& out, const Lines& x, const IndexMap& map,
               bool accumulate) const override {
    for_each_pair(x.dtype, x.outer, x.inner, [&]<class T>(T, std::int64_t o, std::int64_t i) {
      std::vector<Total<T>> line(out.length);
      for (std::int64_t j = 0; j < out.length; ++j) line[j] = convert<Total<T>>(out.at<T>(o, j, i));
      for (std::int64_t j = 0; j < map.size(); ++j) {
        const auto value = convert<Total<T>>(x.at<T>(o, j, i));
        line[map[j]] = accumulate ? line[map[j]] + value : value;
      }
      for (std::int64_t j = 0; j < out.length; ++j) out.at<T>(o, j, i) = convert<T>(line[j]);
    });
  }

  void dropout(const Lines& out, const Lines& x, const Dropout& dropout) const override {
    visit_dtype_where<is_floating>(x.dtype, [&]<class T>(T) {
      for (std::int64_t j = 0; j < x.length; ++j) out.at<T>(0, j, 0) = dropout(x.at<T>(0, j, 0), j);
    });
  }

  void softmax(const Lines& out, const Lines& x, const CsrView* rows,
               bool logarithm) const override {
    const std::int64_t segments = rows != nullptr ? rows->rows : 1;
    for_each_pair<is_real_floating>(
        x.dtype, x.outer, segments, [&]<class T>(T, std::int64_t o, std::int64_t r) {
          const std::int64_t begin = rows != nullptr ? rows->offsets[r] : 0;
          const std::int64_t end = rows != nullptr ? rows->offsets[r + 1] : x.length;
          softmax_line(&out.at<T>(o, begin, 0), &x.at<T>(o, begin, 0), end - begin, logarithm);
        });
  }

  void layer_norm(const LayerNorm& out, const Lines& x) const override {
    visit_dtype_where<is_real_floating>(x.dtype, [&]<class T>(T) {
      for (std::int64_t o = 0; o < x.outer; ++o) layer_norm_line<T>(out, x, o);
    });
  }

  void norm(const Lines& out, const Lines& x) const override {
    visit_dtype_where<is_float_or_double>(x.dtype, [&]<class T>(T) {
      for (std::int64_t o = 0; o < x.outer; ++o)
        out.at<T>(o, 0, 0) = convert<T>(norm_line(&x.at<T>(o, 0, 0), x.length));
    });
  }

  void topk(const Ranking& out, const Lines& x) const override {
    visit_dtype_where<is_ordered>(x.dtype, [&]<class T>(T) {
      for (std::int64_t o = 0; o < x.outer; ++o) topk_line<T>(out, x, o);
    });
  }

  void optimizer_step(const OptimizerStep& step) const override {
    visit_dtype_where<is_real_floating>(step.dtype, [&]<class T>(T) {
      for (std::int64_t i = 0; i < step.numbers(); ++i) step.update<T>(i);
    });
  }

  void gemm(const Matrices& out, const Matrices& a, const Matrices& b) const override {
    for_each_pair(out.dtype, out.batch, out.rows,
                  [&]<class T>(T, std::int64_t item, std::int64_t row) {
                    for (std::int64_t col = 0; col < out.cols; ++col) {
                      out.at<T>(item, row, col) = dot<T>(a, b, item, row, col);
                    }
                  });
  }

  void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values,
            const Matrices& x) const override {
    for_each_pair(
        out.dtype, out.batch, out.rows, [&]<class T>(T, std::int64_t item, std::int64_t row) {
          for (std::int64_t col = 0; col < out.cols; ++col) {
            Total<T> total{};
            for (std::int64_t e = pattern.offsets[row]; e < pattern.offsets[row + 1]; ++e) {
              total =
                  total + term(values.at<T>(item, 0, e), x.at<T>(item, pattern.columns[e], col));
            }
            out.at<T>(item, row, col) = convert<T>(total);
          }
        });
  }

  void sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u,
             const Matrices& v) const override {
    for_each_pair(out.dtype, out.batch, pattern.rows,
                  [&]<class T>(T, std::int64_t item, std::int64_t row) {
                    for (std::int64_t e = pattern.offsets[row]; e < pattern.offsets[row + 1]; ++e) {
                      out.at<T>(item, 0, e) = dot<T>(u, v, item, row, pattern.columns[e]);
                    }
                  });
  }

  void spmm_extreme(const Extremes& out, const CsrView& pattern, const Matrices& values,
                    const Matrices& x) const override {
    for_each_pair<is_ordered>(x.dtype, x.batch, pattern.rows,
                              [&]<class T>(T, std::int64_t item, std::int64_t row) {
                                for (std::int64_t col = 0; col < x.cols; ++col) {
                                  extreme_element<T>(out, pattern, values, x, item, row, col);
                                }
                              });
  }

  void spgemm(const Matrices& out, const SparseProduct<CsrView>& product, const Matrices& u,
              const Matrices& w) const override {
    for_each_pair(out.dtype, out.batch, out.cols,
                  [&]<class T>(T, std::int64_t item, std::int64_t e) {
                    out.at<T>(item, 0, e) = spgemm_entry<T>(product, u, w, item, e);
                  });
  }
};

}  // namespace

const Backend& reference_backend() {
  static const ReferenceBackend backend;
  return backend;
}

}  // namespace spgrad::detail
