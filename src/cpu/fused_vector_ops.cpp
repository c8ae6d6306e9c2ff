// Krylov arithmetic in as few passes over memory as it can take. A sum is taken over pieces that
// don't depend on the threads, and the pieces' sums are added in order.
#include <numeric>

#include "src/core/host_memory.hpp"
#include "src/core/parallel.hpp"
#include "src/cpu/cpu_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t piece_length = 1024;

// T is the real type. CG's factors are real, so it takes a complex vector as twice as many reals.
template <class T>
class FusedVectorOps final : public VectorOps {
 public:
  FusedVectorOps(const View& spare, const View& scalar)
      : VectorOps(cpu_backend(), spare, scalar),
        is_complex_(is_complex(spare.dtype)),
        length_(spare.shape[0] * (is_complex_ ? 2 : 1)) {}

  Coefficient dot(const View& x, const View& y) override {
    return is_complex_ ? VectorOps::dot(x, y) : real_dot(x, y);
  }

  double real_dot(const View& x, const View& y) override {
    const auto part = [&](std::int64_t first, std::int64_t count) {
      return Squares{kernels_.dot(at(x, first), at(y, first), count), 0};
    };
    return over_pieces(part).plain;
  }

  Squares update_residual(const View& r, double alpha, const View& q, const View* d) override {
    const T* weights = weights_of(d);
    return over_pieces([&](std::int64_t first, std::int64_t count) {
      const auto sums = kernels_.update_residual(at(r, first), static_cast<T>(alpha), at(q, first),
                                                 d != nullptr ? weights + first : nullptr, count);
      return Squares{sums[0], sums[1]};
    });
  }

  void update_direction(const View& x, const View& p, double alpha, double beta, const View* d,
                        const View& z) override {
    const T* weights = weights_of(d);
    over_pieces([&](std::int64_t first, std::int64_t count) {
      kernels_.update_direction(at(x, first), at(p, first), static_cast<T>(alpha),
                                static_cast<T>(beta), d != nullptr ? weights + first : nullptr,
                                at(z, first), count);
      return Squares{};
    });
  }

 private:
  static T* at(const View& x, std::int64_t i) { return reinterpret_cast<T*>(x.data) + i; }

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
    return std::accumulate(sums_.begin(), sums_.end(), Squares{}, [](Squares a, Squares b) {
      return Squares{a.plain + b.plain, a.weighted + b.weighted};
    });
  }

  const MicroKernels<T>& kernels_ = micro_kernels<T>();
  bool is_complex_;
  std::int64_t length_;
  HostVector<T> doubled_weights_;
  HostVector<Squares> sums_;
};

}  // namespace

std::unique_ptr<VectorOps> CpuBackend::vector_ops(const View& spare, const View& scalar) const {
  if (real_dtype(spare.dtype) == DType::float32) {
    return std::make_unique<FusedVectorOps<float>>(spare, scalar);
  }
  return std::make_unique<FusedVectorOps<double>>(spare, scalar);
}

}  // namespace spgrad::detail::cpu
