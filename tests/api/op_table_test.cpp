// Each check of support/op_checks.hpp, on each row of support/op_table.cpp.
#include <boost/test/unit_test.hpp>

#include "support/fixtures.hpp"
#include "support/op_checks.hpp"

namespace spgrad::test {

BOOST_AUTO_TEST_SUITE(every_op)

BOOST_AUTO_TEST_CASE(gradients) { check_every_op(check_gradients, test_device()); }
BOOST_AUTO_TEST_CASE(second_gradients) { check_every_op(check_second_gradients, test_device()); }
BOOST_AUTO_TEST_CASE(modes) { check_every_op(check_modes, test_device()); }
BOOST_AUTO_TEST_CASE(dtypes) { check_every_op(check_dtypes, test_device()); }
BOOST_AUTO_TEST_CASE(strides) { check_every_op(check_strides, test_device()); }
BOOST_AUTO_TEST_CASE(mixed_inputs) { check_every_op(check_mixed_inputs, test_device()); }
BOOST_AUTO_TEST_CASE(meta) { check_every_op(check_meta, test_device()); }

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
