// The differentiable solve with a LinearOperator.
#include <algorithm>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/matmul.hpp"
#include "solvers/iterative/iteration.hpp"
#include "solvers/matrix_free/users_operator.hpp"
#include "solvers/solve_options.hpp"
#include "solvers/system.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad {
namespace detail {
namespace {

void check_suits_operator(const SolveOptions& options) {
  if (is_direct(options.method)) {
    fail<SolveError>(
        "a direct method needs the matrix's entries; choose cg, minres, bicgstab or gmres");
  }
  const auto* kind = std::get_if<Preconditioner>(&options.preconditioner);
  if (kind != nullptr && *kind != Preconditioner::jacobi && *kind != Preconditioner::none) {
    fail<SolveError>(
        "this preconditioner needs the matrix's entries; factorize a stored matrix that is near "
        "the "
        "operator, and call its solve in a CustomPreconditioner");
  }
}

class OperatorSystem : public std::enable_shared_from_this<OperatorSystem> {
  using Solved = UsersOperator::Solved;

 public:
  OperatorSystem(const LinearOperator& a, const Tensor& b, const SolveOptions& options)
      : function_(a, thread_mode == Mode::grad) {
    if (b.device() == Device::meta() || b.numel() == 0) return;
    auto users = std::make_unique<UsersOperator>(function_, a.size, options_of(b),
                                                 b.numel() / a.size, options.tolerance);
    auto null_space = NullSpace::of(options);
    if (const auto obstacle = users->why_not_hermitian()) {
      if (is_for_hermitian(options.method)) refuse_method(options.method, *obstacle);
      if (null_space) fail<SolveError>("{}; null_space needs a Hermitian one", *obstacle);
    }
    if (null_space) null_space->check_annulled_by(*users, false);
    const auto* custom = std::get_if<CustomPreconditioner>(&options.preconditioner);
    operator_ = users.get();
    iteration_.emplace(
        Iteration::Parts{std::move(users),
                         custom != nullptr ? custom_preconditioner(*custom, b.dtype())
                                           : identity_preconditioner(),
                         std::move(null_space)},
        options);
  }

  // For b [batch..., n, k]. The parameters matter only as places in the graph. A backward pass
  // gives the solve that it answers.
  Tensor solve(const Tensor& b, const std::vector<Tensor>& parameters, Task task,
               const Steering& steering, const Solved* answered = nullptr) const {
    const Solved solved = run(b, task, steering);
    if (answered != nullptr && operator_ != nullptr) operator_->check_adjoint(*answered, solved);
    const Tensor& x = solved.x;
    std::vector<Tensor> inputs = parameters;
    inputs.push_back(b);
    // What the function captures gets its gradient through the product with the solution.
    const bool captures = operator_ != nullptr && operator_->captures_graph() && !task.backward;
    if (captures) inputs.push_back(function_(as_columns(x).clone()));

    Recorder op(inputs);
    std::vector<bool> is_saved;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      is_saved.push_back(op.needs(i));
      if (!op.needs(i)) continue;
      op.save_input(i);
      op.save_output();
    }
    if (!op.active()) return x;
    // Copies, as the caller is free to write to either unless a parameter needs it.
    const Solved kept{b.detach().clone(), x.clone(), solved.residual};
    return op.finish(x, [self = shared_from_this(), is_saved, task, captures, kept,
                         later = steering.for_adjoint()](Backward& pass) {
      self->backward(pass, is_saved, task.adjoint, later, captures, kept);
    });
  }

 private:
  static Tensor as_columns(const Tensor& x) { return fold_into_depth(x, x, {}).first; }

