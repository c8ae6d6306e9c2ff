#include "distributed/solve/block_shifts.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "distributed/solve/option_database.hpp"
#include "distributed/solve/petsc_vectors.hpp"

namespace spgrad::mpi::detail {
namespace {

// Rounding in the elimination can't use up this share of a row's size.
constexpr double safe_margin = 1e-12;
// Of the smallest row. A shift near rounding would leave the factors as good as singular.
constexpr double first_shift = 1e-3;
constexpr double petscs_zero_pivot = 100 * epsilon_of(DType::float64);

struct Row {
  double size = 0;
  double excess = 0;  // of the other entries' magnitudes over the diagonal
};

std::vector<Row> rows_of(Mat block) {
  PetscInt count = 0;
  check_petsc(MatGetLocalSize(block, &count, nullptr));
  std::vector<Row> rows(count);
  for (PetscInt i = 0; i < count; ++i) {
    PetscInt length = 0;
    const PetscInt* columns = nullptr;
    const PetscScalar* values = nullptr;
    check_petsc(MatGetRow(block, i, &length, &columns, &values));
    for (PetscInt j = 0; j < length; ++j) {
      rows[i].size += magnitude(values[j]);
      rows[i].excess += columns[j] == i ? -PetscRealPart(values[j]) : magnitude(values[j]);
    }
    check_petsc(MatRestoreRow(block, i, &length, &columns, &values));
  }
  return rows;
}

// To make pivots positive, PETSc tries shifts of up to 1.1 times the largest excess, and repeats
// that one for ever if it fails. It can't fail if it makes every row dominant. Where it doesn't,
// the rows are dominant already to within rounding, so no pivot is much below zero.
bool can_make_pivots_positive(const std::vector<Row>& rows) {
  double shift = 0;
  for (const Row& row : rows) shift = std::max(shift, 1.1 * row.excess);
  return std::ranges::all_of(
      rows, [&](const Row& row) { return shift - row.excess > safe_margin * row.size; });
}

void choose_shift(PC factors, Mat block, bool wants_positive_pivots) {
  const std::vector<Row> rows = rows_of(block);
  if (wants_positive_pivots && can_make_pivots_positive(rows)) {
    check_petsc(PCFactorSetShiftType(factors, MAT_SHIFT_POSITIVE_DEFINITE));
    return check_petsc(PCFactorSetZeroPivot(factors, 0));
  }
  double least = HUGE_VAL;
  for (const Row& row : rows) {
    if (std::isnormal(row.size)) least = std::min(least, row.size);
  }
  if (least == HUGE_VAL) least = 1;
  check_petsc(PCFactorSetShiftType(factors, MAT_SHIFT_NONZERO));
  check_petsc(PCFactorSetShiftAmount(factors, first_shift * least));
  // PETSc's test of ILU's pivots takes the entries to be of size 1 at least.
  check_petsc(PCFactorSetZeroPivot(factors, petscs_zero_pivot * std::min(least, 1.0)));
}

}  // namespace

void choose_block_shifts(PC block_jacobi, bool wants_positive_pivots) {
  for (const char* setting : {"shift_type", "shift_amount", "zeropivot"}) {
    if (text_option(std::string("sub_pc_factor_") + setting)) return;
  }
  PetscInt count = 0;
  KSP* solvers = nullptr;
  check_petsc(PCBJacobiGetSubKSP(block_jacobi, &count, nullptr, &solvers));
  for (KSP solver : std::span(solvers, count)) {
    PC factors = nullptr;
    Mat block = nullptr;
    check_petsc(KSPGetPC(solver, &factors));
    check_petsc(PCGetOperators(factors, nullptr, &block));
    if (has_type(block, MATSEQAIJ)) choose_shift(factors, block, wants_positive_pivots);
  }
}

}  // namespace spgrad::mpi::detail
