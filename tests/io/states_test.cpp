// save_state and load_state.
#include <boost/test/unit_test.hpp>
#include <complex>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

#include "released_files.hpp"
#include "scratch_files.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/states.hpp"

namespace spgrad::io_test {
namespace {

using namespace test;

struct StateScratch : Scratch {
  fs::path saved(const StateDict& state) const {
    save_state(folder() / "state", state);
    return folder() / "state";
  }

  void expect_comes_back(const StateDict& state, Where where = Where()) const {
    expect_same_state(load_state(saved(state)), state, where);
  }

  void expect_unloadable(const std::string& content, const std::string& cause,
                         const FileLimits& limits = {}, Where where = Where()) const {
    const auto load = [&] { load_state(file(content), limits); };
    expect_mentions(expect_error(typeid(FileError), "load_state", load, where), {cause}, where);
  }
};

StateDict small_state() {
  return {{"bias", tensor<float>({1, -1})},
          {"coo", coo({1, 0, 1}, {1, 2, 1}, tensor<float>({2, 3, 5}), {2, 3})},
          {"csr", example_csr(tensor<float>({2, 3, 5}))},
          {"z", tensor<std::complex<double>>({{1, 2}})}};
}

// The matrix "w" of small_state's CSR pattern, with sound checksums, and with one array changed.
std::string csr_state_with(const StateArray& change, const std::string& size = "2,3") {
  std::vector<StateArray> arrays{{"w:row_offsets", "I64", "3", bytes<std::int64_t>({0, 2, 3})},
                                 {"w:col_indices", "I32", "3", bytes<std::int32_t>({0, 2, 1})},
                                 {"w:values", "F32", "3", bytes<float>({2, 3, 5})}};
  std::erase_if(arrays, [&](const StateArray& array) { return array.name == change.name; });
  if (!change.dtype.empty()) arrays.push_back(change);
  return state_file(R"("spgrad.version":"1","spgrad.csr.w":")" + size + '"', arrays);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(state_files, StateScratch)

BOOST_AUTO_TEST_CASE(every_dtype_and_layout_comes_back) {
  expect_comes_back(released_state());
  expect_comes_back({});
  for (const DType dtype : all_dtypes) {
    const Tensor none = zeros({0}, {dtype});
    expect_comes_back(
        {{"scalar", full({}, 3, {dtype})},
         {"empty", zeros({2, 0, 3}, {dtype})},
         {"no entries", csr({0, 0}, {}, none, {1, 4})},
         {"no rows", coo({}, {}, none, {0, 4})},
         {"no items", example_coo(zeros({0, 3}, {dtype}))},
         {"huge", coo({7}, {INT32_MAX - 1}, ones({1}, {dtype}), {INT32_MAX, INT32_MAX})}});
  }
}

BOOST_AUTO_TEST_CASE(the_same_state_gives_the_same_bytes) {
  const std::vector<std::uint32_t> odd{0x7fc01234, 0x80000000,
                                       1};  // a NaN's payload, -0, subnormal
  const std::string content =
      content_of(saved({{"x", borrow(reinterpret_cast<const float*>(odd.data()), {3})},
                        {"w", released_coo(DType::int64)}}));
  BOOST_TEST(content.find(bytes(odd)) != std::string::npos);
  BOOST_TEST(content_of(saved(load_state(file(content)))) == content);
}

BOOST_AUTO_TEST_CASE(any_utf8_name_will_do) {
  StateDict state;
  for (const std::string& name : std::vector<std::string>{
           "", "größe", "a\"b\\c\n", {"a\0b", 3}, "w.values", "x:values", "spgrad.version"}) {
    state.emplace(name, ones({1}));
  }
  for (const char* name : {"w", "w:values", "__metadata__"})
    state.emplace(name, released_csr(DType::float32));
  expect_comes_back(state);
}

BOOST_AUTO_TEST_CASE(what_cannot_be_saved_leaves_the_old_file) {
  const fs::path path = saved(small_state());
  const auto refusal = [&](const std::string& name, const Tensor& x) {
    StateDict state = small_state();
    state.emplace(name, x);
    return EXPECT_ERROR(FileError, "save_state", save_state(path, state));
  };
  expect_mentions(refusal("csr:values", ones({1})), {"'csr:values'", "rename"});
  expect_mentions(refusal("__metadata__", ones({1})), {"'__metadata__'", "rename"});
  expect_mentions(refusal("gr\xf6n", ones({1})), {"UTF-8"});
  expect_mentions(refusal("deep", ones(std::vector<std::int64_t>(16, 1), {DType::complex64})),
                  {"'deep'", "reshape"});
  EXPECT_ERROR(DeviceError, "save_state",
               save_state(path, {{"a", ones({1})}, {"b", ones({1}).to(Device::meta())}}));
  EXPECT_ERROR(FileError, "save_state", save_state(folder() / "absent" / "state", {}));
  expect_same_state(load_state(path), small_state());
  BOOST_TEST(std::distance(fs::directory_iterator(folder()), {}) == 1);
}

BOOST_AUTO_TEST_CASE(any_damaged_byte_is_noticed) {
  const std::string whole = content_of(saved(small_state()));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    BOOST_TEST_INFO_SCOPE("byte " << i);
    for (const int flip : {1, 2, 0x20, 0xff}) {
      std::string damaged = whole;
      damaged[i] = static_cast<char>(damaged[i] ^ flip);
      expect_unloadable(damaged, "");
    }
    expect_unloadable(whole.substr(0, i), "");
  }
  expect_unloadable(whole + '\0', "more data");
  expect_unloadable(whole.substr(0, whole.size() - 1), "truncated");
  const fs::path damaged = file(whole.substr(0, whole.size() - 1) + 'x');
  expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(damaged, "csr")),
                  {"'csr:values'", "checksum", "damaged"});
}

