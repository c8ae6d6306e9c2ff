// A matrix in a few kilobytes, for a report to draw.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "workloads.hpp"

namespace spgrad::bench {

struct Portrait {
  std::string name;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t nnz = 0;
  // The filled fraction of each block, by rows, in a grid of at most 64 × 64 near-equal blocks.
  std::vector<std::vector<double>> density;
};

Portrait portrait_of(const Matrix& a);

}  // namespace spgrad::bench
