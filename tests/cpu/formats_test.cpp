// Tiles, slices and windows, through the public API and on patterns that choose each of them.
#include "tests/cpu/targets_and_operands.hpp"
// Highway's targets come first.
#include <boost/test/unit_test.hpp>

#include "sparse/pattern/pattern.hpp"
#include "src/cpu/spmm/row_blocks.hpp"

namespace spgrad::test {
namespace {

bool has_tiles() { return detail::cpu::sparse_kernels<float>().packed_tiles != nullptr; }

void expect_format(const std::string& format) {
  expect(last_product_strategy().starts_with(format),
         text("it ran as '", last_product_strategy(), "', not as ", format));
}

// Only the rows that store these columns may see them.
Tensor poisoned(Tensor x) {
  x.select(0, 0).fill_(nan);
  x.select(0, x.shape()[0] / 2).fill_(inf);
  return x;
}

// Freezes once on each target, and compares each width with CSR on the reference.
template <class T>
void check_frozen(const CsrTensor& a, const std::vector<std::int64_t>& counts,
                  const std::string& narrow_format = "packed tiles") {
  Operands<T> make;
  const std::int64_t rows = a.shape()[0];
  const std::int64_t cols = a.shape()[1];
  const Tensor bias = make.dense({rows}).to(a.dtype());
  const Tensor inputs = make.dense({21, cols}).to(a.dtype());
  const Tensor g = make.dense({rows, 3}).to(a.dtype());
  Tensors operands;
  for (const std::int64_t n : counts)
    operands.push_back(poisoned(make.dense({cols, n}).to(a.dtype())));

  Tensors expected;
  {
    const OnReference reference;
    for (const Tensor& x : operands) expected.push_back(matmul(a, x));
    expected.push_back(relu(linear(inputs, a, bias)));
    expected.push_back(matmul(a.transpose(), g));
  }
  on_every_target([&] {
    const FrozenMatrix frozen = freeze(a);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      subcase(text(a.shape(), " ", a.dtype(), " by ", counts[i]), [&] {
        expect_equal(matmul(frozen, operands[i]), expected[i]);
        if (counts[i] == 8 && has_tiles()) expect_format(narrow_format);
      });
    }
    expect_equal(linear(inputs, frozen, bias, Activation::relu), expected[counts.size()]);
    // Its gradient needs the CSR back.
    const Tensor x = zeros({cols, 3}, {a.dtype()}).requires_grad_();
    expect_equal(grad(matmul(frozen, x), {x}, g)[0], expected.back());
  });
}

template <class T>
void check_frozen_formats(DType dtype, const std::vector<std::int64_t>& many) {
  const RestoreRuntime restore;
  set_num_threads(3);
  Operands<T> make;
  const std::vector<std::int64_t> few{1, 8, 20, 70, 130};
  // Bands of 256 columns with shared loads and without, then of 512, and then none.
  check_frozen<T>(make.layer(70, 600, 30).to(dtype), many);
  check_frozen<T>(make.layer(140, 520, 11).to(dtype), few);
  check_frozen<T>(make.layer(50, 1100, 6).to(dtype), few);
  check_frozen<T>(make.mesh(1000).to(dtype), many);
  check_frozen<T>(make.layer(400, 700, 1).to(dtype), few);
  // Its results as a layer are staged in several parts.
  check_frozen<T>(make.layer(2500, 40, 20).to(dtype), {8});
  // Rows that are cut into pieces: in a graph, and in a matrix too wide for bands or for slices.
  const auto hub = [](auto r, auto c) { return r == 7 || (r * 31 + c) % 997 == 0; };
  check_frozen<T>(make.where(200, 5000, hub).to(dtype), few);
  const auto most = [](auto r, auto c) { return (r + c) % 50 != 0; };
  check_frozen<T>(make.where(4, 68'000, most).to(dtype), {1, 8});
}

template <class T>
void check_windows(DType dtype) {
  Operands<T> make;
  const auto band = [](auto r, auto c) { return std::abs(r - c) <= 12 && (r + 2 * c) % 7 != 0; };
  // Rows that alternate between long and short, so that they are worth sorting.
  const auto uneven = [](auto r, auto c) { return (r * 5 + c) % (r % 2 == 0 ? 2 : 3) == 0; };
  const auto full = [](auto /*r*/, auto c) { return c % 20 != 0; };
  for (const CsrTensor& wide : {make.where(301, 301, band), make.where(70, 333, uneven),
                                make.where(16, 4500, full), make.where(48, 33, full)}) {
    const CsrTensor a = wide.to(dtype);
    const Tensor finite = make.dense({a.shape()[1]}).to(dtype);
    for (const Tensor& x : {finite, poisoned(finite.clone())}) {
      const Tensor expected = [&] {
        const OnReference reference;
        return matmul(a, x);
      }();
      on_every_target([&] {
        subcase(text(a.shape(), " ", dtype), [&] {
          expect_equal(matmul(freeze(a), x), expected);
          const bool has_windows = detail::cpu::sparse_kernels<T>().spmv_windows != nullptr;
          expect_format(has_windows ? "windows" : "slices");
        });
      });
    }
  }
}

template <class T>
void check_csr_tiles() {
  Operands<T> make;
  const CsrTensor mesh = make.mesh(250);
  for (const std::int64_t n : widths()) {
    const Tensor x = poisoned(make.dense({250, n}));
    expect_like_reference(text("width ", n), [&] { return matmul(mesh, x); });
    expect_format("tiles");
  }
  // Every mask occurs, and the block with the long row goes row by row.
  const CsrTensor band = make.where(150, 2100, [](auto r, auto c) {
    return r == 140 || (std::abs(r - c) < 40 && (r * r + c * 7) % 11 < 9);
  });
  const Tensor x = poisoned(make.dense({2100, 256}));
  const Tensor items = make.dense({64, 2100, 5});
  expect_like_reference("a wide operand", [&] { return matmul(band, x); });
  expect_like_reference("a folded batch", [&] { return matmul(band, items); });
  expect_format("tiles");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(spmm_formats)

BOOST_AUTO_TEST_CASE(tiles_over_csr_match_the_reference) {
  check_csr_tiles<float>();
  check_csr_tiles<double>();
}

BOOST_AUTO_TEST_CASE(frozen_tiles_match_the_reference) {
  check_frozen_formats<float>(DType::float32, widths());
  check_frozen_formats<double>(DType::float64, widths());
}

BOOST_AUTO_TEST_CASE(frozen_half_types_match_the_reference) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    check_frozen_formats<float>(dtype, {1, 3, 8, 37});
  }
}

BOOST_AUTO_TEST_CASE(windows_match_the_reference) {
  check_windows<float>(DType::float32);
  check_windows<double>(DType::float64);
  check_windows<float>(DType::bfloat16);
}

BOOST_AUTO_TEST_CASE(the_sample_tells_nodes_layers_and_graphs_apart) {
  Operands<float> make;
  const auto sample = [](const CsrTensor& a) {
    return detail::cpu::sample_statistics(parts_of(a).pattern->view());
  };
  const auto mesh = sample(make.mesh(1000));
  BOOST_TEST(mesh.is_local);
  BOOST_TEST(mesh.node_share > 0.75);
  BOOST_TEST(mesh.loads_per_entry < 0.45);
  // Three rows have 1 − 0.7³ of the columns, and 3 × 0.3 entries for each.
  const auto layer = sample(make.layer(1000, 1000, 30));
  BOOST_TEST(layer.loads_per_entry == 0.73, boost::test_tools::tolerance(0.1));
  BOOST_TEST(layer.node_share == 0);
  const auto graph = sample(make.layer(1000, 1000, 1));
  BOOST_TEST(!graph.is_local);
  BOOST_TEST(graph.loads_per_entry > 0.9);
}

// Random reals, whose sums would show any change of order.
BOOST_AUTO_TEST_CASE(the_bits_depend_on_neither_the_threads_nor_the_call) {
  const RestoreRuntime restore;
  Random random(5);
  const auto results = [&](int threads) {
    set_num_threads(threads);
    random = Random(5);
    Operands<float> make;
    Tensors all;
    for (const CsrTensor& pattern : {make.mesh(2000), make.layer(300, 600, 30)}) {
      const CsrTensor a = pattern.with_values(random.tensor({pattern.nnz()}, {DType::float32}));
      const FrozenMatrix frozen = freeze(a);
      for (const std::int64_t n : {1, 20, 256}) {
        const Tensor x = random.tensor({a.shape()[1], n}, {DType::float32});
        all.push_back(matmul(a, x));
        expect_equal(matmul(a, x), all.back());
        all.push_back(matmul(frozen, x));
      }
    }
    return all;
  };
  const Tensors serial = results(1);
  const Tensors threaded = results(5);
  for (std::size_t i = 0; i < serial.size(); ++i) expect_equal(threaded[i], serial[i]);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
