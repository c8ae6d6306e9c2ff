// Files are loaded by content and saved by extension. docs/files.md has the details.
//   Read:    Matrix Market (also in tar), NumPy .npy, NumPy and SciPy .npz, safetensors (also in
//            shards, by their index). Never a pickle.
//   Written: .mtx and .mtx.gz (sparse or dense), .npy (dense), .npz (sparse), and by save_state
//            safetensors (several of either).
// Without a dtype a result has the file's own: Matrix Market's real and pattern give float64, and
// bool and integers that have no dtype here widen exactly. Malformed or ambiguous content, and a
// value that the dtype can't hold, is a FileError. Results are on the CPU.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <spgrad/sparse.hpp>
#include <spgrad/state_dict.hpp>
#include <spgrad/tensor.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad {

/// What one file may ask of a loader. Past a limit, loading is a FileError that names it.
struct FileLimits {
  /// A line of Matrix Market text.
  std::size_t line_bytes = std::size_t{1} << 20;
  /// The header of a NumPy array or of a safetensors file, an index of shards, the directory of a
  /// zip archive, and the headers of a tar archive's matrices.
  std::size_t header_bytes = std::size_t{32} << 20;
  /// Objects and arrays inside one another in a safetensors header or index. A header needs 3.
  std::size_t nesting = 16;
  /// All that gzip or zip data inflates to in one call.
  std::uint64_t decompressed_bytes = std::uint64_t{64} << 30;
  /// Memory that follows from a declared shape rather than from data: the row offsets of
  /// `load_csr`, and those plus the elements when `load_dense` reads a sparse matrix.
  std::uint64_t shape_bytes = std::uint64_t{8} << 30;
  /// Consecutive comment lines and blank lines of Matrix Market text.
  std::size_t comment_bytes = std::size_t{64} << 20;
  /// The size of any one dimension. Sparse matrices and Matrix Market stop at 2³¹ − 1 regardless.
  std::int64_t extent = INT64_MAX;
  /// The number of dimensions. No tensor has more than 16.
  std::size_t rank = 16;
};

/// A string that names a tensor in a file, for the length of one call. Unlike a string_view it
/// can't be made from `{}`, which in a loader's second place means the file's own dtype.
struct TensorName {
  /// From any kind of string.
  template <class Text>
  requires std::convertible_to<const Text&, std::string_view> TensorName(const Text& name)
      : text(name) {}

  /// The caller's characters, not a copy.
  std::string_view text;
};

/// Sorts the entries and sums duplicates; a sum that the dtype can't hold is a FileError. Of a
/// dense matrix it stores the nonzeros. Of a tar archive, each loader takes the main matrix.
SPGRAD_API CsrTensor load_csr(const std::filesystem::path& path, std::optional<DType> dtype = {},
                              const FileLimits& limits = {});
/// Keeps the file's order and its duplicates; the mirror images of symmetric storage follow.
/// Of a dense matrix it stores the nonzeros, row by row.
SPGRAD_API CooTensor load_coo(const std::filesystem::path& path, std::optional<DType> dtype = {},
                              const FileLimits& limits = {});
/// A contiguous tensor of the file's shape. A Matrix Market `vector` is one column.
SPGRAD_API Tensor load_dense(const std::filesystem::path& path, std::optional<DType> dtype = {},
                             const FileLimits& limits = {});

/// One tensor of a file that holds several, as CSR. The name is one that `tensor_names` lists, or:
///   - the path of a tar archive's member without its folders or its extension;
///   - "w" for the product of "w_orig" and "w_mask", which PyTorch's pruning leaves;
///   - "a" for the matrix in the .npz arrays "a_data", "a_indices", "a_indptr" and "a_shape".
SPGRAD_API CsrTensor load_csr(const std::filesystem::path& path, TensorName name,
                              std::optional<DType> dtype = {}, const FileLimits& limits = {});
/// One tensor of such a file, as COO.
SPGRAD_API CooTensor load_coo(const std::filesystem::path& path, TensorName name,
                              std::optional<DType> dtype = {}, const FileLimits& limits = {});
/// One tensor of such a file, with every element.
SPGRAD_API Tensor load_dense(const std::filesystem::path& path, TensorName name,
                             std::optional<DType> dtype = {}, const FileLimits& limits = {});

/// The names in a safetensors file, an index of shards or an .npz archive, or the paths of a tar
/// archive's Matrix Market members. Sorted.
SPGRAD_API std::vector<std::string> tensor_names(const std::filesystem::path& path,
                                                 const FileLimits& limits = {});

namespace detail {
/// The sparse `save`, compiled once for both layouts.
SPGRAD_API void save(const std::filesystem::path& path, const SparseParts& matrix);
}  // namespace detail

/// Writes .npy, .mtx or .mtx.gz, from any device that holds data. The file is replaced whole or
/// not at all. What the format can't hold is a FileError.
SPGRAD_API void save(const std::filesystem::path& path, const Tensor& dense);

/// Writes .npz, .mtx or .mtx.gz, whole or not at all. Stored zeros, duplicates and the entries'
/// order are kept.
template <Sparse S>
void save(const std::filesystem::path& path, const S& matrix) {
  detail::save(path, parts_of(matrix));
}

/// Writes every tensor of `state` to one safetensors file, whole or not at all, from any devices
/// that hold data. Names must be UTF-8.
SPGRAD_API void save_state(const std::filesystem::path& safetensors_file, const StateDict& state);
/// What `save_state` wrote, bit for bit, on the CPU and without requiring grad. A damaged file is a
/// FileError. Of any other safetensors file, or an index of shards, it gives the dense tensors.
SPGRAD_API StateDict load_state(const std::filesystem::path& path, const FileLimits& limits = {});

}  // namespace spgrad