  Solved run(const Tensor& b, Task task, const Steering& steering) const {
    const auto in_turn = [](std::int64_t count, FunctionRef<void(std::int64_t)> body) {
      for (std::int64_t i = 0; i < count; ++i) body(i);
    };
    SolveStats worst;
    const auto solve_one = [&](std::int64_t /*item*/, const RightHandSides& sides) {
      return worst = worse(worst, iteration_.value().solve(sides, task));
    };
    const Tensor x = solve_blocks({{}, false, in_turn, solve_one}, b, task, steering);
    return {b, x, worst.residual};
  }

  void backward(Backward& pass, const std::vector<bool>& is_saved, bool adjoint,
                const Steering& steering, bool captures, const Solved& solved) const {
    if (captures && thread_mode == Mode::grad) {
      fail<AutogradError>(
          "the operator captures a tensor that requires grad, and that has only first derivatives; "
          "pass it among the parameters, and read it from the function's second argument");
    }
    std::vector<Tensor> parameters = function_.constants();
    const std::size_t count = parameters.size();
    for (std::size_t i = 0; i < count; ++i) {
      if (is_saved[i]) parameters[i] = pass.input(i);
    }
    if (operator_ != nullptr) operator_->check_adjoint();
    const Tensor y =
        solve(pass.grad(), parameters, {.adjoint = !adjoint, .backward = true}, steering, &solved);
    if (pass.needs(count)) pass.set(count, y);
    if (captures && pass.needs(count + 1)) pass.set(count + 1, -as_columns(y));

    std::vector<std::size_t> wanted;
    for (std::size_t i = 0; i < count; ++i) {
      if (pass.needs(i)) wanted.push_back(i);
    }
    if (wanted.empty() || y.numel() == 0) return;
    // With x = A⁻¹ b and y = A⁻ᴴ g, they are the gradients of A x, given −y as that product's.
    const Tensor x = pass.output();
    set_product_gradients(pass, wanted, std::move(parameters), as_columns(adjoint ? y : x),
                          -as_columns(adjoint ? x : y));
  }

  void set_product_gradients(Backward& pass, const std::vector<std::size_t>& wanted,
                             std::vector<Tensor> parameters, const Tensor& x,
                             const Tensor& upstream) const {
    const bool is_recording = thread_mode == Mode::grad;
    const ForcedMode recording(Mode::grad);
    for (Tensor& parameter : parameters) parameter = saveable(parameter, is_recording);
    std::vector<Tensor> points;
    points.reserve(wanted.size());
    for (const std::size_t i : wanted) points.push_back(parameters[i] = stand_in(parameters[i]));
    const Tensor product = function_(saveable(x, is_recording).clone(), parameters);
    if (!product.requires_grad()) return;
    const auto gradients = grad(product, points, upstream, {.create_graph = is_recording});
    for (std::size_t i = 0; i < wanted.size(); ++i) pass.set(wanted[i], gradients[i]);
  }

  UsersFunction function_;
  // Neither is set if there is no data.
  const UsersOperator* operator_ = nullptr;
  std::optional<Iteration> iteration_;
};

}  // namespace
}  // namespace detail

using namespace detail;

Tensor solve(const LinearOperator& a, const Tensor& b, SolveOptions options) {
  const OpScope scope("solve");
  if (!a.apply) fail<SolveError>("the operator is empty; give it a function to apply");
  if (a.size < 0) fail<ShapeError>("the operator's size is {}; make it 0 or more", a.size);
  check_solver_dtype(b.dtype());
  const Shape solution = check_right_hand_side({a.size, a.size}, b);
  if (options.method == Method::automatic) options.method = Method::gmres;
  check_options(options, a.size, b);
  check_suits_operator(options);
  const Steering steering = check_steering(options, b, solution);

  const auto system = std::make_shared<OperatorSystem>(a, b, options);
  return with_null_space_gradient(options, b, [&](const Tensor& side) {
    if (side.shape().size() > 1) return system->solve(side, a.parameters, {}, steering);
    return system->solve(side.unsqueeze(1), a.parameters, {}, steering.for_vector()).squeeze(-1);
  });
}

}  // namespace spgrad
