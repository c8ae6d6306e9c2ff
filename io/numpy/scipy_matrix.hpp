// The arrays that scipy.sparse.save_npz makes of a matrix, or that people save with numpy.savez.
#pragma once

#include <optional>
#include <spgrad/io.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "io/entries.hpp"
#include "io/numpy/npz_archive.hpp"

namespace spgrad::detail::io {

// What the names of a matrix's arrays start with: `name`, then "_" or ".". Without a name, the
// matrix is one whose arrays have no prefix, or else one that is all the archive holds. Empty if
// there is no such matrix, or if an array has that very name.
std::optional<std::string> matrix_prefix(const NpzArchive& archive,
                                         std::optional<std::string_view> name);

// The names that `matrix_prefix` takes.
std::vector<std::string> matrix_names(const NpzArchive& archive);

// CSR, CSC, COO, BSR or DIA, as every entry that the file stores, in the file's order.
Entries read_scipy_matrix(NpzArchive& archive, const std::string& prefix,
                          std::optional<DType> dtype, const FileLimits& limits);

}  // namespace spgrad::detail::io
