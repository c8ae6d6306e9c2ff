// Ranks whose graphs differ. A fault here shows as a deadlock, which the test's time limit ends.
#include <boost/test/unit_test.hpp>
#include <future>
#include <latch>
#include <thread>

#include "distributed/ranks.hpp"

using namespace spgrad;
using namespace spgrad::test;

namespace {

// The sum of the rows that the ranks before the last one hold.
Tensor sum_but_last_ranks(const Tensor& whole_y) {
  return sum(whole_y.slice(0, 0, 12 - 12 / rank_count()));
}

Tensor whole_gradient(const Tensor& loss, const Tensor& input) {
  const mpi::LocalBackward alone;
  return grad(loss, {input}, {.retain_graph = true})[0];
}

// A pass that hangs unless this rank knows that it is alone in it.
void run_a_pass_on_rank_0() {
  if (my_rank() != 0) return;
  const Tensor w = leaf({2});
  sum(w * w).backward();
  expect_grad(w, {4});
}

// Each rank shares one communicator with the rank before it, and one with the next.
struct Chain {
  Chain() {
    for (int first = 0; first + 1 < rank_count(); ++first) {
      const bool is_in = my_rank() == first || my_rank() == first + 1;
      MPI_Comm link = MPI_COMM_NULL;
      MPI_Comm_split(MPI_COMM_WORLD, is_in ? 0 : MPI_UNDEFINED, 0, &link);
      if (is_in) links.push_back(link);
    }
  }
  void teardown() {
    for (MPI_Comm& link : links) MPI_Comm_free(&link);
  }

  // The last rank gets the sum of all.
  Tensor sum_along(Tensor x) const {
    for (MPI_Comm link : links) x = mpi::all_reduce(link, x);
    return x;
  }

