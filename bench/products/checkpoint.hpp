// The matrices in a file of named tensors.
#pragma once

#include <filesystem>
#include <optional>
#include <spgrad/sparse.hpp>
#include <string>
#include <vector>

namespace spgrad::bench {

struct NamedTensor {
  std::string name;  // as the library's loaders take it
  bool stored_sparse = false;
};

// Sorted by name. The arrays of a sparse matrix count as one tensor, as do pruned weights and their
// mask. Empty for the file of a SciPy matrix, which has no name.
std::vector<NamedTensor> tensors_in(const std::filesystem::path& file);

// Empty for a scalar or a vector. A convolution's weights [out, in, ...] become [out, in × ...].
std::optional<CsrTensor> load_matrix(const std::filesystem::path& file, const NamedTensor& tensor);

}  // namespace spgrad::bench
