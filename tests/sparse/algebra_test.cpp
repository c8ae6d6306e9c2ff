// The sparse algebra: seeded random operands against dense loops.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <spgrad/spgrad.hpp>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/oracle.hpp"
#include "support/random_matrices.hpp"

namespace spgrad::test {
namespace {

Index count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies());
}

// A sparse tensor, written out in full.
struct Model {
  Shape batch;
  Index height;
  Index width;
  std::vector<char> mask;
  std::vector<Complex> elements;
  Index items = count(batch);

  bool has(Index i, Index j) const { return mask[i * width + j] != 0; }
  // A trial's batches are tails of one shape, so broadcasting is a remainder.
  Complex at(Index item, Index i, Index j) const {
    return elements[(item % items * height + i) * width + j];
  }
  Tensor dense() const { return tensor(elements, joined(batch, {height, width})); }
  Tensor pattern() const {
    return tensor(std::vector<double>(mask.begin(), mask.end()), {height, width});
  }

  Entries entries() const {
    Entries sorted{height, width, {}, {}};
    for (Index place = 0; place < height * width; ++place) {
      if (mask[place] == 0) continue;
      sorted.rows.push_back(place / width);
      sorted.cols.push_back(place % width);
    }
    return sorted;
  }

  // The largest magnitude at a position, over the batch.
  double magnitude(Index i, Index j) const {
    double largest = 0;
    for (Index item = 0; item < items; ++item)
      largest = std::max(largest, std::abs(at(item, i, j)));
    return largest;
  }
};

using Stored = std::function<bool(Index i, Index j)>;
using Value = std::function<Complex(Index item, Index i, Index j)>;

#define STORED(...) [&]([[maybe_unused]] Index i, [[maybe_unused]] Index j) { return __VA_ARGS__; }
#define VALUE(...) \
  [&](Index item, [[maybe_unused]] Index i, [[maybe_unused]] Index j) { return __VA_ARGS__; }

Model tabulate(const Shape& batch, Index height, Index width, const Stored& stored,
               const Value& value) {
  const Index area = height * width;
  Model model{batch, height, width, std::vector<char>(area),
              std::vector<Complex>(count(batch) * area)};
  for (Index place = 0; place < area; ++place) {
    if (!stored(place / width, place % width)) continue;
    model.mask[place] = 1;
    for (Index item = 0; item < model.items; ++item) {
      model.elements[item * area + place] = value(item, place / width, place % width);
    }
  }
  return model;
}

// The dense [batch..., height, width] of these elements.
Tensor table(const Shape& batch, Index height, Index width, const Value& value) {
  return tabulate(batch, height, width, STORED(true), value).dense();
}

Model filtered(const Model& a, const Stored& keep) {
  return tabulate(a.batch, a.height, a.width, STORED(a.has(i, j) && keep(i, j)),
                  VALUE(a.at(item, i, j)));
}

Model selected(const Model& a, int dim, const std::vector<Index>& picks) {
  const auto row = [&](Index i) { return dim == -2 ? (picks[i] + a.height) % a.height : i; };
  const auto col = [&](Index j) { return dim == -1 ? (picks[j] + a.width) % a.width : j; };
  return tabulate(a.batch, dim == -2 ? std::ssize(picks) : a.height,
                  dim == -1 ? std::ssize(picks) : a.width, STORED(a.has(row(i), col(j))),
                  VALUE(a.at(item, row(i), col(j))));
}

const Shape& wider_batch(const Model& a, const Model& b) {
  return a.batch.size() > b.batch.size() ? a.batch : b.batch;
}

// The terms of element (i, j) of `a @ x`, combined.
Complex reduced(const Model& a, const Model& x, Reduce reduce, Index item, Index i, Index j) {
  Complex result = 0;
  double terms = 0;
  for (Index k = 0; k < a.width; ++k) {
    if (!a.has(i, k)) continue;
    const Complex term = a.at(item, i, k) * x.at(item, k, j);
    if (reduce == Reduce::sum || reduce == Reduce::mean) {
      result += term;
    } else if (terms == 0 || (term.real() > result.real()) == (reduce == Reduce::max)) {
      result = term;
    }
    ++terms;
  }
  return reduce == Reduce::mean && terms > 0 ? result / terms : result;
}

