// Every strategy of the sparse × dense product, whichever this machine would choose.
#include "tests/cpu/targets_and_operands.hpp"
// Highway's targets come first.
#include <boost/test/unit_test.hpp>
#include <optional>
#include <set>

#include "sparse/pattern/pattern.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/csr_format.hpp"
#include "src/cpu/spmm/packed_tiles.hpp"
#include "src/tensor/tensor_impl.hpp"
#include "tests/backend/reference.hpp"

namespace spgrad::test {
namespace {

using detail::cpu::Format;
using detail::cpu::Route;
using detail::cpu::SpmmProblem;
using detail::cpu::SpmmTraits;

constexpr std::array routes{Route::in_place, Route::packed, Route::folded_in_place, Route::folded,
                            Route::interleaved};

SpmmTraits zen(std::int64_t element) { return {{}, 32 / element, {512 << 10, 32 << 20}}; }
SpmmTraits ice_lake(std::int64_t element) { return {{}, 64 / element, {1280 << 10, 32 << 20}}; }

detail::Matrices matrices_of(const Tensor& x) {
  const auto& [data, dtype, shape, strides] = detail::view_of(x);
  return {data, dtype, shape[0], shape[1], shape[2], strides[0], strides[1], strides[2]};
}

// a @ x for x [batch, rows, columns], into a result that is laid out as `like`.
struct RawProduct {
  RawProduct(const CsrTensor& a, const Tensor& dense, const Tensor& like)
      : entries(a.values()),
        pattern(parts_of(a).pattern->view()),
        values(matrices_of(entries.expand({dense.shape()[0], 1, a.nnz()}))),
        x(matrices_of(dense)),
        out(matrices_of(like)) {}

  SpmmProblem problem() const { return {out, pattern, values, x, none}; }

