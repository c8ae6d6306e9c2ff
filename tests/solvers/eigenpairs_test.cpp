// eigsh, against a dense reference and against spectra that are known.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <numbers>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

using Eigenvalues = std::vector<double>;

// Jacobi's method for a pencil: each congruence clears one entry of both matrices.
Eigenvalues dense_eigenvalues(const CsrTensor& matrix, const std::optional<CsrTensor>& mass) {
  const Index n = matrix.shape()[0];
  std::vector<Complex> a = matrix.to_dense().to_vector<Complex>();
  std::vector<Complex> m = (mass ? mass->to_dense() : eye(n)).to_vector<Complex>();
  // Columns p and q become p + β q and α p + q, and then the rows do likewise.
  const auto transform = [&](std::vector<Complex>& x, Index p, Index q, Complex alpha,
                             Complex beta) {
    for (Index i = 0; i < n; ++i) {
      const Complex old = std::exchange(x[i * n + p], x[i * n + p] + beta * x[i * n + q]);
      x[i * n + q] += alpha * old;
    }
    for (Index i = 0; i < n; ++i) {
      const Complex old =
          std::exchange(x[p * n + i], x[p * n + i] + std::conj(beta) * x[q * n + i]);
      x[q * n + i] += std::conj(alpha) * old;
    }
  };
  for (int sweep = 0; sweep < 9; ++sweep) {
    for (Index p = 0; p < n; ++p) {
      for (Index q = p + 1; q < n; ++q) {
        const auto cross = [&](Index i, Index j) { return a[i] * m[j] - m[i] * a[j]; };
        const Complex first = cross(p * n + p, p * n + q);
        const Complex second = cross(q * n + q, p * n + q);
        const Complex half = (cross(p * n + p, q * n + q) + cross(q * n + p, p * n + q)) / 2.0;
        const double square = half.real() * half.real() - half.imag() * half.imag() +
                              (std::conj(first) * second).real();
        const Complex root = half + std::copysign(std::sqrt(std::max(square, 0.0)), half.real());
        if (root == 0.0) continue;
        transform(a, p, q, second / root, -std::conj(first) / root);
        transform(m, p, q, second / root, -std::conj(first) / root);
      }
    }
  }
  Eigenvalues values;
  for (Index i = 0; i < n; ++i) values.push_back(a[i * n + i].real() / m[i * n + i].real());
  return values;
}

Eigenvalues wanted_among(Eigenvalues all, Index k, const EigenOptions& options) {
  std::ranges::sort(all, {}, [&](double value) {
    if (options.shift) return std::abs(value - *options.shift);
    return options.which == Spectrum::largest ? -value : value;
  });
  all.resize(k);
  std::ranges::sort(all);
  return all;
}

double largest_of(const Tensor& x) { return max(abs(x)).item<double>(); }

// The values are the wanted ones, and the vectors are orthonormal and belong to them.
void expect_pairs(const CsrTensor& a, Index k, const EigenOptions& options, const Eigenvalues& all,
                  Where where = Where()) {
  const auto [values, v] = eigsh(a, k, options);
  const double slack = is_single(a.dtype()) ? 1e-5 : 1e-10;
  const double size = largest_of(reals(all));
  const double error = largest_of(values.to(DType::float64) - reals(wanted_among(all, k, options)));
  expect(error <= slack * size, text("a value is off by ", error), where);
  const Tensor mv = options.mass ? matmul(*options.mass, v) : v;
  const double residual = largest_of(matmul(a, v) - mv * values.to(a.dtype()));
  expect(residual <= 10 * slack * size, text("a residual is ", residual), where);
  expect_near(matmul(conj(v).transpose(), mv), eye(k, {a.dtype(), a.device()}), slack, where);
}

CsrTensor hermitian_part(const CsrTensor& a) { return (a + conj(a).transpose()) / 2; }

CsrTensor indefinite(Random& random, Index n, Options options) {
  const Entries at = scattered(random, n, n, 4 * n);
  return hermitian_part(build<CsrTensor>(at, random.tensor({4 * n}, options)));
}

// A matrix with its eigenvalues.
struct Known {
  CsrTensor matrix;
  Eigenvalues values;
};

