#include "distributed/solve/petsc_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace spgrad::mpi::detail {
namespace {

constexpr std::array node_sizes{6, 3, 2};

// Calls visit(row, column, entry) for each entry, and with an entry of -1 where the diagonal has
// none. Rows are local and columns global.
template <class Visit>
void for_each_position(const Partition& a, const Visit& visit) {
  const auto offsets = a.split.rows().row_offsets();
  const auto columns = a.split.rows().col_indices();
  for (std::int64_t row = 0; row < a.rows.size(); ++row) {
    const std::int64_t diagonal = a.rows.begin + row;
    const std::int64_t end = offsets[row + 1];
    std::int64_t entry = offsets[row];
    for (; entry < end && columns[entry] < diagonal; ++entry) visit(row, columns[entry], entry);
    if (entry == end || columns[entry] != diagonal) visit(row, diagonal, -1);
    for (; entry < end; ++entry) visit(row, columns[entry], entry);
  }
}

// Of this rank's rows, and at least 1.
double bandwidth_of(const Partition& a) {
  std::int64_t widest = 1;
  for_each_position(a, [&](std::int64_t row, std::int64_t column, std::int64_t /*entry*/) {
    widest = std::max(widest, std::abs(a.rows.begin + row - column));
  });
  return static_cast<double>(widest);
}

struct PetscPattern {
  explicit PetscPattern(const Partition& a) : offsets(a.rows.size() + 1) {
    const std::int64_t most = a.split.rows().nnz() + a.rows.size();
    if (std::max(most, a.size[0]) >= std::numeric_limits<PetscInt>::max()) {
      refuse<ShapeError>(
          "{} rows, with {} entries on this rank, are too many for PETSc's indices; use more "
          "ranks, or a PETSc built with --with-64-bit-indices",
          a.size[0], a.split.rows().nnz());
    }
    columns.reserve(most);
    for_each_position(a, [&](std::int64_t row, std::int64_t column, std::int64_t /*entry*/) {
      columns.push_back(static_cast<PetscInt>(column));
      offsets[row + 1] = static_cast<PetscInt>(columns.size());
    });
  }

  std::span<const PetscInt> row(std::size_t i) const {
    return std::span(columns).subspan(offsets[i], offsets[i + 1] - offsets[i]);
  }

  // Whether it is made of full square blocks of that size.
  bool has_blocks_of(std::size_t size) const {
    if ((offsets.size() - 1) % size != 0) return false;
    for (std::size_t i = 0; i + 1 < offsets.size(); ++i) {
      const auto mine = row(i);
      if (mine.size() % size != 0 || !std::ranges::equal(mine, row(i - i % size))) return false;
      for (std::size_t j = 0; j < mine.size(); j += size) {
        const auto first = static_cast<std::size_t>(mine[j]);
        const auto last = static_cast<std::size_t>(mine[j + size - 1]);
        if (first % size != 0 || last != first + size - 1) return false;
      }
    }
    return true;
  }

  std::vector<PetscInt> offsets, columns;
};

// The values of a sequential matrix, if there is one, to be written in their order.
class ValueWriter {
 public:
  explicit ValueWriter(Mat block) : block_(block) {
    if (block_ != nullptr) check_petsc(MatSeqAIJGetArrayWrite(block_, &array_));
    next_ = array_;
  }
  ValueWriter(const ValueWriter&) = delete;
  ValueWriter& operator=(const ValueWriter&) = delete;
  ~ValueWriter() {
    if (block_ != nullptr) MatSeqAIJRestoreArrayWrite(block_, &array_);
  }

  void put(PetscScalar value) { *next_++ = value; }

 private:
  Mat block_;
  PetscScalar* array_ = nullptr;
  PetscScalar* next_ = nullptr;
};

void find_extremes(RowSizes& sizes) {
  std::array<double, 2> extremes{-HUGE_VAL, 0};
  for (const PetscScalar size : ConstElements(sizes.each)) {
    extremes = {std::max(extremes[0], -magnitude(size)), std::max(extremes[1], magnitude(size))};
  }
  extremes = over_ranks(MPI_MAX, sizes.each, extremes);
  sizes.least = -extremes[0];
  sizes.most = extremes[1];
}

}  // namespace

void make_square_matrix(OwnedMat& matrix, MPI_Comm communicator, std::span<const PetscInt> offsets,
                        std::span<const PetscInt> columns, PetscInt block_size) {
  const auto rows = static_cast<PetscInt>(offsets.size() - 1);
  check_petsc(MatCreate(communicator, matrix.out()));
  check_petsc(MatSetSizes(matrix, rows, rows, PETSC_DETERMINE, PETSC_DETERMINE));
  check_petsc(MatSetBlockSize(matrix, block_size));
  check_petsc(MatSetType(matrix, MATAIJ));
  // The one that doesn't suit the number of ranks does nothing.
  check_petsc(MatSeqAIJSetPreallocationCSR(matrix, offsets.data(), columns.data(), nullptr));
  check_petsc(MatMPIAIJSetPreallocationCSR(matrix, offsets.data(), columns.data(), nullptr));
  check_petsc(MatSetOption(matrix, MAT_NO_OFF_PROC_ENTRIES, PETSC_TRUE));
}

