// mpi::solve's answers and gradients, beside one process's.
#include <boost/test/unit_test.hpp>

#include "distributed/split_systems.hpp"

using namespace spgrad;
using namespace spgrad::test;

namespace {

constexpr std::array built_in_preconditioners{Preconditioner::jacobi, Preconditioner::none,
                                              Preconditioner::incomplete, Preconditioner::amg};

std::string label(Method method, Preconditioner preconditioner = Preconditioner::none) {
  return text("method ", static_cast<int>(method), ", preconditioner ",
              static_cast<int>(preconditioner));
}

// Springs between the nodes of a triangulated square, whose rigid motions are the second result.
std::pair<CsrTensor, Tensor> truss(std::int64_t side) {
  std::vector<std::int64_t> rows, columns;
  std::vector<double> values, motions;
  const auto join = [&](std::int64_t i, std::int64_t j, std::array<double, 2> along) {
    for (int part = 0; part < 16; ++part) {
      rows.push_back(2 * (part & 1 ? i : j) + (part >> 2 & 1));
      columns.push_back(2 * (part & 2 ? i : j) + (part >> 3));
      const bool is_own = (part & 1) == (part >> 1 & 1);
      values.push_back((is_own ? 1 : -1) * along[part >> 2 & 1] * along[part >> 3]);
    }
  };
  for (std::int64_t i = 0; i < side * side; ++i) {
    const std::int64_t x = i % side, y = i / side;
    if (x > 0) join(i, i - 1, {1, 0});
    if (y > 0) join(i, i - side, {0, 1});
    if (x > 0 && y > 0) join(i, i - side - 1, {1, 1});
    motions.insert(motions.end(), {1, 0, static_cast<double>(-y), 0, 1, static_cast<double>(x)});
  }
  const std::int64_t n = 2 * side * side;
  return {coo(rows, columns, reals(values), {n, n}).to_csr(), reals(motions, {n, 3})};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(mpi_solve_answers)

BOOST_AUTO_TEST_CASE(direct_methods) {
  Random random(1);
  for (const Kind kind : {Kind::definite, Kind::indefinite, Kind::unsymmetric}) {
    const SplitSystem s(random, kind);
    for (const Method method : {Method::automatic, Method::lu, Method::ldl, Method::cholesky}) {
      if (method == Method::cholesky && kind != Kind::definite) continue;
      if (method == Method::ldl && kind == Kind::unsymmetric) continue;
      subcase(label(method), [&] { s.expect_solved(s.random_side(random), {method}, 1e-12); });
    }
  }
}

BOOST_AUTO_TEST_CASE(every_iterative_method_with_every_preconditioner) {
  Random random(2);
  for (const Method method : {Method::cg, Method::minres, Method::bicgstab, Method::gmres}) {
    const bool is_symmetric = method == Method::cg || method == Method::minres;
    const SplitSystem s(random, is_symmetric ? Kind::definite : Kind::unsymmetric, 10);
    for (const Preconditioner preconditioner : built_in_preconditioners) {
      subcase(label(method, preconditioner), [&] {
        const auto report = std::make_shared<SolveReport>();
        s.expect_solved(s.random_side(random),
                        {.method = method, .preconditioner = preconditioner, .report = report});
        const SolveStats forward = report->forward, adjoint = report->adjoint.value();
        expect(forward.residual > 0 && std::max(forward.residual, adjoint.residual) <= 1e-10,
               text("the residuals are ", forward.residual, " and ", adjoint.residual));
        // A preconditioner that isn't transposed would show here.
        expect(adjoint.iterations <= forward.iterations * 3 / 2 + 1,
               text(forward.iterations, " iterations, but ", adjoint.iterations, " backward"));
        expect(preconditioner != Preconditioner::amg || forward.iterations <= 20,
               text(forward.iterations, " iterations"));
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(minres_takes_an_indefinite_matrix) {
  Random random(3);
  const SplitSystem s(random, Kind::indefinite);
  s.expect_solved(s.random_side(random), {Method::minres});
}

BOOST_AUTO_TEST_CASE(incomplete_factors_suit_any_sign_and_unit) {
  Random random(19);
  const SplitSystem s(random, Kind::unsymmetric, 10);
  const Tensor b = s.my(s.random_side(random));
  const auto iterations = [&](double factor) {
    const auto report = std::make_shared<SolveReport>();
    mpi::solve(
        s.a.with_values(s.a.values() * factor), b,
        {.method = Method::gmres, .preconditioner = Preconditioner::incomplete, .report = report});
    return report->forward.iterations;
  };
  const std::int64_t plain = iterations(1);
  for (const double factor : {-1.0, 0x1p-60, -0x1p-60}) {
    const std::int64_t count = iterations(factor);
    expect(count == plain, text("times ", factor, " it takes ", count, ", not ", plain));
  }
}

// The last row ties the first two unknowns, so on several ranks its block has a row of zeros.
BOOST_AUTO_TEST_CASE(incomplete_factors_take_a_singular_block) {
  Random random(20);
  for (const auto& [stiffness, weight] : {std::pair{1.0, 1.0}, {1e-8, 1e-8}, {1024.0, 1024.0}}) {
    const Tensor dense =
        weight * coo({8, 8, 0, 1}, {0, 1, 8, 8}, reals({1, -1, 1, -1}), {9, 9}).to_dense();
    dense.slice(0, 0, 8).slice(1, 0, 8).copy_(stiffness * springs(8));
    dense.slice(0, 0, 1).slice(1, 0, 1).mul_(2);
    const SplitSystem s(to_csr(dense), mpi::even_share(MPI_COMM_WORLD, 9));
    s.expect_solved(s.random_side(random),
                    {.method = Method::gmres, .preconditioner = Preconditioner::incomplete});
  }
}

BOOST_AUTO_TEST_CASE(multigrid_takes_more_modes_than_an_aggregate_has_unknowns) {
  Random random(21);
  const SplitSystem s(mesh_matrix(random, 40, Kind::definite),
                      mpi::even_share(MPI_COMM_WORLD, 1600));
  const Tensor modes = s.my(1 + rand({1600, 6}, 1, float64()));
  for (const Method method : {Method::gmres, Method::minres}) {
    s.expect_solved(s.random_side(random), {.method = method,
                                            .max_iterations = 60,
                                            .preconditioner = Preconditioner::amg,
                                            .near_null_space = modes});
  }
}

BOOST_AUTO_TEST_CASE(multigrid_with_a_near_null_space) {
  Random random(4);
  for (const Kind kind : {Kind::definite, Kind::unsymmetric}) {
    const SplitSystem s(random, kind, 12);
    s.expect_solved(s.random_side(random),
                    {.method = kind == Kind::definite ? Method::cg : Method::gmres,
                     .max_iterations = 30,
                     .preconditioner = Preconditioner::amg,
                     .near_null_space = ones({s.mine.size(), 2}, float64())});
  }
}

BOOST_AUTO_TEST_CASE(a_body_that_nothing_holds) {
  Random random(5);
  const auto [stiffness, motions] = truss(10);
  const mpi::Range nodes = mpi::even_share(MPI_COMM_WORLD, 100);
  const SplitSystem s(stiffness, {2 * nodes.begin, 2 * nodes.end});
  s.expect_solved(s.random_side(random), {.null_space = motions});
  s.expect_solved(s.random_side(random), {.method = Method::cg,
                                          .max_iterations = 40,
                                          .preconditioner = Preconditioner::amg,
                                          .null_space = motions});
}

BOOST_AUTO_TEST_CASE(a_null_space_with_every_kind_of_method) {
  Random random(6);
  const SplitSystem s(random, Kind::floating);
  const Tensor constants = ones({36}, float64());
  for (const auto& [method, preconditioner] : {std::pair{Method::cholesky, Preconditioner::none},
                                               {Method::lu, Preconditioner::none},
                                               {Method::cg, Preconditioner::jacobi},
                                               {Method::minres, Preconditioner::incomplete},
                                               {Method::gmres, Preconditioner::amg},
                                               {Method::bicgstab, Preconditioner::incomplete}}) {
    const SolveOptions options{
        .method = method, .preconditioner = preconditioner, .null_space = constants};
    subcase(label(method, preconditioner),
            [&] { s.expect_solved(s.random_side(random), options); });
  }
  expect_equal(mpi::solve(s.a, s.my(constants), {.null_space = s.my(constants)}),
               s.my(0 * constants));
}

BOOST_AUTO_TEST_CASE(a_null_space_gets_its_gradient) {
  Random random(7);
  const SplitSystem s(random, Kind::floating, 4);
  const Tensor b = s.random_side(random), g = s.random_side(random);
  const Tensor basis = ones({16, 1}, float64()).requires_grad_();
  const Tensor expected = grad(solve(s.whole, b, {.null_space = basis}), {basis}, g)[0];
  const Tensor mine = s.my(basis).requires_grad_();
  expect_near(grad(mpi::solve(s.a, s.my(b), {.null_space = mine}), {mine}, s.my(g))[0],
              s.my(expected), expected);
}

BOOST_AUTO_TEST_CASE(a_preconditioner_that_is_itself_collective) {
  Random random(8);
  const SplitSystem s(random, Kind::unsymmetric);
  const mpi::Matrix adjoint = SplitSystem(s.whole.transpose().to_csr(), s.mine).a;
  const CustomPreconditioner exact{[a = s.a](const Tensor& r) { return mpi::solve(a, r); },
                                   [adjoint](const Tensor& r) { return mpi::solve(adjoint, r); }};
  for (const Method method : {Method::gmres, Method::bicgstab}) {
    s.expect_solved(s.random_side(random),
                    {.method = method, .max_iterations = 1, .preconditioner = exact});
  }
}

BOOST_AUTO_TEST_CASE(columns_and_batches_broadcast) {
  Random random(9);
  const CsrTensor one = mesh_matrix(random, 3, Kind::unsymmetric);
  const auto batch = [&](const Shape& shape) {
    return one.with_values(one.values() * abs(random.tensor(joined(shape, {1}), float64())));
  };
  for (const auto& [of_values, of_b] : std::vector<std::pair<Shape, Shape>>{{{}, {9, 2}},
                                                                            {{}, {2, 9, 1}},
                                                                            {{2}, {9}},
                                                                            {{2, 1}, {2, 9, 2}},
                                                                            {{5}, {5, 9, 1}},
                                                                            {{}, {9, 0}},
                                                                            {{0}, {9, 2}}}) {
    const SplitSystem s(random, batch(of_values));
    const Tensor b = random.tensor(of_b, float64());
    subcase(text(of_values, " and ", of_b), [&] { s.expect_solved(b, {}); });
  }
}

BOOST_AUTO_TEST_CASE(second_and_third_orders) {
  const auto orders = [](const Tensor& x, const Tensors& inputs) {
    Tensors gradients{x}, all;
    for (int order = 0; order < 3; ++order) {
      Tensor loss = zeros({}, float64());
      for (const Tensor& g : gradients) loss = loss + weighted_sum(g, g) / 64;
      gradients = grad(loss, inputs, {.create_graph = true});
      all.insert(all.end(), gradients.begin(), gradients.end());
    }
    return all;
  };
  Random random(10);
  const SplitSystem s(random, Kind::unsymmetric, 3);
  const Tensors whole{s.whole.values().requires_grad_(), s.random_side(random).requires_grad_()};
  const Tensors expected = orders(solve(s.whole, whole[1]), whole);
  const Tensors mine{s.a.values().requires_grad_(), s.my(whole[1]).requires_grad_()};
  const Tensors actual = orders(mpi::solve(s.a, mine[1]), mine);
  for (std::size_t i = 0; i < actual.size(); i += 2) {
    expect_near(actual[i], s.my_entries(expected[i]), expected[i]);
    expect_near(actual[i + 1], s.my(expected[i + 1]), expected[i + 1]);
  }
}

BOOST_AUTO_TEST_CASE(one_rank_alone_has_a_loss_and_another_wants_a_gradient) {
  Random random(11);
  const SplitSystem s(mesh_matrix(random, 4, Kind::unsymmetric),
                      mpi::even_share(MPI_COMM_WORLD, 16));
  const Tensor b = s.random_side(random);
  const std::int64_t first_of_last = 16 - 16 / rank_count();
  sum(solve(s.whole.with_values(s.whole.values().requires_grad_()), b).slice(0, first_of_last, 16))
      .backward();
  const Tensor values = s.a.values().requires_grad_(my_rank() == 0);
  const Tensor x = mpi::solve(s.a, s.my(b));
  (is_last_rank() ? sum(x) : 0 * sum(x)).backward();
  if (my_rank() != 0) return;
  const Tensor expected = s.whole.values().grad().value();
  expect_near(values.grad().value(), s.my_entries(expected), expected);
}

BOOST_AUTO_TEST_CASE(single_precision) {
  Random random(12);
  const SplitSystem s(random, Kind::definite, 6, DType::float32);
  const Tensor b = s.random_side(random);
  s.expect_solved(b, {}, 1e-6);
  s.expect_solved(b, {Method::cg}, 1e-3);
  const auto report = std::make_shared<SolveReport>();
  s.expect_solved(b, {.method = Method::cg, .tolerance = 2e-6, .report = report}, 1e-4);
  expect(report->forward.residual <= 2e-6, "the rounded solution misses the tolerance");
  for (const Method method : {Method::cg, Method::lu}) {
    EXPECT_ERROR(SolveError, "mpi::solve", mpi::solve(s.a, s.my(b), {method, 1e-12}));
  }
}

BOOST_AUTO_TEST_CASE(coo_with_duplicates_and_without_a_diagonal) {
  Random random(13);
  const std::int64_t n = std::int64_t{2} * rank_count(), first = std::int64_t{2} * my_rank();
  const Tensor values = leaf({1, 3, 2});
  const mpi::Matrix a(MPI_COMM_WORLD, coo({0, 1, 0}, {n - 1 - first, n - 2 - first, n - 1 - first},
                                          values, {2, n}));
  for (const Method method : {Method::automatic, Method::lu, Method::gmres, Method::minres}) {
    const Tensor x = mpi::solve(a, reals({6, 6}), {method});
    expect_close(x, reals({2, 2}));
    expect_close(grad(sum(x), {values})[0], reals({-2, -2, -2}) / 3);
  }
}

BOOST_AUTO_TEST_CASE(all_the_rows_on_one_rank) {
  Random random(14);
  const CsrTensor whole = mesh_matrix(random, 8, Kind::definite);
  const SplitSystem s(whole, is_last_rank() ? mpi::Range{0, 64} : mpi::Range{});
  s.expect_solved(s.random_side(random), {});
  for (const Preconditioner preconditioner : {Preconditioner::incomplete, Preconditioner::amg}) {
    s.expect_solved(s.random_side(random),
                    {.method = Method::cg, .preconditioner = preconditioner});
  }
}

BOOST_AUTO_TEST_CASE(penalty_rows_do_not_hide_the_others) {
  Random random(15);
  const CsrTensor plain = mesh_matrix(random, 6, Kind::definite);
  const CsrTensor penalty = coo({0, 35}, {0, 35}, reals({1e30, 3e30}), {36, 36}).to_csr();
  const SplitSystem s(random, plain + penalty);
  const Tensor b = s.random_side(random) + matmul(penalty, s.random_side(random));
  for (const Method method : {Method::automatic, Method::cg, Method::gmres}) {
    const Tensor x = solve(s.whole, b);
    subcase(label(method),
            [&] { expect_near(mpi::solve(s.a, s.my(b), {method}), s.my(x), x, 1e-6); });
  }
}

BOOST_AUTO_TEST_CASE(operands_of_any_size) {
  Random random(16);
  const SplitSystem s(random, Kind::definite, 3);
  const Tensor b = s.random_side(random);
  const Tensor x = solve(s.whole, b);
  for (const Method method : {Method::automatic, Method::cg, Method::minres}) {
    for (const double scale : {1e-250, 1e-30, 1e55, 1e250}) {
      expect_near(mpi::solve(s.a, s.my(b) * scale, {method}) / scale, s.my(x), x);
      const mpi::Matrix scaled = s.a.with_values(s.a.values() * scale);
      expect_near(mpi::solve(scaled, s.my(b), {method}) * scale, s.my(x), x);
    }
    expect_equal(mpi::solve(s.a, 0 * s.my(b), {.method = method, .guess = s.my(b)}), 0 * s.my(b));
  }
}

BOOST_AUTO_TEST_CASE(nothing_to_compute_and_other_modes) {
  Random random(17);
  const SplitSystem none(random, random_csr(random, {0, 0}, {}, DType::float64));
  none.expect_solved(zeros({0, 2}, float64()), {});

  const SplitSystem s(random, Kind::definite, 3);
  const Tensor b = s.random_side(random);
  const Tensor values = s.a.values().to(Device::meta()).requires_grad_();
  const Tensor x = mpi::solve(s.a.with_values(values), s.my(b).to(Device::meta()));
  expect(x.device() == Device::meta() && x.shape() == Shape{s.mine.size()}, "a wrong meta result");
  expect(grad(sum(x), {values})[0].shape() == values.shape(), "a wrong meta gradient");

  for (const Mode mode : {Mode::no_grad, Mode::inference}) {
    const Tensor side = s.my(b).requires_grad_();
    const ScopedMode scope(mode);
    const Tensor y = mpi::solve(s.a, side);
    expect(!y.requires_grad() && y.is_inference() == (mode == Mode::inference), text(mode));
    expect_close(y, s.my(solve(s.whole, b)));
  }
}

BOOST_AUTO_TEST_CASE(guesses_start_the_two_solves) {
  Random random(18);
  const SplitSystem s(random, Kind::unsymmetric, 4);
  const Tensor b = s.random_side(random), g = s.random_side(random);
  const auto report = std::make_shared<SolveReport>();
  mpi::solve(s.a, s.my(b).requires_grad_(),
             {.method = Method::gmres,
              .guess = s.my(solve(s.whole, b)),
              .report = report,
              .adjoint_guess = s.my(solve(s.whole.transpose(), g))})
      .backward(s.my(g));
  expect(report->forward.iterations == 0 && report->adjoint.value().iterations == 0,
         "an exact guess took iterations");
  s.expect_solved(b, {.method = Method::gmres, .guess = reals({100}), .restart = 10});
}

BOOST_AUTO_TEST_SUITE_END()
