#pragma once

#include <spgrad/solvers.hpp>

#include "solvers/iterative/system_operator.hpp"

namespace spgrad::detail {

// A LinearOperator's function, with its parameters as they were when this was made.
class UsersFunction {
 public:
  // With `copies`, later writes to the parameters don't reach it.
  UsersFunction(const LinearOperator& a, bool copies);

  // A x for x [n, k], in the thread's mode. The function may keep x or write to it.
  Tensor operator()(const Tensor& x, const std::vector<Tensor>& parameters) const;
  Tensor operator()(const Tensor& x) const { return (*this)(x, constants_); }
  const std::vector<Tensor>& constants() const { return constants_; }

 private:
  decltype(LinearOperator::apply) apply_;
  std::vector<Tensor> constants_;
};

// That function as an iterative method needs it. Its entries can't be read, so what is known of
// them comes from its products with a few random vectors.
class UsersOperator final : public SystemOperator {
 public:
  // It gets at most `widest` columns at a time. A SolveError if it isn't linear or finite.
  UsersOperator(UsersFunction function, std::int64_t rows, Options where, std::int64_t widest,
                std::optional<double> tolerance);

  std::optional<std::string> why_not_hermitian() const;
  // Whether it reads tensors that require grad, besides its parameters. Known only in grad mode.
  bool captures_graph() const { return captures_graph_; }
  // Before each solve of a backward pass: an AutogradError unless autograd gives the adjoint of
  // what the function did at first.
  void check_adjoint() const;
  // After it, the same along the solutions, where a small error counts most. Each `residual` is
  // relative.
  struct Solved {
    Tensor b, x;
    double residual;
  };
  void check_adjoint(const Solved& first, const Solved& adjoint) const;

  std::unique_ptr<KrylovOperator> action(bool adjoint, DType dtype) const override;
  bool is_stored() const override { return false; }
  Residual residual(ConstColumn x, ConstColumn b, bool adjoint) const override;
  double residual_cost() const override { return 0; }
  const HostVector<double>& row_sizes(bool adjoint) const override;
  std::int64_t diameter() const override { return size; }

 private:
  // From a host block in double precision to another.
  Tensor multiply(const Tensor& x, bool adjoint) const;
  Tensor probes() const;
  double disagreement(const Tensor& form) const;

  UsersFunction function_;
  std::int64_t widest_;
  double slack_;  // what counts as rounding, relative to the products
  bool captures_graph_ = false;
  std::optional<Tensor> form_;  // Xᴴ A X, for the probes X
  double response_ = 0;         // ‖A X‖
  std::array<Lazy<HostVector<double>>, 2> row_sizes_;
};

}  // namespace spgrad::detail
