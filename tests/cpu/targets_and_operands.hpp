// What the tests of the CPU's kernels run on.
#pragma once

#include "src/cpu/simd/targets.hpp"
// The targets come first.
#include <hwy/targets.h>

#include <deque>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {

inline void use_target(std::int64_t target) {
  hwy::SetSupportedTargetsForTest(target);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

inline void on_every_target(Call body) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    use_target(target);
    subcase(hwy::TargetName(target), body);
  }
  use_target(0);
}

// Operands of small whole numbers, so that every order of summation gives the same bits. Each has
// memory of exactly its size, where AddressSanitizer sees a read past the end.
template <class T>
class Operands {
 public:
  Tensor dense(const Shape& shape) {
    auto& memory = memory_.emplace_back(empty(shape, {.device = Device::meta()}).numel());
    for (T& element : memory) element = static_cast<T>(random_.below(9) - 4);
    return borrow(memory.data(), shape);
  }

  Tensor column_major(Shape shape) {
    std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
    return dense(shape).transpose();
  }

  // Rows of every length from empty to full, over several blocks.
  CsrTensor matrix(std::int64_t rows, std::int64_t cols, const Shape& batch = {}) {
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int64_t> columns;
    for (std::int64_t r = 0; r < rows; ++r) {
      const std::int64_t share = r % 11 == 0 ? cols : random_.below(r < rows / 2 ? 6 : cols);
      for (std::int64_t c = 0; c < cols; ++c) {
        if (random_.below(cols) < share) columns.push_back(c);
      }
      offsets.push_back(std::ssize(columns));
    }
    Shape values = batch;
    values.push_back(std::ssize(columns));
    return csr(offsets, columns, dense(values), {rows, cols});
  }

 private:
  Random random_{7};
  std::deque<std::vector<T>> memory_;
};

}  // namespace spgrad::test
