// One rank goes wrong. Every rank must throw, and then be able to go on.
#include <boost/test/unit_test.hpp>

#include "distributed/ranks.hpp"

using namespace spgrad;
using namespace spgrad::test;

namespace {

struct StillWorks : SmallSystem {
  void teardown() {
    Tensor again = x.detach().clone().requires_grad_();
    sum(mpi::matmul(a, again)).backward();
    expect_close(again.grad().value(),
                 rows_of(matmul(whole.transpose(), ones_like(whole_x)), mine));
  }

  Tensor on_last(const Tensor& wrong) const { return is_last_rank() ? wrong : x; }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(mpi_errors, StillWorks)

BOOST_AUTO_TEST_CASE(a_bad_operand) {
  const std::string said =
      EXPECT_ERROR(ShapeError, "mpi::matmul", mpi::matmul(a, on_last(zeros({13, 2}, float64()))));
  expect_mentions(said, {"13 rows"});
  if (!is_last_rank()) expect_mentions(said, {text("on rank ", rank_count() - 1)});
  EXPECT_ERROR(ShapeError, "mpi::matmul", mpi::matmul(a, on_last(zeros({}, float64()))));
  EXPECT_ERROR(DTypeError, "mpi::matmul", mpi::matmul(a, on_last(x.to(DType::float32))));
  EXPECT_ERROR(DeviceError, "mpi::matmul", mpi::matmul(a, on_last(x.to(Device::meta()))));
  const mpi::Matrix batch = a.with_values(stack({a.values(), a.values()}));
  EXPECT_ERROR(ShapeError, "mpi::matmul", mpi::matmul(batch, on_last(stack({x, x, x}))));
  EXPECT_ERROR(ShapeError, "mpi::with_values",
               a.with_values(is_last_rank() ? zeros({1000}, float64()) : a.values()));
}

BOOST_AUTO_TEST_CASE(ranks_that_differ) {
  if (rank_count() == 1) return;
  expect_mentions(EXPECT_ERROR(ShapeError, "mpi::matmul", mpi::matmul(a, on_last(cat({x, x}, 1)))),
                  {"width is 4", "rank 0 it is 2"});
  EXPECT_ERROR(ShapeError, "mpi::matmul", mpi::matmul(a, on_last(stack({x, x}))));
  EXPECT_ERROR(DTypeError, "mpi::with_values",
               a.with_values(a.values().to(is_last_rank() ? DType::float32 : DType::float64)));
  EXPECT_ERROR(ShapeError, "mpi::all_reduce", mpi::all_reduce(MPI_COMM_WORLD, zeros({my_rank()})));
  EXPECT_ERROR(DTypeError, "mpi::replicated",
               mpi::replicated(MPI_COMM_WORLD, on_last(x.to(DType::float32))));
  const SmallSystem other;
  EXPECT_ERROR(Error, "mpi::matmul", mpi::matmul(is_last_rank() ? other.a : a, x));
  expect_mentions(is_last_rank()
                      ? EXPECT_ERROR(Error, "mpi::all_reduce", mpi::all_reduce(MPI_COMM_WORLD, x))
                      : EXPECT_ERROR(Error, "mpi::matmul", mpi::matmul(a, x)),
                  {"same order"});
  const ScopedMode mode(is_last_rank() ? Mode::no_grad : Mode::grad);
  EXPECT_ERROR(AutogradError, "mpi::matmul", mpi::matmul(a, x.clone().requires_grad_()));
}

BOOST_AUTO_TEST_CASE(a_bad_matrix) {
  const CsrTensor rows = rows_of(whole, mine);
  const auto make = [](const CsrTensor& my_rows, std::optional<std::int64_t> my_columns = {}) {
    return mpi::Matrix(MPI_COMM_WORLD, my_rows, my_columns);
  };
  EXPECT_ERROR(ShapeError, "mpi::Matrix", make(rows, is_last_rank() ? -1 : mine.size()));
  EXPECT_ERROR(ShapeError, "mpi::Matrix", make(rows, mine.size() - 1));
  expect_mentions(EXPECT_ERROR(ShapeError, "mpi::Matrix", make(rows.slice(0, 1, 12))),
                  {"my_columns"});
  EXPECT_ERROR(ShapeError, "mpi::Matrix", make(is_last_rank() ? rows.slice(1, 0, 11) : rows));
  EXPECT_ERROR(Error, "mpi::Matrix", mpi::Matrix(MPI_COMM_NULL, rows));
}

BOOST_AUTO_TEST_CASE(memory_runs_out_while_messages_travel) {
  const std::int64_t rows = is_last_rank() ? 50000 : 1;
  const mpi::Matrix tall(MPI_COMM_WORLD, coo({0, 0}, {0, 11}, reals({1, 1}), {rows, 12}).to_csr(),
                         mine.size());
  const RestoreRuntime restore;
  set_allocation_limit(500000);
  EXPECT_ERROR(MemoryError, "mpi::matmul", mpi::matmul(tall, x));
}

BOOST_AUTO_TEST_CASE(an_inference_tensor_that_another_rank_needs) {
  const Tensor values = [&] {
    const ScopedMode mode(is_last_rank() ? Mode::inference : Mode::grad);
    return a.values().clone();
  }();
  EXPECT_ERROR(AutogradError, "mpi::matmul",
               mpi::matmul(a.with_values(values), x.clone().requires_grad_(my_rank() == 0)));
}

BOOST_AUTO_TEST_CASE(a_pass_that_cannot_start_changes_nothing) {
  const Tensor y = mpi::matmul(a, x.requires_grad_());
  EXPECT_ERROR(AutogradError, "backward", (is_last_rank() ? y : sum(y)).backward());
  EXPECT_ERROR(ShapeError, "backward", y.backward(on_last(zeros({1}, float64())).detach()));
  EXPECT_ERROR(AutogradError, "grad", grad(sum(y), {on_last(zeros({1}))}));
  EXPECT_ERROR(AutogradError, "backward", zeros({}).backward());
  expect(!x.grad(), "a pass that failed left a gradient");
  sum(y).backward();
  expect(x.grad().has_value(), "the graph was lost");
}

BOOST_AUTO_TEST_CASE(a_saved_tensor_is_changed) {
  Tensor values = a.values().clone();
  const Tensor loss = sum(mpi::matmul(a.with_values(values), x.requires_grad_()));
  if (is_last_rank()) values.mul_(2);
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", loss.backward()), {"changed in place"});
}

BOOST_AUTO_TEST_CASE(a_rule_throws_before_between_or_after_the_collective_steps) {
  x.requires_grad_();
  for (int failing = 0; failing < 3; ++failing) {
    Tensor y = x;
    for (int i = 0; i < 3; ++i) {
      y = custom_op(
          "rule", {y}, [&] { return y.clone(); },
          [fails = i == failing && is_last_rank()](Backward& pass) {
            if (fails) throw IndexError("backward: the rule failed");
            pass.set(0, pass.grad());
          });
      if (i < 2) y = mpi::matmul(a, y);
    }
    EXPECT_ERROR(IndexError, "backward", sum(y).backward());
    expect(!x.grad(), "a pass that failed left a gradient");
  }
}

BOOST_AUTO_TEST_CASE(a_rank_skips_backward) {
  if (rank_count() == 1) return;
  const Tensor loss = sum(mpi::matmul(a, x.requires_grad_()));
  if (is_last_rank()) {
    EXPECT_ERROR(Error, "mpi::matmul", mpi::matmul(a, x));
  } else {
    EXPECT_ERROR(Error, "backward", loss.backward());
  }
}

BOOST_AUTO_TEST_CASE(after_that_they_still_look_for_dropped_graphs_together) {
  if (rank_count() == 1) return;
  Tensors held;
  while (held.size() < 5) held.push_back(mpi::matmul(a, x.requires_grad_()));
  if (is_last_rank()) {
    EXPECT_ERROR(Error, "mpi::matmul", mpi::matmul(a, x));
  } else {
    EXPECT_ERROR(Error, "backward", sum(held[0]).backward());
  }
  held.clear();
  for (int i = 0; i < 10; ++i) mpi::matmul(a, x);
}

BOOST_AUTO_TEST_CASE(a_collective_op_in_a_function_of_one_process) {
  const Tensor b = reals({8});
  const auto solutions = [&](MPI_Comm communicator) {
    const auto twice = [=](const Tensor& u) { return 2 * mpi::all_reduce(communicator, u); };
    return std::vector<std::function<Tensor()>>{
        [=] {
          const auto apply = [=](const Tensor& u, const Tensors&) { return twice(u); };
          return solve(LinearOperator{1, {}, apply}, b);
        },
        [=] {
          return find_root([=](const Tensor& u, const Tensors& p) { return twice(u) - p[0]; },
                           to_csr(ones({1, 1})), reals({0}), {b});
        },
        [=] {
          gradcheck([=](const Tensors& in) { return twice(in[0]); }, {b});
          return b / 2;
        }};
  };
  for (const auto& solution : solutions(MPI_COMM_SELF)) expect_close(solution(), reals({4}));
  if (rank_count() == 1) return;
  for (const auto& solution : solutions(MPI_COMM_WORLD)) {
    expect_mentions(EXPECT_ERROR(AutogradError, "mpi::all_reduce", solution()), {"on its own"});
  }
}

BOOST_AUTO_TEST_SUITE_END()
