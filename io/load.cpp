// Chooses a reader by the file's content, and gives its result the layout that was asked for.
#include <cstdint>
#include <spgrad/io.hpp>
#include <spgrad/sparse_ops.hpp>
#include <utility>
#include <variant>

#include "io/checkpoint.hpp"
#include "io/compress.hpp"
#include "io/entries.hpp"
#include "io/file_rows.hpp"
#include "io/holds.hpp"
#include "io/limits.hpp"
#include "io/matrix_market/line_reader.hpp"
#include "io/matrix_market/mtx_header.hpp"
#include "io/matrix_market/mtx_reader.hpp"
#include "io/matrix_market/tar_matrices.hpp"
#include "io/names.hpp"
#include "io/numpy/npy.hpp"
#include "io/numpy/npz_archive.hpp"
#include "io/numpy/scipy_matrix.hpp"
#include "io/safetensors/shards.hpp"
#include "io/safetensors/state_reader.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/byte_source.hpp"
#include "io/streams/content.hpp"
#include "io/streams/input_file.hpp"
#include "sparse/ops/parts.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"

namespace spgrad {
namespace detail::io {
namespace {

struct Request {
  const std::filesystem::path& path;
  std::optional<std::string_view> name;
  std::optional<DType> dtype;
  const FileLimits& limits;
};

// A file that is open, and whose content is known.
struct Input {
  Input(const std::filesystem::path& path, const FileLimits& limits)
      : file(path), budget(limits), bytes(file, budget) {
    if (bytes.content() == Content::pickle) reject_pickle();
    if (bytes.content() == Content::gzip) {
      reject(whole_file, "it is gzipped twice; unpack it first");
    }
    if (bytes.content() == Content::zip && (!file.size() || bytes.is_gzipped())) {
      reject(whole_file,
             "it is a zip archive in a pipe or inside gzip, where it can't be read from its end; "
             "unpack or copy it to a plain file first");
    }
  }

