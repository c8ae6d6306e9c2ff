#include "pardiso.hpp"

#include <mkl_pardiso.h>
#include <mkl_service.h>

#include <array>
#include <complex>
#include <type_traits>
#include <vector>

namespace spgrad::bench::peers {
namespace {

// Places in `iparm`.
enum Parameter {
  no_defaults = 0,
  ordering = 1,
  refinement_steps = 7,
  pivot_perturbation = 9,
  scaling = 10,
  transposition = 11,
  weighted_matching = 12,
  symmetric_pivoting = 20,
  factorization_algorithm = 23,
  zero_based = 34
};

enum Phase { analysis = 11, factorization = 22, substitution = 33, release = -1 };

MKL_INT matrix_type(Structure structure, bool complex) {
  if (structure == Structure::general) return complex ? 13 : 11;
  const MKL_INT definite = complex ? 4 : 2;
  return structure == Structure::positive_definite ? definite : -definite;
}

std::array<MKL_INT, 64> parameters(PardisoSettings settings) {
  constexpr MKL_INT minimum_degree = 0;
  constexpr MKL_INT serial_dissection = 2;
  constexpr MKL_INT parallel_dissection = 3;
  constexpr MKL_INT bunch_kaufman_without_forced_refinement = 3;
  const bool general = settings.structure == Structure::general;

  std::array<MKL_INT, 64> iparm{};
  iparm[no_defaults] = 1;
  iparm[zero_based] = 1;
  iparm[ordering] = settings.threads > 1 ? parallel_dissection : serial_dissection;
  if (settings.minimum_degree) iparm[ordering] = minimum_degree;
  iparm[refinement_steps] = settings.refinement;
  iparm[pivot_perturbation] = general ? 13 : 8;  // MKL's defaults, as negative powers of ten
  iparm[scaling] = iparm[weighted_matching] = settings.matching ? 1 : 0;
  if (settings.structure == Structure::indefinite) {
    iparm[symmetric_pivoting] = bunch_kaufman_without_forced_refinement;
  }
  // Not 10, the variant for unsymmetric matrices: in MKL 2026.2 it is no faster, and often crashes.
  iparm[factorization_algorithm] = settings.two_level ? 1 : 0;
  return iparm;
}

template <class T>
class TypedPardiso final : public Pardiso {
 public:
  TypedPardiso(const Pattern& a, const T* values, PardisoSettings settings)
      : n_(a.rows),
        type_(matrix_type(settings.structure, is_complex)),
        threads_(settings.threads),
        hermitian_(settings.structure != Structure::general),
        iparm_(parameters(settings)) {
    for (std::int32_t row = 0; row < n_; ++row) copy_row(a, values, row);
  }
  TypedPardiso(const TypedPardiso&) = delete;
  TypedPardiso& operator=(const TypedPardiso&) = delete;
  ~TypedPardiso() override { run(release); }

  bool analyse() override { return run(analysis); }
  bool factorize() override { return run(factorization); }
  bool solve(const void* b, void* x, std::int32_t count) override {
    return run(substitution, b, x, count);
  }
  bool solve_adjoint(const void* b, void* x) override {
    if (!hermitian_) iparm_[transposition] = is_complex ? 1 : 2;  // 1 also conjugates
    const bool solved = run(substitution, b, x);
    iparm_[transposition] = 0;
    return solved;
  }
  void set_refinement(int steps) override { iparm_[refinement_steps] = steps; }

 private:
  static constexpr bool is_complex = !std::is_same_v<T, double>;

  // Of a Hermitian matrix PARDISO takes the upper triangle, with every diagonal entry stored.
  void copy_row(const Pattern& a, const T* values, std::int32_t row) {
    if (hermitian_) {
      cols_.push_back(row);
      values_.emplace_back();
    }
    for (std::int32_t entry = a.row_offsets[row]; entry < a.row_offsets[row + 1]; ++entry) {
      const std::int32_t col = a.col_indices[entry];
      if (!hermitian_ || col > row) {
        cols_.push_back(col);
        values_.push_back(values[entry]);
      } else if (col == row) {
        values_[offsets_.back()] = values[entry];
      }
    }
    offsets_.push_back(static_cast<MKL_INT>(cols_.size()));
  }

  bool run(MKL_INT phase, const void* b = nullptr, void* x = nullptr, MKL_INT count = 1) {
    const MKL_INT one = 1;
    const MKL_INT silent = 0;
    MKL_INT error = 0;
    mkl_set_num_threads(threads_);
    // `b` is written only if iparm[5] asks for the solution there.
    pardiso(handle_.data(), &one, &one, &type_, &phase, &n_, values_.data(), offsets_.data(),
            cols_.data(), nullptr, &count, iparm_.data(), &silent, const_cast<void*>(b), x, &error);
    return error == 0;
  }

  MKL_INT n_;
  MKL_INT type_;
  int threads_;
  bool hermitian_;
  std::array<MKL_INT, 64> iparm_;
  std::array<void*, 64> handle_{};
  std::vector<MKL_INT> offsets_{0};
  std::vector<MKL_INT> cols_;
  std::vector<T> values_;
};

template <class T>
std::unique_ptr<Pardiso> make_typed(const Pattern& a, const void* values,
                                    PardisoSettings settings) {
  return std::make_unique<TypedPardiso<T>>(a, static_cast<const T*>(values), settings);
}

}  // namespace

std::unique_ptr<Pardiso> make_pardiso(const Pattern& a, const void* values, bool complex,
                                      PardisoSettings settings) {
  return complex ? make_typed<std::complex<double>>(a, values, settings)
                 : make_typed<double>(a, values, settings);
}

bool has_pardiso() { return true; }

}  // namespace spgrad::bench::peers
