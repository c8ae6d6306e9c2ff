// Fuzzes safetensors, and the index of a checkpoint in shards.
#include <cstdint>
#include <mutex>

#include "fuzzer.hpp"
#include "io/binary_files.hpp"
#include "loaders.hpp"

namespace spgrad::fuzz {
namespace {

// A file from "{header}\ndata", as framed_npy makes one. Any other input is the file itself.
std::string framed(std::string_view input) {
  const std::size_t end = input.find('\n');
  if (!input.starts_with("{\"") || end == std::string_view::npos) return std::string(input);
  return io_test::safetensors(std::string(input.substr(0, end)),
                              std::string(input.substr(end + 1)));
}

std::string one_tensor(const std::string& dtype, const std::string& shape,
                       const std::string& data) {
  return R"({"w":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[0,)" +
         std::to_string(data.size()) + "]}}\n" + data;
}

std::string pruned_layer() {
  return "{" + io_test::record("p_orig", "1,2", "0,8") + "," +
         io_test::record("p_mask", "1,2", "8,10", "BOOL") + "}\n" + io_test::bytes<float>({3, 4}) +
         io_test::bytes<char>({0, 1});
}

void put_shards() {
  using io_test::bytes;
  put_beside_input("1.st", framed(one_tensor("F32", "1,2", bytes<float>({1, 2}))));
  put_beside_input("2.st", io_test::gzipped(framed(pruned_layer())));
}

}  // namespace

std::vector<std::string> seeds() {
  using io_test::bytes;
  const std::string model =
      R"({"__metadata__":{"format":"pt"},)"
      R"("fc.bias":{"dtype":"F32","shape":[1],"data_offsets":[16,20]},)"
      R"("fc.w\u00e9ight":{"shape":[2,2],"dtype":"F32","data_offsets":[0,16]}}  )"
      "\n" +
      bytes<float>({1, 0, 0, -2, 0.5});
  const std::string index =
      R"({"weight_map": {"p_mask": "2.st", "p_orig": "./2.st", "w": "1.st"}})";
  return {
      R"({"metadata":{"total_size":8,"a":[null,true,-1,0.5]},"weight_map":{"w":"1.st"}})",
      "\xef\xbb\xbf\r\n" + index,
      pruned_layer(),
      model,
      framed(model),
      io_test::gzipped(framed(model)),
      one_tensor("F64", "", bytes<double>({1e300})),
      one_tensor("F16", "1,2", bytes<std::uint16_t>({0x3c00, 0x7e00})),
      one_tensor("BF16", "2,1", bytes<std::uint16_t>({0x3f80, 0})),
      one_tensor("C64", "1,1", bytes<float>({1, -1})),
      one_tensor("I64", "1,1,1", bytes<std::int64_t>({INT64_MIN})),
      one_tensor("U32", "1,1", bytes<std::uint32_t>({UINT32_MAX})),
      one_tensor("BOOL", "2,1", bytes<std::uint8_t>({0, 1})),
      one_tensor("I8", "0,9", ""),
  };
}

bool accepts(std::string_view input) {
  static std::once_flag once;
  std::call_once(once, put_shards);
  return loads(framed(input));
}

}  // namespace spgrad::fuzz
