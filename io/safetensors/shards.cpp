#include "io/safetensors/shards.hpp"

#include <system_error>
#include <utility>

#include "io/names.hpp"
#include "io/safetensors/safetensors.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/byte_source.hpp"
#include "io/streams/content.hpp"
#include "io/streams/input_file.hpp"

namespace spgrad::detail::io {
namespace {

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

Shards::Shards(const std::filesystem::path& index_path, ShardIndex index, const FileLimits& limits,
               InflationBudget& budget)
    : folder_(index_path.parent_path()),
      index_(std::move(index)),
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
    Safetensors tensors(bytes, limits_);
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
