#include "io/safetensors/safetensors.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "io/elements.hpp"
#include "io/names.hpp"
#include "io/safetensors/state_layout.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail::io {
namespace {

using Json = nlohmann::json;

// Parses by events, as a document tree would take many times the header's size, and would let the
// last of two equal names win in silence. Others' metadata and unknown fields are passed
// over.
// {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {...}}
class HeaderEvents {
 public:
  explicit HeaderEvents(const FileLimits& limits) : nesting_(limits.nesting) {}

  SafetensorsHeader take_header(std::string text) {
    return {std::move(text), std::move(records_), std::move(metadata_)};
  }

  bool start_object(std::size_t /*size*/) { return enter(place() == Place::record); }
  bool start_array(std::size_t /*size*/) {
    const bool fits = place() == Place::field && field_ != "dtype" && !list();
    if (fits) list().emplace();
    return enter(fits);
  }
  bool end_object() {
    --depth_;
    if (place() == Place::record) add_record();
    return true;
  }
  bool end_array() {
    --depth_;
    return true;
  }

  bool key(std::string& text) {
    if (depth_ == 1) name_ = text;
    if (depth_ == 2) field_ = text;
    return true;
  }

  bool string(std::string& text) {
    if (depth_ == 2 && name_ == "__metadata__" && field_.starts_with(state_layout::key_prefix)) {
      metadata_.emplace(field_, text);
    }
    const bool fits = place() == Place::field && field_ == "dtype" && !dtype_;
    if (fits) dtype_ = std::move(text);
    return accept(fits);
  }
  bool number_unsigned(std::uint64_t number) {
    if (place() != Place::item || number > INT64_MAX) return accept(false);
    list()->push_back(static_cast<std::int64_t>(number));
    if (field_ == "shape") checked_count(*shape_);
    return accept(field_ == "shape" || offsets_->size() <= 2);
  }
  bool number_integer(std::int64_t /*negative*/) const { return accept(false); }
  bool number_float(double /*number*/, const std::string& /*text*/) const { return accept(false); }
  bool boolean(bool /*value*/) const { return accept(false); }
  bool null() const { return accept(false); }
  bool binary(Json::binary_t& /*bytes*/) const { return accept(false); }

  [[noreturn]] static bool parse_error(std::size_t position, const std::string& token,
                                       const Json::exception& /*error*/) {
    reject(whole_file,
           "its safetensors header is not JSON at byte {}, near {}; copy or download the file "
           "again",
           position, excerpt(token));
  }

 private:
  // What the next value is: a tensor's record, one of its fields, or an item of that field.
  enum class Place { ignored, record, field, item };

  Place place() const {
    if (depth_ == 0 || name_ == "__metadata__") return Place::ignored;
    if (depth_ == 1) return Place::record;
    if (field_ != "dtype" && field_ != "shape" && field_ != "data_offsets") return Place::ignored;
    return depth_ == 2 ? Place::field : Place::item;
  }

  std::optional<Shape>& list() { return field_ == "shape" ? shape_ : offsets_; }

  bool accept(bool fits) const {
    if (!fits && place() != Place::ignored) reject_record();
    return true;
  }

  bool enter(bool fits) {
    accept(fits);
    if (++depth_ <= nesting_) return true;
    reject(whole_file,
           "its safetensors header nests deeper than the limit of {}; if the file is sound, raise "
           "FileLimits::nesting",
           nesting_);
  }

  void add_record() {
    if (!dtype_ || !shape_ || !offsets_ || offsets_->size() != 2) reject_record();
    const auto begin = static_cast<std::uint64_t>((*offsets_)[0]);
    const auto end = static_cast<std::uint64_t>((*offsets_)[1]);
    if (end < begin) reject_record();
    if (!records_.emplace(name_, TensorRecord{*dtype_, *shape_, begin, end}).second) {
      reject(whole_file, "it has two tensors named {}; save it again with distinct names",
             quoted_name(name_));
    }
    dtype_.reset();
    shape_.reset();
    offsets_.reset();
  }

  [[noreturn]] void reject_record() const {
    reject(whole_file,
           "its header doesn't give {} one dtype, one shape and two rising data_offsets; write "
           "the file again with the safetensors library",
           quoted_name(name_));
  }

  std::size_t nesting_;
  std::size_t depth_ = 0;
  std::string name_, field_;
  std::optional<std::string> dtype_;
  std::optional<Shape> shape_, offsets_;
  TensorRecords records_;
  std::map<std::string, std::string> metadata_;
};

SafetensorsHeader parse_safetensors_header(std::string json, const FileLimits& limits) {
  HeaderEvents events(limits);
  Json::sax_parse(std::string_view(json), &events);
  return events.take_header(std::move(json));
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

Safetensors::Safetensors(Stream& bytes, const FileLimits& limits)
    : bytes_(&bytes),
      header_(parse_safetensors_header(bytes.read_header(sizeof(std::uint64_t), limits), limits)),
      data_bytes_(data_bytes(header_.records)) {}

std::map<std::string, Tensor> Safetensors::read_arrays(std::vector<std::string> names) {
  const TensorRecords& records = header_.records;
  std::ranges::sort(names, {}, [&](const std::string& name) {
    return std::pair(records.at(name).begin, records.at(name).end);
  });
  std::map<std::string, Tensor> found;
  std::uint64_t position = 0;
  for (const std::string& name : names) {
    const TensorRecord& record = records.at(name);
    const ElementType& type = checked_type(name, record);
    bytes_->skip(record.begin - position);
    found.emplace(name, read_elements(*bytes_, type, std::endian::little, record.shape));
    position = record.end;
  }
  bytes_->skip(data_bytes_ - position);
  bytes_->expect_end();
  return found;
}

}  // namespace spgrad::detail::io
