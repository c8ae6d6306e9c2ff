// All that a distributed matrix has apart from its values. `with_values` shares it.
#pragma once

#include <memory>
#include <spgrad/mpi.hpp>

#include "distributed/communicator.hpp"
#include "distributed/halo.hpp"
#include "distributed/split_rows.hpp"

namespace spgrad::mpi::detail {

class SolverPool;

struct Partition {
  // Collective. Call it under `collectively`.
  static std::shared_ptr<Partition> make(const std::shared_ptr<Communicator>& communicator,
                                         const CsrTensor& my_rows,
                                         std::optional<std::int64_t> my_columns);

  static const std::shared_ptr<Partition>& of(const Matrix& a) { return a.partition_; }
  // [batch..., nnz] in the order of `split.rows()`, recorded if they had to be gathered.
  static Tensor values_of(const Matrix& a);

  // That every rank means the same matrix.
  Fact identity() const;

  std::shared_ptr<Communicator> communicator;
  std::int64_t serial;
  Shape size;  // the whole matrix's rows and columns
  Range rows, columns;
  SplitRows split;
  Kept<Halo> halo;
  PreparedPositions exports;
  std::shared_ptr<SolverPool> solvers{};  // null until the first solve
};
using SharedPartition = std::shared_ptr<Partition>;

// The dimensions before the last `count`.
Shape batch_of(const Shape& shape, std::size_t count);
// The values' dtype, batch and kind of device.
Facts facts_of_values(const Tensor& values);

}  // namespace spgrad::mpi::detail