BOOST_AUTO_TEST_CASE(a_newer_version_is_refused) {
  expect_unloadable(safetensors(R"({"__metadata__":{"spgrad.version":"2"}})", ""),
                    "a newer spgrad");
  expect_unloadable(state_file(R"("spgrad.version":"one")", {}), "no format version");
  expect_unloadable(state_file(R"("spgrad.version":"1","spgrad.csc.w":"1,1")", {}),
                    "'spgrad.csc.w'");
}

BOOST_AUTO_TEST_CASE(sound_checksums_do_not_vouch_for_a_matrix) {
  expect_same_state(load_state(file(csr_state_with({}))), {{"w", small_state().at("csr")}});
  const auto columns = [](const std::vector<std::int32_t>& cols) {
    return csr_state_with({"w:col_indices", "I32", "3", bytes(cols)});
  };
  expect_unloadable(columns({0, 3, 1}), "in the matrix 'w', cols[1] is 3");
  expect_unloadable(columns({2, 0, 1}), "must rise");
  expect_unloadable(csr_state_with({"w:row_offsets", "I64", "3", bytes<std::int64_t>({0, 4, 3})}),
                    "row_offsets[1]");
  expect_unloadable(csr_state_with({"w:col_indices", "F32", "3", bytes<float>({0, 2, 1})}), "'w'");
  expect_unloadable(csr_state_with({"w:values", "F32", "", bytes<float>({1})}), "3 entries");
  expect_unloadable(csr_state_with({"w:values", "", "", ""}), "lacks the array 'w:values'");
  expect_unloadable(csr_state_with({"w", "F32", "", bytes<float>({1})}), "twice");
  for (const char* size : {"2", "2,-3", "2,3,4", "2,2147483648", ""}) {
    expect_unloadable(csr_state_with({}, size), "the size of 'w'");
  }
  expect_unloadable(state_file(R"("spgrad.version":"1","spgrad.complex.z":"1")",
                               {{"z", "F32", "1", bytes<float>({1})}}),
                    "complex");
}

BOOST_AUTO_TEST_CASE(limits_are_on_the_tensors_and_not_on_their_arrays) {
  const StateDict state{{"w", to_csr(ones({3, 3}))}, {"z", ones({1, 1}, {DType::complex64})}};
  const std::string content = content_of(saved(state));
  expect_same_state(load_state(file(content), {.extent = 3, .rank = 2}), state);
  expect_unloadable(content, "FileLimits::extent", {.extent = 2});
  expect_unloadable(content, "FileLimits::rank", {.rank = 1});
  expect_unloadable(content, "FileLimits::header_bytes", {.header_bytes = 100});
  expect_unloadable(content, "FileLimits::nesting", {.nesting = 2});
  expect_same_state(load_state(file(gzipped(content))), state);
  expect_unloadable(gzipped(content), "FileLimits::decompressed_bytes",
                    {.decompressed_bytes = 100});
  const fs::path tall = saved({{"w", coo({0}, {0}, ones({1}), {1000, 1})}});
  check_refused(tall, 0, "FileLimits::shape_bytes", {}, {.shape_bytes = 100});
}

BOOST_AUTO_TEST_CASE(the_other_loaders_take_one_tensor) {
  const fs::path path = saved(small_state());
  BOOST_TEST(tensor_names(path) == (std::vector<std::string>{"bias", "coo", "csr", "z"}),
             per_element());
  expect_values(load_dense(path, "z"), {{1, 2}});
  expect_tensor(load_dense(path, "csr"), {2, 3}, {2, 0, 3, 0, 5, 0});
  expect_equal(load_csr(path, "coo", DType::int32).values(), tensor<std::int32_t>({3, 7}));
  expect_indices(load_coo(path, "coo").row_indices(), {1, 0, 1});
  expect_indices(load_coo(path, "csr").row_indices(), {0, 0, 1});
  expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(path)), {"4 tensors"});
  expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(path, "crs")), {"'csr'"});
  expect_values(load_csr(saved({{"only", example_csr(reals({2, 0, 5}))}})).values(), {2, 0, 5});
  expect_mentions(
      EXPECT_ERROR(FileError, "load_csr", load_csr(saved({{"w", example_csr(ones({2, 3}))}}))),
      {"batch", "load_state"});
}

BOOST_AUTO_TEST_CASE(any_checkpoint_gives_its_dense_tensors) {
  const fs::path model =
      file(safetensors(R"({"__metadata__":{"format":"pt"},)" + record("w", "1,2", "0,8") + "," +
                           record("mask", "2", "8,10", "BOOL") + "}",
                       bytes<float>({3, 4}) + bytes<char>({0, 1})),
           "model.safetensors");
  const StateDict expected{{"w", tensor<float>({3, 4}, {1, 2})},
                           {"mask", tensor<std::int32_t>({0, 1})}};
  expect_same_state(load_state(model), expected);
  expect_same_state(
      load_state(file(R"({"weight_map":{"w":"model.safetensors","mask":"model.safetensors"}})")),
      expected);
  expect_unloadable(single("1"), "load_csr");
  expect_unloadable("\x80\x04pickled", "pickle");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::io_test
