#include <boost/test/unit_test.hpp>

#include "distributed/ranks.hpp"

using namespace spgrad;
using namespace spgrad::test;

namespace {

struct ProductCase {
  CsrTensor whole;
  Tensor whole_x;
  mpi::Range rows, columns;

  mpi::Matrix matrix(MPI_Comm communicator = MPI_COMM_WORLD) const {
    return {communicator, rows_of(whole, rows), columns.size()};
  }
};

// Every third is a band, most of whose rows need no other rank.
ProductCase random_product(Random& random, DType dtype, MPI_Comm communicator = MPI_COMM_WORLD) {
  const bool is_band = random.one_in(3);
  const Shape size = is_band ? Shape{300, 300} : Shape{random.below(20), random.below(20)};
  const auto batch = random.pick<Shape>({{}, {}, {}, {3}, {2, 1}});
  const std::int64_t k = random.pick<std::int64_t>({0, 1, 2, 5, 5, 33});
  const auto of_x = random.pick<Shape>(
      {{size[1]}, {size[1], k}, {size[1], k}, {3, size[1], k}, {1, 1, size[1], k}});
  const mpi::Range rows = random_share(random, size[0], communicator);
  return {random_csr(random, size, batch, dtype, 1 + random.below(4), is_band ? 2 : INT32_MAX),
          random.tensor(of_x, {dtype}), rows,
          is_band ? rows : random_share(random, size[1], communicator)};
}

// The result for a vector has no dimension after its rows.
Tensor my_part(const Tensor& y, const ProductCase& given) {
  const int dim = given.whole_x.shape().size() == 1 ? -1 : -2;
  return y.detach().slice(dim, given.rows.begin, given.rows.end).clone();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(mpi_products)

BOOST_AUTO_TEST_CASE(values_equal_one_processes_in_every_dtype_and_mode) {
  Random random(1);
  for (const DType dtype : all_dtypes) {
    for (int seed = 0; seed < 12; ++seed) {
      const ScopedMode mode(all_modes[seed % 3]);
      const ProductCase given = random_product(random, dtype);
      subcase(text(dtype, ' ', given.whole.shape(), " @ ", given.whole_x.shape()), [&] {
        const mpi::Matrix a = given.matrix();
        expect(a.shape() == given.whole.shape(), text("shape ", a.shape()));
        const Tensor y = mpi::matmul(a, rows_of(given.whole_x, given.columns));
        expect(y.dtype() == dtype && y.is_inference() == (current_mode() == Mode::inference),
               "the result is of the wrong kind");
        expect_close(y, my_part(matmul(given.whole, given.whole_x), given));
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(gradients_equal_one_processes) {
  Random random(2);
  for (const DType dtype : all_dtypes) {
    for (int seed = 0; seed < 8 && !is_integer(dtype); ++seed) {
      ProductCase given = random_product(random, dtype);
      subcase(text(dtype, ' ', given.whole.shape(), " @ ", given.whole_x.shape()), [&] {
        const Tensor y = matmul(given.whole.requires_grad_(), given.whole_x.requires_grad_());
        const Tensor g = random.tensor(y.shape(), {dtype});
        const auto expected = grad(y, {given.whole.values(), given.whole_x}, g);

        const mpi::Matrix a = given.matrix();
        const Tensor values = a.values().requires_grad_();
        const Tensor x = rows_of(given.whole_x, given.columns).requires_grad_();
        mpi::matmul(a, x).backward(my_part(g, given));
        expect_close(values.grad().value(), entries_of(expected[0], given.whole, given.rows));
        expect_close(x.grad().value(), rows_of(expected[1], given.columns));
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(so_do_the_second_and_third_orders) {
  // Each order's objective is the squared norm of the gradients before it.
  const auto orders = [](const Tensor& y, const Tensors& inputs) {
    Tensors gradients{y};
    Tensors all;
    for (int order = 0; order < 3; ++order) {
      Tensor loss = zeros({}, {DType::float64});
      for (const Tensor& g : gradients) loss = loss + weighted_sum(g, g) / 64;
      gradients = grad(loss, inputs, {.create_graph = true});
      all.insert(all.end(), gradients.begin(), gradients.end());
    }
    return all;
  };
  Random random(3);
  for (int seed = 0; seed < 10; ++seed) {
    ProductCase given = random_product(random, seed % 2 ? DType::float64 : DType::complex128);
    subcase(text(given.whole.shape(), " @ ", given.whole_x.shape()), [&] {
      const mpi::Matrix a = given.matrix();
      const Tensors mine{a.values().requires_grad_(),
                         rows_of(given.whole_x, given.columns).requires_grad_()};
      const Tensors actual = orders(mpi::matmul(a, mine[1]), mine);
      const Tensors whole{given.whole.values().requires_grad_(), given.whole_x.requires_grad_()};
      const Tensors expected = orders(matmul(given.whole, given.whole_x), whole);
      for (std::size_t i = 0; i < actual.size(); i += 2) {
        const double scale =
            1 + norm(expected[i]).item<double>() + norm(expected[i + 1]).item<double>();
        expect_close(actual[i] / scale, entries_of(expected[i], given.whole, given.rows) / scale);
        expect_close(actual[i + 1] / scale, rows_of(expected[i + 1], given.columns) / scale);
      }
    });
  }
}

BOOST_AUTO_TEST_CASE(jvp_goes_through_a_product) {
  const SmallSystem s;
  const TensorFunction f = [&](const Tensors& in) {
    return mpi::matmul(s.a.with_values(in[0]), in[1]);
  };
  expect_close(jvp(f, {s.a.values(), s.x}, {s.a.values(), s.x}),
               rows_of(2 * matmul(s.whole, s.whole_x), s.mine));
}

BOOST_AUTO_TEST_CASE(coo_keeps_its_order_and_its_duplicates) {
  const std::int64_t next = (my_rank() + 1) % rank_count();
  const Tensor values = leaf({1, 10, 100});
  const mpi::Matrix a(MPI_COMM_WORLD, coo({0, 0, 0}, {next, my_rank(), next}, zeros_like(values),
                                          {1, rank_count()}));
  const Tensor y = mpi::matmul(a.with_values(values), reals({my_rank() + 1.0}));
  expect_values(y, {101 * (next + 1.0) + 10 * (my_rank() + 1.0)});
  sum(y).backward();
  expect_grad(values, {next + 1.0, my_rank() + 1.0, next + 1.0});
}

BOOST_AUTO_TEST_CASE(any_strides_and_any_number_of_widths) {
  const SmallSystem s;
  Random random(4);
  Restrider restrider;
  for (std::int64_t k = 1; k <= 40; ++k) {
    const Tensor x = random.tensor({12, k}, {DType::float64});
    expect_close(mpi::matmul(s.a, restrider.copy(rows_of(x, s.mine), all_strides[k % 5])),
                 rows_of(matmul(s.whole, x), s.mine));
  }
}

BOOST_AUTO_TEST_CASE(an_entry_that_is_not_stored_meets_no_data) {
  Random random(5);
  const CsrTensor whole = random_csr(random, {400, 400}, {}, DType::float64, 1, 1);
  const mpi::Range mine = mpi::even_share(MPI_COMM_WORLD, 400);
  const mpi::Matrix a(MPI_COMM_WORLD, rows_of(whole, mine));
  const Tensor x = random.tensor({400}, {DType::float64});
  // The first of each rank's rows, for up to four ranks.
  for (const std::int64_t row : {0, 100, 134, 200, 267, 300}) x.select(0, row).fill_(test::nan);
  expect_close(mpi::matmul(a, rows_of(x, mine)), rows_of(matmul(whole, x), mine));
}

BOOST_AUTO_TEST_CASE(a_small_share_of_many_rows_needs_other_ranks) {
  const std::int64_t n = 160000;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
  for (std::int64_t row = 0; row < n; ++row) {
    rows.insert(rows.end(), 2, row);
    columns.insert(columns.end(), {row, row % 16 == 0 ? n - 1 - row : row ^ 1});
  }
  const CsrTensor whole = coo(rows, columns, randn({2 * n}, 1, float64()), {n, n}).to_csr();
  const Tensor x = randn({n}, 2, float64());
  const mpi::Range mine = mpi::even_share(MPI_COMM_WORLD, n);
  const Tensor y = mpi::matmul({MPI_COMM_WORLD, rows_of(whole, mine)}, rows_of(x, mine));
  expect_close(norm(y - rows_of(matmul(whole, x), mine)) / n, zeros({}, float64()));
}

BOOST_AUTO_TEST_CASE(a_half_type_is_rounded_once) {
  const std::int64_t n = std::int64_t{2} * rank_count();
  const Tensor signs = cat({ones({n / 2}), -ones({n / 2})}).to(DType::float16);
  const CsrTensor whole = to_csr(signs.expand({n, n}));
  const mpi::Range mine = mpi::even_share(MPI_COMM_WORLD, n);
  const mpi::Matrix a(MPI_COMM_WORLD, rows_of(whole, mine));
  expect_values(mpi::matmul(a, full({2}, 60000, {DType::float16})), {0, 0});
}

BOOST_AUTO_TEST_CASE(a_small_rank_holds_nothing_of_the_global_size) {
  const std::int64_t n = 1000000;
  const RestoreRuntime restore;
  if (!is_last_rank()) set_allocation_limit(n / 4);
  const std::int64_t my_columns = is_last_rank() ? n - my_rank() : 1;
  const Tensor values = leaf({3, 4});
  const mpi::Matrix a(MPI_COMM_WORLD, csr({0, 2}, {0, n - 1}, values, {1, n}), my_columns);
  const Tensor x = ones({my_columns}, float64()).requires_grad_();
  const Tensor y = mpi::matmul(a, x);
  sum(y).backward();
  expect_values(y, {7});
  expect_grad(values, {1, 1});
  expect_values(mpi::all_reduce(MPI_COMM_WORLD, sum(x.grad().value())), {7.0 * rank_count()});
}

BOOST_AUTO_TEST_CASE(meta_gives_shapes) {
  const SmallSystem s;
  const mpi::Matrix a = s.a.with_values(s.a.values().to(Device::meta()));
  const Tensor x = s.x.to(Device::meta()).requires_grad_();
  const Tensor y = mpi::all_reduce(MPI_COMM_WORLD, sum(mpi::matmul(a, x), 0));
  sum(y).backward();
  expect(y.shape() == Shape{2} && y.device() == Device::meta(), text(y.shape()));
  expect(x.grad().value().shape() == x.shape(), "the gradient has another shape");
}

BOOST_AUTO_TEST_CASE(any_communicator_will_do_and_may_be_freed_first) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, my_rank() % 2, -my_rank(), &half);
  Random random(6 + my_rank() % 2);
  const ProductCase given = random_product(random, DType::float64, half);
  const mpi::Matrix a = given.matrix(half);
  MPI_Comm_free(&half);
  expect_close(mpi::matmul(a, rows_of(given.whole_x, given.columns)),
               my_part(matmul(given.whole, given.whole_x), given));
}

BOOST_AUTO_TEST_CASE(ranks_drop_a_matrix_at_different_times) {
  std::vector<mpi::Matrix> kept;
  for (int i = 0; i < 2 * rank_count(); ++i) {
    const SmallSystem s;
    if (i % rank_count() == my_rank()) kept = {s.a};
    expect_close(mpi::matmul(s.a, s.x), rows_of(matmul(s.whole, s.whole_x), s.mine));
  }
}

BOOST_AUTO_TEST_CASE(all_reduce_takes_every_dtype) {
  for (const DType dtype : all_dtypes) {
    Random random(8);
    const Tensor terms = random.tensor({rank_count(), 2, 3}, {dtype});
    const Tensor mine = terms.select(0, my_rank()).transpose();
    const Tensor before = mine.clone();
    expect_close(mpi::all_reduce(MPI_COMM_WORLD, mine), sum(terms, 0).transpose());
    expect_equal(mine, before);
  }
}

BOOST_AUTO_TEST_CASE(all_reduce_and_replicated_have_gradients_of_the_summed_losses) {
  const double ranks = rank_count();
  const double r = my_rank() + 1;
  const double sum_of_r = ranks * (ranks + 1) / 2;

  const Tensor x = leaf({r});
  (r * sum(pow(mpi::all_reduce(MPI_COMM_WORLD, x), 2))).backward();
  expect_grad(x, {2 * sum_of_r * sum_of_r});

  const Tensor w = leaf({3});
  const Tensor loss = r * sum(pow(mpi::replicated(MPI_COMM_WORLD, w), 3));
  const Tensor slope = grad(loss, {w}, {.create_graph = true})[0];
  expect_values(slope, {27 * sum_of_r});
  (sum(slope) / ranks).backward();
  expect_close(w.grad().value(), reals({18 * sum_of_r}));
}

BOOST_AUTO_TEST_SUITE_END()
