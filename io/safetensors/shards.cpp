#include "io/safetensors/shards.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "io/names.hpp"
#include "io/safetensors/state_reader.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/byte_source.hpp"
#include "io/streams/content.hpp"
#include "io/streams/input_file.hpp"

namespace spgrad::detail::io {
namespace {

// An index may come from a stranger, and must not lead to the machine's other files.
bool is_file_name(const std::string& text) {
  const std::filesystem::path path = std::filesystem::path(text).lexically_normal();
  return text.find('\0') == std::string::npos && text.find("../") == std::string::npos &&
         !path.has_parent_path() && !path.empty() && path != "." && path != "..";
}

// Parses by events, for the same reasons as a safetensors header. All but the map is passed over.
// {"metadata": {...}, "weight_map": {"name": "model-00001-of-00002.safetensors"}}
class IndexEvents {
 public:
  explicit IndexEvents(const FileLimits& limits) : nesting_(limits.nesting) {}

  ShardIndex take_index() {
    if (!has_map_) reject_format(whole_file, "it is JSON without a 'weight_map' object");
    return std::move(index_);
  }

  bool start_object(std::size_t /*size*/) {
    if (depth_ == 1 && key_ == "weight_map") in_map_ = has_map_ = true;
    return enter();
  }
  bool start_array(std::size_t /*size*/) { return enter(); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }

  bool key(std::string& text) {
    key_ = std::move(text);
    return true;
  }

  bool string(std::string& shard) {
    if (!in_map_) return true;
    if (!is_file_name(shard)) {
      reject(whole_file,
             "it puts {} in {}, but a shard must lie beside its index; move the shard into the "
             "index's folder, and give only its file name",
             quoted_name(key_), quoted_name(shard));
    }
    if (index_.emplace(key_, std::move(shard)).second) return true;
    reject(whole_file, "it lists {} twice; save the checkpoint again", quoted_name(key_));
  }
  bool number_unsigned(std::uint64_t /*number*/) const { return pass_over(); }
  bool number_integer(std::int64_t /*number*/) const { return pass_over(); }
  bool number_float(double /*number*/, const std::string& /*text*/) const { return pass_over(); }
  bool boolean(bool /*value*/) const { return pass_over(); }
  bool null() const { return pass_over(); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) const { return pass_over(); }

  [[noreturn]] static bool parse_error(std::size_t position, const std::string& token,
                                       const nlohmann::json::exception& /*error*/) {
    reject_format(whole_file,
                  fmt::format("it starts with a brace, but is not JSON at byte {}, near {}",
                              position, excerpt(token)),
                  "if it is an index, copy or download it again");
  }

 private:
  bool pass_over() const {
    if (!in_map_) return true;
    reject(whole_file, "its weight_map gives no file name for {}; save the checkpoint again",
           quoted_name(key_));
  }

  bool enter() {
    if (depth_ > 1) pass_over();
    if (++depth_ <= nesting_) return true;
    reject(whole_file,
           "its JSON nests deeper than the limit of {}; if it is a sound safetensors index, raise "
           "FileLimits::nesting",
           nesting_);
  }

  bool leave() {
    --depth_;
    in_map_ = false;
    return true;
  }

  std::size_t nesting_;
  std::size_t depth_ = 0;
  std::string key_;  // the latest, at any depth
  bool in_map_ = false;
  bool has_map_ = false;
  ShardIndex index_;
};

ShardIndex read_shard_index(Stream& bytes, const FileLimits& limits) {
  std::string text;
  while (bytes.append_to(text, stream_buffer_bytes) > 0) {
    if (text.size() <= limits.header_bytes) continue;
    reject(whole_file,
           "its JSON is above the limit of {} bytes; if it is a sound safetensors index, raise "
           "FileLimits::header_bytes",
           limits.header_bytes);
  }
  IndexEvents events(limits);
  nlohmann::json::sax_parse(std::string_view(text), &events);
  return events.take_index();
}

void check_shard_content(ByteSource& bytes) {
  if (bytes.content() == Content::safetensors) return;
  if (bytes.content() == Content::pickle) reject_pickle();
  std::string start;
  bytes.append_to(start, telling_bytes);
  reject_other_formats(start);
  reject(whole_file,
         "the data is not safetensors; if torch.save wrote it, save the checkpoint again as "
         "safetensors, or else download it again");
}

}  // namespace

Shards::Shards(const std::filesystem::path& index_path, Stream& index, const FileLimits& limits,
               InflationBudget& budget)
    : folder_(index_path.parent_path()),
      index_(read_shard_index(index, limits)),
      limits_(limits),
      budget_(&budget) {}

std::vector<std::string> Shards::names() const { return keys_of(index_); }

std::vector<Tensor> Shards::read(const std::vector<std::string>& names) {
  std::vector<Tensor> tensors;
  for (auto next = names.begin(); next != names.end();) {
    const auto first = next;
    const std::string& shard = index_.at(*first);
    while (next != names.end() && index_.at(*next) == shard) ++next;
    for (const Tensor& tensor : read_shard(shard, {first, next})) tensors.push_back(tensor);
  }
  return tensors;
}

std::vector<Tensor> Shards::read_shard(const std::string& shard,
                                       const std::vector<std::string>& names) {
  const std::filesystem::path path = folder_ / shard;
  if (std::error_code unknown; !std::filesystem::exists(path, unknown) && !unknown) {
    reject(whole_file, "the shard {}, which holds {}, is missing; put it beside the index",
           quoted_name(shard), quoted_name(names.front()));
  }
  return within("shard", shard, [&] {
    InputFile file(path);
    ByteSource bytes(file, *budget_);
    check_shard_content(bytes);
    StateReader tensors(bytes, limits_);
    for (const std::string& name : names) {
      if (tensors.has(name)) continue;
      reject(whole_file,
             "there is no tensor {}, though the index says so; take the index and the shards from "
             "the same revision",
             quoted_name(name));
    }
    return tensors.read(names);
  });
}

}  // namespace spgrad::detail::io