// The Laplacian of a box of points, with free ends.
Known free_box(const std::vector<Index>& sides) {
  Known box{sparse_eye(1, doubles()) * 0, {0}};
  for (const Index side : sides) {
    box.matrix =
        kron(box.matrix, sparse_eye(side, doubles())) +
        kron(sparse_eye(box.matrix.shape()[0], doubles()), laplacian(side, 1, doubles()).to_csr());
    for (const double value : std::exchange(box.values, {})) {
      for (Index j = 0; j < side; ++j) {
        box.values.push_back(value + 2 - 2 * std::cos(std::numbers::pi * j / side));
      }
    }
  }
  return box;
}

Known copies_of(const Known& one, Index count) {
  Known all{kron(sparse_eye(count, doubles()), one.matrix), {}};
  for (const double value : one.values) all.values.insert(all.values.end(), count, value);
  return all;
}

// The same eigenvalues, with each unknown turned by a phase of its own.
CsrTensor with_phases(const CsrTensor& a) {
  const Options options{DType::complex128, a.device()};
  const Tensor phases = exp(arange(a.shape()[0], options) * Complex(0, 1));
  return a.to(options.dtype) * phases * conj(phases).unsqueeze(1);
}

// With 2 on the diagonal and −1 beside it.
Known held_line(Index n) {
  Known line{free_box({n + 2}).matrix.slice(0, 1, n + 1).slice(1, 1, n + 1), {}};
  for (Index j = 1; j <= n; ++j) {
    line.values.push_back(std::pow(2 * std::sin(std::numbers::pi / 2 * j / (n + 1)), 2));
  }
  return line;
}

// Each value is right by its own size.
void expect_digits(const Tensor& values, const Eigenvalues& expected, double slack,
                   Where where = Where()) {
  const double error = largest_of(values.to(DType::float64) / reals(expected) - 1);
  expect(error <= slack, text("a value is off by a share of ", error), where);
}

// The stiffness and consistent mass of a unit cantilever, in Hermite elements.
std::pair<CsrTensor, CsrTensor> cantilever(Index elements) {
  const double h = 1.0 / elements;
  const auto assemble = [&](const std::vector<double>& element, double factor) {
    std::vector<Index> rows;
    std::vector<Index> columns;
    std::vector<double> entries;
    for (Index first = -2; first < 2 * elements - 2; first += 2) {
      for (Index e = 0; e < 16; ++e) {
        if (first + std::min(e / 4, e % 4) < 0) continue;
        rows.push_back(first + e / 4);
        columns.push_back(first + e % 4);
        entries.push_back(element[e] * factor * std::pow(h, e / 4 % 2 + e % 2));
      }
    }
    return coo(rows, columns, reals(entries), {2 * elements, 2 * elements}).to_csr();
  };
  return {assemble({12, 6, -12, 6, 6, 4, -6, 2, -12, -6, 12, -6, 6, 2, -6, 4}, 1 / (h * h * h)),
          assemble({156, 22, 54, -13, 22, 4, 13, -3, 54, 13, 156, -22, -13, -3, -22, 4}, h / 420)};
}

Tensor projector(const Tensor& v) { return matmul(v, conj(v).transpose()); }

