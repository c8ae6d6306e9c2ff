// Public matrices, from the folder that SPGRAD_DATA names.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <complex>
#include <fstream>
#include <map>
#include <spgrad/spgrad.hpp>
#include <string>
#include <string_view>

#include "scratch_folder.hpp"
#include "support/data_folder.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using spgrad::test::data_folder;
using spgrad::test::has_data;
using Complex = std::complex<double>;

// The sum of value × (row + 1) × (2 × column + 1) over the finite entries.
Complex checksum(const CooTensor& matrix) {
  const auto values = matrix.values().to_vector<Complex>();
  Complex total;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double weight = (matrix.row_indices()[i] + 1.0) * (2.0 * matrix.col_indices()[i] + 1);
    if (std::isfinite(std::abs(values[i]))) total += weight * values[i];
  }
  return total;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(data_files, *boost::unit_test::precondition(has_data))

BOOST_AUTO_TEST_CASE(formats_give_their_checksums) {
  const fs::path folder = data_folder() / "formats";
  std::ifstream table(folder / "expected.tsv");
  std::string file;
  BOOST_REQUIRE(std::getline(table, file).good());
  for (std::string outcome; table >> file >> outcome;) {
    BOOST_TEST_INFO_SCOPE(file);
    if (outcome == "refuse") {
      BOOST_CHECK_EXCEPTION(load_coo(folder / file), FileError, [](const FileError& error) {
        return std::string_view(error.what()).find(", line ") != std::string_view::npos;
      });
      BOOST_TEST(load_coo(folder / file, DType::float64).nnz() > 0);
      continue;
    }
    Shape shape{0, 0};
    double real = 0;
    double imaginary = 0;
    table >> shape[0] >> shape[1] >> real >> imaginary;
    const Complex expected(real, imaginary);
    const CooTensor matrix = load_coo(folder / file);
    BOOST_TEST(matrix.shape() == shape);
    BOOST_TEST(std::abs(checksum(matrix) - expected) <= 1e-12 * std::abs(expected));
  }
  BOOST_TEST(table.eof());
}

BOOST_AUTO_TEST_CASE(matrices_have_their_published_sizes) {
  const std::map<std::string, Shape> rows_cols_nnz{{"1138_bus", {1138, 1138, 4054}},
                                                   {"bcsstk13", {2003, 2003, 83883}},
                                                   {"bcsstk16", {4884, 4884, 290378}},
                                                   {"bcsstk18", {11948, 11948, 149090}},
                                                   {"ca-HepPh", {12008, 12008, 237010}},
                                                   {"cavity14", {2597, 2597, 76367}},
                                                   {"cora", {2708, 2708, 10556}},
                                                   {"dlmc_rn50_conv_mag80", {256, 2304, 117964}},
                                                   {"dlmc_tf_ffn1_mag70", {2048, 512, 314572}},
                                                   {"dlmc_tf_ffn1_mag90", {2048, 512, 104857}},
                                                   {"dlmc_tf_ffn2_mag95", {512, 2048, 52428}},
                                                   {"email-Enron", {36692, 36692, 367662}},
                                                   {"lp_e226", {223, 472, 2768}},
                                                   {"memplus", {17758, 17758, 126150}},
                                                   {"mhd1280b", {1280, 1280, 22778}},
                                                   {"pubmed", {19717, 19717, 88651}},
                                                   {"sherman5", {3312, 3312, 20793}},
                                                   {"wiki-Vote", {7115, 7115, 103689}}};
  for (const auto& [file, expected] : rows_cols_nnz) {
    const CsrTensor matrix = load_csr(data_folder() / "matrices" / (file + ".mtx.gz"));
    const Shape found{matrix.shape()[0], matrix.shape()[1], matrix.nnz()};
    BOOST_CHECK_MESSAGE(found == expected, file << " has " << found << ", not " << expected);
  }
}

BOOST_AUTO_TEST_SUITE_END()
