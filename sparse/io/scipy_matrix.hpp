// The arrays that scipy.sparse.save_npz makes of a matrix.
#pragma once

#include <optional>
#include <spgrad/io.hpp>

#include "sparse/io/entries.hpp"
#include "sparse/io/npz_archive.hpp"

namespace spgrad::detail::io {

bool is_scipy_matrix(const NpzArchive& archive);

// CSR, CSC, COO, BSR or DIA, as every entry that the file stores, in the file's order.
Entries read_scipy_matrix(NpzArchive& archive, std::optional<DType> dtype,
                          const FileLimits& limits);

}  // namespace spgrad::detail::io
