// The last stage of reading, from entries to tensors. Those before it:
// byte_source (gzip) -> line_reader (encodings, line ends) -> mtx_header -> mtx_entries ->
// mtx_symmetry.
#include <complex>
#include <cstdint>
#include <spgrad/error.hpp>
#include <spgrad/factories.hpp>
#include <spgrad/io.hpp>
#include <variant>

#include "sparse/io/bad_input.hpp"
#include "sparse/io/byte_source.hpp"
#include "sparse/io/line_reader.hpp"
#include "sparse/io/mtx_entries.hpp"
#include "sparse/io/mtx_header.hpp"
#include "sparse/io/mtx_symmetry.hpp"
#include "src/error.hpp"

namespace spgrad {
namespace detail::io {
namespace {

// A matrix in the layout that its file has.
using Stored = std::variant<Tensor, CooTensor>;

DType own_dtype(Field field) {
  if (field == Field::integer) return DType::int64;
  return field == Field::complex ? DType::complex128 : DType::float64;
}

Tensor copy_as(const Tensor& borrowed, DType dtype) {
  return borrowed.dtype() == dtype ? borrowed.clone() : borrowed.to(dtype).contiguous();
}

template <class V>
Stored read_mtx_body(LineReader& lines, const MtxHeader& header, DType dtype) {
  MtxEntries<V> entries = read_mtx_entries<V>(lines, header, dtype);
  const Shape size{header.rows, header.cols};
  const bool is_array = header.format == Format::array;
  if (header.symmetry != Symmetry::general) {
    expand_symmetry(entries, header, dtype);
  } else if (is_array) {
    const Shape column_major{1, header.rows};
    return copy_as(borrow(entries.values.data(), size, column_major), dtype);
  }
  const Tensor values = copy_as(borrow(entries.values.data(), {std::ssize(entries.values)}), dtype);
  entries.values = HostVector<V>();  // before the pattern is built, to lower the peak
  const CooTensor matrix = coo(entries.rows, entries.cols, values, size);
  return is_array ? Stored(matrix.to_dense()) : Stored(matrix);
}

Stored read_mtx(ByteSource& bytes, std::optional<DType> wanted) {
  LineReader lines(bytes);
  const MtxHeader header = read_mtx_header(lines);
  const DType dtype = wanted.value_or(own_dtype(header.field));
  if (is_integer(dtype)) return read_mtx_body<std::int64_t>(lines, header, dtype);
  if (is_complex(dtype)) return read_mtx_body<std::complex<double>>(lines, header, dtype);
  return read_mtx_body<double>(lines, header, dtype);
}

Stored read_file(const std::filesystem::path& path, std::optional<DType> dtype) {
  try {
    ByteSource bytes(path);
    return read_mtx(bytes, dtype);
  } catch (const BadInput& bad) {
    if (bad.line == whole_file) fail<FileError>("'{}': {}", path.string(), bad.what());
    fail<FileError>("'{}', line {}: {}", path.string(), bad.line, bad.what());
  }
}

}  // namespace
}  // namespace detail::io

CsrTensor load_csr(const std::filesystem::path& path, std::optional<DType> dtype,
                   const FileLimits& /*limits*/) {
  const detail::OpScope scope("load_csr");
  const auto stored = detail::io::read_file(path, dtype);
  const auto* dense = std::get_if<Tensor>(&stored);
  return dense != nullptr ? to_csr(*dense) : std::get<CooTensor>(stored).to_csr();
}

CooTensor load_coo(const std::filesystem::path& path, std::optional<DType> dtype,
                   const FileLimits& /*limits*/) {
  const detail::OpScope scope("load_coo");
  const auto stored = detail::io::read_file(path, dtype);
  const auto* dense = std::get_if<Tensor>(&stored);
  return dense != nullptr ? to_coo(*dense) : std::get<CooTensor>(stored);
}

Tensor load_dense(const std::filesystem::path& path, std::optional<DType> dtype,
                  const FileLimits& /*limits*/) {
  const detail::OpScope scope("load_dense");
  const auto stored = detail::io::read_file(path, dtype);
  const auto* dense = std::get_if<Tensor>(&stored);
  return dense != nullptr ? *dense : std::get<CooTensor>(stored).to_dense();
}

}  // namespace spgrad
