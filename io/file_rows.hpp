// Some rows of a Matrix Market file. The MPI library is linked apart, so this is exported.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <spgrad/error.hpp>
#include <spgrad/io.hpp>
#include <string>
#include <variant>

#include "src/core/function_ref.hpp"

namespace spgrad::detail::io {

struct RowRange {
  std::int64_t begin = 0, end = 0;

  std::int64_t size() const { return end - begin; }
  bool has(std::int64_t row) const { return row >= begin && row < end; }
};

// Given the matrix's number of rows, a range within them. Of a tar archive it may be asked about
// other members first, and what it throws about those is dropped.
using RowChoice = FunctionRef<RowRange(std::int64_t rows)>;

// By which the readers of different rows can tell that they had the same matrix.
struct MtxIdentity {
  std::string header;          // such as "matrix coordinate real general 3 4 5"
  std::uint64_t checksum = 0;  // of all the entries, in the file's order
};

struct FileRows {
  CsrTensor rows;
  MtxIdentity identity;
};

// Returned rather than thrown, so that the readers can find which of their faults comes first.
struct FileFault {
  FileError error;
  std::int64_t line;  // 0 for the file as a whole
};

// Those rows of what load_csr gives, in memory that follows them. It checks every line, but the
// symmetry and the sums of duplicates only where they bear on those rows.
SPGRAD_API std::variant<FileRows, FileFault> load_file_rows(const std::filesystem::path& path,
                                                            RowChoice choose,
                                                            std::optional<DType> dtype,
                                                            const FileLimits& limits);

}  // namespace spgrad::detail::io
