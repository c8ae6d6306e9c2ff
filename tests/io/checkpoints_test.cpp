// Checkpoints in shards, and those of pruned models.
#include <boost/test/unit_test.hpp>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "binary_files.hpp"
#include "scratch_files.hpp"
#include "support/checks.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using namespace spgrad::test;

std::string shard_of(const std::string& name, const std::vector<float>& pair) {
  return safetensors("{" + record(name, "1,2", "0,8") + "}", bytes(pair));
}

class Checkpoints : public Scratch {
 public:
  fs::path index(const std::string& weight_map) const {
    return file(R"({"metadata": {"total_size": 16}, "weight_map": {)" + weight_map + "}}\n",
                "model.safetensors.index.json");
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(checkpoints, Checkpoints)

BOOST_AUTO_TEST_CASE(an_index_leads_to_the_shard) {
  file(shard_of("a", {1, 0}), "1.safetensors");
  file(gzipped(shard_of("b", {0, 2})), "2.safetensors");
  const fs::path path = index(R"("b": "./2.safetensors", "a": "1.safetensors", "c": "absent")");
  BOOST_TEST(tensor_names(path) == (std::vector<std::string>{"a", "b", "c"}));
  expect_tensor(load_dense(path, "a"), {1, 2}, {1, 0});
  expect_values(load_csr(path, "b").values(), {2});
  expect_equal(load_coo(path, "a", DType::int32).values(), tensor<int>({1}));
  expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(path, "d")), {"name one of 'a'"});
  reads<float>("\xef\xbb\xbf\r\n" + content_of(index(R"("a": "1.safetensors")")), {1, 0});
}

// As in Hugging Face's cache.
BOOST_AUTO_TEST_CASE(the_index_and_the_shards_may_be_links) {
  const fs::path snapshot = folder() / "snapshot";
  fs::create_directory(snapshot);
  fs::create_symlink(index(R"("a": "1.safetensors")"), snapshot / "index.json");
  fs::create_symlink(file(shard_of("a", {1, 2}), "blob"), snapshot / "1.safetensors");
  expect_values(load_dense(snapshot / "index.json", "a"), {1, 2});
}

BOOST_AUTO_TEST_CASE(a_shard_must_lie_beside_its_index) {
  fs::create_directory(folder() / "sub");
  file(shard_of("a", {1, 2}), "sub/1");
  const std::string absolute = file(shard_of("a", {1, 2}), "1");
  const std::string round_trip = "../" + folder().filename().string() + "/1";
  for (const std::string& shard : std::vector<std::string>{absolute, round_trip, "sub/1",
                                                           "sub/../1", "..", ".", "", "1\\u0000"}) {
    check_refused(index(R"("a": ")" + shard + '"'), 0, "must lie beside its index");
  }
}

BOOST_AUTO_TEST_CASE(a_bad_shard_is_named) {
  const fs::path path = index(R"("a": "1")");
  check_refused(path, 0, "the shard '1', which holds 'a', is missing");
  const std::string whole = shard_of("a", {1, 2});
  for (const auto& [content, cause] :
       Members{{shard_of("b", {1, 2}), "there is no tensor 'a'"},
               {whole.substr(0, whole.size() - 1), "truncated"},
               {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
               {zipped({{"model/data.pkl", ""}}), "torch.save"},
               {content_of(path), "not safetensors"}}) {
    file(content, "1");
    expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(path, "a")),
                    {"in the shard '1'", cause});
  }
}

BOOST_AUTO_TEST_CASE(a_bad_index_is_named) {
  check_refused(index(R"("a": "1", "a": "2")"), 0, "lists 'a' twice");
  check_refused(index(R"("a": "1",)"), 0, "not JSON");
  check_refused(index(""), 0, "holds no tensors");
  for (const char* value : {"1", "null", R"(["1"])", "{}"}) {
    check_refused(index(R"("a": )" + std::string(value)), 0, "no file name for 'a'");
  }
  refuses(R"({"metadata": {"weight_map": {"a": "1"}}})", 0, "without a 'weight_map'");
  refuses(R"({"a":)" + std::string(99, '['), 0, "FileLimits::nesting");
  check_refused(index(R"("a": "1")"), 0, "FileLimits::header_bytes", {}, {.header_bytes = 20});
}

BOOST_AUTO_TEST_CASE(a_pruned_tensor_is_its_original_times_its_mask) {
  const std::string weights = bytes<float>({-3, 4});
  const auto both = [&](const char* mask_dtype, const std::string& mask) {
    const std::string middle = std::to_string(mask.size()), end = std::to_string(mask.size() + 8);
    return safetensors("{" + record("fc.weight_orig", "1,2", middle + "," + end) + "," +
                           record("fc.weight_mask", "1,2", "0," + middle, mask_dtype) + "}",
                       mask + weights);
  };
  file(shard_of("fc.weight_orig", {-3, 4}), "1");
  file(shard_of("fc.weight_mask", {0, 1}), "2");
  for (const std::string& content :
       {both("F32", bytes<float>({0, 1})), gzipped(both("BOOL", bytes<char>({0, 1}))),
        both("F64", bytes<double>({0, 1})),
        zipped({{"fc.weight_orig.npy", npy("<f4", "1, 2", weights)},
                {"fc.weight_mask.npy", npy("|u1", "1, 2", bytes<char>({0, 1}))}}),
        content_of(index(R"("fc.weight_orig": "1", "fc.weight_mask": "2")"))}) {
    const fs::path path = file(content);
    expect_equal(load_dense(path, "fc.weight"), tensor<float>({0, 4}).reshape({1, 2}));
    expect_equal(load_csr(path, "fc.weight").values(), tensor<float>({4}));
    expect_equal(load_coo(path, "fc.weight", DType::int32).values(), tensor<int>({4}));
    expect_values(load_dense(path, "fc.weight_orig"), {-3, 4});
  }
}

BOOST_AUTO_TEST_CASE(only_a_matching_pair_stands_in_for_an_absent_tensor) {
  const auto load = [&](const Members& arrays) { return load_dense(file(zipped(arrays)), "w"); };
  const std::string two = npy_ints({2, 2});
  expect_values(load({{"w.npy", npy_ints({7})}, {"w_orig.npy", two}, {"w_mask.npy", two}}), {7});
  expect_mentions(EXPECT_ERROR(FileError, "load_dense", load({{"w_orig.npy", two}})),
                  {"no tensor 'w'", "'w_orig'"});
  expect_mentions(EXPECT_ERROR(FileError, "load_dense",
                               load({{"w_orig.npy", two}, {"w_mask.npy", npy_ints({1})}})),
                  {"'w_orig' has the shape [2], but 'w_mask' has [1]"});
}

BOOST_AUTO_TEST_SUITE_END()
