#pragma once

#include "solvers/preconditioners/multigrid/level_matrix.hpp"
#include "src/backend/level_operator.hpp"

namespace spgrad::detail::multigrid {

// A LevelMatrix on the device, in the cycle's dtype. Any number of threads may use it.
class DeviceMatrix {
 public:
  DeviceMatrix(LevelMatrix a, Options options) : a_(std::move(a)), options_(options) {
    const Tensor values = converted();
    for_vectors_ = backend_of(values).level_operator(view(values));
    if (for_vectors_->borrows_matrix()) borrowed_ = values;
  }

  // The operator for blocks of this many columns.
  const LevelOperator& for_columns(std::int64_t count) const {
    if (count == 1) return *for_vectors_;
    return for_blocks_->get([&] { return std::make_shared<Plain>(*this); }).steps;
  }

 private:
  struct Plain {
    explicit Plain(const DeviceMatrix& matrix)
        : values(matrix.borrowed_ ? *matrix.borrowed_ : matrix.converted()),
          steps(matrix.view(values)) {}

    Tensor values;
    LevelOperator steps;
  };

  Tensor converted() const {
    return raw::on_device(raw::as_dtype(a_.values, options_.dtype), options_.device);
  }
  MatrixView view(const Tensor& values) const {
    return {options_.device, a_.pattern->view(), view_of(values)};
  }

  LevelMatrix a_;
  Options options_;
  std::optional<Tensor> borrowed_;
  std::unique_ptr<const LevelOperator> for_vectors_;
  std::unique_ptr<Lazy<Plain>> for_blocks_ = std::make_unique<Lazy<Plain>>();
};

}  // namespace spgrad::detail::multigrid