  InputFile file;
  InflationBudget budget;
  ByteSource bytes;
};

// For .npy and for text. If the text is not even Matrix Market, that is what the error says.
[[noreturn]] void reject_nameless(ByteSource& bytes, const FileLimits& limits) {
  if (bytes.content() == Content::text) {
    LineReader lines(bytes, limits.line_bytes);
    read_mtx_header(lines, limits);
  }
  reject(whole_file,
         "it is {}, and neither safetensors nor .npz nor tar, which alone have names; load it "
         "without a name",
         bytes.content() == Content::text ? "Matrix Market" : "one NumPy array");
}

Tensor as_asked(const Tensor& dense, const Request& request) {
  return convert_if_held(dense, request.dtype.value_or(dense.dtype()));
}

Stored read_npz(const InputFile& file, const Request& request) {
  NpzArchive archive(file, request.limits);
  if (const auto prefix = matrix_prefix(archive, request.name)) {
    return read_scipy_matrix(archive, *prefix, request.dtype, request.limits);
  }
  if (const auto matrices = matrix_names(archive); !request.name && !matrices.empty()) {
    reject(whole_file, "it holds {} arrays; name one, or the sparse matrix {}",
           archive.names().size(), some_of(matrices));
  }
  return as_asked(read_tensor(archive, request.name), request);
}

Entries entries_of(const std::string& name, const AnySparse& matrix, const Request& request) {
  if (matrix.shape().size() > 2) {
    reject(whole_file, "{} is the batch {}, not one matrix; in C++, use load_state",
           quoted_name(name), matrix.shape());
  }
  const Pattern& pattern = *parts_of(matrix).pattern;
  const auto rows = pattern.row_indices();
  const auto cols = pattern.col_indices();
  return {matrix.shape(),
          {rows.begin(), rows.end()},
          {cols.begin(), cols.end()},
          as_asked(matrix.values(), request)};
}

Stored read_safetensors(Stream& bytes, const Request& request) {
  StateReader file(bytes, request.limits);
  std::optional<std::string> name(request.name);
  if (const auto names = file.names(); !name && names.size() == 1) name = names.front();
  if (!name || !file.is_sparse(*name)) return as_asked(read_tensor(file, request.name), request);
  const auto matrix = file.read_state({*name}).at(*name);
  if (const auto* listed = std::get_if<CooTensor>(&matrix))
    return entries_of(*name, *listed, request);
  return entries_of(*name, std::get<CsrTensor>(matrix), request);
}

Stored read_file(const Request& request, Target target) {
  const FileLimits& limits = request.limits;
  Input input(request.path, limits);
  ByteSource& bytes = input.bytes;
  switch (bytes.content()) {
    case Content::zip:
      return read_npz(input.file, request);
    case Content::safetensors:
      return read_safetensors(bytes, request);
    case Content::json: {
      Shards shards(request.path, bytes, limits, input.budget);
      return as_asked(read_tensor(shards, request.name), request);
    }
    case Content::tar:
      return read_tar_matrix(bytes, request.name, limits, [&](Stream& member) {
        ByteSource text(member, input.budget);
        return read_mtx(text, request.dtype, target, limits);
      });
    default:
      if (request.name) reject_nameless(bytes, limits);
      if (bytes.content() == Content::text) return read_mtx(bytes, request.dtype, target, limits);
      return as_asked(read_npy(bytes, limits).elements, request);
  }
}

// The entries that the file lists, or the nonzeros of its dense matrix.
Entries read_entries(const Request& request, Target target) {
  Stored stored = read_file(request, target);
  if (auto* entries = std::get_if<Entries>(&stored)) return std::move(*entries);
  const Shape& shape = std::get<Tensor>(stored).shape();
  if (shape.size() != 2 || shape[0] > INT32_MAX || shape[1] > INT32_MAX) {
    reject(whole_file,
           "a sparse matrix can't have the tensor's shape {}; use load_dense, then reshape it "
           "to a matrix and make that sparse",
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
  return from_parts<CooTensor>(make_parts(SparseLayout::coo, *pattern, entries.values));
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

FileRows rows_from(const Request& request, RowChoice choose) {
  Input input(request.path, request.limits);
  const Content content = input.bytes.content();
  if (content != Content::text && content != Content::tar) {
    reject(whole_file,
           "it is not Matrix Market, the one format that can be loaded by rows; read it with "
           "load_csr, and either save it as .mtx or slice it on each rank");
  }
  MtxSummary summary;
  const auto read = [&](ByteSource& text) -> Stored {
    return read_mtx_rows(text, choose, request.dtype, request.limits, summary);
  };
  const auto read_member = [&](Stream& member) {
    ByteSource text(member, input.budget);
    return read(text);
  };
  Stored stored = content == Content::text ? read(input.bytes)
                                           : read_tar_matrix(input.bytes, {}, request.limits,
                                                             read_member, "unpack it and load");
  const CsrTensor rows = compress(std::get<Entries>(std::move(stored)), summary.rows.begin);
  // Of an array only nonzeros are stored, and the dtype may have rounded some to zero.
  return {summary.header.format == Format::array ? spgrad::prune(rows) : rows,
          {describe(summary.header), summary.checksum}};
}

std::vector<std::string> names_in(const std::filesystem::path& path, const FileLimits& limits) {
  Input input(path, limits);
  switch (input.bytes.content()) {
    case Content::zip:
      return NpzArchive(input.file, limits).names();
    case Content::safetensors: {
      StateReader tensors(input.bytes, limits);
      tensors.read({});  // which checks that the file is whole
      return tensors.names();
    }
    case Content::json:
      return Shards(path, input.bytes, limits, input.budget).names();
    case Content::tar:
      return tar_matrix_names(input.bytes, limits);
    default:
      reject_nameless(input.bytes, limits);
  }
}

StateDict state_in(const std::filesystem::path& path, const FileLimits& limits) {
  Input input(path, limits);
  if (input.bytes.content() == Content::safetensors) {
    StateReader file(input.bytes, limits);
    return file.read_state(file.names());
  }
  if (input.bytes.content() != Content::json) {
    std::string start;
    input.bytes.append_to(start, telling_bytes);
    reject_other_formats(start);
    reject(whole_file,
           "it is not safetensors; if save_state wrote it, it is damaged, and otherwise use "
           "load_csr, load_coo or load_dense");
  }
  Shards shards(path, input.bytes, limits, input.budget);
  const std::vector<std::string> names = shards.names();
  const std::vector<Tensor> tensors = shards.read(names);
  StateDict state;
  for (std::size_t i = 0; i < names.size(); ++i) state.emplace(names[i], tensors[i]);
  return state;
}

}  // namespace

std::variant<FileRows, FileFault> load_file_rows(const std::filesystem::path& path,
                                                 RowChoice choose, std::optional<DType> dtype,
                                                 const FileLimits& limits) {
  return about_file(path, [&]() -> std::variant<FileRows, FileFault> {
    try {
      return rows_from({path, std::nullopt, dtype, limits}, choose);
    } catch (const BadInput& bad) {
      return FileFault{file_error(path, bad), bad.line};
    }
  });
}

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

StateDict load_state(const std::filesystem::path& path, const FileLimits& limits) {
  const detail::OpScope scope("load_state");
  return about_file(path, [&] { return state_in(path, limits); });
}

}  // namespace spgrad
