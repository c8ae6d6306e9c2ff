// Fuzzes Matrix Market text, and gzip and tar around it.
#include "fuzzer.hpp"
#include "io/binary_files.hpp"
#include "loaders.hpp"

namespace spgrad::fuzz {
namespace {

std::string framed_tar(std::string_view input) {
  const io_test::Members members = members_of(input);
  return members.empty() ? std::string(input) : io_test::tarred(members);
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string matrix = "%%MatrixMarket matrix ";
  const std::string plain =
      matrix + "coordinate real general\n% a note\n3 4 4\n1 1 1.5\n3 4 -2e3\n1 1 .25\n2 2 0\n";
  const std::string untidy =
      "\xef\xbb\xbf%MATRIXMARKET Matrix Coordinate Real General\r\n\r\n2\t2\t2\r\n"
      " 1 2 1.5D-2 % a note\r\n# another\r\n2 1 +1.5-102";
  const std::string side = matrix + "array real general\n1 1\n5\n";
  const std::string collection = "~~a/\n~~a/a_b.mtx\n" + side + "~~a/a.mtx\n" + plain;
  return {
      collection,
      framed_tar(collection),
      io_test::gzipped(framed_tar(collection)),
      "~~./b.mtx.gz\n" + io_test::gzipped(side) + "~~._b.mtx\n~~b.txt\nnotes",
      "~~x/a.mtx\n" + side + "~~y/a.mtx\n" + side,
      io_test::tar_member("p", "14 path=b.mtx\n", 'x') + io_test::tarred({{"a", side}}),
      plain,
      io_test::gzipped(plain),
      io_test::gzipped(plain.substr(0, 50)) + io_test::gzipped(plain.substr(50)),
      io_test::widened(plain, 2, false),
      io_test::widened(plain, 4, true),
      untidy,
      matrix + "coordinate real symmetric\r3 3 3\r1 1 inf\r3 1 nan\r2 3 1e308\r",
      matrix + "coordinate integer skew-symmetric\n3 3 2\n2 1 9223372036854775807\n3 2 -12.0\n",
      matrix + "coordinate integer general\n1 1 2\n1 1 2147483647\n1 1 65504\n",
      matrix + "coordinate complex hermitian\n2 2 2\n1 1 2 0\n2 1 1 -1\n",
      matrix + "coordinate pattern symmetric\n4 4 2\n2 1\n4 4\n",
      matrix + "coordinate pattern general\n2147483647 2147483647 1\n2147483647 1\n",
      matrix + "coordinate real general\n0 0 0\n",
      matrix + "array real general\n2 2\n1\n0\n-0.5\n4\n",
      matrix + "array integer symmetric\n2 2\n1\n2\n3\n",
      matrix + "array real skew-symmetric\n3 3\n1\n2\n3\n",
      matrix + "array complex hermitian\n2 2\n1 0\n2 3\n4 0\n",
      "%%MatrixMarket vector coordinate real general\n5 2\n1 2.5\n5 -1\n",
      "%%MatrixMarket vector array real general\n2\n1\n2\n",
  };
}

bool accepts(std::string_view input) {
  if (!loads(framed_tar(input))) return false;
  if (input.starts_with("%%")) check_across_blocks(input);
  return true;
}

}  // namespace spgrad::fuzz
