// Points the suites at the stand-in, and makes each test answer for the rules that it broke.
#include <boost/test/tree/traverse.hpp>
#include <boost/test/tree/visitor.hpp>
#include <boost/test/unit_test.hpp>

#include "cuda/stand_in/stand_in.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

namespace boost_test = boost::unit_test;

// An error status alone isn't enough: a destructor ignores it, and queued work can't return one.
struct NoViolations final : boost_test::test_unit_fixture {
  void setup() override { stand_in::set_memory_limits({}); }
  void teardown() override {
    for (const std::string& violation : stand_in::take_violations()) expect(false, violation);
  }
};

struct AddToEachTest final : boost_test::test_tree_visitor {
  using test_tree_visitor::visit;
  void visit(const boost_test::test_case& test) override {
    boost_test::framework::get<boost_test::test_case>(test.p_id).p_fixtures.value.emplace_back(
        new NoViolations);
  }
};

}  // namespace

struct OnStandIn {
  static void setup() {
    set_test_device(Device::cuda());
    AddToEachTest visitor;
    boost_test::traverse_test_tree(boost_test::framework::master_test_suite(), visitor);
  }
};

BOOST_TEST_GLOBAL_FIXTURE(OnStandIn);

}  // namespace spgrad::test
