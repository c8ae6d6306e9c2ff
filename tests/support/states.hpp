// Comparing StateDicts.
#pragma once

#include <algorithm>
#include <spgrad/spgrad.hpp>
#include <string>
#include <variant>

#include "support/checks.hpp"

namespace spgrad::test {

inline void expect_same_entry(const Tensor& actual, const Tensor& expected, Where where) {
  expect_equal(actual, expected, where);
  // As doubles, large integers would lose their last digits.
  if (!is_integer(expected.dtype())) return;
  expect(actual.to_vector<std::int64_t>() == expected.to_vector<std::int64_t>(), "integers differ",
         where);
}

inline void expect_same_entry(const AnySparse& actual, const AnySparse& expected, Where where) {
  const CooTensor a = actual.to_coo();
  const CooTensor b = expected.to_coo();
  expect(a.shape() == b.shape() && std::ranges::equal(a.row_indices(), b.row_indices()) &&
             std::ranges::equal(a.col_indices(), b.col_indices()),
         "the patterns differ", where);
  expect_same_entry(a.values(), b.values(), where);
}

/// The same names, layouts, patterns, dtypes and elements.
inline void expect_same_state(const StateDict& actual, const StateDict& expected,
                              Where where = Where()) {
  expect(actual.size() == expected.size(), text(actual.size(), " entries"), where);
  for (const auto& entry : expected) {
    subcase(entry.first, [&] {
      const auto compare = [&]<class T>(const T& value) {
        expect_same_entry(std::get<T>(actual.at(entry.first)), value, where);
      };
      std::visit(compare, entry.second);
    });
  }
}

}  // namespace spgrad::test
