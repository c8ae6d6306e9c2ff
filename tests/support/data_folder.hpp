// The matrices that are too large for the repository.
#pragma once

#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <filesystem>

namespace spgrad::test {

inline std::filesystem::path data_folder() {
  const char* folder = std::getenv("SPGRAD_DATA");
  return folder != nullptr ? folder : "";
}

/// The precondition of a suite that reads them.
inline boost::test_tools::assertion_result has_data(boost::unit_test::test_unit_id /*unit*/) {
  boost::test_tools::assertion_result result(!data_folder().empty());
  result.message() << "SPGRAD_DATA is not set";
  return result;
}

}  // namespace spgrad::test
