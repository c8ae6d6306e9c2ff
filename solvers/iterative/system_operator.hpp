#pragma once

#include <memory>
#include <string>

#include "solvers/residual.hpp"
#include "src/backend/operators.hpp"

namespace spgrad::detail {

// What an iterative method asks of its matrix, whether that is stored or known only by its action.
// With `adjoint`, each function is about Aᴴ. Any number of threads may use one.
class SystemOperator : public Interface {
 public:
  SystemOperator(std::int64_t rows, Options where, std::string called)
      : size(rows), options(where), name(std::move(called)) {}

  // For one solve, on blocks of `dtype`: the matrix's own or, if it is stored, its wide one.
  virtual std::unique_ptr<KrylovOperator> action(bool adjoint, DType dtype) const = 0;
  virtual bool is_stored() const = 0;

  virtual Residual residual(ConstColumn x, ConstColumn b, bool adjoint) const = 0;
  // What that costs, as parallel_for counts; 0 if it has to stay on the calling thread.
  virtual double residual_cost() const = 0;
  // About the largest magnitude in each row.
  virtual const HostVector<double>& row_sizes(bool adjoint) const = 0;
  // No less than that of the matrix's graph.
  virtual std::int64_t diameter() const = 0;
  // An error's text, if x solves A x = b only because rounding has made a singular matrix regular.
  virtual std::optional<std::string> why_run_away(ConstColumn /*x*/, ConstColumn /*b*/,
                                                  double /*cancellation*/) const {
    return std::nullopt;
  }

  const std::int64_t size;
  const Options options;
  const std::string name;  // for errors
};

std::unique_ptr<const SystemOperator> stored_operator(const SquareMatrix& matrix);

}  // namespace spgrad::detail