void PetscMatrix::make(const Partition& a, bool finds_nodes) {
  a_ = &a;
  const PetscPattern pattern(a);
  unsigned misfits = 0;
  for (const int size : node_sizes) {
    if (!finds_nodes || !pattern.has_blocks_of(size)) misfits |= 1U << size;
  }
  misfits = a.communicator->agree("making PETSc's matrix", misfits);
  const auto* const node =
      std::ranges::find_if(node_sizes, [&](int size) { return (misfits >> size & 1U) == 0; });

  make_square_matrix(matrix_, a.communicator->handle(), pattern.offsets, pattern.columns,
                     node != node_sizes.end() ? *node : 1);
  make_vector(rows_.each, matrix_);

  // A square mesh has the first, and a narrow band can't have less than the second.
  const auto n = static_cast<double>(a.size[0]);
  const double band = over_ranks<1>(MPI_MAX, rows_.each, {bandwidth_of(a)})[0];
  diameter_ = std::max(std::sqrt(n), n / band);
}

// PETSc keeps the near and the far entries apart, each in our order. So they need no map, which
// MatSetValuesCOO would keep at several times the size of the values.
void PetscMatrix::load(const Tensor& values) {
  values_ = values;
  has_column_sizes_ = false;
  Mat near_block = matrix_;
  Mat far_block = nullptr;
  if (a_->communicator->size() > 1) {
    check_petsc(MatMPIAIJGetSeqAIJ(matrix_, &near_block, &far_block, nullptr));
  }
  check_petsc(VecSet(rows_.each, 0));
  {
    ValueWriter near(near_block);
    ValueWriter far(far_block);
    const Elements sizes(rows_.each);
    const auto given = scalars_of(values);
    const Range mine = a_->rows;
    for_each_position(*a_, [&](std::int64_t row, std::int64_t column, std::int64_t entry) {
      const PetscScalar value = entry >= 0 ? given[entry] : PetscScalar(0);
      if (mine.begin <= column && column < mine.end) {
        near.put(value);
      } else {
        far.put(value);
      }
      sizes[row] += PetscAbsScalar(value);
    });
  }
  check_petsc(MatAssemblyBegin(matrix_, MAT_FINAL_ASSEMBLY));
  check_petsc(MatAssemblyEnd(matrix_, MAT_FINAL_ASSEMBLY));
  find_extremes(rows_);
}

void PetscMatrix::apply(Vec out, Vec x, bool adjoint) const {
  if (!adjoint) return check_petsc(MatMult(matrix_, x, out));
  check_petsc(MatMultHermitianTranspose(matrix_, x, out));
}

const RowSizes& PetscMatrix::row_sizes(bool adjoint) {
  if (!adjoint) return rows_;
  if (!std::exchange(has_column_sizes_, true)) add_up_columns();
  return columns_;
}

// MatGetColumnNorms would give every rank all of them.
void PetscMatrix::add_up_columns() {
  make_vector(columns_.each, matrix_);
  const auto& ghosts = a_->split.ghosts();
  const std::vector<PetscInt> far_columns(ghosts.begin(), ghosts.end());
  std::vector<PetscScalar> far_sizes(ghosts.size());
  {
    const Elements sizes(columns_.each);
    const auto given = scalars_of(values_.value());
    const auto columns = a_->split.rows().col_indices();
    for (std::size_t entry = 0; entry < columns.size(); ++entry) {
      const std::int64_t near = columns[entry] - a_->rows.begin;
      PetscScalar& size =
          0 <= near && near < a_->rows.size()
              ? sizes[near]
              : far_sizes[std::ranges::lower_bound(ghosts, columns[entry]) - ghosts.begin()];
      size += PetscAbsScalar(given[entry]);
    }
  }
  check_petsc(VecSetValues(columns_.each, static_cast<PetscInt>(far_columns.size()),
                           far_columns.data(), far_sizes.data(), ADD_VALUES));
  check_petsc(VecAssemblyBegin(columns_.each));
  check_petsc(VecAssemblyEnd(columns_.each));
  find_extremes(columns_);
}

double PetscMatrix::asymmetry(Vec x, Vec y, Vec z) const {
  fill_randomly(x);
  apply(y, x, false);
  apply(z, x, true);
  const ConstElements by_rows(y);
  const ConstElements by_columns(z);
  const ConstElements sizes(rows_.each);
  double worst = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const double difference = magnitude(by_rows[i] - by_columns[i]);
    if (difference > worst * magnitude(sizes[i])) worst = difference / magnitude(sizes[i]);
  }
  return over_ranks<1>(MPI_MAX, x, {worst})[0];
}

}  // namespace spgrad::mpi::detail
