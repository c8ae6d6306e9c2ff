#include "io/numpy/scipy_matrix.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "io/elements.hpp"
#include "io/holds.hpp"
#include "io/limits.hpp"
#include "io/names.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/format.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

using Coordinates = Pattern::Coordinates;

template <class... Args>
[[noreturn]] void reject_matrix(fmt::format_string<const Args&...> problem, const Args&... args) {
  reject(whole_file, "{}; check the matrix in SciPy, and save it with scipy.sparse.save_npz",
         fmt::vformat(text_of(problem), fmt::make_format_args(args...)));
}

// One array of a matrix.
struct Part {
  std::string name;  // in the archive
  Tensor elements;
};

// The arrays of an archive that make up one matrix.
class Parts {
 public:
  Parts(NpzArchive& archive, std::string prefix) : archive_(&archive), prefix_(std::move(prefix)) {}

  bool has(const char* role) const { return archive_->has(prefix_ + role); }
  // Known once `data` has been read.
  bool has_bool_data() const { return has_bool_data_; }

  Part read(const char* role, std::size_t rank) {
    const std::string name = prefix_ + role;
    if (!has(role)) reject_matrix("the sparse matrix lacks its array {}", quoted_name(name));
    const auto [elements, is_bool] = archive_->part(name);
    if (elements.shape().size() != rank) {
      reject_matrix("{} has the shape {}, but should be {}-D", quoted_name(name), elements.shape(),
                    rank);
    }
    if (std::string_view(role) == "data") has_bool_data_ = is_bool;
    return {name, elements};
  }

  // By custom, arrays that are saved by hand are CSR, unless they are plainly COO.
  std::string format() const {
    if (has("format")) return archive_->word(prefix_ + "format");
    return !has("indptr") && (has("row") || has("coords")) ? "coo" : "csr";
  }

 private:
  NpzArchive* archive_;
  std::string prefix_;
  bool has_bool_data_ = false;
};

// The contiguous elements, each of which must be from `lowest` to `highest`.
template <class T>
HostVector<T> checked(const Part& part, std::int64_t lowest, std::int64_t highest) {
  const Tensor& indices = part.elements;
  if (!is_integer(indices.dtype())) {
    reject_matrix("{} is {}, but should hold integers", quoted_name(part.name), indices.dtype());
  }
  const auto copy = [&](auto given) {
    HostVector<T> result(given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (given[i] < lowest || given[i] > highest) {
        reject_matrix("{}[{}] is {}, outside {} to {}", part.name, i, given[i], lowest, highest);
      }
      result[i] = static_cast<T>(given[i]);
    }
    return result;
  };
  return indices.dtype() == DType::int32 ? copy(indices.data<std::int32_t>())
                                         : copy(indices.data<std::int64_t>());
}

void check_length(const Part& part, std::int64_t needed) {
  const std::int64_t length = part.elements.shape()[0];
  if (length == needed) return;
  reject_matrix("{} has the length {}, but the other arrays call for {}", quoted_name(part.name),
                length, needed);
}

Coordinates coordinates(const Part& part, std::int64_t count, std::int64_t extent) {
  check_length(part, count);
  return checked<std::int32_t>(part, 0, extent - 1);
}

// The items of a compressed format, with their positions along its compressed axis and the other.
struct Items {
  Coordinates major, minor;
  Tensor data;
};

// Storage after the last row is unused, and may hold anything.
Items expand(Parts& parts, const Tensor& data, std::int64_t major, std::int64_t minor) {
  const std::int64_t capacity = data.shape()[0];
  const Part indptr = parts.read("indptr", 1);
  const auto offsets = checked<std::int64_t>(indptr, 0, capacity);
  check_length(indptr, major + 1);
  if (offsets.front() != 0 || !std::is_sorted(offsets.begin(), offsets.end())) {
    reject_matrix("{} doesn't rise from 0", quoted_name(indptr.name));
  }
  const std::int64_t used = offsets.back();
  Part indices = parts.read("indices", 1);
  check_length(indices, capacity);
  indices.elements = indices.elements.slice(0, 0, used);
  return {expand_offsets(offsets), coordinates(indices, used, minor),
          used == capacity ? data : data.slice(0, 0, used).clone()};
}

Entries read_csr(Parts& parts, std::int64_t height, std::int64_t width) {
  Items items = expand(parts, parts.read("data", 1).elements, height, width);
  return {{height, width}, std::move(items.major), std::move(items.minor), items.data};
}

Entries read_csc(Parts& parts, std::int64_t height, std::int64_t width) {
  Entries entries = read_csr(parts, width, height);
  entries.shape = {height, width};
  entries.rows.swap(entries.cols);
  return entries;
}

Entries read_coo(Parts& parts, std::int64_t height, std::int64_t width) {
  const Tensor data = parts.read("data", 1).elements;
  if (!parts.has("coords")) {
    return {{height, width},
            coordinates(parts.read("row", 1), data.numel(), height),
            coordinates(parts.read("col", 1), data.numel(), width),
            data};
  }
  const Part both = parts.read("coords", 2);
  check_length(both, 2);
  return {{height, width},
          coordinates({both.name + "[0]", both.elements.select(0, 0)}, data.numel(), height),
          coordinates({both.name + "[1]", both.elements.select(0, 1)}, data.numel(), width),
          data};
}

