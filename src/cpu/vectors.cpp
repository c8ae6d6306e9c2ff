// Krylov arithmetic in as few passes over memory as it can take. A sum is taken over pieces that
// don't depend on the threads, and the pieces' sums are added in order.
#include "src/vectors.hpp"

#include <numeric>

#include "src/cpu/row_blocks.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t piece_length = 1024;

template <class T>
class FusedVectors final : public Vectors {
 public:
  FusedVectors(const View& spare, const View& scalar)
      : Vectors(cpu_backend(), spare, scalar), length_(spare.shape[0]) {}

  Factor dot(const View& x, const View& y) override {
    return over_pieces([&](std::int64_t first, std::int64_t count) {
             return Squares{kernels_.dot(at(x, first), at(y, first), count), 0};
           })
        .plain;
  }

  double multiply_and_dot(const View& q, const Matrix& a, const View& p) override {
    const RowBlocks& blocks = RowBlocks::of(a.pattern);
    sums_.resize(blocks.size());
    blocks.for_each_block(a.pattern, 1, 2, [&](std::int64_t /*pass*/, const RowBlock& block) {
      T* product = at(q, block.first_row);
      kernels_.multiply({product, 1}, block, at(a.values, 0), {at(p, 0), 1}, 1, {});
      sums_[block.index] = {kernels_.dot(at(p, block.first_row), product, block.count), 0};
    });
    return total().plain;
  }

  Squares descend(const View& r, double alpha, const View& q, const View* d) override {
    return over_pieces([&](std::int64_t first, std::int64_t count) {
      const auto sums =
          kernels_.descend(at(r, first), static_cast<T>(alpha), at(q, first), at(d, first), count);
      return Squares{sums[0], sums[1]};
    });
  }

  void advance(const View& x, const View& p, double alpha, double beta, const View* d,
               const View& z) override {
    over_pieces([&](std::int64_t first, std::int64_t count) {
      kernels_.advance(at(x, first), at(p, first), static_cast<T>(alpha), static_cast<T>(beta),
                       at(d, first), at(z, first), count);
      return Squares{};
    });
  }

 private:
  static T* at(const View& x, std::int64_t i) { return reinterpret_cast<T*>(x.data) + i; }
  static T* at(const View* x, std::int64_t i) { return x != nullptr ? at(*x, i) : nullptr; }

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
  std::int64_t length_;
  HostVector<Squares> sums_;
};

}  // namespace

std::unique_ptr<Vectors> fused_vectors(const View& spare, const View& scalar) {
  if (spare.dtype == DType::float32) return std::make_unique<FusedVectors<float>>(spare, scalar);
  return std::make_unique<FusedVectors<double>>(spare, scalar);
}

}  // namespace spgrad::detail::cpu