// The gradient along one random Hermitian direction, beside a central difference.
void expect_slope(const CsrTensor& a, const std::function<Tensor(const CsrTensor&)>& loss) {
  constexpr double step = 1e-6;
  const CsrTensor direction =
      hermitian_part(a.with_values(Random(9).tensor({a.nnz()}, {a.dtype(), a.device()})));
  const Tensor t = leaf({0});
  const Tensor slope = grad(loss(a + direction * t.to(a.dtype())), {t})[0];
  const Tensor change = loss(a + direction * step) - loss(a - direction * step);
  expect_near(slope, change.reshape({1}) / (2 * step), 1e-5);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(eigenpairs)

BOOST_AUTO_TEST_CASE(agree_with_a_dense_reference) {
  Random random(1);
  for_solver_dtypes([&](Options options) {
    for (const Index n : {1, 2, 9, 21}) {
      const CsrTensor a = indefinite(random, n, options);
      const CsrTensor definite = positive_definite(random, n, options).to_csr();
      for (const auto& mass : {std::optional<CsrTensor>(), std::optional(definite),
                               std::optional(diag(diagonal(definite)))}) {
        const Eigenvalues all = dense_eigenvalues(a, mass);
        for (const Index k : {Index{1}, 1 + random.below(n), n}) {
          subcase(text("n = ", n, ", k = ", k, ", mass of ", mass ? mass->nnz() : 0), [&] {
            expect_pairs(a, k, {.mass = mass}, all);
            expect_pairs(a, k, {.which = Spectrum::largest, .mass = mass}, all);
            for (const double shift : {0.01, random.pick(all), -1e3, 1e3}) {
              expect_pairs(a, k, {.shift = shift, .mass = mass}, all);
            }
          });
        }
      }
    }
  });
}

// The square takes factors, and the cube a polynomial.
BOOST_AUTO_TEST_CASE(find_every_copy) {
  for (const Known& box : {free_box({24, 24}), free_box({5, 5, 5, 5})}) {
    expect_pairs(box.matrix, 14, {}, box.values);
    expect_pairs(with_phases(box.matrix), 12, {.which = Spectrum::largest}, box.values);
    expect_pairs(box.matrix, 7, {.shift = 1.3}, box.values);
  }
}

BOOST_AUTO_TEST_CASE(find_every_copy_for_any_k) {
  const Known cube = free_box({4, 4, 4});
  for (Index k = 2; k < 36; k += 3) expect_pairs(cube.matrix, k, {}, cube.values);
}

BOOST_AUTO_TEST_CASE(find_more_copies_than_a_block_holds) {
  const Known forest = copies_of(free_box({11}), 19);
  for (const Index k : {3, 19, 30}) {
    expect_pairs(forest.matrix, k, {}, forest.values);
    expect_pairs(forest.matrix, k, {.shift = forest.values[60]}, forest.values);
  }
  const CsrTensor mass = forest.matrix + sparse_eye(209, doubles());
  Eigenvalues ratios = forest.values;
  for (double& value : ratios) value /= value + 1;
  expect_pairs(forest.matrix, 21, {.mass = mass}, ratios);

  // A cube of ten dimensions has the eigenvalue 2 j in "10 choose j" copies.
  const Known cube = free_box(std::vector<Index>(10, 2));
  expect_pairs(cube.matrix, 13, {}, cube.values);
  expect_pairs(sparse_eye(700, doubles()), 10, {}, Eigenvalues(700, 1));
  expect_pairs(sparse_eye(30, doubles()) * 0, 10, {}, Eigenvalues(30, 0));
}

// Rounding leaves their zeros on either side of 0.
BOOST_AUTO_TEST_CASE(take_free_bodies) {
  for_solver_dtypes([](Options options) {
    Random random(4);
    // A plane truss with a bar between every two nodes can move rigidly in three ways.
    constexpr Index nodes = 8;
    const Eigenvalues place = random.tensor({2 * nodes}, {DType::float64}).to_vector<double>();
    std::vector<double> strains;
    for (Index i = 0; i < nodes; ++i) {
      for (Index j = 0; j < i; ++j) {
        const auto bar = strains.insert(strains.end(), 2 * nodes, 0);
        for (const Index axis : {0, 1}) {
          bar[2 * i + axis] = place[2 * i + axis] - place[2 * j + axis];
          bar[2 * j + axis] = -bar[2 * i + axis];
        }
      }
    }
    const Tensor b = reals(strains).reshape({-1, 2 * nodes});
    const CsrTensor truss = to_csr(matmul(b.transpose(), b)).to(options.dtype);
    const CsrTensor mass = positive_definite(random, 2 * nodes, options).to_csr();
    expect_pairs(truss, 5, {.mass = mass}, dense_eigenvalues(truss, mass));

    const CsrTensor graph =
        block_diag({laplacian(3, 3, options, 0, &random).to_csr(),
                    laplacian(2, 4, options, 0, &random).to_csr(), sparse_eye(2, options) * 0});
    expect_pairs(graph, 6, {}, dense_eigenvalues(graph, {}));
    expect_pairs(graph, 6, {.shift = 0}, dense_eigenvalues(graph, {}));
  });
}

// Vectors for the many zeros converge at the first step, before the nearer one shows.
BOOST_AUTO_TEST_CASE(look_past_copies_that_converge_at_once) {
  Eigenvalues all(400, 0);
  all[0] = -20;
  all[1] = 20;
  expect_pairs(diag(reals(all)), 2, {.shift = -11}, all);
}

BOOST_AUTO_TEST_CASE(span_many_decades) {
  Eigenvalues all;
  for (int exponent = -30; exponent < 3; exponent += 2) all.push_back(std::pow(10, exponent));
  expect_pairs(diag(reals(all)).to(DType::complex128), std::ssize(all), {}, all);
}

// The pole has to move past the outlier, to where the other eigenvalues crowd.
BOOST_AUTO_TEST_CASE(resolve_a_band_beyond_an_outlier) {
  const Known line = free_box({3000});
  Eigenvalues all = line.values;
  all.push_back(-50);
  expect_pairs(block_diag({line.matrix, diag(reals({-50}))}), 4, {}, all);
}

BOOST_AUTO_TEST_CASE(keep_their_digits_beside_a_penalty_and_at_any_scale) {
  const CsrTensor line = laplacian(12, 1, doubles()).to_csr();
  const Tensor expected =
      reals(wanted_among(dense_eigenvalues(line.slice(0, 1, 12).slice(1, 1, 12), {}), 3, {}));
  const CsrTensor held = line + coo({0}, {0}, reals({1e30}), {12, 12}).to_csr();
  for (const double scale : {1.0, 1e-250, 1e250}) {
    expect_near(eigsh(held * scale, 3).values / scale, expected, 1e-12);
    const CsrTensor mass = sparse_eye(12, doubles()) * scale;
    expect_near(eigsh(held, 3, {.mass = mass}).values * scale, expected, 1e-12);
  }
}

// A penalty holds its point still, which leaves a shorter line.
BOOST_AUTO_TEST_CASE(keep_their_digits_behind_outliers_at_the_wanted_end) {
  const CsrTensor line = held_line(200).matrix;
  const Eigenvalues rest = held_line(198).values;
  for (const double penalty : {1e10, 1e12, 1e30}) {
    const CsrTensor a =
        line + coo({0, 199}, {0, 199}, reals({penalty, 3 * penalty}), {200, 200}).to_csr();
    const Eigenvalues top{rest[196], rest[197], penalty + 2, 3 * penalty + 2};
    expect_digits(eigsh(a, 4, {Spectrum::largest}).values, top, 1e-12);
    expect_digits(eigsh(a.to(DType::float32), 4, {Spectrum::largest}).values, top, 1e-6);
    const auto [values, v] = eigsh(with_phases(a) * -1, 4);
    expect_digits(-values, {top.rbegin(), top.rend()}, 1e-12);
    expect_near(matmul(conj(v).transpose(), v), eye(4, {v.dtype(), v.device()}), 1e-13);
  }
  Eigenvalues masses(200, 1);
  masses[0] = 1e-14;
  // The other points see the light one as massless, which leaves 1.5 on their first diagonal.
  const CsrTensor condensed =
      held_line(199).matrix + coo({0}, {0}, reals({-0.5}), {199, 199}).to_csr();
  expect_digits(eigsh(line, 2, {.which = Spectrum::largest, .mass = diag(reals(masses))}).values,
                {eigsh(condensed, 1, {Spectrum::largest}).values.item<double>(), 2e14}, 1e-12);
}

// Links join the points in twos, which leaves a line of half the length with twice the mass.
BOOST_AUTO_TEST_CASE(keep_their_digits_behind_stiff_links) {
  const CsrTensor links = kron(sparse_eye(6, doubles()), free_box({2}).matrix) * 1e12;
  const Tensor values = eigsh(held_line(12).matrix + links, 7, {Spectrum::largest}).values;
  expect_digits(values.slice(0, 0, 1), {held_line(6).values.back() / 2}, 1e-3);
}

// This box starts with a polynomial. A shift can't move, so it may only refuse.
BOOST_AUTO_TEST_CASE(find_copies_behind_outliers_of_several_sizes) {
  Known box = free_box({5, 5, 5, 5});
  box.values.insert(box.values.end(), {1e15, 1e40});
  const CsrTensor a = block_diag({box.matrix, diag(reals({1e15, 1e40}))});
  expect_digits(eigsh(a, 7, {Spectrum::largest}).values,
                wanted_among(box.values, 7, {Spectrum::largest}), 1e-12);
  const CsrTensor line = block_diag({held_line(50).matrix, diag(reals({1e15}))});
  expect_mentions(EXPECT_ERROR(SolveError, "eigsh", eigsh(line, 2, {.shift = 9e14})),
                  {"can't be told apart", "shift near"});
}

// The worst that rounding could do to these eigenvalues is more than their gaps.
BOOST_AUTO_TEST_CASE(stay_apart_in_ill_conditioned_problems) {
  const Known line = held_line(20000);
  Eigenvalues squares = wanted_among(line.values, 4, {});
  for (double& value : squares) value *= value;
  expect_digits(eigsh(matmul(line.matrix, line.matrix), 4).values, squares, 0.02);

  const auto [stiffness, mass] = cantilever(5000);
  const Eigenvalues modes{12.362, 485.52, 3806.5, 14617};
  for (const Index k : {1, 4}) {
    const Tensor factor = leaf({1});
    const Tensor values = eigsh(stiffness, k, {.mass = mass / factor}).values;
    expect_digits(values.detach(), wanted_among(modes, k, {}), 0.02);
    expect_digits(grad(values.select(0, 0), {factor})[0], {modes[0]}, 0.05);
  }
  const CsrTensor three = sparse_eye(3, doubles());
  expect_digits(eigsh(kron(three, stiffness), 4, {.mass = kron(three, mass)}).values,
                {modes[0], modes[0], modes[0], modes[1]}, 0.02);
}

BOOST_AUTO_TEST_CASE(have_a_fixed_phase) {
  const double root = std::sqrt(0.5);
  expect_close(eigsh(square(2, {2, 1, 1, 2}), 2).vectors, reals({root, root, -root, root}, {2, 2}));
  const Tensor v = eigsh(with_phases(square(2, {1, 1, 1, 9})), 1, {Spectrum::largest}).vectors;
  const Complex largest = v.to_vector<Complex>()[1];
  BOOST_TEST((largest.real() > 0.9 && largest.imag() == 0));
}

BOOST_AUTO_TEST_CASE(may_be_none) {
  for (const Index n : {0, 3}) {
    const CsrTensor a = sparse_eye(n, doubles()).requires_grad_();
    const Eigenpairs none = eigsh(a, 0);
    expect_tensor(none.vectors, {n, 0}, {});
    sum(none.values).backward();
    expect_grad(a.values(), std::vector<Complex>(n, 0));
  }
}

BOOST_AUTO_TEST_CASE(repeat_on_any_number_of_threads) {
  const RestoreRuntime restore;
  const CsrTensor a = free_box({14, 15, 16}).matrix;
  set_num_threads(1);
  const Tensor alone = eigsh(a, 3).vectors;
  set_num_threads(3);
  expect_equal(eigsh(a, 3).vectors, alone);
}

BOOST_AUTO_TEST_CASE(pass_gradcheck) {
  Random random(2);
  for (const DType dtype : {DType::float64, DType::complex128}) {
    const CsrTensor a = indefinite(random, 6, {dtype, test_device()});
    const CsrTensor mass = positive_definite(random, 6, {dtype, test_device()}).to_csr();
    for (const EigenOptions& options : {EigenOptions{Spectrum::largest}, {.shift = 0.01}}) {
      const auto both = [&](const Tensors& x) {
        EigenOptions with_mass = options;
        with_mass.mass = hermitian_part(mass.with_values(x[1]));
        const auto [values, v] = eigsh(hermitian_part(a.with_values(x[0])), 2, with_mass);
        return cat({values.to(dtype).unsqueeze(0), v});
      };
      gradcheck(both, {a.values(), mass.values()});
    }
  }
}

// Each box has a repeated eigenvalue straight after its lowest.
BOOST_AUTO_TEST_CASE(have_gradients_that_treat_copies_alike) {
  for (const auto& sides : {std::vector<Index>{5, 5}, std::vector<Index>{5, 5, 5, 5}}) {
    const CsrTensor box = free_box(sides).matrix;
    const Index k = std::ssize(sides) + 1;
    for (const CsrTensor& a : {box, with_phases(box)}) {
      const Tensor probe = Random(3).tensor({a.shape()[0]}, {a.dtype(), a.device()});
      const auto loss = [&](const Eigenpairs& pairs) {
        return sum(pow(pairs.values, 2)) + norm(matmul(probe, pairs.vectors));
      };
      expect_slope(a, [&](const CsrTensor& x) { return loss(eigsh(x, k)); });
      if (k > 3) continue;
      const CsrTensor identity = sparse_eye(a.shape()[0], {a.dtype(), a.device()});
      expect_slope(a + identity,
                   [&](const CsrTensor& x) { return loss(eigsh(a, k, {.mass = x})); });
    }
  }
}

BOOST_AUTO_TEST_CASE(refuse_gradients_that_do_not_exist) {
  for_solver_dtypes([&](Options options) {
    const CsrTensor a = laplacian(4, 4, options).to_csr().detach().requires_grad_();
    const auto refusal = [](const Tensor& x) {
      return EXPECT_ERROR(SolveError, "backward", real(sum(x)).backward({.retain_graph = true}));
    };
    const auto [values, v] = eigsh(a, 3);
    expect_mentions(refusal(values.select(0, 1)), {"repeated in pairs 1 to 2", "values"});
    expect_mentions(refusal(v.select(1, 2).select(0, 0)), {"repeated in pairs 1 to 2", "vectors"});
    const Eigenpairs cut = eigsh(a, 2);
    expect_mentions(refusal(cut.values), {"pair 1", "k = 2 cuts", "raise k"});
    expect_mentions(refusal(projector(cut.vectors).select(0, 0)), {"k = 2 cuts"});
    expect_mentions(refusal(values * nan), {"incoming gradient"});
    BOOST_TEST(!a.grad());

    // The simple pair below the copies is not affected, and neither is a projector onto them.
    const auto gradient = [&](const Tensor& x) {
      return grad(real(x), {a.values()}, {.retain_graph = true})[0];
    };
    const auto corner = [](const Tensor& x) { return projector(x).select(0, 0).select(0, 0); };
    expect_close(gradient(cut.values.select(0, 0)), full({a.nnz()}, 1.0 / 16, options));
    expect_close(gradient(corner(v)),
                 gradient(corner(cut.vectors.slice(1, 0, 1)) + corner(v.slice(1, 1, 3))));
  });
  const CsrTensor tied = diag(reals({1, 3})).requires_grad_();
  expect_mentions(
      EXPECT_ERROR(SolveError, "backward", eigsh(tied, 1, {.shift = 2}).values.backward()),
      {"equally near"});
}

BOOST_AUTO_TEST_CASE(refuse_bad_input) {
  const CsrTensor a = square(2, {2, 1, 1, 2});
  const auto refusal = [](const CsrTensor& matrix, const EigenOptions& options) {
    return EXPECT_ERROR(SolveError, "eigsh", eigsh(matrix, 1, options));
  };
  expect_mentions(refusal(tril(a), {}), {"the matrix is not symmetric", "Triangle::lower"});
  expect_mentions(refusal(a.to(DType::complex128) * Complex(0, 1), {}), {"not Hermitian"});
  expect_mentions(refusal(a, {.mass = triu(a)}), {"the mass is not symmetric"});
  for (const CsrTensor& mass :
       {square(2, {1, 0, 0, 0}), square(2, {1, 2, 2, 1}), square(2, {0.1, 0.3, 0.3, 0.9})}) {
    expect_mentions(refusal(a, {.mass = mass}), {"the mass is not positive definite"});
  }
  expect_mentions(refusal(square(2, {1, 0, 0, nan}), {}), {"row 1, column 1"});
  expect_mentions(refusal(a, {.shift = inf}), {"shift"});
  expect_mentions(refusal(a, {.tolerance = 0}), {"tolerance"});
  expect_mentions(refusal(free_box({30}).matrix, {.which = Spectrum::largest, .tolerance = 1e-30}),
                  {"larger tolerance"});
  expect_mentions(refusal(a * 8e307, {Spectrum::largest}), {"overflows"});

  EXPECT_ERROR(ShapeError, "eigsh", eigsh(a, 3));
  EXPECT_ERROR(ShapeError, "eigsh", eigsh(a, -1));
  EXPECT_ERROR(ShapeError, "eigsh", eigsh(a.slice(0, 0, 1), 1));
  EXPECT_ERROR(ShapeError, "eigsh", eigsh(a.with_values(ones({2, 4}, doubles())), 1));
  EXPECT_ERROR(ShapeError, "eigsh", eigsh(a, 1, {.mass = sparse_eye(3, doubles())}));
}

BOOST_AUTO_TEST_CASE(notice_a_write_before_backward) {
  const CsrTensor a = square(2, {2, 1, 1, 2}).requires_grad_();
  const Tensor lowest = eigsh(a, 1).values;
  a.values().detach().mul_(2);
  EXPECT_ERROR(AutogradError, "backward", lowest.backward());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
