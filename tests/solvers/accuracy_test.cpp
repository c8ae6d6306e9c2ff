// The manual's rule for accepting a solve, on a seeded family of hard systems. The reference solves
// each matrix as it is stored, with 60 digits.
#include <algorithm>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <vector>

#include "support/linear_systems.hpp"
#include "support/triplets.hpp"

namespace spgrad::test {
namespace {

using Precise = boost::multiprecision::number<boost::multiprecision::cpp_bin_float<60>,
                                              boost::multiprecision::et_off>;

// A complex system becomes a real one of twice the size.
Tensor real_matrix(const Tensor& a) {
  if (!is_complex(a.dtype())) return a;
  return cat({cat({real(a), -imag(a)}, 1), cat({imag(a), real(a)}, 1)}, 0);
}

Tensor real_vector(const Tensor& x) {
  return (is_complex(x.dtype()) ? cat({real(x), imag(x)}, 0) : x).to(DType::float64);
}

// By Gaussian elimination, with the pivot that is largest within its row.
Tensor solve_precisely(const Tensor& a, const Tensor& b) {
  const auto elements =
      cat({real_matrix(a).to(DType::float64), real_vector(b).unsqueeze(1)}, 1).to_vector<double>();
  const Index n = real_vector(b).numel();
  std::vector<std::vector<Precise>> rows;
  for (auto first = elements.begin(); first != elements.end(); first += n + 1) {
    const double size = std::abs(
        *std::ranges::max_element(first, first + n, {}, [](double x) { return std::abs(x); }));
    for (Precise& x : rows.emplace_back(first, first + n + 1)) x = ldexp(x, -std::ilogb(size));
  }
  for (Index k = 0; k < n; ++k) {
    std::swap(rows[k], *std::ranges::max_element(rows.begin() + k, rows.end(), {},
                                                 [&](const auto& row) { return abs(row[k]); }));
    for (Index i = k + 1; i < n; ++i) {
      if (rows[i][k] == 0) continue;
      const Precise factor = rows[i][k] / rows[k][k];
      for (Index j = k; j <= n; ++j) rows[i][j] -= factor * rows[k][j];
    }
  }
  std::vector<double> x(n);
  for (Index k = n; k-- > 0;) {
    const Precise unknown = rows[k][n] / rows[k][k];
    for (Index i = 0; i < k; ++i) rows[i][n] -= rows[i][k] * unknown;
    x[k] = unknown.convert_to<double>();
  }
  return tensor(x);
}

double length(const Tensor& x) { return std::sqrt(sum(x * x).item<double>()); }

// The matrices are dense, and in double precision until they are stored.
class Family {
 public:
  Family(std::uint64_t seed, DType dtype)
      : random_(seed),
        dtype_(dtype),
        wide_{is_complex(dtype) ? DType::complex128 : DType::float64},
        n_(3 + random_.below(is_complex(dtype) ? 8 : 16)) {}

  // With a condition number of about 10 to the `digits`, before its rows and columns are scaled.
  Tensor ill_conditioned(double digits) {
    const double condition = std::pow(10, digits);
    if (random_.one_in(3)) return stored(network(1 / condition));
    std::vector<double> spectrum(n_, 1);
    const Index small = 1 + random_.below(n_ - 1);
    for (Index i = 0; i < small; ++i)
      spectrum[i] = std::pow(condition, -1 + static_cast<double>(i) / static_cast<double>(small));
    return stored(with_spectrum(spectrum));
  }

  // Exactly, or but for the rounding of its entries.
  Tensor singular() {
    if (random_.one_in(3)) return stored(network(0));
    const Index rank = n_ - 1 - random_.below(2);
    if (random_.one_in(2)) {
      const auto whole = [&](const Shape& shape) {
        return random_.tensor(shape, {DType::int32}).to(wide_.dtype);
      };
      return stored(matmul(whole({n_, rank}), whole({rank, n_})));
    }
    std::vector<double> spectrum(n_, 0);
    std::fill_n(spectrum.begin(), rank, 1);
    return stored(with_spectrum(spectrum));
  }

  // A random one, or one that hides the matrix's weakness by having an ordinary solution.
  Tensor right_hand_side(const Tensor& a) {
    const Tensor x = random_.tensor({n_}, {dtype_});
    return random_.one_in(2) ? x : matmul(a, x);
  }

 private:
  Tensor unitary() {
    Tensor q = eye(n_, wide_);
    for (int reflection = 0; reflection < 3; ++reflection) {
      const Tensor v = random_.tensor({n_, 1}, wide_);
      q = q - matmul(matmul(q, v), conj(v).transpose()) * 2 / sum(v * conj(v));
    }
    return q;
  }

