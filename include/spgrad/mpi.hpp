// Matrices whose rows are spread over MPI ranks. Link spgrad::mpi, which is built where PETSc is.
// Every call is collective, and so is backward. The objective is the sum of the ranks' losses.
// An error on one rank is thrown on all of them. One thread of a process may call at a time.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <spgrad/io.hpp>
#include <spgrad/solvers.hpp>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>
#include <utility>

namespace spgrad::mpi {

namespace detail {
struct Partition;
}

/// Consecutive global row or column numbers, from `begin` up to `end`.
struct Range {
  std::int64_t begin = 0;  ///< The first.
  std::int64_t end = 0;    ///< Just past the last.

  /// How many there are.
  std::int64_t size() const { return end - begin; }
};

/// A sparse matrix of which each rank holds some rows. It is a shared handle. Ranks may copy and
/// drop theirs at different times, and it may outlive its communicator and MPI itself.
class SPGRAD_API Matrix {
 public:
  /// From this rank's consecutive rows, in rank order, with global column numbers. `my_columns` is
  /// how many rows of a dense operand this rank holds: by default, as many as it holds of the
  /// matrix, which must then be square. The values are shared, and may have batch dimensions.
  Matrix(MPI_Comm communicator, const CsrTensor& my_rows,
         std::optional<std::int64_t> my_columns = {});
  /// The same for COO. Each op then gathers the values into CSR's order.
  Matrix(MPI_Comm communicator, const CooTensor& my_rows,
         std::optional<std::int64_t> my_columns = {});
  /// Another handle to the same matrix. Moving copies too.
  Matrix(const Matrix&) = default;
  Matrix& operator=(const Matrix&) & = default;
  ~Matrix() = default;

  /// Other values on the same pattern, which shares its plan of messages and its solvers. O(1).
  Matrix with_values(const Tensor& my_values) const;

  // The rest involves no other rank.

  /// The whole matrix's: [batch..., rows, columns].
  const Shape& shape() const { return shape_; }
  /// This rank's values, [batch..., its nnz]; shared, not copied.
  Tensor values() const { return my_rows_.values(); }
  /// The rows that this rank holds, of the matrix and of a product.
  Range row_range() const;
  /// The rows that this rank holds of a dense operand.
  Range column_range() const;

 private:
  friend detail::Partition;
  Matrix(std::shared_ptr<detail::Partition> partition, const AnySparse& my_rows);

  std::shared_ptr<detail::Partition> partition_;
  AnySparse my_rows_;
  Shape shape_;
};

/// This rank's rows of `a @ x`, given its rows of x: [batch..., my columns, k] or [my columns].
/// Batches broadcast as in `spgrad::matmul`.
SPGRAD_API Tensor matmul(const Matrix& a, const Tensor& my_x);

/// This rank's rows of the x with `a @ x = b`, through PETSc. The rows and the columns of `a` must
/// be split alike. The set-up is kept with the pattern, for other values and for backward.
SPGRAD_API Tensor solve(const Matrix& a, const Tensor& my_b, SolveOptions options = {});

/// The sum of the ranks' tensors, which are alike in shape and dtype.
SPGRAD_API Tensor all_reduce(MPI_Comm communicator, const Tensor& x);

/// `x` itself, of which every rank holds a copy. Its gradient is summed over the ranks.
SPGRAD_API Tensor replicated(MPI_Comm communicator, const Tensor& x);

/// This rank's share of `count` rows, when they are split evenly. It involves no other rank.
SPGRAD_API Range even_share(MPI_Comm communicator, std::int64_t count);

/// This rank's even share of the rows of a Matrix Market file, with global column numbers.
SPGRAD_API CsrTensor load_rows(MPI_Comm communicator, const std::filesystem::path& path,
                               std::optional<DType> dtype = {}, const FileLimits& limits = {});
/// The same for the rows that each rank names.
SPGRAD_API CsrTensor load_rows(MPI_Comm communicator, const std::filesystem::path& path, Range rows,
                               std::optional<DType> dtype = {}, const FileLimits& limits = {});

/// While it lives, this thread's `backward` and `grad` involve no other rank. A pass that has to go
/// through a collective op is then an AutogradError.
class SPGRAD_API LocalBackward {
 public:
  /// Begins that.
  [[nodiscard]] LocalBackward();
  LocalBackward(const LocalBackward&) = delete;
  LocalBackward& operator=(const LocalBackward&) = delete;
  /// Restores what it found.
  ~LocalBackward();

 private:
  bool previous_;
};

}  // namespace spgrad::mpi