// `actual` is sorted, and stores just the model's positions and values.
template <Sparse S>
void expect_matrix(const S& actual, const Model& expected, Where where = Where()) {
  const Shape shape = joined(expected.batch, {expected.height, expected.width});
  expect(actual.shape() == shape, text("shape ", actual.shape(), ", expected ", shape), where);
  const Entries entries = expected.entries();
  const CooTensor triplets = actual.to_coo();
  expect_indices(triplets.row_indices(), entries.rows, where);
  expect_indices(triplets.col_indices(), entries.cols, where);
  expect_close(actual.values(), oracle::gather(entries, expected.dense()), where);
}

// Draws operands, each for the library and as a model.
class Trial {
 public:
  enum class Format { csr, sorted_coo, raw_coo };

  Trial(std::uint64_t seed, DType type, Format format, bool large)
      : random(seed), dtype(type), format_(format), large_(large) {
    batch_ = large ? Shape{} : random.pick<Shape>({{}, {}, {1}, {3}, {2, 3}, {0}, {2, 0}});
  }

  Index side() {
    return large_ ? 200 + random.below(50) : random.pick<Index>({0, 1, 2, 3, 5, 8, 9, 17});
  }

  template <Sparse S>
  std::pair<S, Model> matrix(Index height, Index width) {
    const Index nnz = height * width * (large_ ? 8 : random.pick<Index>({0, 1, 2, 4, 12})) / 8;
    const Entries at = scattered(random, height, width, nnz);
    const Shape batch = tail();
    const Tensor values = numbers(joined(batch, {nnz}));
    Model model{batch, height, width, std::vector<char>(height * width),
                oracle::scatter(at, values).to_vector<Complex>()};
    for (Index entry = 0; entry < nnz; ++entry)
      model.mask[at.rows[entry] * width + at.cols[entry]] = 1;
    const S a = build<S>(at, values);
    if constexpr (std::is_same_v<S, CooTensor>) {
      if (format_ == Format::sorted_coo) return {a.coalesce(), model};
    }
    return {a, model};
  }

  std::pair<Tensor, Model> dense(Index height, Index width) {
    const Shape batch = tail();
    const Tensor x = numbers(joined(batch, {height, width}));
    return {x,
            {batch, height, width, std::vector<char>(height * width, 1), x.to_vector<Complex>()}};
  }

  Random random;
  DType dtype;

 private:
  Shape tail() {
    return std::span<const Index>(batch_.begin() + random.below(std::ssize(batch_) + 1),
                                  batch_.end());
  }

  // Halves get whole numbers, whose duplicates add up exactly, as the model's do.
  Tensor numbers(const Shape& shape) {
    const DType drawn = element_size(dtype) == 2 ? DType::int32 : dtype;
    const auto strides = all_strides.at(random.below(std::ssize(all_strides)));
    return restrider_.copy(random.tensor(shape, {drawn, test_device()}).to(dtype), strides);
  }

  Format format_;
  bool large_;
  Shape batch_;
  Restrider restrider_;
};

// Calls `body<S>(trial)` for each format and dtype, and once a format on large operands.
template <class F>
void for_each_trial(const F& body) {
  using enum Trial::Format;
  for (const Trial::Format format : {csr, sorted_coo, raw_coo}) {
    for (std::uint64_t seed = 0; seed <= 80; ++seed) {
      const bool large = seed == 80;
      const DType dtype = large ? DType::float64 : all_dtypes.at(seed % all_dtypes.size());
      subcase(text("format ", static_cast<int>(format), ", ", dtype, ", seed ", seed), [&] {
        Trial trial(seed, dtype, format, large);
        format == csr ? body.template operator()<CsrTensor>(trial)
                      : body.template operator()<CooTensor>(trial);
      });
    }
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(algebra)

BOOST_AUTO_TEST_CASE(sums_take_the_union_and_products_the_intersection) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index height = trial.side();
    const Index width = trial.side();
    const auto left = trial.matrix<S>(height, width);
    const auto right = trial.matrix<S>(height, width);
    const Model& a = left.second;
    const Model& b = right.second;
    const auto combined = [&](const Stored& stored, const Value& value) {
      return tabulate(wider_batch(a, b), height, width, stored, value);
    };
    const Stored either = STORED(a.has(i, j) || b.has(i, j));
    const Stored both = STORED(a.has(i, j) && b.has(i, j));
    expect_matrix(left.first + right.first,
                  combined(either, VALUE(a.at(item, i, j) + b.at(item, i, j))));
    expect_matrix(left.first - right.first,
                  combined(either, VALUE(a.at(item, i, j) - b.at(item, i, j))));
    expect_matrix(left.first * right.first,
                  combined(both, VALUE(a.at(item, i, j) * b.at(item, i, j))));
  });
}

