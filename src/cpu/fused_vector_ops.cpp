// Krylov arithmetic in as few passes over memory as it can take. A sum is taken over pieces that
// don't depend on the threads, and the pieces' sums are added in order.
#include <numeric>

#include "src/core/host_memory.hpp"
#include "src/core/parallel.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/simd/krylov_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t least_piece_length = 1024;
// Factors are loaded, and sums stored, once for this many vectors or more.
constexpr std::int64_t least_periods_in_piece = 16;
constexpr std::int64_t max_period = max_krylov_width * cache_line / 4;

// T is the real type. Where the factors are real, a complex column counts as two real ones.
template <class T>
class FusedVectorOps final : public VectorOps {
 public:
  FusedVectorOps(const View& spare, const View& scalars)
      : VectorOps(cpu_backend(), spare, scalars),
        rows_(spare.shape[0]),
        parts_(is_complex(spare.dtype) ? 2 : 1) {}

  void axpby(const View& out, const Coefficients& p, const View& x, const Coefficients& q,
             const View& y) override {
    fit(out);
    if (!is_real(p) || !is_real(q)) return complex_axpby(out, p, x, q, y);
    const Table of_x = table_of(p);
    const Table of_y = table_of(q);
    over_pieces([&](std::int64_t first, Periodic run) {
      kernels_.axpby(run, at(out, first), of_x.data(), at(x, first), of_y.data(), at(y, first));
    });
  }

  void hadamard(const View& out, const View& d, const View& x) override {
    fit(out);
    if (parts_ == 2 || width_ == 1) return VectorOps::hadamard(out, d, x);
    const View weights{reinterpret_cast<std::byte*>(weights_of(&d)), x.dtype, x.shape, x.strides};
    cpu_backend().elementwise({Op::multiply}, out, weights, x);
  }

  Coefficients dot(const View& x, const View& y) override {
    if (parts_ == 1) return times(1, real_dot(x, y));
    fit(x);
    const auto [re, im] = sum_pieces([&](std::int64_t first, Periodic run, T* real, T* imaginary) {
      const T* u = at(x, first);
      const T* v = at(y, first);
      kernels_.dot(run, real, u, v);
      for (std::int64_t start = 0; start < run.count; start += run.period) {
        const std::int64_t count = std::min(run.period, run.count - start);
        for (std::int64_t i = 0; i < count; i += 2) {
          imaginary[i] += u[start + i] * v[start + i + 1];
          imaginary[i + 1] -= u[start + i + 1] * v[start + i];
        }
      }
    });
    Coefficients result;
    for (std::int64_t j = 0; j < width_; ++j) result[j] = {re[j], im[j]};
    return result;
  }

  Reals real_dot(const View& x, const View& y) override {
    fit(x);
    const auto piece = [&](std::int64_t first, Periodic run, T* sums, T* /*unused*/) {
      kernels_.dot(run, sums, at(x, first), at(y, first));
    };
    return sum_pieces(piece).plain;
  }

  Squares update_residual(const View& r, const Reals& alpha, const View& q,
                          const View* d) override {
    fit(r);
    const T* weights = weights_of(d);
    const Table steps = table_of(alpha);
    return sum_pieces([&](std::int64_t first, Periodic run, T* plain, T* weighted) {
      kernels_.update_residual(run, plain, weighted, at(r, first), steps.data(), at(q, first),
                               d != nullptr ? weights + first : nullptr);
    });
  }

  void update_direction(const View& x, const View& p, const Reals& alpha, const Reals& beta,
                        const View* d, const View& z) override {
    fit(x);
    const T* weights = weights_of(d);
    const Table steps = table_of(alpha);
    const Table kept = table_of(beta);
    over_pieces([&](std::int64_t first, Periodic run) {
      kernels_.update_direction(run, at(x, first), at(p, first), steps.data(), kept.data(),
                                d != nullptr ? weights + first : nullptr, at(z, first));
    });
  }

 private:
  using Table = std::array<T, max_period>;  // only a period of it is used

  static T* at(const View& x, std::int64_t i) { return reinterpret_cast<T*>(x.data) + i; }
  std::int64_t row_length() const { return width_ * parts_; }

  // Cuts blocks of this one's width into pieces; see Note [Periods].
  void fit(const View& block) {
    if (block.shape[1] == width_) return;
    width_ = block.shape[1];
    period_ = std::lcm(row_length(), std::max<std::int64_t>(micro_kernels<T>().lanes, 2));
    piece_length_ =
        period_ * std::max(ceil_div(least_piece_length, period_), least_periods_in_piece);
    pieces_ = ceil_div(rows_ * row_length(), piece_length_);
    sums_.resize(pieces_ * 2 * width_);
    weights_.clear();
  }