// CSR whose items are dense blocks.
Entries read_bsr(Parts& parts, std::int64_t height, std::int64_t width) {
  const Tensor blocks = parts.read("data", 3).elements;
  const std::int64_t tall = blocks.shape()[1];
  const std::int64_t wide = blocks.shape()[2];
  if (tall == 0 || wide == 0 || height % tall != 0 || width % wide != 0) {
    reject_matrix("blocks of [{}, {}] don't tile the shape [{}, {}]", tall, wide, height, width);
  }
  const auto [block_rows, block_cols, data] = expand(parts, blocks, height / tall, width / wide);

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
Entries read_dia(Parts& parts, std::int64_t height, std::int64_t width) {
  const Tensor data = parts.read("data", 2).elements;
  const Part diagonals = parts.read("offsets", 1);
  const auto offsets = checked<std::int64_t>(diagonals, INT64_MIN, INT64_MAX);
  check_length(diagonals, data.shape()[0]);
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

Entries read_arrays(Parts& parts, std::int64_t height, std::int64_t width) {
  const std::string format = parts.format();
  if (format == "csr") return read_csr(parts, height, width);
  if (format == "csc") return read_csc(parts, height, width);
  if (format == "coo") return read_coo(parts, height, width);
  if (format == "bsr") return read_bsr(parts, height, width);
  if (format == "dia") return read_dia(parts, height, width);
  reject(whole_file, "its sparse format is {}; save it as csr, csc, coo, bsr or dia",
         excerpt(format));
}

// Booleans add up to no more than true. With only the first 1 at each position left, every later
// sum of duplicates is right, in any layout and dtype.
void clear_repeated_ones(Entries& entries) {
  if (is_canonical_list(entries.rows, entries.cols)) return;
  const auto sorted = sort_entries(entries.shape[0], entries.shape[1], entries.rows, entries.cols);
  auto* const values = elements_of<std::int32_t>(entries.values);
  bool has_one = false;  // at the current position
  for (std::int64_t i = 0; i < std::ssize(sorted.repeats); ++i) {
    std::int32_t& value = values[(*sorted.order)[i]];
    if (sorted.repeats[i] == 0) has_one = false;
    if (has_one) value = 0;
    if (value != 0) has_one = true;
  }
}

std::size_t count_parts(const NpzArchive& archive, const std::string& prefix) {
  constexpr std::array roles{"format", "shape", "data",   "indices", "indptr",
                             "row",    "col",   "coords", "offsets"};
  return std::ranges::count_if(roles, [&](const char* role) { return archive.has(prefix + role); });
}

// Most matrices have four arrays or more. Three are enough to tell, so that an error names the
// rest.
constexpr std::size_t telling_parts = 3;

std::optional<std::string> prefix_of_named(const NpzArchive& archive, const std::string& name) {
  if (archive.has(name)) return std::nullopt;
  for (const char separator : {'_', '.'}) {
    if (count_parts(archive, name + separator) >= telling_parts) return name + separator;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> matrix_prefix(const NpzArchive& archive,
                                         std::optional<std::string_view> name) {
  if (name) return prefix_of_named(archive, std::string(*name));
  if (archive.has("format") || count_parts(archive, "") >= telling_parts) return "";
  const std::vector<std::string> matrices = matrix_names(archive);
  if (matrices.size() != 1) return std::nullopt;
  const auto prefix = prefix_of_named(archive, matrices.front());
  return prefix && count_parts(archive, *prefix) == archive.names().size() ? prefix : std::nullopt;
}

std::vector<std::string> matrix_names(const NpzArchive& archive) {
  std::vector<std::string> names;
  for (const std::string& array : archive.names()) {
    if (!array.ends_with("_data") && !array.ends_with(".data")) continue;
    std::string name = array.substr(0, array.find_last_of("_."));
    if (prefix_of_named(archive, name)) names.push_back(std::move(name));
  }
  return names;
}

Entries read_scipy_matrix(NpzArchive& archive, const std::string& prefix,
                          std::optional<DType> dtype, const FileLimits& limits) {
  Parts parts(archive, prefix);
  const Part shape = parts.read("shape", 1);
  if (shape.elements.numel() != 2) {
    reject(whole_file, "the sparse array is {}-D; reshape it to a matrix before saving",
           shape.elements.numel());
  }
  const auto size = checked<std::int64_t>(shape, 0, INT32_MAX);
  check_dimensions({size[0], size[1]}, limits);
  Entries entries = read_arrays(parts, size[0], size[1]);
  if (parts.has_bool_data()) clear_repeated_ones(entries);
  entries.values = convert_if_held(entries.values, dtype.value_or(entries.values.dtype()));
  return entries;
}

}  // namespace spgrad::detail::io