BOOST_AUTO_TEST_CASE(a_dense_factor_broadcasts) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index height = trial.side();
    const auto left = trial.matrix<S>(height, trial.side());
    const Model& a = left.second;
    for (const Shape& size : {Shape{height, a.width}, {height, 1}, {1, a.width}, {1, 1}}) {
      const auto right = trial.dense(size[0], size[1]);
      const Model& b = right.second;
      const Value factor = VALUE(b.at(item, i % b.height, j % b.width));
      const auto combined = [&](const Value& value) {
        return tabulate(wider_batch(a, b), height, a.width, STORED(a.has(i, j)), value);
      };
      expect_matrix(left.first * right.first,
                    combined(VALUE(a.at(item, i, j) * factor(item, i, j))));
      if (is_integer(trial.dtype)) continue;
      expect_matrix(left.first / right.first,
                    combined(VALUE(a.at(item, i, j) / factor(item, i, j))));
    }
  });
}

BOOST_AUTO_TEST_CASE(sparse_times_sparse_stores_what_the_patterns_reach) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index inner = trial.side();
    const auto [left, a] = trial.matrix<S>(trial.side(), inner);
    const auto [right, b] = trial.matrix<S>(inner, trial.side());
    Model product{wider_batch(a, b),
                  a.height,
                  b.width,
                  {},
                  oracle::product(a.dense(), b.dense()).template to_vector<Complex>()};
    const Tensor paths = oracle::product(a.pattern(), b.pattern());
    for (const Complex n : paths.to_vector<Complex>()) product.mask.push_back(n.real() > 0 ? 1 : 0);
    expect_matrix(matmul(left, right), product);
  });
}

BOOST_AUTO_TEST_CASE(spmm_reduce_combines_the_stored_terms) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index inner = trial.side();
    const auto left = trial.matrix<S>(trial.side(), inner);
    const auto right = trial.dense(inner, trial.side() % 20);
    const Model& a = left.second;
    const Model& x = right.second;
    for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::max, Reduce::min}) {
      if (reduce == Reduce::mean && is_integer(trial.dtype)) continue;
      if (reduce > Reduce::mean && is_complex(trial.dtype)) continue;
      expect_close(
          spmm_reduce(left.first, right.first, reduce),
          table(wider_batch(a, x), a.height, x.width, VALUE(reduced(a, x, reduce, item, i, j))));
    }
  });
}

BOOST_AUTO_TEST_CASE(softmax_and_sums_go_by_row_or_column) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index height = trial.side();
    const auto given = trial.matrix<S>(height, trial.side());
    const Model& a = given.second;
    const Tensor dense = a.dense();
    expect_close(sum(given.first), oracle::summed_to({}, dense));
    expect_close(sum(given.first, -1),
                 oracle::summed_to(joined(a.batch, {height, 1}), dense).squeeze(-1));
    expect_close(sum(given.first, -2),
                 oracle::summed_to(joined(a.batch, {1, a.width}), dense).squeeze(-2));

    if (is_integer(trial.dtype) || is_complex(trial.dtype)) return;
    const Stored stored = STORED(a.has(i, j));
    const Model powers =
        tabulate(a.batch, height, a.width, stored, VALUE(std::exp(a.at(item, i, j))));
    const Tensor row_sums = oracle::summed_to(joined(a.batch, {height, 1}), powers.dense());
    const auto totals = row_sums.to_vector<Complex>();
    expect_matrix(softmax(given.first),
                  tabulate(a.batch, height, a.width, stored,
                           VALUE(powers.at(item, i, j) / totals[item * height + i])));
  });
}

