// The least time that a case could take. docs/benchmark.md says what the model leaves out.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cases.hpp"
#include "rates.hpp"
#include "workloads.hpp"

namespace spgrad::bench {

// What one call must do, on any machine.
struct Work {
  double flops = 0;
  double bytes = 0;         // compulsory: each input read once, and each output written once
  double loaded_bytes = 0;  // of the dense operands: a row for each entry
  double panel_bytes = 0;   // the least part of a dense operand that those loads range over
};

Work work_of(const Matrix& a, const Task& task);

enum class Bound { fma, bytes, loads };

std::string_view label(Bound bound);

struct Ceiling {
  double seconds = 0;
  Bound bound = Bound::fma;  // the longest of the three times
  std::string level;         // whose bandwidth set it; empty for Bound::fma
};

Ceiling ceiling_of(const Work& work, DType dtype, const Rates& rates);

}  // namespace spgrad::bench
