#pragma once

#include <functional>

#include "solvers/preconditioners/multigrid/level_matrix.hpp"
#include "src/backend/level_operator.hpp"

namespace spgrad::detail::multigrid {

// A LevelMatrix on the device, in the cycle's dtype. Any number of threads may use it.
class DeviceMatrix {
 public:
  // It keeps the source rather than the matrix, unless the back end needs that.
  DeviceMatrix(std::function<LevelMatrix()> source, Options options)
      : source_(std::move(source)), options_(options) {
    const LevelMatrix a = converted();
    for_vectors_ = backend_of(a.values).level_operator(view(a));
    if (for_vectors_->borrows_matrix()) borrowed_ = a;
  }

  // The operator for blocks of this many columns.
  const LevelOperator& for_columns(std::int64_t count) const {
    if (count == 1) return *for_vectors_;
    return for_blocks_->get([&] { return std::make_shared<Plain>(*this); }).steps;
  }

 private:
  struct Plain {
    explicit Plain(const DeviceMatrix& matrix)
        : a(matrix.borrowed_ ? *matrix.borrowed_ : matrix.converted()), steps(matrix.view(a)) {}

    LevelMatrix a;
    LevelOperator steps;
  };

  LevelMatrix converted() const {
    const LevelMatrix a = source_();
    return {a.pattern, raw::on_device(raw::as_dtype(a.values, options_.dtype), options_.device)};
  }
  MatrixView view(const LevelMatrix& a) const {
    return {options_.device, a.pattern->view(), view_of(a.values)};
  }

  std::function<LevelMatrix()> source_;
  Options options_;
  std::optional<LevelMatrix> borrowed_;
  std::unique_ptr<const LevelOperator> for_vectors_;
  std::unique_ptr<Lazy<Plain>> for_blocks_ = std::make_unique<Lazy<Plain>>();
};

}  // namespace spgrad::detail::multigrid