  Tensor with_spectrum(const std::vector<double>& spectrum) {
    const Tensor u = unitary();
    const bool is_hermitian = random_.one_in(2);
    const Tensor a = matmul(u * tensor(spectrum).to(wide_.dtype),
                            conj(is_hermitian ? u : unitary()).transpose());
    return is_hermitian ? (a + conj(a).transpose()) / 2 : a;
  }

  // Resistors, with a leak to the ground at each node.
  Tensor network(double leak) {
    Triplets a(n_);
    const auto conductance = [&] { return std::abs(random_.tensor({}, doubles()).item<double>()); };
    for (Index i = 0; i < n_; ++i) {
      a.add(i, i, 10 * leak);
      for (int edge = 0; i > 0 && edge < 2; ++edge) a.connect(i, random_.below(i), conductance());
    }
    return a.matrix(wide_.dtype).to_dense();
  }

  // In units that differ by up to 10¹², for each row and column alike or not.
  Tensor stored(const Tensor& a) {
    const double spread = random_.pick<double>({0, 2, is_single(dtype_) ? 4.0 : 7.0});
    const auto units = [&] {
      return exp(random_.tensor({n_}, doubles()) * spread).to(wide_.dtype);
    };
    const Tensor rows = units();
    return (a * (rows.unsqueeze(1) * (random_.one_in(2) ? rows : units()))).to(dtype_);
  }

  Random random_;
  DType dtype_;
  Options wide_;
  Index n_;
};

// SPGRAD_SEEDS asks for more.
void for_each_seed(const std::function<void(Family&, DType, int)>& body) {
  const char* asked = std::getenv("SPGRAD_SEEDS");
  const int seeds = asked != nullptr ? std::stoi(asked) : 100;
  for_solver_dtypes([&](Options options) {
    for (int seed = 0; seed < seeds; ++seed) {
      Family family(seed, options.dtype);
      subcase(text("seed ", seed), [&] { body(family, options.dtype, seed); });
    }
  });
}

std::optional<Tensor> unless_refused(const std::function<Tensor()>& solver) {
  try {
    return solver();
  } catch (const SolveError&) {
    return std::nullopt;
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(solve_accuracy)

BOOST_AUTO_TEST_CASE(a_direct_answer_is_right_and_a_well_posed_system_gets_one) {
  for_each_seed([](Family& family, DType dtype, int seed) {
    const double digits = (seed % 20) * (is_single(dtype) ? 0.5 : 1);
    const bool is_well_posed = digits <= (is_single(dtype) ? 5 : 13);
    const Tensor a = family.ill_conditioned(digits);
    const Tensor b = family.right_hand_side(a).requires_grad_();
    for (const bool adjoint : {false, true}) {
      const Tensor expected = solve_precisely(adjoint ? conj(a).transpose() : a, b.detach());
      for_methods({Method::automatic, Method::lu}, [&](Method method) {
        const auto x = unless_refused([&] {
          const Tensor forward = solve(to_csr(a), b, {.method = method});
          return adjoint ? grad(forward, {b}, b.detach())[0] : forward.detach();
        });
        expect(x || !is_well_posed, text("refused at a condition number of 1e", digits));
        if (!x) return;
        const double error = length(real_vector(*x) - expected) / length(expected);
        expect(error <= 1e-6, text("an error of ", error));
      });
    }
  });
}

BOOST_AUTO_TEST_CASE(a_singular_system_is_refused_whatever_its_right_hand_side) {
  for_each_seed([](Family& family, DType /*dtype*/, int /*seed*/) {
    const Tensor a = family.singular();
    for_methods(direct_methods, [&](Method method) {
      EXPECT_ERROR(SolveError, "solve",
                   solve(to_csr(a), family.right_hand_side(a), {.method = method}));
    });
  });
}

BOOST_AUTO_TEST_CASE(an_iterative_answer_has_the_promised_residual) {
  int answers = 0;
  for_each_seed([&](Family& family, DType dtype, int seed) {
    const Tensor a = seed % 10 == 9 ? family.singular() : family.ill_conditioned(seed % 10);
    const Tensor b = family.right_hand_side(a);
    const Tensor wide = real_matrix(a).to(DType::float64);
    for_methods(iterative_methods, [&](Method method) {
      const auto answer = unless_refused(
          [&] { return solve(to_csr(a), b, {.method = method, .max_iterations = 100}); });
      if (!answer) return;
      ++answers;
      const Tensor x = real_vector(*answer);
      const double rounding =
          (is_single(dtype) ? 0x1p-24 : 0x1p-51) * length(matmul(abs(wide), abs(x)));
      const double limit = (is_single(dtype) ? 1e-3 : 1e-10) * length(real_vector(b)) + rounding;
      const double residual = length(real_vector(b) - matmul(wide, x));
      expect(residual <= limit, text("a residual of ", residual, " against ", limit));
    });
  });
  BOOST_TEST(answers > 300);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
