// Krylov arithmetic in as few passes over memory as it can take. A sum is taken over pieces that
// don't depend on the threads, and the pieces' sums are added in order.
#include "src/backend/krylov_space.hpp"

#include <numeric>
#include <optional>

#include "src/core/parallel.hpp"
#include "src/cpu/spmm/row_slices.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t piece_length = 1024;
// About as many products as it takes to repay the packing of the matrix.
constexpr std::int64_t products_before_packing = 16;

// T is the real type. CG's factors are real, so it takes a complex vector as twice as many reals.
template <class T>
class FusedVectors final : public Vectors {
 public:
  FusedVectors(const Matrix& a, const View& spare, const View& scalar)
      : Vectors(cpu_backend(), a, spare, scalar),
        is_complex_(is_complex(spare.dtype)),
        length_(spare.shape[0] * (is_complex_ ? 2 : 1)) {}

  Factor dot(const View& x, const View& y) override {
    return is_complex_ ? Vectors::dot(x, y) : real_dot(x, y);
  }

  double real_dot(const View& x, const View& y) override {
    const auto part = [&](std::int64_t first, std::int64_t count) {
      return Squares{kernels_.dot(at(x, first), at(y, first), count), 0};
    };
    return over_pieces(part).plain;
  }

  void multiply(const View& out, const View& x) override {
    if (!is_packed()) return Vectors::multiply(out, x);
    slices_->multiply(at(x, 0), [&](const Result& part) {
      std::copy_n(part.totals, part.rows, at(out, part.first_row));
    });
  }

  double multiply_and_dot(const View& q, const View& p) override {
    if (!slices_) return Vectors::multiply_and_dot(q, p);
    sums_.resize(slices_->windows());
    slices_->multiply(at(p, 0), [&](const Result& part) {
      std::copy_n(part.totals, part.rows, at(q, part.first_row));
      sums_[part.window] = {kernels_.dot(at(p, part.first_row), part.totals, part.rows), 0};
    });
    return total().plain;
  }

  Squares descend(const View& r, double alpha, const View& q, const View* d) override {
    const T* weights = weights_of(d);
    return over_pieces([&](std::int64_t first, std::int64_t count) {
      const auto sums = kernels_.descend(at(r, first), static_cast<T>(alpha), at(q, first),
                                         d != nullptr ? weights + first : nullptr, count);
      return Squares{sums[0], sums[1]};
    });
  }

  void advance(const View& x, const View& p, double alpha, double beta, const View* d,
               const View& z) override {
    const T* weights = weights_of(d);
    over_pieces([&](std::int64_t first, std::int64_t count) {
      kernels_.advance(at(x, first), at(p, first), static_cast<T>(alpha), static_cast<T>(beta),
                       d != nullptr ? weights + first : nullptr, at(z, first), count);
      return Squares{};
    });
  }

 private:
  using Result = typename RowSlices<T>::Result;

  static T* at(const View& x, std::int64_t i) { return reinterpret_cast<T*>(x.data) + i; }

  bool is_packed() {
    if (!is_complex_ && ++products_ == products_before_packing) {
      slices_.emplace(matrix().pattern, at(matrix().values, 0));
    }
    return slices_.has_value();
  }

  // One for each real.
  const T* weights_of(const View* d) {
    if (d == nullptr) return nullptr;
    if (!is_complex_) return at(*d, 0);
    if (doubled_weights_.empty()) {
      doubled_weights_.resize(length_);
      for (std::int64_t i = 0; i < length_; ++i) doubled_weights_[i] = *at(*d, i - i % 2);
    }
    return doubled_weights_.data();
  }

  Squares over_pieces(FunctionRef<Squares(std::int64_t, std::int64_t)> body) {
    sums_.resize(ceil_div(length_, piece_length));
    parallel_for(std::ssize(sums_), 2 * piece_length, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t piece = begin; piece < end; ++piece) {
        const std::int64_t first = piece * piece_length;
        sums_[piece] = body(first, std::min(piece_length, length_ - first));
      }
    });
    return total();
  }

  Squares total() const {
    return std::accumulate(sums_.begin(), sums_.end(), Squares{}, [](Squares a, Squares b) {
      return Squares{a.plain + b.plain, a.weighted + b.weighted};
    });
  }

  const MicroKernels<T>& kernels_ = micro_kernels<T>();
  bool is_complex_;
  std::int64_t length_;
  std::int64_t products_ = 0;
  std::optional<RowSlices<T>> slices_;
  HostVector<T> doubled_weights_;
  HostVector<Squares> sums_;
};

}  // namespace

std::unique_ptr<Vectors> fused_vectors(const Vectors::Matrix& a, const View& spare,
                                       const View& scalar) {
  if (real_dtype(spare.dtype) == DType::float32) {
    return std::make_unique<FusedVectors<float>>(a, spare, scalar);
  }
  return std::make_unique<FusedVectors<double>>(a, spare, scalar);
}

}  // namespace spgrad::detail::cpu
