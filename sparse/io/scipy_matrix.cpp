#include "sparse/io/scipy_matrix.hpp"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "autograd/raw.hpp"
#include "sparse/io/bad_input.hpp"
#include "sparse/io/elements.hpp"
#include "sparse/io/holds.hpp"
#include "sparse/io/limits.hpp"
#include "src/format.hpp"

namespace spgrad::detail::io {
namespace {

using Coordinates = Pattern::Coordinates;

template <class... Args>
[[noreturn]] void reject_matrix(fmt::format_string<const Args&...> problem, const Args&... args) {
  reject(whole_file, "{}; check the matrix in SciPy, and save it with scipy.sparse.save_npz",
         fmt::vformat(text_of(problem), fmt::make_format_args(args...)));
}

Tensor array(NpzArchive& archive, const std::string& name, std::size_t rank) {
  if (!archive.has(name)) reject_matrix("the sparse matrix lacks its array '{}'", name);
  Tensor found = archive.part(name);
  if (found.shape().size() != rank) {
    reject_matrix("'{}' has the shape {}, but should be {}-D", name, found.shape(), rank);
  }
  return found;
}

// The contiguous `indices`, each of which must be from `lowest` to `highest`.
template <class T>
HostVector<T> checked(const Tensor& indices, std::string_view name, std::int64_t lowest,
                      std::int64_t highest) {
  if (!is_integer(indices.dtype())) {
    reject_matrix("'{}' is {}, but should hold integers", name, indices.dtype());
  }
  const auto copy = [&](auto given) {
    HostVector<T> result(given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (given[i] < lowest || given[i] > highest) {
        reject_matrix("{}[{}] is {}, outside {} to {}", name, i, given[i], lowest, highest);
      }
      result[i] = static_cast<T>(given[i]);
    }
    return result;
  };
  return indices.dtype() == DType::int32 ? copy(indices.data<std::int32_t>())
                                         : copy(indices.data<std::int64_t>());
}

void check_length(std::string_view name, std::int64_t length, std::int64_t needed) {
  if (length == needed) return;
  reject_matrix("'{}' has the length {}, but the other arrays call for {}", name, length, needed);
}

Coordinates coordinates(const Tensor& indices, std::string_view name, std::int64_t count,
                        std::int64_t extent) {
  check_length(name, indices.numel(), count);
  return checked<std::int32_t>(indices, name, 0, extent - 1);
}

// The position of each of `count` items, along the compressed axis and along the other.
std::pair<Coordinates, Coordinates> expand(NpzArchive& archive, std::int64_t count,
                                           std::int64_t major, std::int64_t minor) {
  const auto offsets = checked<std::int64_t>(array(archive, "indptr", 1), "indptr", 0, count);
  check_length("indptr", std::ssize(offsets), major + 1);
  if (offsets.front() != 0 || offsets.back() != count ||
      !std::is_sorted(offsets.begin(), offsets.end())) {
    reject_matrix("'indptr' doesn't rise from 0 to {}, the length of 'data'", count);
  }
  Coordinates indices = coordinates(array(archive, "indices", 1), "indices", count, minor);
  return {expand_offsets(offsets), std::move(indices)};
}

Entries read_csr(NpzArchive& archive, std::int64_t height, std::int64_t width) {
  const Tensor data = array(archive, "data", 1);
  auto [rows, cols] = expand(archive, data.numel(), height, width);
  return {{height, width}, std::move(rows), std::move(cols), data};
}

Entries read_csc(NpzArchive& archive, std::int64_t height, std::int64_t width) {
  Entries entries = read_csr(archive, width, height);
  entries.shape = {height, width};
  entries.rows.swap(entries.cols);
  return entries;
}

Entries read_coo(NpzArchive& archive, std::int64_t height, std::int64_t width) {
  const Tensor data = array(archive, "data", 1);
  if (!archive.has("coords")) {
    return {{height, width},
            coordinates(array(archive, "row", 1), "row", data.numel(), height),
            coordinates(array(archive, "col", 1), "col", data.numel(), width),
            data};
  }
  const Tensor both = array(archive, "coords", 2);
  check_length("coords", both.shape()[0], 2);
  return {{height, width},
          coordinates(both.select(0, 0), "coords[0]", data.numel(), height),
          coordinates(both.select(0, 1), "coords[1]", data.numel(), width),
          data};
}

// CSR whose items are dense blocks.
Entries read_bsr(NpzArchive& archive, std::int64_t height, std::int64_t width) {
  const Tensor data = array(archive, "data", 3);
  const std::int64_t tall = data.shape()[1];
  const std::int64_t wide = data.shape()[2];
  if (tall == 0 || wide == 0 || height % tall != 0 || width % wide != 0) {
    reject_matrix("blocks of [{}, {}] don't tile the shape [{}, {}]", tall, wide, height, width);
  }
  const auto [block_rows, block_cols] =
      expand(archive, data.shape()[0], height / tall, width / wide);

  Entries entries{{height, width}, {}, {}, data.reshape({data.numel()})};
  entries.rows.reserve(static_cast<std::size_t>(data.numel()));
  entries.cols.reserve(static_cast<std::size_t>(data.numel()));
  for (std::size_t block = 0; block < block_rows.size(); ++block) {
    for (std::int64_t i = 0; i < tall; ++i) {
      for (std::int64_t j = 0; j < wide; ++j) {
        entries.rows.push_back(static_cast<std::int32_t>(block_rows[block] * tall + i));
        entries.cols.push_back(static_cast<std::int32_t>(block_cols[block] * wide + j));
      }
    }
  }
  return entries;
}

// data[k, j] lies at (j - offsets[k], j). What falls outside the matrix is padding.
Entries read_dia(NpzArchive& archive, std::int64_t height, std::int64_t width) {
  const Tensor data = array(archive, "data", 2);
  const auto offsets =
      checked<std::int64_t>(array(archive, "offsets", 1), "offsets", INT64_MIN, INT64_MAX);
  check_length("offsets", std::ssize(offsets), data.shape()[0]);
  const std::int64_t length = data.shape()[1];
  const auto size = static_cast<std::int64_t>(element_size(data.dtype()));

  Coordinates rows, cols;
  HostVector<char> kept;
  for (std::int64_t k = 0; k < std::ssize(offsets); ++k) {
    const std::int64_t offset = std::clamp(offsets[k], -height, width);
    const std::int64_t begin = std::max<std::int64_t>(offset, 0);
    const std::int64_t end = std::min({length, width, height + offset});
    if (begin >= end) continue;
    for (std::int64_t j = begin; j < end; ++j) {
      rows.push_back(static_cast<std::int32_t>(j - offset));
      cols.push_back(static_cast<std::int32_t>(j));
    }
    const char* diagonal = bytes_of(data).data() + k * length * size;
    kept.insert(kept.end(), diagonal + begin * size, diagonal + end * size);
  }
  const Tensor values = raw::allocate({std::ssize(rows)}, {data.dtype()});
  std::copy(kept.begin(), kept.end(), bytes_of(values).data());
  return {{height, width}, std::move(rows), std::move(cols), values};
}

Entries read_arrays(NpzArchive& archive, std::int64_t height, std::int64_t width) {
  const std::string format = archive.word("format");
  if (format == "csr") return read_csr(archive, height, width);
  if (format == "csc") return read_csc(archive, height, width);
  if (format == "coo") return read_coo(archive, height, width);
  if (format == "bsr") return read_bsr(archive, height, width);
  if (format == "dia") return read_dia(archive, height, width);
  reject(whole_file, "its sparse format is {}; save it as csr, csc, coo, bsr or dia",
         excerpt(format));
}

}  // namespace

bool is_scipy_matrix(const NpzArchive& archive) { return archive.has("format"); }

Entries read_scipy_matrix(NpzArchive& archive, std::optional<DType> dtype,
                          const FileLimits& limits) {
  const Tensor shape = array(archive, "shape", 1);
  if (shape.numel() != 2) {
    reject(whole_file, "the sparse array is {}-D; reshape it to a matrix before saving",
           shape.numel());
  }
  const auto size = checked<std::int64_t>(shape, "shape", 0, INT32_MAX);
  check_dimensions({size[0], size[1]}, limits);
  Entries entries = read_arrays(archive, size[0], size[1]);
  entries.values = convert_if_held(entries.values, dtype.value_or(entries.values.dtype()));
  return entries;
}

}  // namespace spgrad::detail::io
