// Chooses a reader by the file's content, and gives its result the layout that was asked for.
#include <cstdint>
#include <spgrad/io.hpp>
#include <utility>
#include <variant>

#include "sparse/io/bad_input.hpp"
#include "sparse/io/byte_source.hpp"
#include "sparse/io/compress.hpp"
#include "sparse/io/content.hpp"
#include "sparse/io/entries.hpp"
#include "sparse/io/holds.hpp"
#include "sparse/io/limits.hpp"
#include "sparse/io/mtx_reader.hpp"
#include "sparse/io/names.hpp"
#include "sparse/io/npy.hpp"
#include "sparse/io/npz_archive.hpp"
#include "sparse/io/safetensors.hpp"
#include "sparse/io/scipy_matrix.hpp"
#include "sparse/parts.hpp"
#include "src/error.hpp"
#include "src/format.hpp"

namespace spgrad {
namespace detail::io {
namespace {

struct Request {
  const std::filesystem::path& path;
  std::optional<std::string_view> name;
  std::optional<DType> dtype;
  const FileLimits& limits;
};

// Rejects what no reader takes, and what has no names if those are asked for.
void check_content(Content content, bool by_name) {
  if (content == Content::pickle) reject_pickle();
  if (content == Content::gzip) reject(whole_file, "it is gzipped twice; unpack it first");
  if (by_name && content != Content::safetensors && content != Content::zip) {
    reject(whole_file,
           "it is neither safetensors nor .npz, which alone have names; check that it is the right "
           "file and not a Git LFS pointer, or load it without a name");
  }
}

Stored read_file(const Request& request, Target target) {
  const auto as_asked = [&](const Tensor& dense) {
    return convert_if_held(dense, request.dtype.value_or(dense.dtype()));
  };
  ByteSource bytes(request.path, request.limits);
  check_content(bytes.content(), request.name.has_value());
  switch (bytes.content()) {
    case Content::npy:
      return as_asked(read_npy(bytes, request.limits));
    case Content::safetensors:
      return as_asked(read_safetensors(bytes, request.name, request.limits));
    case Content::zip: {
      NpzArchive archive(bytes, request.limits);
      if (!request.name && is_scipy_matrix(archive)) {
        return read_scipy_matrix(archive, request.dtype, request.limits);
      }
      return as_asked(archive.array(choose_name(archive.names(), request.name)));
    }
    default:
      return read_mtx(bytes, request.dtype, target, request.limits);
  }
}

// The entries that the file lists, or the nonzeros of its dense matrix.
Entries read_entries(const Request& request, Target target) {
  Stored stored = read_file(request, target);
  if (auto* entries = std::get_if<Entries>(&stored)) return std::move(*entries);
  const Shape& shape = std::get<Tensor>(stored).shape();
  if (shape.size() != 2 || shape[0] > INT32_MAX || shape[1] > INT32_MAX) {
    reject(whole_file,
           "a sparse matrix can't have the tensor's shape {}; use load_dense, then reshape and "
           "to_csr or to_coo",
           shape);
  }
  const CooTensor nonzeros = to_coo(std::get<Tensor>(stored));
  const auto rows = nonzeros.row_indices();
  const auto cols = nonzeros.col_indices();
  return {shape, {rows.begin(), rows.end()}, {cols.begin(), cols.end()}, nonzeros.values()};
}

CooTensor as_coo(Entries entries) {
  const auto pattern = Pattern::listed(entries.shape[0], entries.shape[1], std::move(entries.rows),
                                       std::move(entries.cols));
  return from_parts<CooTensor>(make_parts(Layout::coo, *pattern, entries.values));
}

CsrTensor as_csr(Entries entries, const FileLimits& limits) {
  check_shape_bytes(entries.shape, entries.values.dtype(), Target::csr, limits);
  return compress(std::move(entries));
}

Tensor as_dense(Entries entries, const FileLimits& limits) {
  check_shape_bytes(entries.shape, entries.values.dtype(), Target::dense, limits);
  // Only CSR checks the sums of duplicates; but an empty matrix may have billions of rows.
  if (entries.rows.empty()) return as_coo(std::move(entries)).to_dense();
  return compress(std::move(entries)).to_dense();
}

CooTensor coo_from(const Request& request) {
  const OpScope scope("load_coo");
  return about_file(request.path, [&] { return as_coo(read_entries(request, Target::coo)); });
}

CsrTensor csr_from(const Request& request) {
  const OpScope scope("load_csr");
  return about_file(request.path,
                    [&] { return as_csr(read_entries(request, Target::csr), request.limits); });
}

Tensor dense_from(const Request& request) {
  const OpScope scope("load_dense");
  return about_file(request.path, [&] {
    Stored stored = read_file(request, Target::dense);
    if (const auto* dense = std::get_if<Tensor>(&stored)) return *dense;
    return as_dense(std::get<Entries>(std::move(stored)), request.limits);
  });
}

std::vector<std::string> names_in(const std::filesystem::path& path, const FileLimits& limits) {
  ByteSource bytes(path, limits);
  check_content(bytes.content(), true);
  if (bytes.content() == Content::safetensors) return safetensors_names(bytes, limits);
  return NpzArchive(bytes, limits).names();
}

}  // namespace
}  // namespace detail::io

using namespace detail::io;

CsrTensor load_csr(const std::filesystem::path& path, std::optional<DType> dtype,
                   const FileLimits& limits) {
  return csr_from({path, std::nullopt, dtype, limits});
}

CooTensor load_coo(const std::filesystem::path& path, std::optional<DType> dtype,
                   const FileLimits& limits) {
  return coo_from({path, std::nullopt, dtype, limits});
}

Tensor load_dense(const std::filesystem::path& path, std::optional<DType> dtype,
                  const FileLimits& limits) {
  return dense_from({path, std::nullopt, dtype, limits});
}

CsrTensor load_csr(const std::filesystem::path& path, TensorName name, std::optional<DType> dtype,
                   const FileLimits& limits) {
  return csr_from({path, name.text, dtype, limits});
}

CooTensor load_coo(const std::filesystem::path& path, TensorName name, std::optional<DType> dtype,
                   const FileLimits& limits) {
  return coo_from({path, name.text, dtype, limits});
}

Tensor load_dense(const std::filesystem::path& path, TensorName name, std::optional<DType> dtype,
                  const FileLimits& limits) {
  return dense_from({path, name.text, dtype, limits});
}

std::vector<std::string> tensor_names(const std::filesystem::path& path, const FileLimits& limits) {
  const detail::OpScope scope("tensor_names");
  return about_file(path, [&] { return names_in(path, limits); });
}

}  // namespace spgrad
