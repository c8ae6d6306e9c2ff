// Reading Matrix Market files, plain or gzipped. A file is recognised by its content.
// Without a dtype the result has the file's own: float64 for real and pattern, int64 for integer
// and complex128 for complex. Malformed content is a FileError that names the line.
#pragma once

#include <filesystem>
#include <optional>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>

namespace spgrad {

/// Sorts the entries and sums duplicates. Symmetric storage is mirrored.
SPGRAD_API CsrTensor load_csr(const std::filesystem::path& path, std::optional<DType> dtype = {});
/// Keeps the file's order and its duplicates. Symmetric storage is mirrored.
SPGRAD_API CooTensor load_coo(const std::filesystem::path& path, std::optional<DType> dtype = {});
/// A [rows, columns] tensor.
SPGRAD_API Tensor load_dense(const std::filesystem::path& path, std::optional<DType> dtype = {});

}  // namespace spgrad