  bool is_real(const Coefficients& factors) const {
    return parts_ == 1 || std::all_of(factors.begin(), factors.begin() + width_,
                                      [](Coefficient factor) { return factor.imag() == 0; });
  }

  template <class Factors>
  Table table_of(const Factors& factors) const {
    Table table;
    for (std::int64_t i = 0; i < row_length(); ++i)
      table[i] = static_cast<T>(std::real(factors[i >> (parts_ - 1)]));
    for (std::int64_t i = row_length(); i < period_; ++i) table[i] = table[i - row_length()];
    return table;
  }

  // One for each real of a block.
  T* weights_of(const View* d) {
    if (d == nullptr) return nullptr;
    if (row_length() == 1) return at(*d, 0);
    if (weights_.empty()) {
      weights_.resize(rows_ * row_length());
      for (std::int64_t i = 0; i < rows_; ++i)
        std::fill_n(&weights_[i * row_length()], row_length(), *at(*d, i * parts_));
    }
    return weights_.data();
  }

  void complex_axpby(const View& out, const Coefficients& p, const View& x, const Coefficients& q,
                     const View& y) const {
    const auto repeated = [&](const Coefficients& factors) {
      std::array<Complex<T>, max_period / 2> table;
      for (std::int64_t i = 0; i < period_ / 2; ++i) {
        const Coefficient factor = factors[i % width_];
        table[i] = {static_cast<T>(factor.real()), static_cast<T>(factor.imag())};
      }
      return table;
    };
    const auto of_x = repeated(p);
    const auto of_y = repeated(q);
    over_pieces([&](std::int64_t first, Periodic run) {
      const auto pairs = [&](const View& v) { return reinterpret_cast<Complex<T>*>(at(v, first)); };
      Complex<T>* result = pairs(out);
      const Complex<T>* u = pairs(x);
      const Complex<T>* v = pairs(y);
      portable::for_each_slot({run.count / 2, run.period / 2}, 0, [&](auto i, auto slot) {
        result[i] = of_x[slot] * u[i] + of_y[slot] * v[i];
      });
    });
  }

  template <class Body>
  void over_pieces(const Body& body) const {
    const auto cost = static_cast<double>(2 * piece_length_);
    parallel_for(pieces_, cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t first = begin * piece_length_; first < end * piece_length_;
           first += piece_length_) {
        body(first, Periodic{std::min(piece_length_, rows_ * row_length() - first), period_});
      }
    });
  }

  // Two sums for each column, of what body(first, run, one, other) adds up in each slot.
  template <class Body>
  Squares sum_pieces(const Body& body) {
    over_pieces([&](std::int64_t first, Periodic run) {
      std::array<Table, 2> slots;
      for (Table& table : slots) std::fill_n(table.begin(), period_, T{});
      body(first, run, slots[0].data(), slots[1].data());
      double* sums = &sums_[first / piece_length_ * 2 * width_];
      for (std::int64_t j = 0; j < width_; ++j) {
        double one = 0;
        double other = 0;
        for (std::int64_t i = j * parts_; i < period_; i += row_length()) {
          one += parts_ == 1 ? slots[0][i] : slots[0][i] + slots[0][i + 1];
          other += parts_ == 1 ? slots[1][i] : slots[1][i] + slots[1][i + 1];
        }
        sums[2 * j] = one;
        sums[2 * j + 1] = other;
      }
    });
    Squares totals{};
    for (std::int64_t j = 0; j < width_; ++j) {
      for (std::int64_t i = 2 * j; i < std::ssize(sums_); i += 2 * width_) {
        totals.plain[j] += sums_[i];
        totals.weighted[j] += sums_[i + 1];
      }
    }
    return totals;
  }

  const KrylovKernels<T>& kernels_ = krylov_kernels(T{});
  std::int64_t rows_, parts_;
  std::int64_t width_ = 0, period_ = 0, piece_length_ = 0, pieces_ = 0;
  HostVector<T> weights_;
  HostVector<double> sums_;
};

}  // namespace

std::unique_ptr<VectorOps> CpuBackend::vector_ops(const View& spare, const View& scalars) const {
  if (real_dtype(spare.dtype) == DType::float32) {
    return std::make_unique<FusedVectorOps<float>>(spare, scalars);
  }
  return std::make_unique<FusedVectorOps<double>>(spare, scalars);
}

}  // namespace spgrad::detail::cpu
