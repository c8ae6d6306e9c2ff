// What the tests of the CPU's kernels run on.
#pragma once

#include "src/cpu/simd/targets.hpp"
// The targets come first.
#include <hwy/targets.h>

#include <complex>
#include <deque>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "tests/backend/reference.hpp"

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

struct OnReference {
  OnReference() { detail::substitute_cpu_backend(&detail::reference_backend()); }
  OnReference(const OnReference&) = delete;
  OnReference& operator=(const OnReference&) = delete;
  ~OnReference() { detail::substitute_cpu_backend(nullptr); }
};

template <class Compute>
void expect_like_reference(const std::string& label, const Compute& compute) {
  const Tensor expected = [&] {
    const OnReference reference;
    return compute();
  }();
  subcase(label, [&] { on_every_target([&] { expect_equal(compute(), expected); }); });
}

// Every strip and tail of every vector width, and a few of several strips.
inline std::vector<std::int64_t> widths() {
  std::vector<std::int64_t> result{47, 48, 56, 63, 64, 65, 71, 100, 127, 128, 129, 200, 257};
  for (std::int64_t n = 1; n <= 41; ++n) result.push_back(n);
  return result;
}

// Operands of small whole numbers, so that every order of summation gives the same bits. Each has
// memory of exactly its size, where AddressSanitizer sees a read past the end.
template <class T>
class Operands {
 public:
  Tensor dense(const Shape& shape) {
    auto& memory = memory_.emplace_back(empty(shape, {.device = Device::meta()}).numel());
    for (T& element : memory) {
      if constexpr (std::is_floating_point_v<T>) {
        element = static_cast<T>(random_.below(9) - 4);
      } else {
        element.real(static_cast<typename T::value_type>(random_.below(9) - 4));
        element.imag(static_cast<typename T::value_type>(random_.below(9) - 4));
      }
    }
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

  // With an entry wherever holds(row, column).
  template <class Holds>
  CsrTensor where(std::int64_t rows, std::int64_t cols, const Holds& holds) {
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int64_t> columns;
    for (std::int64_t r = 0; r < rows; ++r) {
      for (std::int64_t c = 0; c < cols; ++c) {
        if (holds(r, c)) columns.push_back(c);
      }
      offsets.push_back(std::ssize(columns));
    }
    return csr(offsets, columns, dense({std::ssize(columns)}), {rows, cols});
  }

  // Each row has about `percent` of the columns, but for a few that are empty.
  CsrTensor layer(std::int64_t rows, std::int64_t cols, int percent) {
    return where(rows, cols,
                 [&](auto r, auto /*c*/) { return r % 29 != 5 && random_.below(100) < percent; });
  }

  // A chain of nodes with three unknowns each, but for a few with one or two. A node's rows have
  // the same columns, except that a few rows have one more.
  CsrTensor mesh(std::int64_t size) {
    const auto node = [](std::int64_t i) { return (i + i / 40) / 3; };
    return where(size, size, [&](auto r, auto c) {
      return std::abs(node(r) - node(c)) <= 3 || (r % 83 == 0 && c == size - 1);
    });
  }

 private:
  Random random_{7};
  std::deque<std::vector<T>> memory_;
};

}  // namespace spgrad::test
