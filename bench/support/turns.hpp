// Timing by turns, for the benchmarks that compare one operation with a peer's.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad::bench {

struct Runner {
  int threads;                   // spgrad's, during this runner's turns
  std::function<double()> time;  // runs once, checks the result, and gives the seconds that count
};

// Rounds beyond the fewest go on only while a matrix is within its budget.
struct Rounds {
  int fewest = 3;
  int most = 15;
  double budget_seconds = 3;
};

// Alternates the runners for a few seconds, and gives each one's median.
std::vector<double> median_seconds(const std::vector<Runner>& runners, Rounds rounds = {});

struct Ratio {
  std::string matrix;
  double value;
};

enum class Better { higher, lower };

// One line, with the geometric mean and the worst case. Nothing if there are no ratios.
void print_summary(std::string_view title, const std::vector<Ratio>& ratios, Better better);

}  // namespace spgrad::bench
