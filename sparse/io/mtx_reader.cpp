// The last stage of reading Matrix Market, from entries to tensors. Those before it:
// byte_source (gzip) -> line_reader (encodings, line ends) -> mtx_header -> mtx_entries ->
// mtx_symmetry.
#include "sparse/io/mtx_reader.hpp"

#include <complex>
#include <cstdint>
#include <spgrad/factories.hpp>

#include "sparse/io/line_reader.hpp"
#include "sparse/io/mtx_entries.hpp"
#include "sparse/io/mtx_header.hpp"
#include "sparse/io/mtx_symmetry.hpp"

namespace spgrad::detail::io {
namespace {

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

}  // namespace

Stored read_mtx(ByteSource& bytes, std::optional<DType> wanted, const FileLimits& limits) {
  LineReader lines(bytes, limits.line_bytes);
  const MtxHeader header = read_mtx_header(lines);
  const DType dtype = wanted.value_or(own_dtype(header.field));
  if (is_integer(dtype)) return read_mtx_body<std::int64_t>(lines, header, dtype);
  if (is_complex(dtype)) return read_mtx_body<std::complex<double>>(lines, header, dtype);
  return read_mtx_body<double>(lines, header, dtype);
}

}  // namespace spgrad::detail::io
