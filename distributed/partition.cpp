#include "distributed/partition.hpp"

#include <array>
#include <spgrad/modes.hpp>

#include "distributed/lifetime.hpp"

namespace spgrad::mpi::detail {
namespace {

struct Extents {
  Range rows, columns;
  std::int64_t all_rows, all_columns;
};

Extents add_up(const Communicator& communicator, std::int64_t rows, std::int64_t columns) {
  const std::array mine{rows, columns};
  std::array<std::int64_t, 2> end{};
  std::array<std::int64_t, 2> all{};
  check_mpi(MPI_Scan(mine.data(), end.data(), 2, MPI_INT64_T, MPI_SUM, communicator.handle()));
  check_mpi(MPI_Allreduce(mine.data(), all.data(), 2, MPI_INT64_T, MPI_SUM, communicator.handle()));
  return {{end[0] - rows, end[0]}, {end[1] - columns, end[1]}, all[0], all[1]};
}

}  // namespace

SharedPartition Partition::make(const std::shared_ptr<Communicator>& communicator,
                                const CsrTensor& my_rows, std::optional<std::int64_t> my_columns) {
  const std::int64_t row_count = std::ssize(my_rows.row_offsets()) - 1;
  const std::int64_t width = my_rows.shape().back();
  if (my_columns && (*my_columns < 0 || *my_columns > width)) {
    refuse<ShapeError>("my_columns is {}; give a number from 0 to the matrix's {} columns",
                       *my_columns, width);
  }
  require_petsc();
  Facts facts = facts_of_values(my_rows.values());
  facts.push_back({ErrorKind::shape, "the number of columns", std::to_string(width)});
  const bool some_gave_columns = communicator->agree(facts, my_columns ? 1 : 0) != 0;

  const std::int64_t serial = communicator->next_serial();
  const Extents extents = add_up(*communicator, row_count, my_columns.value_or(row_count));
  if (extents.all_columns != width && some_gave_columns) {
    refuse<ShapeError>("my_columns adds up to {} over the ranks; make that the matrix's {} columns",
                       extents.all_columns, width);
  }
  if (extents.all_columns != width) {
    refuse<ShapeError>(
        "the ranks hold {} rows of {} columns, which isn't square; pass my_columns, the number of "
        "rows of a dense operand that this rank holds",
        extents.all_rows, width);
  }
  SplitRows split(my_rows, extents.columns);

  communicator->agree("planning the messages", 0);
  const Kept<Halo> halo = communicator->keep<Halo>();
  const auto exports = halo->connect(communicator->handle(), extents.columns, split.ghosts());
  auto partition =
      std::make_shared<Partition>(Partition{communicator,
                                            serial,
                                            {extents.all_rows, width},
                                            extents.rows,
                                            extents.columns,
                                            std::move(split),
                                            halo,
                                            PreparedPositions(exports, extents.columns.size())});
  communicator->agree("its end", 0);
  return partition;
}

Tensor Partition::values_of(const Matrix& a) {
  const bool is_csr = a.my_rows_.layout() == SparseLayout::csr;
  return is_csr ? a.my_rows_.values() : a.my_rows_.to_csr().values();
}

Fact Partition::identity() const {
  return {ErrorKind::other, "the matrix", fmt::format("the communicator's number {}", serial)};
}

Shape batch_of(const Shape& shape, std::size_t count) {
  return std::span(shape.begin(), shape.size() - count);
}

Facts facts_of_values(const Tensor& values) {
  return {dtype_fact(values),
          data_fact(values),
          {ErrorKind::shape, "the matrix's batch", text(batch_of(values.shape(), 1))}};
}

}  // namespace spgrad::mpi::detail
