#include "support/linear_systems.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <span>
#include <stdexcept>
#include <utility>

namespace spgrad::test {
namespace {

constexpr Index entries_per_row = 3;

Tensor on_host(const Tensor& x) { return x.detach().to(Device::cpu()).to(DType::complex128); }

// Appends a diagonal that outweighs each row and column of `at`, whose values are below 3.
CooTensor with_heavy_diagonal(Random& random, Entries at, const Tensor& values) {
  const Index n = at.height;
  std::vector<double> weights(n, 2);
  for (std::size_t entry = 0; entry < at.rows.size(); ++entry) {
    weights[at.rows[entry]] += 3;
    weights[at.cols[entry]] += 3;
  }
  for (Index i = 0; i < n; ++i) {
    at.rows.push_back(i);
    at.cols.push_back(i);
  }
  Shape shape = values.shape();
  shape[shape.size() - 1] = n;
  const Tensor heavy = tensor(weights) + random.tensor(shape, {DType::float64}) / 2;
  return build<CooTensor>(at, cat({values, heavy.to(values.dtype()).to(values.device())}, -1));
}

// Replaces `a` [n, n] by the identity and `inverse`, the identity, by a's inverse.
double eliminate(Index n, std::span<Complex> a, std::span<Complex> inverse) {
  double logdet = 0;
  for (Index col = 0; col < n; ++col) {
    Index best = col;
    for (Index row = col; row < n; ++row) {
      if (std::abs(a[row * n + col]) > std::abs(a[best * n + col])) best = row;
    }
    const Complex pivot = a[best * n + col];
    logdet += std::log(std::abs(pivot));
    for (const auto& matrix : {a, inverse}) {
      for (Index j = 0; j < n; ++j) {
        std::swap(matrix[best * n + j], matrix[col * n + j]);
        matrix[col * n + j] /= pivot;
      }
    }
    for (Index row = 0; row < n; ++row) {
      const Complex factor = a[row * n + col];
      if (row == col || factor == 0.0) continue;
      for (const auto& matrix : {a, inverse}) {
        for (Index j = 0; j < n; ++j) matrix[row * n + j] -= factor * matrix[col * n + j];
      }
    }
  }
  return logdet;
}

template <Sparse S>
void expect_solves_as(const S& matrix, const Tensor& given, const SolveOptions& options,
                      Where where) {
  const S a = matrix.detach().requires_grad_();
  const Tensor b = given.detach().requires_grad_();
  const Tensor x = solve(a, b, options);
  expect(x.dtype() == b.dtype() && x.device() == b.device(),
         text("got ", x.dtype(), " on ", x.device()), where);
  const Tensor upstream = Random(3).tensor(x.shape(), {x.dtype(), x.device()});
  const auto gradients = grad(x, {a.values(), b}, upstream);

  const Entries at = entries_of(a.to_coo());
  const Solved expected = solve_densely(oracle::scatter(at, on_host(a.values())), b, upstream);
  const double allowed = accuracy(b.dtype(), options.method);
  subcase("x", [&] { expect_near(x, expected.x, allowed, where); });
  subcase("dA", [&] {
    expect_near(gradients[0], oracle::gather(at, expected.values_gradient), allowed, where);
  });
  subcase("db", [&] { expect_near(gradients[1], expected.b_gradient, allowed, where); });
}

}  // namespace

void for_methods(const Methods& methods, const std::function<void(Method)>& body) {
  constexpr std::array names{"automatic", "cholesky", "lu",  "cg",
                             "bicgstab",  "gmres",    "ldl", "minres"};
  for (const Method method : methods) {
    subcase(names.at(static_cast<std::size_t>(method)), [&] { body(method); });
  }
}

void for_solver_dtypes(const std::function<void(Options)>& body) {
  for (const DType dtype : {DType::float32, DType::float64, DType::complex64, DType::complex128}) {
    subcase(text(dtype), [&] { body({dtype, test_device()}); });
  }
}

bool is_single(DType dtype) { return dtype == DType::float32 || dtype == DType::complex64; }

Options doubles() { return {DType::float64, test_device()}; }

CooTensor dominant(Random& random, Index n, Options options, Shape batch) {
  const Entries at = scattered(random, n, n, entries_per_row * n);
  batch.push_back(entries_per_row * n);
  return with_heavy_diagonal(random, at, random.tensor(batch, options));
}

CooTensor positive_definite(Random& random, Index n, Options options, const Shape& batch) {
  const CooTensor a = dominant(random, n, options, batch);
  const Entries half = entries_of(a);
  Entries at = half;
  at.rows.insert(at.rows.end(), half.cols.begin(), half.cols.end());
  at.cols.insert(at.cols.end(), half.rows.begin(), half.rows.end());
  return build<CooTensor>(at, cat({a.values(), conj(a.values())}, -1));
}

CooTensor matrix_for(Method method, Random& random, Index n, Options options, const Shape& batch) {
  const bool needs_symmetry = method == Method::cholesky || method == Method::ldl ||
                              method == Method::cg || method == Method::minres;
  return needs_symmetry ? positive_definite(random, n, options, batch)
                        : dominant(random, n, options, batch);
}

CooTensor laplacian(Index width, Index height, Options options, double leak,
                    Random* conductivities) {
  const Index n = width * height;
  Entries at{n, n, {}, {}};
  std::vector<double> values;
  const auto connect = [&](Index i, Index j) {
    const double k =
        conductivities ? 0.1 + static_cast<double>(conductivities->below(1000)) / 333 : 1;
    at.rows.insert(at.rows.end(), {i, i, j, j});
    at.cols.insert(at.cols.end(), {i, j, i, j});
    values.insert(values.end(), {k, -k, -k, k});
  };
  for (Index i = 0; i < n; ++i) {
    if ((i + 1) % width != 0) connect(i, i + 1);
    if (i + width < n) connect(i, i + width);
    at.rows.push_back(i);
    at.cols.push_back(i);
    values.push_back(leak);
  }
  return build<CooTensor>(at, tensor(values).to(options.dtype).to(options.device));
}

CsrTensor square(Index n, const std::vector<double>& elements) {
  return to_csr(reals(elements, {n, n}));
}

Entries entries_of(const CooTensor& a) {
  const auto rows = a.row_indices();
  const auto cols = a.col_indices();
  return {a.shape().end()[-2],
          a.shape().back(),
          {rows.begin(), rows.end()},
          {cols.begin(), cols.end()}};
}

Tensor adjoint_of(const Tensor& dense) { return conj(dense).transpose(); }

DenseInverse invert(const Tensor& dense) {
  const Index n = dense.shape().back();
  auto elements = dense.to_vector<Complex>();
  auto inverse = eye(n).expand(dense.shape()).to_vector<Complex>();
  std::vector<double> logdets;
  for (Index first = 0; first < dense.numel(); first += n * n) {
    logdets.push_back(
        eliminate(n, std::span(elements).subspan(first), std::span(inverse).subspan(first)));
  }
  const Shape batch(std::span(dense.shape().begin(), dense.shape().size() - 2));
  return {tensor(inverse, dense.shape()), tensor(logdets, batch)};
}

double relative_residual(const CooTensor& a, const Tensor& x, const Tensor& b) {
  using Wide = std::complex<long double>;
  const auto values = a.values().to_vector<Complex>();
  const auto solution = x.to_vector<Complex>();
  const auto wanted = b.to_vector<Complex>();
  const auto norm = [](const std::vector<Wide>& vector) {
    long double total = 0;
    for (const Wide& element : vector) total += std::norm(element);
    return std::sqrt(total);
  };
  std::vector<Wide> residual(wanted.begin(), wanted.end());
  const long double norm_of_b = norm(residual);
  const auto rows = a.row_indices();
  const auto cols = a.col_indices();
  for (std::size_t entry = 0; entry < values.size(); ++entry) {
    residual[rows[entry]] -= Wide(values[entry]) * Wide(solution[cols[entry]]);
  }
  return static_cast<double>(norm(residual) / norm_of_b);
}

Solved solve_densely(const Tensor& dense, const Tensor& b, const Tensor& upstream) {
  const Tensor inverse = invert(dense).inverse;
  const auto gradients = oracle::product_gradients(inverse, on_host(b), on_host(upstream));
  const Tensor sandwich =
      oracle::product(oracle::product(adjoint_of(inverse), gradients.a), adjoint_of(inverse));
  return {oracle::product(inverse, on_host(b)), oracle::scaled(-1, sandwich), gradients.b};
}

void expect_near(const Tensor& actual, const Tensor& expected, double relative, Where where) {
  expect(actual.shape() == expected.shape(),
         text("shape ", actual.shape(), ", expected ", expected.shape()), where);
  if (actual.shape() != expected.shape()) return;
  const auto found = actual.to_vector<Complex>();
  const auto wanted = expected.to_vector<Complex>();
  double scale = 0;
  for (const Complex value : wanted) scale = std::max(scale, std::abs(value));
  for (std::size_t i = 0; i < found.size(); ++i) {
    const double error = std::abs(found[i] - wanted[i]);
    if (error <= relative * scale) continue;
    expect(false, text("element ", i, " is ", found[i], ", off by ", error, " of ", scale), where);
    return;
  }
}

ConvergenceError convergence_error(Call call) {
  try {
    call();
  } catch (const ConvergenceError& error) {
    return error;
  }
  throw std::logic_error("the solve converged");
}

double accuracy(DType dtype, Method method) {
  if (std::ranges::count(iterative_methods, method) > 0) return is_single(dtype) ? 5e-4 : 5e-9;
  return is_single(dtype) ? 2e-5 : 1e-13;
}

void expect_solves(const CooTensor& a, const Tensor& b, const SolveOptions& options, Where where) {
  subcase("COO", [&] { expect_solves_as(a, b, options, where); });
  subcase("CSR", [&] { expect_solves_as(a.to_csr(), b, options, where); });
}

}  // namespace spgrad::test
