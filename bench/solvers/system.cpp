#include "system.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <complex>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <stdexcept>

#include "support/matrix_files.hpp"
#include "support/program.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

namespace spgrad::bench {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr std::int32_t most_entries = std::numeric_limits<std::int32_t>::max();  // for Eigen

// Finite differences on a square or a cube of unknowns, with zeros around it.
CsrTensor poisson(int dimensions, std::int32_t side) {
  const std::int32_t n = dimensions == 2 ? side * side : side * side * side;
  std::vector<std::int32_t> row_offsets{0};
  std::vector<std::int32_t> cols;
  std::vector<double> values;
  const auto add = [&](std::int32_t col, double value) {
    cols.push_back(col);
    values.push_back(value);
  };
  for (std::int32_t row = 0; row < n; ++row) {
    for (std::int32_t stride = n / side; stride > 0; stride /= side) {
      if (row / stride % side > 0) add(row - stride, -1);
    }
    add(row, 2 * dimensions);
    for (std::int32_t stride = 1; stride < n; stride *= side) {
      if (row / stride % side < side - 1) add(row + stride, -1);
    }
    row_offsets.push_back(static_cast<std::int32_t>(cols.size()));
  }
  return csr(row_offsets, cols, tensor(values), {n, n});
}

Source poisson_source(const std::string& name, int dimensions) {
  const char* const end = name.data() + name.size();
  std::int32_t side = 0;
  const bool whole = std::from_chars(name.data() + name.find(':') + 1, end, side).ptr == end;
  const int largest = std::pow(most_entries / (2.0 * dimensions + 1), 1.0 / dimensions);
  if (!whole || side < 2 || side > largest) {
    throw std::runtime_error(
        fmt::format("{}: the side must be an integer from 2 to {}", name, largest));
  }
  return {name, [=] { return poisson(dimensions, side); }};
}

CsrTensor read_file(const std::filesystem::path& file) {
  const CsrTensor a = load_csr(file);
  return is_complex(a.dtype()) ? a : a.to(DType::float64);
}

double norm(const Tensor& x) { return std::sqrt(real(sum(conj(x) * x)).item<double>()); }

// False for NaN.
bool close(const Tensor& found, const Tensor& expected, double tolerance) {
  return norm(found - expected) <= tolerance * norm(expected);
}

Tensor adjoint_times(const CsrTensor& a, const Tensor& y) { return conj(matmul(conj(y), a)); }

template <class T>
std::function<Solution()> typed_route(const System& system, peers::SolverSetup setup) {
  const CsrTensor& a = system.a;
  if (a.nnz() > most_entries) {
    throw std::runtime_error("too many entries for Eigen's 32-bit offsets");
  }
  const auto n = static_cast<std::int32_t>(a.shape()[0]);
  const std::vector<std::int32_t> offsets(a.row_offsets().begin(), a.row_offsets().end());
  const Tensor values = a.values();
  const peers::Solve<T> run = peers::eigen_solver({n, n, offsets.data(), a.col_indices().data()},
                                                  values.data<T>().data(), setup);
  return [run, b = system.b.to_vector<T>()] {
    std::vector<T> x(b.size(), not_a_number);
    const Stopwatch watch;
    const std::int64_t iterations = run(b.data(), x.data());
    const double seconds = watch.seconds();
    return Solution{tensor(x), iterations, seconds};
  };
}

}  // namespace

std::vector<Source> list_sources(const std::vector<std::string>& arguments) {
  std::vector<Source> sources;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("poisson2d:")) {
      sources.push_back(poisson_source(argument, 2));
    } else if (argument.starts_with("poisson3d:")) {
      sources.push_back(poisson_source(argument, 3));
    } else {
      for (const auto& file : matrix_files(argument)) {
        sources.push_back({printable(matrix_name(file)), [file] { return read_file(file); }});
      }
    }
  }
  return sources;
}

System::System(const CsrTensor& matrix)
    : a(matrix),
      b(matmul(a, randn({a.shape()[1]}, 1, {.dtype = a.dtype()}))),
      grad_x(adjoint_times(a, randn({a.shape()[0]}, 2, {.dtype = a.dtype()}))) {}

bool is_hermitian(const CsrTensor& a) {
  const CsrTensor skew = a - a.with_values(conj(a.values())).transpose();
  return norm(skew.values()) <= 1e-15 * norm(a.values());
}

bool solves(const System& system, const Tensor& x, double tolerance) {
  return close(matmul(system.a, x.detach()), system.b, tolerance);
}

void check_solution(const System& system, const Tensor& x, double tolerance) {
  if (!solves(system, x, tolerance)) throw WrongResult("a solution is wrong");
  x.detach().fill_(not_a_number);
}

void check_with_gradients(const System& system, const Tensor& x, const Tensor& grad_values,
                          const Tensor& grad_b, double tolerance) {
  if (!close(adjoint_times(system.a, grad_b), system.grad_x, tolerance)) {
    throw WrongResult("the gradient of b is wrong");
  }
  const CooTensor entries = system.a.to_coo();
  const Tensor expected = index_select(-grad_b, 0, entries.row_indices()) *
                          index_select(conj(x.detach()), 0, entries.col_indices());
  if (!close(grad_values, expected, 1e-14)) {
    throw WrongResult("the gradient of the values is wrong");
  }
  check_solution(system, x, tolerance);
  grad_values.detach().fill_(not_a_number);
  grad_b.detach().fill_(not_a_number);
}

std::function<Solution()> eigen_route(const System& system, peers::SolverSetup setup) {
  return is_complex(system.a.dtype()) ? typed_route<std::complex<double>>(system, setup)
                                      : typed_route<double>(system, setup);
}

}  // namespace spgrad::bench
