#include "io/safetensors/safetensors.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "io/elements.hpp"
#include "io/limits.hpp"
#include "io/names.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail::io {
namespace {

// The format allows neither a gap nor an overlap between tensors.
std::uint64_t data_bytes(const TensorRecords& records) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  ranges.reserve(records.size());
  for (const auto& [name, record] : records) ranges.emplace_back(record.begin, record.end);
  std::sort(ranges.begin(), ranges.end());
  std::uint64_t covered = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin != covered) {
      reject(whole_file,
             "its tensors {} at byte {} of the data; write the file again with the safetensors "
             "library",
             begin < covered ? "overlap" : "leave a gap", std::min(begin, covered));
    }
    covered = end;
  }
  return covered;
}

const ElementType& checked_type(const std::string& name, const TensorRecord& record) {
  const ElementType* type = safetensors_type(record.dtype);
  if (type == nullptr) {
    reject(whole_file, "no dtype here matches the {} of {}; save it as BF16, F16 or F32",
           excerpt(record.dtype), quoted_name(name));
  }
  const std::uint64_t needed =
      static_cast<std::uint64_t>(checked_count(record.shape)) * type->bytes;
  if (record.end - record.begin != needed) {
    reject(whole_file,
           "{} has {} bytes, but {} {} needs {}; write the file again with the safetensors library",
           quoted_name(name), record.end - record.begin, record.dtype, record.shape, needed);
  }
  return *type;
}

}  // namespace

Safetensors::Safetensors(Stream& bytes, const FileLimits& limits)
    : bytes_(&bytes),
      limits_(limits),
      records_(parse_safetensors_header(bytes.read_header(sizeof(std::uint64_t), limits), limits)),
      data_bytes_(data_bytes(records_)) {}

std::vector<std::string> Safetensors::names() const { return keys_of(records_); }

std::vector<Tensor> Safetensors::read(const std::vector<std::string>& names) {
  std::vector<std::string> in_file_order = names;
  std::ranges::sort(in_file_order, {}, [&](const std::string& name) {
    return std::pair(records_.at(name).begin, records_.at(name).end);
  });
  std::map<std::string, Tensor> found;
  std::uint64_t position = 0;
  for (const std::string& name : in_file_order) {
    const TensorRecord& record = records_.at(name);
    const ElementType& type = checked_type(name, record);
    check_dimensions(record.shape, limits_);
    bytes_->skip(record.begin - position);
    found.emplace(name, read_elements(*bytes_, type, std::endian::little, record.shape));
    position = record.end;
  }
  bytes_->skip(data_bytes_ - position);
  bytes_->expect_end();

  std::vector<Tensor> tensors;
  tensors.reserve(names.size());
  for (const std::string& name : names) tensors.push_back(found.at(name));
  return tensors;
}

}  // namespace spgrad::detail::io
