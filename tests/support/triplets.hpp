#pragma once

#include <cstdint>
#include <spgrad/spgrad.hpp>
#include <vector>

namespace spgrad::test {

/// A square matrix on the CPU, assembled as a finite element code would.
class Triplets {
 public:
  explicit Triplets(std::int64_t size) : size_(size) {}

  void add(std::int64_t row, std::int64_t col, double value) {
    rows_.push_back(row);
    cols_.push_back(col);
    values_.push_back(value);
  }

  /// An edge of a graph's Laplacian.
  void connect(std::int64_t i, std::int64_t j, double weight) {
    add(i, i, weight);
    add(j, j, weight);
    add(i, j, -weight);
    add(j, i, -weight);
  }

  /// The contributions are rounded to `dtype`, and then added up.
  CsrTensor matrix(DType dtype) const {
    return coo(rows_, cols_, tensor(values_).to(dtype), {size_, size_}).to_csr();
  }

 private:
  std::int64_t size_;
  std::vector<std::int64_t> rows_, cols_;
  std::vector<double> values_;
};

}  // namespace spgrad::test