  std::vector<MPI_Comm> links;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(mpi_backward)

BOOST_AUTO_TEST_CASE(a_rank_may_ignore_and_drop_the_result) {
  if (rank_count() == 1) return;
  for (const bool has_own_graph : {true, false}) {
    SmallSystem s;
    const Tensor other = leaf({1}).requires_grad_(has_own_graph);
    s.x.requires_grad_();
    Tensor loss = sum(mpi::matmul(s.a, relu(mpi::matmul(s.a, 2 * s.x))));
    if (is_last_rank()) loss = sum(other);
    loss.backward();

    const Tensor whole = matmul(s.whole, relu(matmul(s.whole, 2 * s.whole_x.requires_grad_())));
    expect_close(s.x.grad().value(),
                 rows_of(whole_gradient(sum_but_last_ranks(whole), s.whole_x), s.mine));
  }
}

BOOST_AUTO_TEST_CASE(only_one_rank_needs_each_gradient) {
  SmallSystem s;
  const Tensor values = s.a.values().requires_grad_(my_rank() == 0);
  s.x.requires_grad_(is_last_rank());
  sum(mpi::matmul(s.a, mpi::matmul(s.a, s.x))).backward();

  s.whole.requires_grad_();
  const Tensor loss = sum(matmul(s.whole, matmul(s.whole, s.whole_x.requires_grad_())));
  expect(s.x.grad().has_value() == is_last_rank(), "the wrong ranks have a gradient");
  if (is_last_rank()) {
    expect_close(s.x.grad().value(), rows_of(whole_gradient(loss, s.whole_x), s.mine));
  }
  if (my_rank() == 0) {
    expect_close(values.grad().value(),
                 entries_of(whole_gradient(loss, s.whole.values()), s.whole, s.mine));
  }
}

BOOST_AUTO_TEST_CASE(a_rank_may_ask_only_for_what_comes_later) {
  SmallSystem s;
  const Tensor y = mpi::matmul(s.a, s.x.requires_grad_());
  const Tensor w = leaf({1});
  const Tensors gradients = grad(sum(y * w), my_rank() == 0 ? Tensors{w, s.x} : Tensors{w});
  expect_close(gradients[0], sum(y).reshape({1}));
  if (my_rank() != 0) return;
  const Tensor loss = sum(matmul(s.whole, s.whole_x.requires_grad_()));
  expect_close(gradients[1], rows_of(whole_gradient(loss, s.whole_x), s.mine));
}

// Each rank weighs a random few of the results, in an order of its own.
BOOST_AUTO_TEST_CASE(random_programs_equal_one_process) {
  for (int seed = 0; seed < 25; ++seed) {
    SmallSystem s;
    Random random(seed);
    const bool has_grad = my_rank() == 0 || Random(seed * 31 + my_rank()).one_in(2);
    Tensors mine{s.x.requires_grad_(has_grad)};
    Tensors whole{s.whole_x.requires_grad_()};
    for (int step = 0; step < 6; ++step) {
      const std::int64_t i = random.below(std::ssize(mine));
      const std::int64_t j = random.below(std::ssize(mine));
      if (random.one_in(3)) {
        mine.push_back(tanh(mine[i] + mpi::all_reduce(MPI_COMM_WORLD, sum(mine[j], 0))));
        whole.push_back(tanh(whole[i] + sum(whole[j], 0)));
      } else {
        mine.push_back(tanh(mpi::matmul(s.a, mine[i] * mine[j]) / 4));
        whole.push_back(tanh(matmul(s.whole, whole[i] * whole[j]) / 4));
      }
    }
    Tensor loss = zeros({}, {DType::float64});
    Tensor objective = loss;
    for (int rank = 0; rank < rank_count(); ++rank) {
      const std::int64_t share = 12 / rank_count();
      for (std::int64_t terms = random.below(3) + (rank == 0 ? 1 : 0); terms > 0; --terms) {
        const std::int64_t i = random.below(std::ssize(mine));
        objective = objective + sum(whole[i].slice(0, rank * share, (rank + 1) * share));
        if (rank == my_rank()) loss = loss + sum(mine[i]);
      }
    }
    mine.clear();
    loss.backward();
    if (!has_grad) continue;
    subcase(text("seed ", seed), [&] {
      expect_close(s.x.grad().value_or(zeros_like(s.x)),
                   rows_of(whole_gradient(objective, s.whole_x), s.mine));
    });
  }
}

BOOST_AUTO_TEST_CASE(graphs_may_be_retained_or_separate) {
  if (rank_count() == 1) return;
  SmallSystem s;
  s.x.requires_grad_();
  const auto loss = [&] {
    const Tensor y = mpi::matmul(s.a, s.x);
    return is_last_rank() ? zeros({}, {DType::float64}) : sum(y);
  };
  const Tensor first = loss();
  const Tensor second = loss();
  first.backward({.retain_graph = true});
  first.backward();
  second.backward();
  const Tensor whole = sum_but_last_ranks(matmul(s.whole, s.whole_x.requires_grad_()));
  expect_close(s.x.grad().value(), rows_of(3 * whole_gradient(whole, s.whole_x), s.mine));
}

BOOST_AUTO_TEST_CASE(several_communicators_share_a_graph) {
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, my_rank() / 2, 0, &pair);
  const Tensor x = leaf({1});
  const auto loss = [&] {
    return sum(mpi::all_reduce(pair, mpi::all_reduce(MPI_COMM_WORLD, mpi::all_reduce(pair, x))));
  };
  const Tensor mine = loss();
  (my_rank() == 0 ? mine : zeros({})).backward();
  const int first_pair = std::min(rank_count(), 2);
  expect_grad(x, {1.0 * first_pair * rank_count(pair)});

  // An error reaches ranks that share no step with it at that moment.
  const Tensor failing = custom_op(
      "failing", {loss()}, [] { return zeros({}, {DType::float64}); },
      [](Backward& pass) {
        if (is_last_rank()) throw ShapeError("backward: the rule failed");
        pass.set(0, pass.grad());
      });
  EXPECT_ERROR(ShapeError, "backward", failing.backward());
  MPI_Comm_free(&pair);
}

BOOST_AUTO_TEST_CASE(so_do_the_rows_and_columns_of_a_grid) {
  if (rank_count() != 4) return;
  MPI_Comm row = MPI_COMM_NULL;
  MPI_Comm column = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, my_rank() / 2, 0, &row);
  MPI_Comm_split(MPI_COMM_WORLD, my_rank() % 2, 0, &column);
  const Tensor x = leaf({1});
  // This pass takes the ops that earlier tests left, which would tie all four ranks together.
  sum(x).backward();
  const Tensor total = sum(mpi::all_reduce(column, mpi::all_reduce(row, x)));
  (my_rank() == 0 ? total : zeros({})).backward();
  expect_grad(x, {2});
  MPI_Comm_free(&row);
  MPI_Comm_free(&column);
}

BOOST_FIXTURE_TEST_CASE(a_gradient_crosses_a_chain_of_communicators, Chain) {
  const Tensor x = leaf({1});
  const Tensor y = sum_along(x);
  (is_last_rank() ? sum(y) : zeros({})).backward();
  expect_grad(x, {1});
}

