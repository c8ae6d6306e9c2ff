// Reading Matrix Market files, plain or gzipped. A file is recognised by its content.
// Without a dtype the result has the file's own: float64 for real and pattern, int64 for integer
// and complex128 for complex. Malformed or ambiguous content, and a value that the dtype can't
// hold, is a FileError that names the line. Symmetric storage is mirrored.
#pragma once

#include <filesystem>
#include <optional>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>

namespace spgrad {

/// Sorts the entries and sums duplicates. Of an `array` file it stores the nonzeros.
SPGRAD_API CsrTensor load_csr(const std::filesystem::path& path, std::optional<DType> dtype = {});
/// Keeps the file's order and its duplicates; mirror images follow the file's own entries.
/// Of an `array` file it stores the nonzeros, row by row.
SPGRAD_API CooTensor load_coo(const std::filesystem::path& path, std::optional<DType> dtype = {});
/// A contiguous [rows, columns] tensor. A `vector` is one column.
SPGRAD_API Tensor load_dense(const std::filesystem::path& path, std::optional<DType> dtype = {});

}  // namespace spgrad
