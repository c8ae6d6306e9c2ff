#include "io/safetensors/state_reader.hpp"

#include <algorithm>
#include <charconv>

#include "io/elements.hpp"
#include "io/limits.hpp"
#include "io/names.hpp"
#include "io/safetensors/state_layout.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

[[noreturn]] void reject_damage(std::string_view evidence) {
  reject(whole_file,
         "{}, so the file is damaged or has been edited; copy it again, or go back to an earlier "
         "one",
         evidence);
}

// -1 unless all of the text is a number from 0 to 2³¹ - 1.
std::int64_t parse_natural(std::string_view text) {
  std::int32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() && value >= 0 ? value : -1;
}

// This comes before any other check, as a later version may have changed those.
void check_version(const SafetensorsHeader& header) {
  const auto found = header.metadata.find(std::string(state_layout::version_key));
  const std::int64_t version = found != header.metadata.end() ? parse_natural(found->second) : -1;
  if (version < 1) reject_damage("its header gives no format version");
  if (version <= state_layout::version) return;
  reject(whole_file,
         "it has version {} of the state format, but this release reads up to version {}; load it "
         "with a newer spgrad",
         version, state_layout::version);
}

void check_header_checksum(std::string_view header) {
  if (header.starts_with(state_layout::header_opening)) {
    header.remove_prefix(state_layout::header_opening.size());
    const std::string_view stored = header.substr(0, state_layout::checksum_digits);
    if (stored == state_layout::checksum(header.substr(stored.size()))) return;
  }
  reject_damage("its header doesn't match its checksum");
}

StateDict::mapped_type checked_sparse(const std::string& name, SparseLayout layout,
                                      const Shape& size,
                                      const std::map<std::string, Tensor>& arrays) {
  const state_layout::SparseArrays parts(name, layout);
  const Tensor& rows = arrays.at(parts.rows);
  const Tensor& cols = arrays.at(parts.cols);
  const Tensor& values = arrays.at(parts.values);
  try {
    if (layout == SparseLayout::csr) return csr(rows, cols, values, size);
    return coo(rows, cols, values, size);
  } catch (const MemoryError&) {
    throw;
  } catch (const Error& error) {  // "op: what is wrong; a remedy for a constructor's caller"
    std::string_view fault = error.what();
    fault.remove_prefix(fault.find(' ') + 1);
    reject_damage(
        fmt::format("in the matrix {}, {}", quoted_name(name), fault.substr(0, fault.find(';'))));
  }
}

}  // namespace

StateReader::StateReader(Stream& bytes, const FileLimits& limits)
    : file_(bytes, limits), limits_(limits) {
  const SafetensorsHeader& header = file_.header();
  for (const auto& [name, record] : header.records) dense_.insert(dense_.end(), name);
  // Any key of ours marks a state, so that no one damaged byte can turn the checks off.
  if (header.metadata.empty()) return;
  check_version(header);
  check_header_checksum(header.text);
  for (const auto& [key, value] : header.metadata) take_metadata(key, value);
  if (checksums_.size() != header.records.size()) reject_damage("an array has no checksum");
  for (const auto& [name, entry] : sparse_) {
    if (dense_.contains(name)) reject_damage(fmt::format("{} is there twice", quoted_name(name)));
  }
}

void StateReader::take_metadata(const std::string& key, const std::string& value) {
  if (key == state_layout::version_key || key == state_layout::checksum_key) return;
  for (const SparseLayout layout : {SparseLayout::csr, SparseLayout::coo}) {
    const std::string_view start = state_layout::size_key(layout);
    if (key.starts_with(start)) return take_sparse(key.substr(start.size()), layout, value);
  }
  if (key.starts_with(state_layout::array_checksum_key)) {
    const std::string array = key.substr(state_layout::array_checksum_key.size());
    record_of(array);
    checksums_.emplace(array, value);
  } else if (key.starts_with(state_layout::complex_key)) {
    const std::string array = key.substr(state_layout::complex_key.size());
    const auto& [dtype, shape, begin, end] = record_of(array);
    if ((dtype != "F32" && dtype != "F64") || shape.empty() || shape.back() != 2) {
      reject_damage(fmt::format("{} doesn't hold complex numbers", quoted_name(array)));
    }
    complex_.insert(array);
  } else {
    reject_damage(fmt::format("its metadata has the unknown key {}", quoted_name(key)));
  }
}

