// Damaged and unusual binary files. Files that the real libraries write are in interop_test.py.
#include <sys/stat.h>

#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <spgrad/spgrad.hpp>
#include <string>
#include <thread>
#include <vector>

#include "binary_files.hpp"
#include "scratch_files.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using namespace spgrad::test;

std::string single_npy(double value) { return npy("<f8", "1, 1", bytes<double>({value})); }

std::string model() {
  return safetensors("{" + record("fc.weight", "2,2", "8,24") + "," +
                         record("fc.bias", "2", "0,8") + R"(,"__metadata__":{"format":"pt"}})",
                     bytes<float>({10, 20, 1, 0, -0.0F, 2}));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(npy_files, Scratch)

BOOST_AUTO_TEST_CASE(the_header_is_a_python_dict) {
  const std::string data = bytes<double>({1, 2, 3, 4, 5, 6});
  reads(npy_with_dict("{\"shape\":(2L,3L,),\t\"fortran_order\":True,\"descr\":\"=f8\"}", data),
        {1, 3, 5, 2, 4, 6});
  reads(gzipped(npy("<f8", "2, 3", data)), {1, 2, 3, 4, 5, 6});
}

BOOST_AUTO_TEST_CASE(bad_headers_are_named) {
  refuses(npy_with_dict("{'descr': '<f8', 'shape': ()}", ""), 0, "'fortran_order'");
  refuses(npy_with_dict("{'shape': (), 'shape': ()}", ""), 0, "once");
  refuses(npy_with_dict("{'descr': '<f8", ""), 0, "a string");
  refuses(npy_with_dict("{'fortran_order': 1}", ""), 0, "True or False");
  refuses(npy("<f8", "-1, 2", ""), 0, "the size of a dimension");
  refuses(npy("<f8", "((1,),)", ""), 0, "the size of a dimension");
  refuses(npy("<f8", "0, 4294967296, 4294967296", ""), 0, "no array can have");
  refuses(npy("<f8", replaced(std::string(17, '1'), '1', "1,"), ""), 0, "more than 16 dimensions");
  refuses(npy("<M8[s]", "1, 1", ""), 0, "astype");
  refuses("\x93NUMPY" + u16(4) + u32(0), 0, "version 4.0");
}

BOOST_AUTO_TEST_CASE(the_data_is_as_long_as_declared) {
  const std::string whole = single_npy(1);
  for (std::size_t size = 6; size < whole.size(); ++size) {
    refuses(whole.substr(0, size), 0, "truncated");
  }
  refuses(whole + whole, 0, "several arrays");
}

BOOST_AUTO_TEST_CASE(a_dtype_must_hold_every_value) {
  reads<std::int32_t>(single_npy(-3), {-3}, DType::int32);
  reads<std::int64_t>(single_npy(-0x1p63), {INT64_MIN}, DType::int64);
  reads(npy("<c16", "1, 1", bytes<double>({2, 0})), {2}, DType::float16);
  refuses(single_npy(0.5), 0, "int64 can't hold the value 0.5", DType::int64);
  refuses(single_npy(0x1p63), 0, "int64 can't hold", DType::int64);
  refuses(single_npy(0x1p31), 0, "int32 can't hold", DType::int32);
  refuses(single_npy(70000), 0, "float16 can't hold the value 70000", DType::float16);
  refuses(npy("<c16", "1, 1", bytes<double>({2, 1})), 0, "ask for complex128", DType::float64);
  refuses(npy("<u8", "1, 1", bytes<std::uint64_t>({UINT64_MAX})), 0, "uint64 value");
}

BOOST_AUTO_TEST_CASE(only_a_matrix_loads_as_sparse) {
  refuses(npy_ints({1, 2}), 0, "shape [2]; use load_dense");
  refuses(npy("<f8", "4294967296, 0", ""), 0, "use load_dense");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(npz_files, Scratch)

BOOST_AUTO_TEST_CASE(arrays_that_disagree_are_refused) {
  reads<std::int64_t>(csr_with({}), {5, 0, 6, 0, 7, 0});
  refuses(csr_with({{"indptr", ""}}), 0, "lacks its array 'indptr'");
  refuses(csr_with({{"indptr", npy_ints({0, 3})}}), 0, "'indptr' has the length 2");
  refuses(csr_with({{"indptr", npy_ints({1, 2, 3})}}), 0, "doesn't rise");
  refuses(csr_with({{"indptr", npy_ints({0, 3, 2})}}), 0, "doesn't rise");
  refuses(csr_with({{"indptr", npy_ints({0, 2, 4})}}), 0, "indptr[2] is 4, outside 0 to 3");
  refuses(csr_with({{"indices", npy_ints({0, 3, 1})}}), 0, "indices[1] is 3, outside 0 to 2");
  refuses(csr_with({{"indices", npy_ints({0, -1, 1})}}), 0, "indices[1] is -1");
  refuses(csr_with({{"indices", npy_ints({0, 1})}}), 0, "'indices' has the length 2");
  refuses(csr_with({{"indices", npy("<f4", "3,", bytes<float>({0, 2, 1}))}}), 0, "hold integers");
  refuses(csr_with({{"data", single_npy(1)}}), 0, "should be 1-D");
  refuses(csr_with({{"data", "plain text"}}), 0, "in the array 'data', it is not a NumPy array");
  refuses(csr_with({{"shape", npy_ints({2, 2147483648})}}), 0, "shape[1] is 2147483648");
  refuses(csr_with({{"format", npy("|S3", "", "lil")}}), 0, "format is 'lil'");
  refuses(csr_with({{"format", npy_ints({1})}}), 0, "not one string");
  refuses(csr_with({{"format", npy("|S3", "", "bsr")}, {"data", npy("<f8", "3, 0, 1", "")}}), 0,
          "don't tile");
}

BOOST_AUTO_TEST_CASE(storage_after_the_last_row_is_unused) {
  const Members spare{{"indptr", npy_ints({0, 1, 2})}, {"indices", npy_ints({0, 2, -99})}};
  const auto reads_spare = [&](Members changes, const std::vector<std::int32_t>& expected) {
    changes.insert(changes.begin(), spare.begin(), spare.end());
    reads(csr_with(changes), expected, DType::int32);
    BOOST_TEST(load_coo(file(csr_with(changes))).nnz() == 2);
  };
  reads_spare({{"data", npy("<f8", "3,", bytes<double>({5, 6, 0.5}))}}, {5, 0, 0, 0, 0, 6});
  reads_spare({{"format", npy("|S3", "", "csc")}, {"shape", npy_ints({3, 2})}}, {5, 0, 0, 0, 0, 6});
  reads_spare({{"format", npy("|S3", "", "bsr")}, {"data", npy("|i1", "3, 1, 1", "\5\6\7")}},
              {5, 0, 0, 0, 0, 6});
  reads<std::int64_t>(csr_with({{"indptr", npy_ints({0, 0, 0})}}), {0, 0, 0, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(repeated_booleans_add_up_to_one) {
  const auto booleans = [](const char* shape) {
    return npy("|b1", shape, bytes<char>({1, 1, 0, 1}));
  };
  const auto format = [](const char* word) { return npy("|S3", "", word); };
  const std::string coo = csr_with({{"format", format("coo")},
                                    {"data", booleans("4,")},
                                    {"row", npy_ints({0, 1, 0, 0})},
                                    {"col", npy_ints({1, 2, 1, 1})}});
  const std::string indices = npy_ints({1, 1, 2, 2}), indptr = npy_ints({0, 2, 4});
  for (const std::string& content :
       {coo, csr_with({{"data", booleans("4,")}, {"indices", indices}, {"indptr", indptr}}),
        csr_with({{"format", format("bsr")},
                  {"data", booleans("4, 1, 1")},
                  {"indices", indices},
                  {"indptr", indptr}}),
        csr_with({{"format", format("csc")},
                  {"data", booleans("4,")},
                  {"indices", npy_ints({0, 0, 1, 1})},
                  {"indptr", npy_ints({0, 0, 2, 4})}})}) {
    reads<std::int32_t>(content, {0, 1, 0, 0, 0, 1});
    for (const DType dtype : all_dtypes) reads<Complex>(content, {0, 1, 0, 0, 0, 1}, dtype);
  }
  expect_values(load_coo(file(coo)).values(), {1, 1, 0, 0});
}

BOOST_AUTO_TEST_CASE(a_matrix_that_was_saved_array_by_array_loads_by_their_prefix) {
  const Members by_hand{{"format", ""}};
  for (const std::string separator : {"_", "."}) {
    Members arrays = csr_arrays(by_hand, "adj" + separator);
    reads<std::int64_t>(zipped(arrays), {5, 0, 6, 0, 7, 0});
    for (const auto& array : csr_arrays({{"data", npy_ints({1, 2, 3})}}, "attr" + separator)) {
      arrays.push_back(array);
    }
    arrays.emplace_back("labels.npy", npy_ints({4, 5}));
    const fs::path path = file(zipped(arrays));
    expect_tensor(load_csr(path, "adj").to_dense(), {2, 3}, {5, 0, 6, 0, 7, 0});
    expect_values(load_coo(path, "attr", DType::float32).values(), {1, 2, 3});
    expect_tensor(load_dense(path, "attr"), {2, 3}, {1, 0, 2, 0, 3, 0});
    expect_values(load_dense(path, "adj" + separator + "data"), {5, 6, 7});
    check_refused(path, 0, "the sparse matrix 'adj', 'attr'");
  }
  reads<std::int64_t>(csr_with(by_hand), {5, 0, 6, 0, 7, 0});
  reads<std::int64_t>(csr_with({{"format", ""},
                                {"indptr", ""},
                                {"indices", ""},
                                {"row", npy_ints({1, 0, 0})},
                                {"col", npy_ints({0, 1, 2})}}),
                      {0, 6, 7, 5, 0, 0});
  refuses(zipped(csr_arrays({{"format", ""}, {"shape", ""}}, "adj_")), 0,
          "lacks its array 'adj_shape'");
}

BOOST_AUTO_TEST_CASE(an_array_keeps_its_name_beside_a_matrix_of_that_prefix) {
  Members arrays = csr_arrays({}, "adj_");
  arrays.emplace_back("adj.npy", single_npy(9));
  expect_values(load_dense(file(zipped(arrays)), "adj"), {9});
}

BOOST_AUTO_TEST_CASE(diagonals_outside_the_matrix_are_padding) {
  reads<std::int64_t>(csr_with({{"format", npy("|S3", "", "dia")},
                                {"offsets", npy_ints({INT64_MIN, 1, INT64_MAX})},
                                {"data", npy("|i1", "3, 2", bytes<char>({1, 2, 3, 4, 5, 6}))}}),
                      {0, 4, 0, 0, 0, 0}, DType::int64);
}

BOOST_AUTO_TEST_CASE(a_damaged_archive_is_never_misread) {
  const CsrTensor matrix = example_csr(reals({5, 6, 7}));
  save(folder() / "a.npz", matrix);
  for (const std::string& whole : {csr_with({}), content_of(folder() / "a.npz")}) {
    for (std::size_t at = 4; at < whole.size(); ++at) {
      refuses(whole.substr(0, at), 0, "truncated or corrupt");
      std::string damaged = whole;
      damaged[at] ^= 1;
      try {
        expect_equal(load_dense(file(damaged), DType::float64), matrix.to_dense());
      } catch (const FileError& error) {  // as is right, unless the byte is one such as a date
        expect_mentions(error.what(), {"; "});
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(other_archives_are_named) {
  refuses(zipped({{"a.mtx", "text"}}), 0, "unpack it first");
  refuses(zipped({{"model/data.pkl", ""}}), 0, "safetensors.torch.save_file");
  refuses(zipped({{"a.npy", single_npy(1)}, {"a.npy", single_npy(2)}}), 0, "zip archive");
  constexpr int bzip2 = 12;
  refuses(zip_of({{"a.npy", single_npy(1), bzip2, 0, 1000}}), 0, "other than by deflate");
  refuses(zipped({}), 0, "holds no tensors");
  refuses(gzipped(csr_with({})), 0, "plain file");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(safetensors_files, Scratch)

BOOST_AUTO_TEST_CASE(a_pruned_layer_freezes_in_two_calls) {
  for (const std::string& content : {model(), gzipped(model())}) {
    const fs::path path = file(content);
    const FrozenMatrix weight = freeze(load_csr(path, "fc.weight"));
    expect_values(linear(ones({1, 2}), weight, load_dense(path, "fc.bias")), {11, 22});
    expect_values(load_coo(path, "fc.weight", DType::int32).values(), {1, 2});
    BOOST_TEST(tensor_names(path) == (std::vector<std::string>{"fc.bias", "fc.weight"}));
  }
}

BOOST_AUTO_TEST_CASE(empty_braces_are_a_dtype_and_any_string_is_a_name) {
  const fs::path path = file(safetensors("{" + record("a", "1,1", "0,4") + "}", bytes<float>({3})));
  const std::string name = "a";
  expect_values(load_csr(path, {}).values(), {3});
  expect_values(load_coo(path, {}, {}).values(), {3});
  expect_values(load_dense(path, {}), {3});
  expect_values(load_csr(path, name, {}).values(), {3});
  expect_values(load_coo(path, name.c_str()).values(), {3});
  expect_values(load_dense(path, std::string_view(name)), {3});
}

BOOST_AUTO_TEST_CASE(a_pipe_will_do) {
  const fs::path pipe = folder() / "pipe";
  BOOST_REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  const std::jthread writer([&] { std::ofstream(pipe, std::ios::binary) << model(); });
  expect_tensor(load_dense(pipe, "fc.weight"), {2, 2}, {1, 0, 0, 2});
}

BOOST_AUTO_TEST_CASE(a_wrong_name_is_answered_with_the_nearest) {
  std::string json = "{";
  for (const char* name : {"a", "b", "c", "d", "e", "w_mask", "w_orig"}) {
    json += record(name, "0", "0,0") + ",";
  }
  const fs::path path = file(safetensors(json + record("module.fc.weight", "0", "0,0") + "}", ""));
  expect_mentions(EXPECT_ERROR(FileError, "load_csr", load_csr(path, "fc.weight")),
                  {"one of 'module.fc.weight', 'a'", "3 more"});
  expect_mentions(EXPECT_ERROR(FileError, "load_coo", load_coo(path, "w_")), {"one of 'w_mask'"});
  expect_mentions(EXPECT_ERROR(FileError, "load_dense", load_dense(path)), {"8 tensors", "'a'"});
  expect_mentions(EXPECT_ERROR(FileError, "tensor_names", tensor_names(file(single_npy(1)))),
                  {"neither safetensors nor .npz"});
}

BOOST_AUTO_TEST_CASE(a_long_name_is_cut_by_its_printed_length) {
  const auto shows = [&](const std::string& name, const std::string& shown) {
    const std::string json = record(name, "0", "0,0") + "," + record("b", "0", "0,0");
    refuses(safetensors("{" + json + "}", ""), 0, "'" + shown + "'");
  };
  const std::string letters(196, 'a');
  shows(letters + "aaaa", letters + "aaaa");
  shows(letters + "aaaaa", letters + "aaaa...");
  shows(letters + "\x7f", letters + "\\x7f");
  shows(letters + "a\x7f", letters + "a...");
  shows(std::string(200, '\x7f'), replaced(std::string(50, '?'), '?', "\\x7f") + "...");
}

BOOST_AUTO_TEST_CASE(blanks_may_come_before_the_header) {
  for (const std::string& blanks :
       {std::string(" "), std::string("\r\n\t"), std::string(999, ' ')}) {
    const std::string content =
        safetensors(blanks + "{" + record("a", "1,1", "0,4") + "}", bytes<float>({3}));
    reads<float>(content, {3});
    reads<float>(gzipped(content), {3});
    expect_values(load_dense(file(content), "a"), {3});
  }
}

BOOST_AUTO_TEST_CASE(a_length_may_spell_the_magic_of_another_format) {
  for (const std::size_t length : {0x8b1f, 0x0280}) {  // gzip, pickle
    std::string json = "{" + record("only", "1,1", "0,4") + "}";
    json.resize(length, ' ');
    reads<float>(safetensors(json, bytes<float>({3})), {3});
  }
}

BOOST_AUTO_TEST_CASE(bad_headers_are_named) {
  const auto refuses_json = [&](const std::string& records, const char* cause) {
    refuses(safetensors("{" + records + "}", std::string(8, '\0')), 0, cause);
  };
  refuses_json(record("a", "2", "0,8") + ",", "not JSON");
  refuses_json(record("a", "1", "0,4") + "," + record("a", "1", "4,8"), "two tensors named 'a'");
  refuses_json(record("a", "2", "0,8") + "," + record("b", "1", "4,8"), "overlap at byte 4");
  refuses_json(record("a", "1", "4,8"), "gap at byte 0");
  refuses_json(record("a", "3", "0,8"), "needs 12");
  refuses_json(record("a", "1", "0,4"), "more data");
  refuses_json(record("a", "8", "0,8", "F8_E4M3"), "'F8_E4M3'");
  refuses_json(record("a", "4294967296,4294967296", "0,8"), "no array can have");
  for (const std::string& malformed :
       {record("a", "-2", "0,8"), record("a", "2.0", "0,8"), record("a", "[2]", "0,8"),
        record("a", "2", "8,0"), record("a", "2", "0"), record("a", "2", "0,8,8"),
        std::string(R"("a":{})"), std::string(R"("a":[])"), std::string(R"("a":null)")}) {
    refuses_json(malformed, "one dtype, one shape");
  }
}

BOOST_AUTO_TEST_CASE(truncation_shows_whichever_tensor_is_asked_for) {
  const std::string whole = model();
  for (std::size_t size = 9; size < whole.size(); ++size) {
    const fs::path path = file(whole.substr(0, size));
    expect_mentions(EXPECT_ERROR(FileError, "load_dense", load_dense(path, "fc.bias")),
                    {"truncated"});
  }
}

BOOST_AUTO_TEST_SUITE_END()
