// Joins the stages of reading Matrix Market: byte_source (gzip), line_reader (encodings, line
// ends), mtx_header, mtx_body (mtx_entries on each block, in parallel) and mtx_symmetry.
#include "io/matrix_market/mtx_reader.hpp"

#include <complex>
#include <cstdint>
#include <utility>

#include "io/limits.hpp"
#include "io/matrix_market/line_reader.hpp"
#include "io/matrix_market/mtx_body.hpp"
#include "io/matrix_market/mtx_header.hpp"
#include "io/matrix_market/mtx_symmetry.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

DType own_dtype(Field field) {
  if (field == Field::integer) return DType::int64;
  return field == Field::complex ? DType::complex128 : DType::float64;
}

// The matrix, with values of type V.
template <class V>
Stored read_matrix(LineReader& lines, const MtxHeader& header, DType dtype,
                   const FileLimits& limits) {
  MtxBody body = read_mtx_body<V>(lines, header, dtype, limits);
  if (header.symmetry != Symmetry::general) return expand_symmetry<V>(body, header, dtype);
  if (header.format == Format::coordinate) return std::move(body.entries);
  const Tensor columns = body.entries.values.reshape({header.cols, header.rows});
  return raw::copy(columns.permute({1, 0}), columns.dtype());
}

}  // namespace

Stored read_mtx(ByteSource& bytes, std::optional<DType> wanted, Target target,
                const FileLimits& limits) {
  LineReader lines(bytes, limits.line_bytes);
  const MtxHeader header = read_mtx_header(lines, limits);
  check_dimensions({header.rows, header.cols}, limits, header.size_line);

  const DType dtype = wanted.value_or(own_dtype(header.field));
  if (header.format == Format::coordinate) {
    check_shape_bytes({header.rows, header.cols}, dtype, target, limits);
  }
  auto* read = read_matrix<double>;
  if (is_integer(dtype)) read = read_matrix<std::int64_t>;
  if (is_complex(dtype)) read = read_matrix<std::complex<double>>;
  Stored matrix = read(lines, header, dtype, limits);

  auto* entries = std::get_if<Entries>(&matrix);
  Tensor& values = entries != nullptr ? entries->values : std::get<Tensor>(matrix);
  values = raw::as_dtype(values, dtype);
  return matrix;
}

}  // namespace spgrad::detail::io
