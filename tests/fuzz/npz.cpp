// Fuzzes zip archives of arrays, and SciPy's sparse formats in them.
#include <cstdint>

#include "fuzzer.hpp"
#include "io/scratch_folder.hpp"
#include "loaders.hpp"
#include "npy_seed.hpp"

namespace spgrad::fuzz {
namespace {

std::string framed_npz(std::string_view input) {
  io_test::Members members = members_of(input);
  for (auto& [name, array] : members) array = framed_npy(array);
  return members.empty() ? std::string(input) : io_test::zipped(members);
}

std::string member(const std::string& name, const std::string& array) {
  return "~~" + name + ".npy\n" + array;
}

// Narrow, so that a mutation of a byte is likely to give another index that is nearly right.
std::string indices(const std::string& name, const std::vector<std::int8_t>& values) {
  return member(name, npy_seed("|i1", std::to_string(values.size()) + ",", values));
}

std::string matrix(const std::string& format, const std::string& data_shape) {
  return member("format", npy_seed<char>("|S3", "", {format.begin(), format.end()})) +
         member("shape", npy_seed<std::int64_t>("<i8", "2,", {2, 4})) +
         member("data", npy_seed<float>("<f4", data_shape, {1, 0, -3, 4.5}));
}

std::string compressed_archive() {
  const io_test::ScratchFolder scratch;
  const auto path = scratch.folder() / "seed.npz";
  save(path, to_csr(eye(3)));
  return io_test::content_of(path);
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string arrays =
      member("weight", npy_seed<double>("<f8", "1, 2", {1, 2})) + indices("bias", {3});
  return {
      arrays,
      framed_npz(arrays),
      compressed_archive(),
      matrix("csr", "4,") + indices("indptr", {0, 3, 4}) + indices("indices", {3, 0, 3, 1}),
      matrix("csc", "4,") + indices("indptr", {0, 2, 2, 3, 4}) + indices("indices", {0, 1, 1, 0}),
      matrix("coo", "4,") + indices("row", {1, 0, 1, 1}) + indices("col", {2, 0, 2, 3}),
      matrix("coo", "4,") +
          member("coords", npy_seed<std::int8_t>("|i1", "2, 4", {1, 0, 1, 1, 2, 0, 2, 3})),
      matrix("bsr", "2, 1, 2") + indices("indptr", {0, 1, 2}) + indices("indices", {1, 0}),
      matrix("csr", "4,") + indices("indptr", {0, 1, 2}) + indices("indices", {3, 0, -1, 9}),
      member("adj_data", npy_seed<char>("|b1", "3,", {1, 0, 1})) + indices("adj_shape", {1, 2}) +
          indices("adj_indptr", {0, 3}) + indices("adj_indices", {1, 1, 1}),
      indices("w_orig", {3, 4}) + indices("w_mask", {0, 1}),
      matrix("dia", "2, 2") + indices("offsets", {0, -1}),
  };
}

bool accepts(std::string_view input) { return loads(framed_npz(input)); }

}  // namespace spgrad::fuzz
