#include "bindings/python/native/patterns.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <spgrad/factories.hpp>

#include "bindings/python/native/call.hpp"
#include "bindings/python/native/equal_in_parallel.hpp"
#include "bindings/python/native/module.hpp"
#include "bindings/python/native/settings.hpp"
#include "bindings/python/native/shortcut.hpp"

namespace spgrad::python {
namespace {

Tensor no_values(std::int64_t nnz) { return empty({nnz}, {DType::float32, Device::meta()}); }

Shape size_of(const char* op, nb::handle height, nb::handle width) {
  const detail::OpScope scope(op);
  return {integer_of("the number of rows", height), integer_of("the number of columns", width)};
}

Pattern from_coordinates(const char* op, const Operand& rows, const Operand& cols,
                         nb::handle height, nb::handle width) {
  const Shape size = size_of(op, height, width);
  return call(op, [&] {
    const Tensor columns = borrowed(cols);
    return Pattern(coo(borrowed(rows), columns, no_values(columns.numel()), size));
  });
}

// SciPy and PyTorch let the columns of a row be unsorted, which only COO allows here.
Pattern from_compressed(const char* op, const Operand& row_offsets, const Operand& cols,
                        nb::handle height, nb::handle width) {
  const Shape size = size_of(op, height, width);
  return call(op, [&] {
    const Tensor offsets = borrowed(row_offsets);
    const Tensor columns = borrowed(cols);
    const Tensor values = no_values(columns.numel());
    try {
      return Pattern(csr(offsets, columns, values, size));
    } catch (const IndexError&) {
      csr_from_unsorted(offsets, columns, values, size);  // throws for any other fault
    }
    const auto ends = offsets.to_vector<std::int64_t>();
    std::vector<std::int32_t> rows;
    rows.reserve(columns.numel());
    for (std::int32_t row = 0; row < size[0]; ++row) rows.resize(ends.at(row + 1), row);
    return Pattern(coo(rows, columns, values, size));
  });
}

// Differences are gathered without a branch, so that the loop vectorises.
template <class Given, class Own>
bool are_equal(std::span<const Given> given, std::span<const Own> own) {
  return equal_in_parallel(std::ssize(own), sizeof(Given),
                           [=](std::int64_t begin, std::int64_t end) {
                             std::common_type_t<Given, Own> differences = 0;
                             for (std::int64_t i = begin; i < end; ++i)
                               differences |= given[i] ^ own[i];
                             return differences == 0;
                           });
}

template <class Own>
bool are_equal(const Tensor& indices, std::span<const Own> own) {
  const Tensor given = indices.contiguous();
  if (given.shape() != Shape{std::ssize(own)} || !is_integer(given.dtype())) return false;
  return given.dtype() == DType::int32 ? are_equal(given.data<std::int32_t>(), own)
                                       : are_equal(given.data<std::int64_t>(), own);
}

// Whether the stored matrix has these very indices.
bool are_indices_of(const Pattern& pattern, bool compressed, const Tensor& first,
                    const Tensor& cols, int threads) {
  return call("from_torch", {threads, 0}, Device::cpu(), [&] {
    const AnySparse& a = pattern.stored();
    if (compressed != (a.layout() == SparseLayout::csr)) return false;
    return are_equal(cols, a.col_indices()) &&
           (compressed ? are_equal(first, a.as_csr().row_offsets())
                       : are_equal(first, a.as_coo().row_indices()));
  });
}

bool has_indices(const Pattern& pattern, bool compressed, const Operand& first, const Operand& cols,
                 int threads) {
  const detail::OpScope scope("from_torch");
  return are_indices_of(pattern, compressed, borrowed(first), borrowed(cols), threads);
}

// The same for PyTorch's own tensors, or nothing without an Exchange.
std::optional<bool> has_indices_direct(const Pattern& pattern, bool compressed,
                                       const nb::tuple& indices, int threads) {
  const std::optional<Exchange> exchange = Shortcut::exchange_of(indices);
  if (!exchange) return std::nullopt;
  const std::vector<Tensor>& given = exchange->operands();
  return are_indices_of(pattern, compressed, given.at(0), given.at(1), threads);
}

template <class Index>
Array widened(std::span<const Index> indices) {
  const Tensor own = borrow(indices.data(), {std::ssize(indices)});
  return Array(own.dtype() == DType::int64 ? own.clone() : own.to(DType::int64));
}

// Copies, as int64, of the stored matrix's row offsets or rows, and of its columns.
std::pair<Array, Array> copy_indices(const Pattern& pattern, bool compressed) {
  return call("indices", [&] {
    const AnySparse& a = pattern.stored();
    if (compressed) {
      const CsrTensor sorted = a.to_csr();
      return std::pair(widened(sorted.row_offsets()), widened(sorted.col_indices()));
    }
    const CooTensor listed = a.to_coo();
    return std::pair(widened(listed.row_indices()), widened(listed.col_indices()));
  });
}

// The stored matrix's sorted form without duplicates, transposed if this is. None if it is that.
std::optional<Pattern> merged(const Pattern& pattern) {
  return call("coalesce", [&]() -> std::optional<Pattern> {
    if (pattern.stored().layout() == SparseLayout::csr) return std::nullopt;
    const CooTensor listed = pattern.stored().as_coo();
    const CooTensor sorted = listed.coalesce();
    if (parts_of(sorted).pattern == parts_of(listed).pattern) return std::nullopt;
    return pattern.is_transposed() ? Pattern(sorted).transposed() : Pattern(sorted);
  });
}

}  // namespace

Pattern::Pattern(const AnySparse& matrix)
    : places_(std::make_shared<Places>(matrix.with_values(no_values(matrix.nnz())))) {}

AnySparse Pattern::with_values(const Tensor& values) const {
  if (!is_transposed_) return stored().with_values(values);
  const auto swap = [&] { return std::make_shared<AnySparse>(stored().to_coo().transpose()); };
  return places_->swapped.get(swap).with_values(values);
}

AnySparse Pattern::on(Device device) const {
  return with_values(empty({1}, {DType::float32, device}).expand({nnz()}));
}

void bind_patterns(nb::module_& module) {
  using nb::arg;
  nb::class_<Pattern>(module, "Pattern")
      .def_static("coo", &from_coordinates, arg("op"), arg("rows"), arg("cols"),
                  arg("height").none(), arg("width").none())
      .def_static("csr", &from_compressed, arg("op"), arg("row_offsets"), arg("cols"),
                  arg("height").none(), arg("width").none())
      .def_prop_ro("rows", &Pattern::rows)
      .def_prop_ro("cols", &Pattern::cols)
      .def_prop_ro("nnz", &Pattern::nnz)
      .def_prop_ro("is_transposed", &Pattern::is_transposed)
      .def_prop_ro("is_compressed",
                   [](const Pattern& self) { return self.stored().layout() == SparseLayout::csr; })
      .def("alias", &Pattern::alias)
      .def("transposed", &Pattern::transposed)
      .def("merged", &merged)
      .def("indices", &copy_indices, arg("compressed"))
      .def("has_indices", &has_indices, arg("compressed"), arg("first"), arg("cols"),
           arg("threads"))
      .def("has_indices_direct", &has_indices_direct, arg("compressed"), arg("indices"),
           arg("threads"));
}

}  // namespace spgrad::python