  Tensor entries;
  detail::CsrView pattern;
  detail::Matrices values, x, out;
  detail::Epilogue none;
};

Tensor reference_product(const CsrTensor& a, const RawProduct& product, const Tensor& like) {
  const Tensor result = empty(like.shape(), {like.dtype()});
  detail::reference_backend().spmm(matrices_of(result), product.pattern,
                                   matrices_of(a.values().expand({product.x.batch, 1, a.nnz()})),
                                   product.x);
  return result;
}

// The strategy for CSR by rows and by tiles, and for packed tiles if this target has them.
template <class S>
void check_formats(detail::cpu::Strategy strategy, const SpmmProblem& problem,
                   const detail::cpu::PackedTiles<S>* packed, Tensor out, const Tensor& expected) {
  for (const Format format : {Format::rows, Format::tiles, Format::packed_tiles}) {
    if (format == Format::packed_tiles && packed == nullptr) continue;
    strategy.format = format;
    out.fill_(99);
    if (format == Format::packed_tiles) {
      run_product(strategy, problem, *packed);
    } else {
      run_strategy(strategy, problem);
    }
    subcase(name(format), [&] { expect_equal(out, expected); });
  }
}

// Runs each route that the operands admit, with each hint on and off, and adds it to `seen`.
template <class S>
void check_routes(const CsrTensor& a, const Tensor& x, Tensor out, std::set<Route>& seen) {
  const RawProduct product(a, x, out);
  const SpmmProblem problem = product.problem();
  const Tensor expected = reference_product(a, product, out);

  const auto element = static_cast<std::int64_t>(sizeof(detail::Math<S>));
  std::optional<detail::cpu::PackedTiles<S>> packed;
  if (detail::cpu::PackedTiles<S>::can_hold(product.pattern)) {
    packed.emplace(product.pattern, product.entries.data<S>().data(),
                   detail::cpu::TileLayout{0, true});
  }
  for (const SpmmTraits& traits : {zen(element), ice_lake(element)}) {
    for (const Route route : routes) {
      if (!admits(route, problem, traits)) continue;
      seen.insert(route);
      for (const bool hints : {false, true}) {
        auto strategy = plan_route(route, problem, traits);
        strategy.traffic = {.prefetch_x = hints, .stream_y = hints && !strategy.stages_y};
        strategy.preloads_x = hints && route == Route::in_place;
        if (hints && strategy.packs_x) strategy.threads_to_share = 1;
        subcase(
            text(x.shape(), " by route ", static_cast<int>(route), " in ", traits.lanes,
                 " lanes, hints ", hints),
            [&] { check_formats(strategy, problem, packed ? &*packed : nullptr, out, expected); });
      }
    }
  }
}

template <class S>
std::set<Route> check_all_routes() {
  constexpr DType dtype = dtype_of<S>();
  const RestoreRuntime restore;
  set_num_threads(3);
  Operands<detail::Math<S>> make;
  const CsrTensor a = make.matrix(150, 70).to(dtype);
  std::set<Route> seen;
  for (const Shape& size : std::vector<Shape>{{1, 1}, {1, 150}, {4, 3}, {9, 5}, {37, 2}, {3, 24}}) {
    const std::int64_t batch = size[0];
    const std::int64_t n = size[1];
    const auto stacked = [&](std::int64_t rows) { return make.dense({batch, rows, n}).to(dtype); };
    const auto side_by_side = [&](std::int64_t rows) {
      return make.dense({rows, batch, n}).to(dtype).permute({1, 0, 2});
    };
    const auto by_column = [&](std::int64_t rows) {
      return make.dense({batch, n, rows}).to(dtype).transpose();
    };
    on_every_target([&] {
      check_routes<S>(a, stacked(70), stacked(150), seen);
      check_routes<S>(a, side_by_side(70), side_by_side(150), seen);
      check_routes<S>(a, by_column(70), stacked(150), seen);
      check_routes<S>(a, stacked(70), by_column(150), seen);
    });
  }
  return seen;
}

// The choice for a square float32 matrix, which reads no data.
Route route_for(const SpmmTraits& traits, std::int64_t size, std::int64_t row_length,
                std::int64_t batch, std::int64_t n) {
  const detail::CsrView pattern{size, size, size * row_length, nullptr, nullptr, nullptr};
  const detail::Matrices values{nullptr, DType::float32, batch, 1, pattern.nnz, 0, 0, 1};
  const detail::Matrices x{nullptr, DType::float32, batch, size, n, size * n, n, 1};
  return choose_route({x, pattern, values, x, {}}, traits);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(spmm_strategies)

BOOST_AUTO_TEST_CASE(every_route_matches_the_reference) {
  BOOST_TEST(check_all_routes<float>().size() == routes.size());
  BOOST_TEST(check_all_routes<double>().size() == routes.size());
}

BOOST_AUTO_TEST_CASE(half_types_take_the_routes_that_convert) {
  BOOST_TEST((check_all_routes<Float16>() == std::set{Route::packed, Route::folded}));
}

// Shapes alone decide on these two, so the same operands take them on every machine.
BOOST_AUTO_TEST_CASE(tiny_and_widened_products_match_the_reference) {
  Operands<float> make;
  const auto check = [&](DType dtype, std::int64_t n, bool (*is_taken)(const SpmmProblem&)) {
    const CsrTensor a = make.matrix(12, 9).to(dtype);
    const Tensor x = make.dense({1, 9, n}).to(dtype);
    Tensor out = empty({1, 12, n}, {dtype});
    const RawProduct product(a, x, out);
    BOOST_TEST(is_taken(product.problem()));
    const Tensor expected = reference_product(a, product, out);
    on_every_target([&] {
      out.fill_(99);
      detail::cpu::spmm(product.out, product.pattern, product.values, product.x);
      expect_equal(out, expected);
    });
  };
  for (const std::int64_t n : {1, 3}) {
    for (const DType dtype : {DType::float32, DType::float64})
      check(dtype, n, detail::cpu::is_tiny);
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      check(dtype, n, detail::cpu::widens_operands);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_choice_follows_the_shapes_and_the_processor) {
  BOOST_TEST((route_for(zen(4), 4045, 24, 1, 32) == Route::in_place));
  BOOST_TEST((route_for(zen(4), 4045, 24, 4, 64) == Route::in_place));
  BOOST_TEST((route_for(zen(4), 4045, 24, 4, 5) == Route::folded));
  BOOST_TEST((route_for(ice_lake(4), 4045, 24, 4, 5) == Route::interleaved));
  // Only Ice Lake's L3 is so distant that 24 reads repay a copy.
  BOOST_TEST((route_for(zen(4), 4045, 24, 1, 256) == Route::in_place));
  BOOST_TEST((route_for(ice_lake(4), 4045, 24, 1, 256) == Route::packed));
  BOOST_TEST((route_for(zen(4), 4045, 100, 1, 256) == Route::packed));
}

BOOST_AUTO_TEST_CASE(tiles_are_chosen_where_they_repay_their_plan) {
  const auto format_for = [](SpmmTraits traits, detail::cpu::PatternStatistics sample,
                             std::int64_t n) {
    const detail::CsrView pattern{2000, 2000, 80'000, nullptr, nullptr, nullptr};
    const detail::Matrices values{nullptr, DType::float32, 1, 1, pattern.nnz, 0, 0, 1};
    const detail::Matrices x{nullptr, DType::float32, 1, 2000, n, 0, n, 1};
    traits.pattern = sample;
    return choose_strategy({x, pattern, values, x, {}}, traits).format;
  };
  const detail::cpu::PatternStatistics nodes{true, 0.35, 78, 0.9};
  const detail::cpu::PatternStatistics mesh{true, 0.5, 60, 0};
  const detail::cpu::PatternStatistics layer{false, 0.75, 30, 0};
  BOOST_TEST((format_for(zen(4), nodes, 1) == Format::tiles));
  BOOST_TEST((format_for(zen(4), mesh, 32) == Format::rows));
  BOOST_TEST((format_for(zen(4), mesh, 128) == Format::tiles));
  BOOST_TEST((format_for(zen(4), layer, 256) == Format::tiles));
  BOOST_TEST((format_for(ice_lake(4), layer, 256) == Format::rows));
  BOOST_TEST((format_for(zen(4), {}, 256) == Format::rows));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
