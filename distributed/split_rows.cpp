#include "distributed/split_rows.hpp"

#include <algorithm>
#include <numeric>
#include <spgrad/binding_ops.hpp>
#include <spgrad/factories.hpp>
#include <spgrad/products.hpp>

namespace spgrad::mpi::detail {
namespace {

// Above this share of the entries, the boundary's wasted work and the gathering of its own values
// cost a wide product more than gathering all the near values.
constexpr double most_boundary_in_place = 0.125;

Tensor no_values(std::int64_t count) { return empty({count}, {DType::float32, Device::meta()}); }

// For an operand of which only the shape is read.
Tensor unread(const Shape& shape, const Tensor& like) {
  return zeros({}, {like.dtype(), like.device()}).expand(shape);
}

Shape with_extent(Shape shape, int dim, std::int64_t extent) {
  shape[shape.size() + dim] = extent;
  return shape;
}

bool holds(Range range, std::int64_t column) { return range.begin <= column && column < range.end; }

std::span<const std::int32_t> columns_of(const CsrTensor& rows, std::int64_t row) {
  const auto offsets = rows.row_offsets();
  return rows.col_indices().subspan(offsets[row], offsets[row + 1] - offsets[row]);
}

std::vector<std::int64_t> far_columns(const CsrTensor& rows, Range mine) {
  std::vector<std::int64_t> columns;
  for (const std::int32_t column : rows.col_indices()) {
    if (!holds(mine, column)) columns.push_back(column);
  }
  std::ranges::sort(columns);
  return {columns.begin(), std::unique(columns.begin(), columns.end())};
}

std::vector<std::int64_t> rows_with_far_columns(const CsrTensor& rows, Range mine) {
  std::vector<std::int64_t> found;
  for (std::int64_t row = 0; row < rows.shape()[0]; ++row) {
    const auto columns = columns_of(rows, row);
    if (columns.empty() || (holds(mine, columns.front()) && holds(mine, columns.back()))) continue;
    found.push_back(row);
  }
  return found;
}

Tensor adjoint_of(const CsrTensor& a, const Tensor& g, const Shape& shape) {
  const Tensor x = unread(with_extent(shape, -2, a.shape().back()), g);
  return spgrad::detail::matmul_gradients(AnySparse(a), x, g, {.of_x = true}).of_x.value();
}

}  // namespace

SplitRows::SplitRows(const CsrTensor& rows, Range mine)
    : rows_(rows.with_values(no_values(rows.nnz()))),
      mine_(mine),
      ghosts_(far_columns(rows_, mine)),
      boundary_rows_(rows_with_far_columns(rows_, mine)),
      boundary_(boundary_rows_, rows_.shape()[0]),
      far_(far_block()),
      in_place_(in_place_blocks()) {}

Tensor SplitRows::near_product(const Tensor& values, const Tensor& x) const {
  if (!in_place_) return matmul(near().with(values), x).contiguous();
  Tensor y = matmul(in_place_->whole.with(values), x).contiguous();
  boundary_.write(y, -2, matmul(in_place_->boundary.with(values), x));
  return y;
}

void SplitRows::add_far_product(const Tensor& y, const Tensor& values,
                                const Tensor& ghost_rows) const {
  if (!ghosts_.empty()) boundary_.add(y, -2, matmul(far_.with(values), ghost_rows));
}

Tensor SplitRows::near_adjoint(const Tensor& values, const Tensor& g, const Shape& shape) const {
  return adjoint_of(near().with(values), g, shape).contiguous();
}

Tensor SplitRows::far_adjoint(const Tensor& values, const Tensor& g, const Shape& shape) const {
  return adjoint_of(far_.with(values), boundary_.gather(g, -2), shape);
}

void SplitRows::write_near_samples(const Tensor& out, const Tensor& g, const Tensor& x) const {
  near().write_samples(out, g, x);
}

void SplitRows::write_far_samples(const Tensor& out, const Tensor& g,
                                  const Tensor& ghost_rows) const {
  if (!ghosts_.empty()) far_.write_samples(out, boundary_.gather(g, -2), ghost_rows);
}

CsrTensor SplitRows::Block::with(const Tensor& values) const {
  return pattern.with_values(entries ? entries->gather(values, -1) : values);
}

void SplitRows::Block::write_samples(const Tensor& out, const Tensor& g, const Tensor& x) const {
  const AnySparse a = pattern.with_values(unread(with_extent(out.shape(), -1, pattern.nnz()), g));
  const Tensor samples =
      spgrad::detail::matmul_gradients(a, x, g, {.of_values = true}).of_values.value();
  if (entries) {
    entries->write(out, -1, samples);
  } else {
    Tensor(out).copy_(samples);
  }
}

// The entries of the listed rows to which `renumber` gives a column that isn't negative.
template <class Renumber>
SplitRows::Block SplitRows::block_of(std::span<const std::int64_t> rows, std::int64_t width,
                                     const Renumber& renumber) const {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<std::int64_t> entries;
  for (const std::int64_t row : rows) {
    std::int64_t entry = rows_.row_offsets()[row];
    for (const std::int32_t global : columns_of(rows_, row)) {
      if (const std::int64_t column = renumber(global); column >= 0) {
        columns.push_back(static_cast<std::int32_t>(column));
        entries.push_back(entry);
      }
      ++entry;
    }
    offsets.push_back(std::ssize(columns));
  }
  const std::int64_t count = std::ssize(columns);
  Block block{csr(offsets, columns, no_values(count), {std::ssize(rows), width}), {}};
  if (count < rows_.nnz()) block.entries.emplace(entries, rows_.nnz());
  return block;
}

SplitRows::Block SplitRows::near_block(std::span<const std::int64_t> rows) const {
  return block_of(rows, mine_.size(), [&](std::int64_t column) {
    return holds(mine_, column) ? column - mine_.begin : -1;
  });
}

SplitRows::Block SplitRows::far_block() const {
  return block_of(boundary_rows_, std::ssize(ghosts_), [&](std::int64_t column) {
    return holds(mine_, column) ? -1 : std::ranges::lower_bound(ghosts_, column) - ghosts_.begin();
  });
}

const SplitRows::Block& SplitRows::near() const {
  if (!near_) {
    std::vector<std::int64_t> all(rows_.shape()[0]);
    std::iota(all.begin(), all.end(), 0);
    near_ = near_block(all);
  }
  return near_.value();
}

std::optional<SplitRows::InPlace> SplitRows::in_place_blocks() const {
  std::int64_t on_boundary = 0;
  for (const std::int64_t row : boundary_rows_) {
    const std::int64_t length = std::ssize(columns_of(rows_, row));
    if (length > mine_.size()) return {};
    on_boundary += length;
  }
  if (on_boundary == 0 || on_boundary > most_boundary_in_place * rows_.nnz()) return {};

  std::vector<std::int32_t> columns(rows_.col_indices().begin(), rows_.col_indices().end());
  for (std::int32_t& column : columns) column -= static_cast<std::int32_t>(mine_.begin);
  const auto offsets = rows_.row_offsets();
  for (const std::int64_t row : boundary_rows_) {
    std::iota(columns.begin() + offsets[row], columns.begin() + offsets[row + 1], 0);
  }
  const Shape size{rows_.shape()[0], mine_.size()};
  return InPlace{{csr(offsets, columns, rows_.values(), size), {}}, near_block(boundary_rows_)};
}

}  // namespace spgrad::mpi::detail
