#include "io/safetensors/state_writer.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>
#include <spgrad/factories.hpp>
#include <vector>

#include "io/elements.hpp"
#include "io/names.hpp"
#include "io/safetensors/state_layout.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/format.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

// One tensor of the file.
struct OutputArray {
  std::string name;
  Tensor elements;
  std::string checksum = std::string(state_layout::checksum_digits, '0');  // until it is written

  // safetensors has no complex128, and its older releases no complex64, so parts are stored.
  DType stored_dtype() const { return real_dtype(elements.dtype()); }
  Shape stored_shape() const {
    Shape shape = elements.shape();
    if (is_complex(elements.dtype())) shape.push_back(2);
    return shape;
  }
};

struct OutputContents {
  std::vector<OutputArray> arrays;
  std::string sizes;  // members of the metadata
};

std::string json_string(const std::string& text) { return nlohmann::json(text).dump(); }

// A member of the metadata, other than the first.
std::string metadata_member(std::string_view key, const std::string& name, std::string_view value) {
  return fmt::format(R"(,{}:"{}")", json_string(std::string(key) + name), value);
}

template <class Index>
Tensor index_array(std::span<const Index> indices) {
  return borrow(indices.data(), {std::ssize(indices)});
}

template <Sparse S>
void add_sparse(OutputContents& contents, const std::string& name, const S& matrix,
                const Tensor& rows) {
  const state_layout::SparseArrays names(name, layout_of<S>());
  contents.arrays.push_back({names.rows, rows});
  contents.arrays.push_back({names.cols, index_array(matrix.col_indices())});
  contents.arrays.push_back({names.values, matrix.values()});
  const std::int64_t* size = matrix.shape().end() - 2;
  contents.sizes += metadata_member(state_layout::size_key(layout_of<S>()), name,
                                    fmt::format("{},{}", size[0], size[1]));
}

void check_is_utf8(const std::string& name) {
  try {
    json_string(name);
  } catch (const nlohmann::json::type_error&) {
    reject(whole_file, "the name {} is not UTF-8, which safetensors needs; rename it",
           quoted_name(name));
  }
}

// What is saved must load.
void check_arrays(const std::vector<OutputArray>& arrays) {
  std::set<std::string_view> names;
  for (const OutputArray& array : arrays) {
    if (array.name == "__metadata__") {
      reject(whole_file, "safetensors keeps the name '__metadata__' for itself; rename the tensor");
    }
    if (!names.insert(array.name).second) {
      reject(whole_file, "the name {} is needed for a part of a sparse tensor; rename either",
             quoted_name(array.name));
    }
    try {
      checked_count(array.stored_shape());
    } catch (const BadInput&) {
      reject(whole_file, "{} would be stored with the shape {}, which can't be loaded; reshape it",
             quoted_name(array.name), array.stored_shape());
    }
  }
}

OutputContents contents_of(const StateDict& state) {
  OutputContents contents;
  for (const auto& [name, value] : state) {
    check_is_utf8(name);
    if (const auto* compressed = std::get_if<CsrTensor>(&value)) {
      add_sparse(contents, name, *compressed, index_array(compressed->row_offsets()));
    } else if (const auto* listed = std::get_if<CooTensor>(&value)) {
      add_sparse(contents, name, *listed, index_array(listed->row_indices()));
    } else {
      contents.arrays.push_back({name, std::get<Tensor>(value)});
    }
  }
  check_arrays(contents.arrays);
  // The widest first, so that each is aligned for a reader that maps the file.
  std::ranges::stable_sort(contents.arrays, std::greater(), [](const OutputArray& array) {
    return element_size(array.stored_dtype());
  });
  return contents;
}

// All of the header that follows its own checksum.
std::string header_body(const OutputContents& contents) {
  std::string metadata =
      metadata_member(state_layout::version_key, "", fmt::to_string(state_layout::version)) +
      contents.sizes;
  std::string records;
  std::uint64_t offset = 0;
  for (const OutputArray& array : contents.arrays) {
    const DType dtype = array.elements.dtype();
    metadata += metadata_member(state_layout::array_checksum_key, array.name, array.checksum);
    if (is_complex(dtype)) metadata += metadata_member(state_layout::complex_key, array.name, "1");
    const std::uint64_t begin = offset;
    offset += array.elements.numel() * element_size(dtype);
    records += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                           json_string(array.name), element_type(array.stored_dtype()).safetensors,
                           array.stored_shape(), begin, offset);
  }
  return fmt::format("\"{}}}{}}}", metadata, records);
}

// Its length doesn't depend on the checksums.
void write_header(AtomicFile& file, const OutputContents& contents) {
  constexpr std::uint64_t longest = 100'000'000;  // that the safetensors library reads
  constexpr std::size_t body_start =
      state_layout::header_opening.size() + state_layout::checksum_digits;
  std::string body = header_body(contents);
  while ((body_start + body.size()) % sizeof(std::uint64_t) != 0) body += ' ';
  const std::uint64_t length = body_start + body.size();
  if (length > longest) {
    reject(whole_file,
           "the names and shapes take {} bytes, but safetensors allows {}; split the state among "
           "several files",
           length, longest);
  }
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(state_layout::header_opening);
  file.write(state_layout::checksum(body));
  file.write(body);
}

}  // namespace

void write_state(AtomicFile& file, const StateDict& state) {
  OutputContents contents = contents_of(state);
  write_header(file, contents);
  for (OutputArray& array : contents.arrays) {
    const Tensor host = raw::contiguous(raw::on_device(array.elements, Device::cpu()));
    array.checksum = state_layout::checksum(bytes_of(host));
    file.write(bytes_of(host));
  }
  file.seek(0, SEEK_SET);
  write_header(file, contents);
}

}  // namespace spgrad::detail::io