void StateReader::take_sparse(const std::string& name, SparseLayout layout, std::string_view size) {
  const std::size_t comma = size.find(',');
  const std::int64_t rows = parse_natural(size.substr(0, comma));
  const std::int64_t cols = comma != size.npos ? parse_natural(size.substr(comma + 1)) : -1;
  if (rows < 0 || cols < 0) {
    reject_damage(fmt::format("the size of {} is {}", quoted_name(name), excerpt(size)));
  }
  if (!sparse_.emplace(name, SparseEntry{layout, {rows, cols}}).second) {
    reject_damage(fmt::format("{} is there twice", quoted_name(name)));
  }
  const state_layout::SparseArrays parts(name, layout);
  for (const std::string& array : {parts.rows, parts.cols, parts.values}) {
    record_of(array);
    dense_.erase(array);
  }
}

const TensorRecord& StateReader::record_of(const std::string& array) const {
  const TensorRecords& records = file_.header().records;
  const auto found = records.find(array);
  if (found != records.end()) return found->second;
  reject_damage(fmt::format("it lacks the array {}", quoted_name(array)));
}

Shape StateReader::shape_of(const std::string& array) const {
  const Shape& stored = record_of(array).shape;
  return complex_.contains(array) ? without_dim(stored, stored.size() - 1) : stored;
}

Tensor StateReader::checked_array(const std::string& array, const Tensor& stored) const {
  if (!checksums_.empty() && checksums_.at(array) != state_layout::checksum(bytes_of(stored))) {
    reject_damage(fmt::format("the data of {} doesn't match its checksum", quoted_name(array)));
  }
  if (!complex_.contains(array)) return stored;
  const DType dtype = stored.dtype() == DType::float32 ? DType::complex64 : DType::complex128;
  const Shape shape = shape_of(array);
  return raw::alias(stored, {view_of(stored).data, dtype, shape, row_major_strides(shape)});
}

std::vector<std::string> StateReader::names() const {
  std::vector<std::string> names = keys_of(sparse_);
  names.insert(names.end(), dense_.begin(), dense_.end());
  std::ranges::sort(names);
  return names;
}

StateDict StateReader::read_state(const std::vector<std::string>& names) {
  // The limits are on the tensors' shapes, not on those of the arrays that hold them.
  std::vector<std::string> wanted;
  for (const std::string& name : names) {
    if (const auto found = sparse_.find(name); found != sparse_.end()) {
      const state_layout::SparseArrays parts(name, found->second.layout);
      const Shape values = shape_of(parts.values);
      const Shape batch = values.empty() ? values : without_dim(values, values.size() - 1);
      check_dimensions(join(batch, found->second.size), limits_);
      wanted.insert(wanted.end(), {parts.rows, parts.cols, parts.values});
    } else {
      check_dimensions(shape_of(name), limits_);
      wanted.push_back(name);
    }
  }
  std::map<std::string, Tensor> arrays = file_.read_arrays(wanted);
  for (auto& [array, elements] : arrays) elements = checked_array(array, elements);

  StateDict state;
  for (const std::string& name : names) {
    if (const auto found = sparse_.find(name); found != sparse_.end()) {
      state.emplace(name, checked_sparse(name, found->second.layout, found->second.size, arrays));
    } else {
      state.emplace(name, arrays.at(name));
    }
  }
  return state;
}

std::vector<Tensor> StateReader::read(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!is_sparse(name)) continue;
    reject(whole_file, "{} is sparse; load it by its own name", quoted_name(name));
  }
  const StateDict state = read_state(names);
  std::vector<Tensor> tensors;
  tensors.reserve(names.size());
  for (const std::string& name : names) tensors.push_back(std::get<Tensor>(state.at(name)));
  return tensors;
}

}  // namespace spgrad::detail::io
