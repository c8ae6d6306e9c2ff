#include <spgrad/mpi.hpp>

#include "distributed/lifetime.hpp"
#include "distributed/partition.hpp"

namespace spgrad::mpi {

using namespace detail;

namespace {

SharedPartition partition_of(MPI_Comm users, const AnySparse& my_rows,
                             std::optional<std::int64_t> my_columns) {
  const auto communicator = communicator_for("mpi::Matrix", users);
  return collectively("mpi::Matrix", *communicator, [&] {
    const bool is_csr = my_rows.layout() == SparseLayout::csr;
    return Partition::make(communicator, is_csr ? my_rows.as_csr() : my_rows.detach().to_csr(),
                           my_columns);
  });
}

}  // namespace

Matrix::Matrix(MPI_Comm communicator, const CsrTensor& my_rows,
               std::optional<std::int64_t> my_columns)
    : Matrix(partition_of(communicator, my_rows, my_columns), my_rows) {}

Matrix::Matrix(MPI_Comm communicator, const CooTensor& my_rows,
               std::optional<std::int64_t> my_columns)
    : Matrix(partition_of(communicator, my_rows, my_columns), my_rows) {}

Matrix::Matrix(std::shared_ptr<Partition> partition, const AnySparse& my_rows)
    : partition_(std::move(partition)), my_rows_(my_rows), shape_(my_rows.shape()) {
  shape_[shape_.size() - 2] = partition_->size[0];
}

Matrix Matrix::with_values(const Tensor& my_values) const {
  return collectively("mpi::with_values", *partition_->communicator, [&] {
    const Matrix other(partition_, my_rows_.with_values(my_values));
    Facts facts = facts_of_values(my_values);
    facts.push_back(partition_->identity());
    partition_->communicator->agree(facts);
    return other;
  });
}

Range Matrix::row_range() const { return partition_->rows; }

Range Matrix::column_range() const { return partition_->columns; }

Range even_share(MPI_Comm communicator, std::int64_t count) {
  check_usable("mpi::even_share", communicator);
  if (count < 0) {
    throw ShapeError(fmt::format("mpi::even_share: the count is {}; give 0 or more", count));
  }
  int rank = 0;
  int size = 0;
  check_mpi(MPI_Comm_rank(communicator, &rank));
  check_mpi(MPI_Comm_size(communicator, &size));
  const auto start = [&](std::int64_t r) { return count / size * r + std::min(r, count % size); };
  return {start(rank), start(rank + 1)};
}

}  // namespace spgrad::mpi
