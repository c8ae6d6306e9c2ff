#include "distributed/halo.hpp"

#include <limits>
#include <numeric>
#include <spgrad/factories.hpp>

#include "distributed/communicator.hpp"
#include "src/tensor/prepared_positions.hpp"

namespace spgrad::mpi::detail {
namespace {

using spgrad::detail::bytes_of;

// Past this, as where a service sees every batch size, the buffers of the old widths are freed.
constexpr std::size_t most_widths = 16;

Tensor move_dim(const Tensor& x, std::size_t from, std::size_t to) {
  std::vector<int> order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + static_cast<std::ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), static_cast<int>(from));
  return x.permute(order);
}

Tensor staged(const Tensor& rows) {
  const Tensor by_row = move_dim(rows, rows.shape().size() - 2, 0).contiguous();
  return rows.device() == Device::meta() ? by_row : by_row.to(Device::cpu());
}

Tensor empty_rows(std::int64_t count, const Tensor& like) {
  Shape shape = like.shape();
  shape[0] = count;
  return empty(shape, {like.dtype(), like.device()});
}

}  // namespace

std::vector<std::int64_t> Halo::connect(MPI_Comm communicator, Range mine,
                                        std::span<const std::int64_t> ghosts) {
  const QuietPetsc quiet;
  communicator_ = communicator;
  ghosts_.assign(ghosts.begin(), ghosts.end());
  check_petsc(PetscLayoutCreateFromSizes(communicator, static_cast<PetscInt>(mine.size()),
                                         PETSC_DECIDE, 1, owners_.out()));
  make_star_forest();

  const PetscInt* readers = nullptr;
  check_petsc(PetscSFComputeDegreeBegin(star_forest_, &readers));
  check_petsc(PetscSFComputeDegreeEnd(star_forest_, &readers));
  std::vector<std::int64_t> exports;
  for (std::int64_t row = 0; row < mine.size(); ++row)
    exports.insert(exports.end(), readers[row], row);
  return exports;
}

void Halo::make_star_forest() {
  check_petsc(PetscSFCreate(communicator_, star_forest_.out()));
  check_petsc(PetscSFSetGraphLayout(star_forest_, owners_, static_cast<PetscInt>(ghosts_.size()),
                                    nullptr, PETSC_COPY_VALUES, ghosts_.data()));
  // Otherwise a row's exports would be in the order in which messages happened to arrive.
  check_petsc(PetscSFSetRankOrder(star_forest_, PETSC_TRUE));
  PetscSF one_to_one = nullptr;
  check_petsc(PetscSFGetMultiSF(star_forest_, &one_to_one));
  check_petsc(PetscSFSetUp(one_to_one));
}

PetscSF Halo::star_forest_for(int row_bytes) {
  if (widths_.insert(row_bytes).second && widths_.size() > most_widths) {
    widths_ = {row_bytes};
    make_star_forest();
  }
  return star_forest_;
}

Exchange::Exchange(Direction direction, const Tensor& rows, std::int64_t rows_received)
    : direction_(direction),
      device_(rows.device()),
      sent_(staged(rows)),
      received_(empty_rows(rows_received, sent_)) {
  if (device_ == Device::meta()) return;
  auto bytes = static_cast<double>(element_size(rows.dtype()));
  for (std::size_t d = 1; d < sent_.shape().size(); ++d)
    bytes *= static_cast<double>(sent_.shape()[d]);
  if (bytes > std::numeric_limits<int>::max()) {
    refuse<ShapeError>("one row of all the batch's items has 2 GiB or more; split the batch");
  }
  row_bytes_ = static_cast<int>(bytes);
}

Exchange::~Exchange() { wait(); }

void Exchange::start(Halo& halo) {
  if (row_bytes_ == 0) return;
  const QuietPetsc quiet;
  PetscSF star_forest = halo.star_forest_for(row_bytes_);
  check_mpi(MPI_Type_contiguous(row_bytes_, MPI_BYTE, &row_type_));
  check_mpi(MPI_Type_commit(&row_type_));
  const auto begin = direction_ == Direction::to_ghosts ? PetscSFScatterBegin : PetscSFGatherBegin;
  check_petsc(begin(star_forest, row_type_, bytes_of(sent_), bytes_of(received_)));
  under_way_ = star_forest;
}

Tensor Exchange::finish() {
  check_petsc(wait());
  return move_dim(received_.to(device_), 0, received_.shape().size() - 2);
}

PetscErrorCode Exchange::wait() noexcept {
  PetscErrorCode code = 0;
  if (under_way_ != nullptr) {
    const QuietPetsc quiet;
    const auto end = direction_ == Direction::to_ghosts ? PetscSFScatterEnd : PetscSFGatherEnd;
    code = end(std::exchange(under_way_, nullptr), row_type_, bytes_of(sent_), bytes_of(received_));
  }
  if (row_type_ != MPI_DATATYPE_NULL) MPI_Type_free(&row_type_);
  return code;
}

}  // namespace spgrad::mpi::detail
