#include "sparse/io/safetensors.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "sparse/io/bad_input.hpp"
#include "sparse/io/elements.hpp"
#include "sparse/io/limits.hpp"
#include "sparse/io/names.hpp"
#include "sparse/io/safetensors_header.hpp"
#include "src/format.hpp"

namespace spgrad::detail::io {
namespace {

TensorRecords read_records(ByteSource& bytes, const FileLimits& limits) {
  return parse_safetensors_header(bytes.read_header(sizeof(std::uint64_t), limits), limits);
}

std::vector<std::string> names_of(const TensorRecords& records) {
  std::vector<std::string> names;
  names.reserve(records.size());
  for (const auto& [name, record] : records) names.push_back(name);
  return names;
}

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

std::vector<std::string> safetensors_names(ByteSource& bytes, const FileLimits& limits) {
  const TensorRecords records = read_records(bytes, limits);
  bytes.skip(data_bytes(records));
  bytes.expect_end();
  return names_of(records);
}

Tensor read_safetensors(ByteSource& bytes, std::optional<std::string_view> name,
                        const FileLimits& limits) {
  const TensorRecords records = read_records(bytes, limits);
  const std::uint64_t total = data_bytes(records);
  const std::string chosen = choose_name(names_of(records), name);
  const TensorRecord& record = records.at(chosen);
  const ElementType& type = checked_type(chosen, record);
  check_dimensions(record.shape, limits);

  bytes.skip(record.begin);
  Tensor tensor = read_elements(bytes, type, std::endian::little, record.shape);
  bytes.skip(total - record.end);
  bytes.expect_end();
  return tensor;
}

}  // namespace spgrad::detail::io