BOOST_FIXTURE_TEST_CASE(so_does_a_gradient_of_jvp, Chain) {
  const Tensor w = reals({3}).requires_grad_(is_last_rank());
  const TensorFunction f = [&](const Tensors& in) { return sum_along(in[0] * w); };
  const Tensor slope = jvp(f, {reals({1})}, {reals({2})});
  (is_last_rank() ? sum(slope) : zeros({})).backward();
  if (is_last_rank()) expect_grad(w, {2});

  const NoGrad unrecorded;
  expect(!jvp(f, {reals({1})}, {reals({2})}).requires_grad(), "NoGrad has recorded");
}

BOOST_AUTO_TEST_CASE(backward_may_run_on_another_thread) {
  SmallSystem s;
  const Tensor loss = sum(mpi::matmul(s.a, s.x.requires_grad_()));
  std::thread([&] { loss.backward(); }).join();
  const Tensor whole = sum(matmul(s.whole, s.whole_x.requires_grad_()));
  expect_close(s.x.grad().value(), rows_of(whole_gradient(whole, s.whole_x), s.mine));
}

BOOST_AUTO_TEST_CASE(passes_are_local_again_once_the_graph_is_spent) {
  SmallSystem s;
  const Tensor loss = sum(mpi::matmul(s.a, s.x.requires_grad_()));
  const Tensor before = mpi::all_reduce(MPI_COMM_WORLD, loss);
  loss.backward();
  const Tensor after = mpi::all_reduce(MPI_COMM_WORLD, loss);
  run_a_pass_on_rank_0();
  expect_equal(before, after);
  EXPECT_ERROR(AutogradError, "backward", loss.backward());
  EXPECT_ERROR(AutogradError, "backward", after.backward());
}

BOOST_AUTO_TEST_CASE(so_they_are_after_logging_the_mean_loss) {
  SmallSystem s;
  const Tensor y = mpi::matmul(s.a, s.x.requires_grad_());
  const Tensor loss = sum(y * y);
  const Tensor before = mpi::all_reduce(MPI_COMM_WORLD, loss / 12);
  loss.backward();
  const Tensor after = mpi::all_reduce(MPI_COMM_WORLD, sum(y * y) / 12);
  run_a_pass_on_rank_0();
  expect_equal(before, after);

  // That doesn't stop a derivative at a spent result.
  const TensorFunction f = [&](const Tensors& in) { return mpi::matmul(s.a, 2 * in[0]); };
  expect_close(jvp(f, {y}, {s.x.detach()}), 2 * y.detach());
}

BOOST_AUTO_TEST_CASE(jvp_allows_graphs_that_differ) {
  SmallSystem s;
  const Tensor tangent = s.whole_x.clone();
  tangent.slice(0, 12 / rank_count(), 12).fill_(0);
  const TensorFunction of_rank_0 = [&](const Tensors& in) {
    return mpi::matmul(s.a, my_rank() == 0 ? in[0] : s.x);
  };
  expect_close(jvp(of_rank_0, {s.x}, {s.x}), rows_of(matmul(s.whole, tangent), s.mine));

  const Tensor expected = rows_of(matmul(s.whole, s.whole_x), s.mine);
  for (const bool is_constant : {false, true}) {
    const TensorFunction for_rank_0 = [&](const Tensors& in) {
      const Tensor own = is_constant ? s.x : 2 * in[0];
      const Tensor y = mpi::matmul(s.a, in[0]);
      return my_rank() == 0 ? y : own;
    };
    expect_close(jvp(for_rank_0, {s.x}, {s.x}),
                 my_rank() == 0 ? expected : s.x * (is_constant ? 0 : 2));
  }
  run_a_pass_on_rank_0();

  const Tensor values = s.a.values().requires_grad_(my_rank() == 0);
  const TensorFunction product = [&](const Tensors& in) { return mpi::matmul(s.a, in[0]); };
  sum(jvp(product, {s.x}, {s.x})).backward();
  if (my_rank() != 0) return;
  const Tensor whole = sum(matmul(s.whole.requires_grad_(), s.whole_x));
  expect_close(values.grad().value(),
               entries_of(whole_gradient(whole, s.whole.values()), s.whole, s.mine));
}

BOOST_AUTO_TEST_CASE(jvp_records_a_weight_that_only_other_ranks_results_use) {
  for (const bool meets_input_first : {true, false}) {
    const Tensor w = reals({3}).requires_grad_(is_last_rank());
    const TensorFunction f = [&](const Tensors& in) {
      const Tensor y = meets_input_first ? mpi::all_reduce(MPI_COMM_WORLD, in[0] * w)
                                         : mpi::all_reduce(MPI_COMM_WORLD, w) * in[0];
      return my_rank() == 0 ? y : reals({0});
    };
    sum(jvp(f, {reals({5})}, {reals({2})})).backward();
    if (is_last_rank()) expect_grad(w, {2});
  }
}

