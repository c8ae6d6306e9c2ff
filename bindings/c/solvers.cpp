#include <memory>
#include <spgrad/solvers.hpp>

#include "bindings/c/handles.hpp"

using namespace spgrad;
using namespace spgrad::detail;
using namespace spgrad::detail::capi;

struct spgrad_factorization {  // NOLINT(readability-identifier-naming): C's spelling
  Factorization held;
};

namespace {

constexpr Meanings<Method> methods = {{SPGRAD_METHOD_AUTOMATIC, Method::automatic},
                                      {SPGRAD_METHOD_CHOLESKY, Method::cholesky},
                                      {SPGRAD_METHOD_LU, Method::lu},
                                      {SPGRAD_METHOD_CG, Method::cg},
                                      {SPGRAD_METHOD_BICGSTAB, Method::bicgstab},
                                      {SPGRAD_METHOD_GMRES, Method::gmres},
                                      {SPGRAD_METHOD_LDL, Method::ldl},
                                      {SPGRAD_METHOD_MINRES, Method::minres}};
constexpr Meanings<Preconditioner> preconditioners = {
    {SPGRAD_PRECONDITIONER_JACOBI, Preconditioner::jacobi},
    {SPGRAD_PRECONDITIONER_INCOMPLETE, Preconditioner::incomplete},
    {SPGRAD_PRECONDITIONER_NONE, Preconditioner::none},
    {SPGRAD_PRECONDITIONER_AMG, Preconditioner::amg}};

SolveOptions to_options(const spgrad_solve_options* pointer) {
  const spgrad_solve_options given = read_options(pointer, "options");
  SolveOptions options{
      .method = look_up(methods, given.method, "spgrad_method"),
      .preconditioner = look_up(preconditioners, given.preconditioner, "spgrad_preconditioner")};
  if (given.tolerance != 0) options.tolerance = given.tolerance;
  if (given.max_iterations != 0) options.max_iterations = given.max_iterations;
  if (given.restart != 0) options.restart = given.restart;
  if (given.guess != nullptr) options.guess = input(given.guess, "the guess");
  return options;
}

TriangularOptions to_triangular_options(std::uint32_t flags) {
  constexpr std::uint32_t known =
      SPGRAD_TRIANGLE_UPPER | SPGRAD_TRIANGLE_TRANSPOSE | SPGRAD_TRIANGLE_UNIT_DIAGONAL;
  if ((flags & ~known) != 0) {
    fail<Error>("flags {:#x} are unknown; use only SPGRAD_TRIANGLE_ values", flags & ~known);
  }
  return {.upper = (flags & SPGRAD_TRIANGLE_UPPER) != 0,
          .transpose = (flags & SPGRAD_TRIANGLE_TRANSPOSE) != 0,
          .unit_diagonal = (flags & SPGRAD_TRIANGLE_UNIT_DIAGONAL) != 0};
}

}  // namespace

spgrad_status spgrad_solve(const spgrad_matrix* a, const spgrad_view* b,
                           const spgrad_solve_options* options, const spgrad_view* out,
                           spgrad_solve_report* report) {
  return guarded(__func__, [&] {
    const Output target(out, "out");
    SolveOptions settings = to_options(options);
    if (report != nullptr) {
      check_struct_size(report->struct_size, sizeof *report, "report");
      settings.report = std::make_shared<SolveReport>();
    }
    target.write(spgrad::solve(unfrozen(a), input(b, "b"), settings));
    if (report == nullptr) return;
    const SolveStats& stats = settings.report->forward;
    write_struct(report, {sizeof *report, stats.iterations, stats.residual});
  });
}

spgrad_status spgrad_solve_triangular(const spgrad_matrix* a, const spgrad_view* b, uint32_t flags,
                                      const spgrad_view* out) {
  return guarded(__func__, [&] {
    const Output target(out, "out");
    target.write(
        spgrad::solve_triangular(unfrozen(a), input(b, "b"), to_triangular_options(flags)));
  });
}

spgrad_status spgrad_factorize(const spgrad_matrix* a, const spgrad_solve_options* options,
                               spgrad_factorization** out) {
  return create(__func__, out, [&] {
    SolveOptions settings = to_options(options);
    settings.guess.reset();  // unused, and the caller's memory
    // Solves read the values again, and a write from C would pass unseen.
    return factorize(unfrozen(a).clone(), settings);
  });
}

spgrad_status spgrad_factorization_solve(const spgrad_factorization* factorization,
                                         const spgrad_view* b, const spgrad_view* out) {
  return guarded(__func__, [&] {
    const Output target(out, "out");
    target.write(required(factorization, "the factorization")->held.solve(input(b, "b")));
  });
}

void spgrad_factorization_free(spgrad_factorization* factorization) { delete factorization; }
