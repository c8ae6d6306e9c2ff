#include "distributed/split_systems.hpp"

namespace spgrad::test {

CsrTensor mesh_matrix(Random& random, std::int64_t side, Kind kind, DType dtype) {
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
  std::vector<Complex> values;
  const auto add = [&](std::int64_t row, std::int64_t column, Complex value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  };
  const auto couple = [&](std::int64_t i, std::int64_t j) {
    const double weight = 1 + static_cast<double>(random.below(1000)) / 1000;
    const double flow = kind == Kind::unsymmetric ? 2 : 0;
    const Complex phase = is_complex(dtype) && kind != Kind::floating ? Complex(0.8, 0.6) : 1;
    add(i, i, weight + flow);
    add(j, j, weight);
    add(i, j, -(weight + flow) * phase);
    add(j, i, -weight * std::conj(phase));
  };
  const std::int64_t n = side * side;
  for (std::int64_t i = 0; i < n; ++i) {
    if (i % side > 0) couple(i, i - 1);
    if (i >= side) couple(i, i - side);
    if (kind != Kind::floating) add(i, i, kind == Kind::indefinite && i % 3 == 0 ? -20 : 0.25);
  }
  const Tensor entries = tensor<Complex>(values);
  return coo(rows, columns, (is_complex(dtype) ? entries : real(entries)).to(dtype), {n, n})
      .to_csr();
}

Tensor springs(std::int64_t nodes) {
  const Tensor identity = eye(nodes, float64());
  const Tensor stretches = identity.slice(0, 1, nodes) - identity.slice(0, 0, nodes - 1);
  return matmul(stretches.transpose(), stretches);
}

SplitSystem::SplitSystem(const CsrTensor& matrix, mpi::Range rows)
    : whole(matrix), mine(rows), a(MPI_COMM_WORLD, rows_of(whole, mine)) {}

SplitSystem::SplitSystem(Random& random, const CsrTensor& matrix)
    : SplitSystem(matrix, random_share(random, matrix.shape().back())) {}

SplitSystem::SplitSystem(Random& random, Kind kind, std::int64_t side, DType dtype)
    : SplitSystem(random, mesh_matrix(random, side, kind, dtype)) {}

Tensor SplitSystem::random_side(Random& random) const {
  return random.tensor({whole.shape().back()}, {whole.dtype()});
}

void SplitSystem::expect_solved(const Tensor& whole_b, SolveOptions options, double error,
                                Where where) const {
  const Tensors all{whole.values().detach().requires_grad_(), whole_b.detach().requires_grad_()};
  const Tensor x = solve(whole.with_values(all[0]), all[1], {.null_space = options.null_space});
  const Tensor g = Random(1).tensor(x.shape(), {x.dtype()});
  const Tensors expected = grad(x, all, g);

  if (options.null_space) options.null_space = my(*options.null_space);
  const Tensors inputs{my_entries(all[0]).requires_grad_(), my(whole_b).requires_grad_()};
  const Tensor my_x = mpi::solve(a.with_values(inputs[0]), inputs[1], options);
  const int dim = whole_b.shape().size() == 1 ? -1 : -2;
  const Tensors actual = grad(my_x, inputs, g.slice(dim, mine.begin, mine.end));
  expect(my_x.dtype() == x.dtype(), "the solution has another dtype", where);
  expect_near(my_x, x.slice(dim, mine.begin, mine.end), x, error, where);
  expect_near(actual[0], my_entries(expected[0]), expected[0], error, where);
  expect_near(actual[1], my(expected[1]), expected[1], error, where);
}

void expect_near(const Tensor& actual, const Tensor& expected, const Tensor& whole, double error,
                 Where where) {
  const NoGrad unrecorded;
  if (actual.shape() != expected.shape()) {
    return expect(false, text("the shape is ", actual.shape(), ", not ", expected.shape()), where);
  }
  const auto difference = norm(actual - expected).item<double>();
  const auto size = norm(whole).item<double>();
  expect(difference <= error * size, text("off by ", difference, " of ", size), where);
}

}  // namespace spgrad::test
