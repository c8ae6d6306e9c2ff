#include "checkpoint.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <spgrad/io.hpp>
#include <string_view>

namespace spgrad::bench {
namespace {

// The library lists arrays, but loads by the names that docs/files.md derives from them.
using Names = std::set<std::string>;

constexpr std::array sparse_parts{"format", "shape", "data",   "indices", "indptr",
                                  "row",    "col",   "coords", "offsets"};

// Three parts are enough for the library, whose error then names the missing ones.
bool has_sparse_matrix(const Names& arrays, const std::string& prefix) {
  const auto has = [&](const char* part) { return arrays.contains(prefix + part); };
  return std::ranges::count_if(sparse_parts, has) >= 3;
}

std::optional<std::string> stem(const std::string& name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return std::nullopt;
  return name.substr(0, name.size() - suffix.size());
}

}  // namespace

std::vector<NamedTensor> tensors_in(const std::filesystem::path& file) {
  const std::vector<std::string> listed = tensor_names(file);
  const Names arrays(listed.begin(), listed.end());
  if (has_sparse_matrix(arrays, "")) return {};

  std::vector<NamedTensor> tensors;
  Names whole = arrays;  // those that are no part of another tensor
  for (const std::string& array : arrays) {
    const auto pruned = stem(array, "_orig");
    if (pruned && arrays.contains(*pruned + "_mask") && !arrays.contains(*pruned)) {
      tensors.push_back({*pruned});
      whole.erase(array);
      whole.erase(*pruned + "_mask");
    }
    for (const std::string separator : {"_", "."}) {
      const auto name = stem(array, separator + "data");
      if (!name || arrays.contains(*name)) continue;
      const std::string prefix = *name + separator;
      if (!has_sparse_matrix(arrays, prefix)) continue;
      tensors.push_back({*name, true});
      for (const char* part : sparse_parts) whole.erase(prefix + part);
    }
  }
  for (const std::string& name : whole) tensors.push_back({name});
  std::ranges::sort(tensors, {}, &NamedTensor::name);
  return tensors;
}

std::optional<CsrTensor> load_matrix(const std::filesystem::path& file, const NamedTensor& tensor) {
  if (tensor.stored_sparse) return load_csr(file, tensor.name);
  const Tensor weights = load_dense(file, tensor.name);
  if (weights.shape().size() < 2 || weights.numel() == 0) return std::nullopt;
  const std::int64_t outputs = weights.shape()[0];
  return to_csr(weights.reshape({outputs, weights.numel() / outputs}));
}

}  // namespace spgrad::bench
