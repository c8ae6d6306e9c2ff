// Sets of cases, and their figures.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "run.hpp"
#include "support/lists.hpp"

namespace spgrad::bench::reports {

using Records = std::vector<const Record*>;

Records all_cases(const Run& run);

// The different values of a key, in the order of their first appearance.
template <class Key>
auto distinct(const Records& records, Key key) {
  std::vector<std::decay_t<std::invoke_result_t<Key, const Record&>>> values;
  for (const Record* record : records) add_once(values, std::invoke(key, *record));
  return values;
}

template <class Key, class Value>
Records where(Records records, Key key, const Value& value) {
  std::erase_if(records, [&](const Record* record) { return std::invoke(key, *record) != value; });
  return records;
}

// Over the cases that have the figure. Empty if none has.
template <class Figure>
std::optional<double> geometric_mean(const Records& records, Figure figure) {
  double logs = 0;
  double count = 0;
  for (const Record* record : records) {
    if (const std::optional<double> value = std::invoke(figure, *record)) {
      logs += std::log(*value);
      ++count;
    }
  }
  return count > 0 ? std::optional(std::exp(logs / count)) : std::nullopt;
}

// The cases that share a group, a mode, a layout and a thread count.
std::vector<Records> summary_sets(const Records& records);

// By speed-up. Null if none has a peer.
const Record* worst_case(const Records& records);

std::size_t count_noisy(const Records& records);

// A sentence for the wrong results and one for the noisy cases, if there are any.
std::vector<std::string> warnings(const Records& records);

// Every peer that ran any case.
std::vector<std::string> peer_names(const Run& run);

}  // namespace spgrad::bench::reports
