// Seeded random products and their gradients, against dense products by Eigen.
#include <array>
#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <set>
#include <spgrad/spgrad.hpp>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/linear_systems.hpp"
#include "support/oracle.hpp"

namespace spgrad::test {
namespace {

using oracle::Entries;

enum class Format { csr, sorted_coo, raw_coo, dense };
constexpr std::array format_names{"CSR", "sorted COO", "unsorted COO with duplicates", "dense"};

// One dense operand, twice.
struct Operand {
  Tensor given;  // for the library: on its device, with awkward strides
  Tensor plain;  // for the oracle
};

// The operand whose format varies.
struct Matrix {
  std::variant<CsrTensor, CooTensor, Tensor> given;
  Tensor plain;
  Tensor values;  // the leaf behind `given`
  Entries entries;

  // The part of a dense gradient that belongs to `values`.
  Tensor stored(const Tensor& dense) const {
    return std::holds_alternative<Tensor>(given) ? dense : oracle::gather(entries, dense);
  }
};

std::vector<std::int64_t> row_offsets_of(const Entries& entries) {
  std::vector<std::int64_t> offsets(static_cast<std::size_t>(entries.height) + 1);
  for (const std::int64_t row : entries.rows) ++offsets[static_cast<std::size_t>(row) + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

std::set<std::pair<std::int64_t, std::int64_t>> positions_of(const Entries& entries) {
  std::set<std::pair<std::int64_t, std::int64_t>> positions;
  for (std::size_t i = 0; i < entries.rows.size(); ++i) {
    positions.emplace(entries.rows[i], entries.cols[i]);
  }
  return positions;
}

// Draws the operands of one product, and judges its results.
class ProductTrial {
 public:
  ProductTrial(std::uint64_t seed, DType dtype, Format format, bool large)
      : random_(seed), dtype_(dtype), format_(format), large_(large) {
    const std::vector<Shape> batches{{}, {}, {1}, {3}, {11}, {2, 3}, {2, 1, 2}, {0}, {2, 0}};
    batch_ = random_.pick(large ? std::vector<Shape>{{}, {2}} : batches);
  }

  // A side of the matrix.
  std::int64_t side() {
    if (large_) return 150 + random_.below(100);
    return random_.pick<std::int64_t>({0, 1, 1, 2, 3, 4, 5, 8, 9, 13, 17, 33});
  }

  // The free extent of the dense operand. Kernels change course at multiples of a vector's length.
  std::int64_t width() {
    if (large_ || random_.one_in(4)) return 1 + random_.below(140);
    return random_.pick<std::int64_t>({0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 32, 64});
  }

  // A shape that broadcasts to `shape`.
  Shape part_of(const Shape& shape) {
    Shape part;
    for (const std::int64_t extent : shape) {
      if (part.empty() && random_.one_in(3)) continue;
      part.push_back(random_.one_in(4) ? 1 : extent);
    }
    return part;
  }

  // Any two of a trial's batches broadcast together.
  Shape batch() { return part_of(batch_); }

  // What stands to the right of a matrix with `inner` columns, or to the left of one with as many
  // rows.
  Operand right(std::int64_t inner) { return vector_or({inner, width()}, inner); }
  Operand left(std::int64_t inner) { return vector_or({width(), inner}, inner); }

  // A factor that the dtype holds.
  Complex factor() {
    const double unit = is_integer(dtype_) ? 1 : 0.5;
    const double real = unit * static_cast<double>(random_.below(7) - 2);
    return {real, is_complex(dtype_) ? static_cast<double>(random_.below(3) - 1) : 0};
  }

  // A leaf, if the dtype has gradients.
  Operand operand(const Shape& shape) {
    const bool expanded = random_.one_in(6);
    const Tensor source = random_.tensor(expanded ? part_of(shape) : shape, {dtype_});
    Tensor given = restrided(source.to(test_device()));
    if (expanded) given = given.expand(shape);
    log_ += text(shape, " by ", given.strides(), "; ");
    return {given.requires_grad_(!is_integer(dtype_)), source.expand(shape).clone()};
  }

  // Writable memory that holds nothing of use.
  Tensor target(const Shape& shape) {
    return restrided(random_.tensor(shape, {dtype_, test_device()}));
  }

  Matrix matrix(const Shape& batch, std::int64_t height, std::int64_t width) {
    const Shape size{height, width};
    log_ += text("a matrix ", size, " with values ");
    if (format_ == Format::dense) {
      const Operand a = operand(joined(batch, size));
      return {a.given, a.plain, a.given, {}};
    }
    const Entries at = entries(height, width);
    const Operand values = operand(joined(batch, {std::ssize(at.rows)}));
    const Tensor plain = oracle::scatter(at, values.plain);
    if (format_ == Format::csr) {
      return {csr(row_offsets_of(at), at.cols, values.given, size), plain, values.given, at};
    }
    return {coo(at.rows, at.cols, values.given, size), plain, values.given, at};
  }

  void expect_result(const Tensor& actual, const Tensor& expected, Where where = Where()) const {
    subcase(log_, [&] {
      expect(actual.dtype() == dtype_ && actual.device() == test_device(),
             text("a result is ", actual.dtype(), " on ", actual.device()), where);
      expect_close(actual, expected, where);
    });
  }

  // Runs backward from `result` with a random gradient, and returns that.
  Tensor backward(const Tensor& result) {
    const Operand upstream = operand(result.shape());
    if (!is_integer(dtype_)) result.backward(upstream.given.detach());
    return upstream.plain;
  }

  void expect_gradient(const Tensor& input, const Tensor& expected, Where where = Where()) const {
    const auto gradient = input.grad();
    expect(gradient.has_value() != is_integer(dtype_), "only integers have no gradient", where);
    if (gradient) expect_result(*gradient, expected, where);
  }

 private:
  Operand vector_or(const Shape& matrix_shape, std::int64_t length) {
    return operand(random_.one_in(6) ? Shape{length} : joined(batch(), matrix_shape));
  }

  Tensor restrided(const Tensor& x) {
    const auto any = random_.pick<Strides>({all_strides.begin(), all_strides.end()});
    return restrider_.copy(x, random_.one_in(3) ? Strides::contiguous : any);
  }

  // Rows differ widely: some are empty and some are full.
  Entries entries(std::int64_t height, std::int64_t width) {
    Entries at{height, width, {}, {}};
    for (std::int64_t row = 0; row < height; ++row) {
      const auto percent = random_.pick<std::int64_t>({0, 5, 20, 40, 100});
      for (std::int64_t col = 0; col < width; ++col) {
        if (random_.below(100) >= percent) continue;
        do {
          at.rows.push_back(row);
          at.cols.push_back(col);
        } while (format_ == Format::raw_coo && random_.one_in(4));
      }
    }
    if (format_ == Format::raw_coo) shuffle(at);
    return at;
  }

  void shuffle(Entries& at) {
    for (std::size_t i = 1; i < at.rows.size(); ++i) {
      const auto j = static_cast<std::size_t>(random_.below(static_cast<std::int64_t>(i) + 1));
      std::swap(at.rows[i], at.rows[j]);
      std::swap(at.cols[i], at.cols[j]);
    }
  }

  Random random_;
  DType dtype_;
  Format format_;
  bool large_;  // enough work to be shared among threads
  Shape batch_;
  Restrider restrider_;
  std::string log_;  // the operands so far, for the report of a failure
};

void run_trials(void (*body)(ProductTrial&), const std::vector<Format>& formats) {
  const RestoreRuntime restore;
  set_num_threads(3);
  std::uint64_t seed = 0;
  for (const DType dtype : all_dtypes) {
    // These two have the tuned kernels, with the most paths.
    const int rounds = dtype == DType::float32 || dtype == DType::float64 ? 40 : 8;
    for (const Format format : formats) {
      for (int round = 0; round < rounds; ++round) {
        ProductTrial trial(++seed, dtype, format, round % 20 == 0);
        subcase(text("seed ", seed, ", ", dtype, ", ",
                     format_names.at(static_cast<std::size_t>(format))),
                [&] { body(trial); });
      }
    }
  }
}

void on_sparse_formats(void (*body)(ProductTrial&)) {
  run_trials(body, {Format::csr, Format::sorted_coo, Format::raw_coo});
}

void on_all_formats(void (*body)(ProductTrial&)) {
  run_trials(body, {Format::csr, Format::sorted_coo, Format::raw_coo, Format::dense});
}

// `std::visit` for an op that has no dense form.
template <class F>
auto visit_sparse(const F& function, const Matrix& a) {
  if (const auto* compressed = std::get_if<CsrTensor>(&a.given)) return function(*compressed);
  return function(std::get<CooTensor>(a.given));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(random_products)

BOOST_AUTO_TEST_CASE(matrix_times_dense) {
  on_all_formats([](ProductTrial& trial) {
    const auto height = trial.side();
    const auto inner = trial.side();
    const Matrix a = trial.matrix(trial.batch(), height, inner);
    const Operand x = trial.right(inner);

    const Tensor y = std::visit([&](const auto& m) { return matmul(m, x.given); }, a.given);
    trial.expect_result(y, oracle::product(a.plain, x.plain));

    const auto expected = oracle::product_gradients(a.plain, x.plain, trial.backward(y));
    trial.expect_gradient(a.values, a.stored(expected.a));
    trial.expect_gradient(x.given, expected.b);
  });
}

BOOST_AUTO_TEST_CASE(dense_times_matrix) {
  on_all_formats([](ProductTrial& trial) {
    const auto inner = trial.side();
    const auto width = trial.side();
    const Operand x = trial.left(inner);
    const Matrix a = trial.matrix(trial.batch(), inner, width);

    const Tensor y = std::visit([&](const auto& m) { return matmul(x.given, m); }, a.given);
    trial.expect_result(y, oracle::product(x.plain, a.plain));

    const auto expected = oracle::product_gradients(x.plain, a.plain, trial.backward(y));
    trial.expect_gradient(x.given, expected.a);
    trial.expect_gradient(a.values, a.stored(expected.b));
  });
}

BOOST_AUTO_TEST_CASE(into_an_output) {
  on_sparse_formats([](ProductTrial& trial) {
    const auto height = trial.side();
    const auto inner = trial.side();
    const Matrix a = trial.matrix(trial.batch(), height, inner);
    const Operand x = trial.right(inner);
    const Tensor expected = oracle::product(a.plain, x.plain);
    const Tensor out = trial.target(expected.shape());

    const NoGrad no_grad;
    visit_sparse([&](const auto& m) { matmul_out(out, m, x.given); }, a);
    trial.expect_result(out, expected);
  });
}

BOOST_AUTO_TEST_CASE(scaled_and_added) {
  on_all_formats([](ProductTrial& trial) {
    const auto height = trial.side();
    const auto inner = trial.side();
    const Matrix a = trial.matrix(trial.batch(), height, inner);
    const Operand x = trial.right(inner);
    const Tensor product = oracle::product(a.plain, x.plain);
    const Operand c = trial.operand(trial.part_of(product.shape()));
    const Complex alpha = trial.factor();
    const Complex beta = trial.factor();
    const Scaling scaling{alpha, beta};

    const Tensor y =
        std::visit([&](const auto& m) { return addmm(c.given, m, x.given, scaling); }, a.given);
    trial.expect_result(
        y, oracle::plus(oracle::scaled(alpha, product), oracle::scaled(beta, c.plain)));

    const Tensor upstream = trial.backward(y);
    const auto expected =
        oracle::product_gradients(a.plain, x.plain, oracle::scaled(std::conj(alpha), upstream));
    trial.expect_gradient(a.values, a.stored(expected.a));
    trial.expect_gradient(x.given, expected.b);
    trial.expect_gradient(
        c.given, oracle::summed_to(c.plain.shape(), oracle::scaled(std::conj(beta), upstream)));
  });
}

BOOST_AUTO_TEST_CASE(linear_layer) {
  on_all_formats([](ProductTrial& trial) {
    const auto outputs = trial.side();
    const auto inputs = trial.side();
    const Matrix weight = trial.matrix({}, outputs, inputs);
    const Operand x = trial.left(inputs);
    const Operand bias = trial.operand(trial.part_of({outputs}));
    const Tensor transposed = oracle::transposed(weight.plain);

    const Tensor y =
        std::visit([&](const auto& w) { return linear(x.given, w, bias.given); }, weight.given);
    trial.expect_result(y, oracle::plus(oracle::product(x.plain, transposed), bias.plain));

    const Tensor upstream = trial.backward(y);
    const auto expected = oracle::product_gradients(x.plain, transposed, upstream);
    trial.expect_gradient(x.given, expected.a);
    trial.expect_gradient(weight.values, weight.stored(oracle::transposed(expected.b)));
    trial.expect_gradient(bias.given, oracle::summed_to(bias.plain.shape(), upstream));
  });
}

BOOST_AUTO_TEST_CASE(sampled_product) {
  on_sparse_formats([](ProductTrial& trial) {
    const auto height = trial.side();
    const auto width = trial.side();
    const auto inner = trial.width();
    const Matrix pattern = trial.matrix({}, height, width);
    const Operand u = trial.operand(joined(trial.batch(), {height, inner}));
    const Operand v = trial.operand(joined(trial.batch(), {inner, width}));

    const CooTensor y =
        visit_sparse([&](const auto& p) { return sddmm(p, u.given, v.given).to_coo(); }, pattern);
    const Entries at = entries_of(y);
    const auto positions = positions_of(pattern.entries);
    expect(positions_of(at) == positions && at.rows.size() == positions.size(),
           "the result must store each of the pattern's positions once");
    trial.expect_result(y.values(), oracle::gather(at, oracle::product(u.plain, v.plain)));

    const Tensor upstream = oracle::scatter(at, trial.backward(y.values()));
    const auto expected = oracle::product_gradients(u.plain, v.plain, upstream);
    trial.expect_gradient(u.given, expected.a);
    trial.expect_gradient(v.given, expected.b);
    expect(!pattern.values.grad(), "the pattern's values take no part");
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