BOOST_AUTO_TEST_CASE(rows_and_columns_are_selected_and_sliced) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index height = trial.side();
    const auto [given, a] = trial.matrix<S>(height, trial.side());
    for (const int dim : {-2, -1}) {
      const Index extent = dim == -2 ? a.height : a.width;
      std::vector<Index> picks(extent == 0 ? 0 : trial.side());
      for (Index& pick : picks) pick = trial.random.below(2 * extent) - extent;
      expect_matrix(index_select(given, dim, picks), selected(a, dim, picks));

      const Index begin = trial.random.below(2 * extent + 5) - extent - 2;
      const Index end = trial.random.below(2 * extent + 5) - extent / 2;
      const Index step = 1 + trial.random.below(3);
      const auto bound = [&](Index i) {
        return std::clamp<Index>(i < 0 ? i + extent : i, 0, extent);
      };
      picks.clear();
      for (Index i = bound(begin); i < bound(end); i += step) picks.push_back(i);
      expect_matrix(given.slice(dim, begin, end, step), selected(a, dim, picks));
    }
  });
}

BOOST_AUTO_TEST_CASE(triangles_and_diagonals_follow_the_offset) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index height = trial.side();
    const auto given = trial.matrix<S>(height, trial.side());
    const Model& a = given.second;
    const Index offset = trial.random.below(height + a.width + 3) - height - 1;
    expect_matrix(tril(given.first, offset), filtered(a, STORED(j - i <= offset)));
    expect_matrix(triu(given.first, offset), filtered(a, STORED(j - i >= offset)));

    const Index top = std::max<Index>(-offset, 0);
    const Index length = std::max<Index>(std::min(height - top, a.width - top - offset), 0);
    const Value element = VALUE(a.at(item, top + j, top + offset + j));
    const Tensor line = diagonal(given.first, offset);
    expect_close(line, table(a.batch, 1, length, element).squeeze(-2));
    expect_matrix(diag<S>(line), tabulate(a.batch, length, length, STORED(i == j), element));
    expect_matrix(
        sparse_eye<S>(height, {trial.dtype, test_device()}),
        tabulate({}, height, height, STORED(i == j), [](Index, Index, Index) { return 1.0; }));
  });
}

BOOST_AUTO_TEST_CASE(prune_keeps_the_largest_of_any_item) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index height = trial.side();
    const auto given = trial.matrix<S>(height, trial.side());
    const Model& a = given.second;
    const auto threshold = trial.random.pick<double>({0, 1, 1.5, 4});
    expect_matrix(prune(given.first, threshold),
                  filtered(a, STORED(a.magnitude(i, j) > threshold)));

    std::vector<std::pair<double, Index>> ranking;
    for (Index place = 0; place < height * a.width; ++place) {
      if (a.mask[place] != 0)
        ranking.emplace_back(-a.magnitude(place / a.width, place % a.width), place);
    }
    std::sort(ranking.begin(), ranking.end());
    const Index kept = trial.random.below(std::ssize(ranking) + 3);
    Model top = a;
    for (Index rank = kept; rank < std::ssize(ranking); ++rank) top.mask[ranking[rank].second] = 0;
    expect_matrix(prune(given.first, TopK{kept}), top);
  });
}

BOOST_AUTO_TEST_CASE(block_diag_shifts_each_block) {
  for_each_trial([]<class S>(Trial& trial) {
    const Index height = trial.side();
    const Index width = trial.side();
    const auto first = trial.matrix<S>(height, width);
    const auto second = trial.matrix<S>(trial.side(), height);
    const Model& a = first.second;
    const Model& b = second.second;
    const S blocks = block_diag({first.first, second.first});
    BOOST_TEST(blocks.nnz() == first.first.nnz() + second.first.nnz());
    expect_matrix(
        blocks.to_csr(),
        tabulate(wider_batch(a, b), height + b.height, width + b.width,
                 STORED(i < height ? j < width && a.has(i, j)
                                   : j >= width && b.has(i - height, j - width)),
                 VALUE(i < height ? a.at(item, i, j) : b.at(item, i - height, j - width))));
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
