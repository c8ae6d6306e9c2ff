// The vectorised dense kernels against the reference, at every length that has a tail of its own.
#include <boost/test/unit_test.hpp>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "tests/cpu/targets_and_operands.hpp"

namespace spgrad::test {
namespace {

constexpr std::array real_floating{DType::float32, DType::float64, DType::float16, DType::bfloat16};

// For kernels that round differently from the reference. The threads mustn't change a bit.
void expect_near_reference(const std::string& label, const std::function<Tensor()>& compute) {
  const Tensor expected = [&] {
    const OnReference reference;
    return compute();
  }();
  subcase(label, [&] {
    on_every_target([&] {
      const Tensor actual = compute();
      expect_close(actual, expected);
      const ThreadLimit alone(1);
      expect_equal(compute(), actual);
    });
  });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(dense_kernels)

BOOST_AUTO_TEST_CASE(lines_of_every_length_match_the_reference) {
  const RestoreRuntime restore;
  set_num_threads(3);
  std::vector<std::int64_t> lengths = widths();
  lengths.push_back(4099);
  Operands<double> make;
  for (const std::int64_t n : lengths) {
    for (const DType dtype : real_floating) {
      const Tensor x = make.dense({11, n}).to(dtype);
      const Tensor weight = make.dense({n}).to(dtype);
      const std::string label = text(n, " of ", dtype);
      expect_near_reference("softmax of " + label, [&] { return softmax(x); });
      expect_near_reference("log_softmax of " + label, [&] { return log_softmax(x); });
      expect_near_reference("layer_norm of " + label,
                            [&] { return layer_norm(x, weight, weight); });
      expect_near_reference("norm of " + label, [&] { return norm(x, 1); });
      expect_like_reference("argmax of " + label, [&] { return argmax(x); });
      expect_like_reference("min of " + label, [&] { return min(x, 1); });
    }
  }
}

BOOST_AUTO_TEST_CASE(a_special_value_is_seen_at_every_place) {
  for (const std::int64_t n : {1, 3, 8, 21, 53}) {
    for (const double special : {nan, inf, -inf}) {
      const Tensor x = where(eye(n), special, ones({n, n}));
      const std::string label = text(special, " among ", n);
      expect_like_reference("argmax of " + label, [&] { return argmax(x); });
      expect_like_reference("min of " + label, [&] { return min(x, 1); });
      expect_like_reference("norm of " + label, [&] { return norm(x, 1); });
      expect_like_reference("layer_norm of " + label, [&] { return layer_norm(x); });
      expect_like_reference("softmax of " + label, [&] { return softmax(x); });
    }
  }
}

BOOST_AUTO_TEST_CASE(half_formulas_match_the_reference_across_blocks) {
  Operands<float> make;
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (const Shape& shape : {Shape{3, 2500}, Shape{700, 7}}) {
      const Tensor x = make.dense(shape).to(dtype);
      const Tensor columns = make.dense({shape[1], shape[0]}).to(dtype).transpose();
      expect_like_reference("strided", [&] { return x * columns; });
      expect_like_reference("by row", [&] { return x - x.slice(1, 0, 1); });
      expect_like_reference("by column", [&] { return maximum(x.select(0, 0), x); });
      expect_like_reference("in place", [&] { return x.clone().slice(1, 0, -1, 2).mul_(3); });
      expect_like_reference("dropout", [&] { return dropout(x, 0.5, 1); });
      expect_like_reference("sum", [&] { return sum(x, 0); });
      expect_near_reference("tanh", [&] { return tanh(columns); });
    }
  }
}

BOOST_AUTO_TEST_CASE(every_tile_of_a_product_matches_the_reference) {
  Operands<float> floats;
  Operands<double> doubles;
  for (const std::int64_t n : widths()) {
    const auto check = [&](auto& make) {
      // Some depths take two passes, whose overlapping vectors must be added only once.
      const std::int64_t depth = n % 8 == 3 ? 260 : 17;
      const Tensor a = make.dense({2, 1 + n % 15, depth});
      const Tensor b = make.dense({2, depth, n});
      const Tensor b_columns = make.column_major({2, depth, n});
      expect_like_reference(text("width ", n), [&] { return matmul(a, b); });
      expect_like_reference(text("width ", n, " by column"), [&] { return matmul(a, b_columns); });
    };
    check(floats);
    check(doubles);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
