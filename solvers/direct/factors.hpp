// The factorisations. Each is Eigen's, behind an interface that keeps Eigen out of other files.
#pragma once

#include <memory>

#include "solvers/square_matrix.hpp"

namespace spgrad::detail {

// Of a matrix that isn't empty. Any number of threads may use them.
class Factors : public Interface {
 public:
  // Replaces each column b by A⁻¹ b, or by A⁻ᴴ b.
  virtual void solve_block(std::span<const Column> block, bool adjoint) const = 0;
  void solve(Column b, bool adjoint) const { solve_block({&b, 1}, adjoint); }
};

// P A Pᵀ = L Lᴴ.
class CholeskyFactors : public Factors {
 public:
  // L by columns, each sorted and so beginning with its diagonal.
  struct Lower {
    std::span<const std::int32_t> place;  // of each of A's rows in L
    const std::int32_t* starts;
    const std::int32_t* rows;
    ConstColumn values;
  };
  virtual Lower lower() const = 0;
};

// What to multiply the rows and the columns by, for entries near 1.
struct Scales {
  HostVector<double> rows, cols;
};

// Each is null where the factorisation breaks down. `cholesky` takes a matrix that has
// passed why_not_positive_definite, and `lu` one without an empty row.
std::unique_ptr<const CholeskyFactors> cholesky(const SquareMatrix& matrix);
std::unique_ptr<const Factors> lu(const SquareMatrix& matrix, const Scales& scales);

// Writes the elements of A⁻¹ at the matrix's own entries, in the memory of a second L.
void selected_inverse(Column out, const SquareMatrix& matrix, const CholeskyFactors& factors);

}  // namespace spgrad::detail
