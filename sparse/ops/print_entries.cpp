#include "src/tensor/print.hpp"

#include <algorithm>
#include <ostream>

#include "sparse/ops/parts.hpp"
#include "src/core/fail.hpp"

namespace spgrad {
namespace {

using namespace detail;

constexpr std::int64_t max_shown_entries = 20;

std::int64_t row_of(const SparseParts& sparse, std::int64_t entry) {
  if (sparse.layout == SparseLayout::coo) return sparse.pattern->row_indices()[entry];
  const auto offsets = sparse.pattern->row_offsets();
  return std::upper_bound(offsets.begin(), offsets.end(), entry) - offsets.begin() - 1;
}

}  // namespace

// A heading, then a line for each entry, with its values across the batch.
std::ostream& operator<<(std::ostream& out, const AnySparse& tensor) {
  const OpScope scope("print");
  const SparseParts& sparse = parts_of(tensor);
  const char* type = sparse.layout == SparseLayout::csr ? "CsrTensor" : "CooTensor";
  const std::int64_t nnz = sparse.pattern->nnz();
  std::string text =
      fmt::format("{}({}, nnz {})", type, properties_text(sparse.values, sparse.shape), nnz);
  for (const std::int64_t entry : shown_indices(nnz, nnz > max_shown_entries)) {
    if (entry < 0) {
      text += "\n  ...";
      continue;
    }
    const std::string place =
        fmt::format("  ({}, {})  ", row_of(sparse, entry), sparse.pattern->col_indices()[entry]);
    text += "\n" + place + elements_text(sparse.values.detach().select(-1, entry), place.size());
  }
  return out << text;
}

}  // namespace spgrad
