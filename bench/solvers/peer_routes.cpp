#include "peer_routes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <complex>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <vector>

#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

using Complex = std::complex<double>;

std::vector<std::int32_t> narrow_offsets(const CsrTensor& a) {
  // This leaves room for the diagonal entries that PARDISO may need added.
  if (a.nnz() + a.shape()[0] > std::numeric_limits<std::int32_t>::max()) {
    throw std::runtime_error("too many entries for the peer's 32-bit offsets");
  }
  return {a.row_offsets().begin(), a.row_offsets().end()};
}

peers::Pattern peer_pattern(const CsrTensor& a, const std::vector<std::int32_t>& offsets) {
  const auto n = static_cast<std::int32_t>(a.shape()[0]);
  return {n, n, offsets.data(), a.col_indices().data()};
}

template <class T>
std::function<Solution()> typed_route(const System& system, peers::SolverSetup setup) {
  const Tensor values = system.a.values();
  const peers::Solve<T> run = peers::eigen_solver(peer_pattern(system.a, narrow_offsets(system.a)),
                                                  values.data<T>().data(), setup);
  return [run, b = system.b.to_vector<T>()] {
    std::vector<T> x(b.size(), std::numeric_limits<double>::quiet_NaN());
    const Stopwatch watch;
    const std::int64_t iterations = run(b.data(), x.data());
    const double seconds = watch.seconds();
    return Solution{tensor(x), iterations, seconds};
  };
}

const void* elements(const Tensor& x) {
  if (is_complex(x.dtype())) return x.data<Complex>().data();
  return x.data<double>().data();
}

// For results that are only ever checked, so no graph has saved them.
void* writable_elements(const Tensor& x) { return const_cast<void*>(elements(x)); }

}  // namespace

std::function<Solution()> eigen_route(const System& system, peers::SolverSetup setup) {
  return is_complex(system.a.dtype()) ? typed_route<Complex>(system, setup)
                                      : typed_route<double>(system, setup);
}

Runner checked_runner(const System& system, int threads, const std::function<Solution()>& route,
                      double tolerance, std::int64_t& iterations) {
  return {threads, [&system, route, tolerance, &iterations] {
            const Solution solution = route();
            check_solution(system, solution.x, slack * tolerance);
            iterations = solution.iterations;
            return solution.seconds;
          }};
}

PardisoRoute::PardisoRoute(const System& system, peers::PardisoSettings settings)
    : system_(&system),
      settings_(settings),
      solver_(peers::make_pardiso(peer_pattern(system.a, narrow_offsets(system.a)),
                                  elements(system.a.values()), is_complex(system.a.dtype()),
                                  settings)),
      x_(system.b.clone()),
      grad_b_(system.b.clone()) {
  poison(x_);
  poison(grad_b_);
}

void PardisoRoute::set_refinement(int steps) {
  settings_.refinement = steps;
  solver_->set_refinement(steps);
}

double PardisoRoute::timed(const std::function<bool()>& phase) {
  const Stopwatch watch;
  failed_ = failed_ || !phase();
  return watch.seconds();
}

double PardisoRoute::analyse() {
  return timed([&] { return solver_->analyse(); });
}

double PardisoRoute::factorize() {
  return timed([&] { return solver_->factorize(); });
}

double PardisoRoute::solve() { return solve_rows(system_->b, x_); }

double PardisoRoute::solve_adjoint() {
  const void* const from = elements(system_->grad_x);
  void* const to = writable_elements(grad_b_);
  return timed([&] { return solver_->solve_adjoint(from, to); });
}

double PardisoRoute::solve_rows(const Tensor& b, const Tensor& x) {
  const auto count = static_cast<std::int32_t>(b.numel() / system_->b.numel());
  const void* const from = elements(b);
  void* const to = writable_elements(x);
  return timed([&] { return solver_->solve(from, to, count); });
}

std::string pardiso_name() {
  const peers::Library& mkl = *std::ranges::find(peers::libraries(), "mkl", &peers::Library::name);
  return fmt::format("MKL {} PARDISO with its {} kernels", mkl.version, mkl.mkl_kernels);
}

}  // namespace spgrad::bench