BOOST_AUTO_TEST_CASE(a_function_that_ranks_call_unequally_may_run_passes) {
  const auto slope = [](const Tensor& at) {  // of u⁴ / 4
    const EnableGrad recording;
    const Tensor u = at.requires_grad() ? at : at.clone().requires_grad_();
    return grad(sum(pow(u, 4)) / 4, {u}, {.create_graph = true})[0];
  };
  const Tensor w = leaf({1});
  const Tensor shared = mpi::replicated(MPI_COMM_WORLD, w);
  Tensor loss = zeros({}, {DType::float64});
  if (my_rank() == 0) {
    const Tensor root =
        find_root([&](const Tensor& u, const Tensors& p) { return slope(u) - p[0]; },
                  to_csr(ones({1, 1})), reals({2}), {shared}, {.tolerance = 1e-15});
    loss = sum(3 * root + checkpoint([&](const Tensors& in) { return slope(in[0]); }, {w}));
  }
  loss.backward();
  expect_close(w.grad().value(), reals({my_rank() == 0 ? 4.0 : 1.0}));
}

BOOST_AUTO_TEST_CASE(another_threads_passes_stay_out) {
  SmallSystem s;
  std::latch has_begun(1);
  std::latch is_recorded(1);
  const TensorFunction twice = [&](const Tensors& in) {
    has_begun.count_down();
    is_recorded.wait();
    return 2 * in[0];
  };
  auto tangent = std::async(std::launch::async, [&] {
    return my_rank() == 0 ? jvp(twice, {reals({1})}, {reals({1})}) : twice({reals({1})});
  });
  has_begun.wait();
  const Tensor loss = sum(mpi::matmul(s.a, s.x.requires_grad_()));
  is_recorded.count_down();
  expect_values(tangent.get(), {2});
  loss.backward();
}

BOOST_AUTO_TEST_CASE(a_rank_may_work_alone_in_between) {
  SmallSystem s;
  const Tensor loss = sum(mpi::matmul(s.a, s.x.requires_grad_()));
  {
    const mpi::LocalBackward alone;
    run_a_pass_on_rank_0();
    expect_mentions(EXPECT_ERROR(AutogradError, "backward", loss.backward()), {"LocalBackward"});
  }
  if (my_rank() == 0) {  // the passes inside these ops are local by themselves
    const TensorFunction square = [](const Tensors& in) { return in[0] * in[0]; };
    expect_values(jvp(square, {reals({3})}, {reals({1})}), {6});
    gradcheck(square, {leaf({3})});
  }
  loss.backward();
  expect(s.x.grad().has_value(), "there is no gradient");
}

BOOST_AUTO_TEST_CASE(checkpoints_go_between_collective_ops) {
  SmallSystem s;
  const TensorFunction local = [](const Tensors& in) { return tanh(in[0]); };
  sum(mpi::matmul(s.a, checkpoint(local, {mpi::matmul(s.a, s.x.requires_grad_())}))).backward();
  const Tensor whole = sum(matmul(s.whole, tanh(matmul(s.whole, s.whole_x.requires_grad_()))));
  expect_close(s.x.grad().value(), rows_of(whole_gradient(whole, s.whole_x), s.mine));

  const TensorFunction collective = [&](const Tensors& in) { return mpi::matmul(s.a, in[0]); };
  EXPECT_ERROR(AutogradError, "mpi::matmul", checkpoint(collective, {s.x}));
}

BOOST_AUTO_TEST_CASE(graphs_that_all_ranks_have_dropped_are_freed) {
  SmallSystem s;
  s.x.requires_grad_();
  const auto witness = std::make_shared<int>();
  for (int i = 0; i < 100; ++i) {
    const Tensor x = custom_op(
        "witnessed", {s.x}, [&] { return s.x.clone(); }, [witness](Backward&) {});
    mpi::matmul(s.a, mpi::matmul(s.a, mpi::matmul(s.a, x)));
  }
  expect(witness.use_count() <= 4, text(witness.use_count() - 1, " graphs are kept"));
  sum(s.x).backward();
  expect(witness.use_count() == 1, "a pass left graphs that nothing holds");
}

BOOST_AUTO_TEST_SUITE_END()
