// Fuzzes safetensors, a saved state, and the index of a checkpoint in shards.
#include <cstdint>
#include <mutex>
#include <sstream>

#include "fuzzer.hpp"
#include "io/binary_files.hpp"
#include "loaders.hpp"

namespace spgrad::fuzz {
namespace {

// A state from "~~\nmetadata~~name dtype shape\ndata...". No mutation would keep its checksums
// right.
std::string sealed(const io_test::Members& members) {
  std::vector<io_test::StateArray> arrays(members.size() - 1);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    std::istringstream(members[i + 1].first) >> arrays[i].name >> arrays[i].dtype >>
        arrays[i].shape;
    arrays[i].data = members[i + 1].second;
  }
  return io_test::state_file(members[0].second, arrays);
}

// A file from "{header}\ndata", as framed_npy makes one, or a state. Any other input is the file
// itself.
std::string framed(std::string_view input) {
  if (const auto members = members_of(input); !members.empty()) return sealed(members);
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
  const std::string version =
      "~~\n"
      R"("spgrad.version":"1",)";
  const std::string columns = "~~w:col_indices I32 3\n" + bytes<std::int32_t>({0, 2, 1});
  const std::string compressed = version + R"("spgrad.csr.w":"2,3")" + columns +
                                 "~~w:row_offsets I64 3\n" + bytes<std::int64_t>({0, 2, 3}) +
                                 "~~w:values F32 3\n" + bytes<float>({2, 0, 5});
  return {
      compressed,
      framed(compressed),
      version + R"("spgrad.coo.w":"2,3","spgrad.complex.w:values":"1")" + columns +
          "~~w:row_indices I32 3\n" + bytes<std::int32_t>({1, 0, 1}) + "~~w:values F32 1,3,2\n" +
          bytes<float>({1, 2, 3, 4, 5, 6}) + "~~step I64\n" + bytes<std::int64_t>({7}),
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
  const std::string content = framed(input);
  const bool as_a_whole = loads_state(content);
  return loads(content) || as_a_whole;
}

}  // namespace spgrad::fuzz
