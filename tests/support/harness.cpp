// The main function of every test executable, and the support code's one link to Boost.Test.
#define BOOST_TEST_MODULE spgrad
#include <boost/test/unit_test.hpp>
#include <exception>
#include <string>

#include "support/checks.hpp"

namespace spgrad::test {

void expect(bool condition, const std::string& complaint, Where where) {
  BOOST_CHECK_MESSAGE(condition, '\n' << where.file << ':' << where.line << ": " << complaint);
}

void subcase(const std::string& label, Call body) {
  BOOST_TEST_CONTEXT(label) {
    try {
      body();
    } catch (const std::exception& error) {
      BOOST_ERROR("unexpected exception: " << error.what());
    }
  }
}

}  // namespace spgrad::test
