// Every rank reads the whole file, and keeps its own rows.
#include <spgrad/mpi.hpp>
#include <variant>

#include "distributed/lifetime.hpp"
#include "io/file_rows.hpp"

namespace spgrad::mpi {
namespace detail {
namespace {

using spgrad::detail::io::FileFault;
using spgrad::detail::io::FileRows;
using spgrad::detail::io::RowRange;

// A broken symmetry shows only to the ranks whose rows it touches, so they may have found different
// lines. Those with the first one throw, and the others learn of it from them.
void throw_first_fault(Communicator& communicator, const FileFault* mine) {
  if (communicator.agree("reading the file", mine != nullptr ? 1 : 0) == 0) return;
  std::int64_t first = mine != nullptr ? mine->line : INT64_MAX;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT64_T, MPI_MIN, communicator.handle()));
  if (mine != nullptr && mine->line == first) throw FileError(mine->error);
  communicator.agree("hearing of the fault", 0);
}

CsrTensor load_chosen_rows(MPI_Comm users, const std::filesystem::path& path,
                           std::optional<Range> named, std::optional<DType> dtype,
                           const FileLimits& limits) {
  const auto choose = [&](std::int64_t count) {
    const Range rows = named.value_or(even_share(users, count));
    if (rows.begin < 0 || rows.end < rows.begin || rows.end > count) {
      refuse<IndexError>(
          "the rows are [{}, {}), but '{}' has {}; give a range with 0 <= begin <= end <= {}",
          rows.begin, rows.end, path.string(), count, count);
    }
    return RowRange{rows.begin, rows.end};
  };
  const auto communicator = communicator_for("mpi::load_rows", users);
  return collectively("mpi::load_rows", *communicator, [&] {
    const auto outcome = spgrad::detail::io::load_file_rows(path, choose, dtype, limits);
    throw_first_fault(*communicator, std::get_if<FileFault>(&outcome));
    const auto& [rows, identity] = std::get<FileRows>(outcome);
    communicator->agree({{ErrorKind::file, "the file's header", "'" + identity.header + "'"},
                         dtype_fact(rows.values()),
                         {ErrorKind::file, "the checksum of the file's entries",
                          fmt::format("{:016x}", identity.checksum)}});
    return rows;
  });
}

}  // namespace
}  // namespace detail

CsrTensor load_rows(MPI_Comm communicator, const std::filesystem::path& path,
                    std::optional<DType> dtype, const FileLimits& limits) {
  return detail::load_chosen_rows(communicator, path, std::nullopt, dtype, limits);
}

CsrTensor load_rows(MPI_Comm communicator, const std::filesystem::path& path, Range rows,
                    std::optional<DType> dtype, const FileLimits& limits) {
  return detail::load_chosen_rows(communicator, path, rows, dtype, limits);
}

}  // namespace spgrad::mpi
