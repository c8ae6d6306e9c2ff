// Copies and views between tensors and Eigen's types.
#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <spgrad/eigen.hpp>
#include <spgrad/spgrad.hpp>
#include <utility>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using ByRows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Csc = Eigen::SparseMatrix<double>;
using Csr = Eigen::SparseMatrix<double, Eigen::RowMajor>;
using TinyCsr = Eigen::SparseMatrix<double, Eigen::RowMajor, std::int8_t>;

template <class E>
concept Borrowable = requires(E&& source) {
  borrow(std::forward<E>(source));
};
static_assert(Borrowable<MatrixXd&> && Borrowable<const MatrixXd&> && Borrowable<const Csc&>);
static_assert(Borrowable<Eigen::Map<MatrixXd>> && Borrowable<Eigen::Map<Csr>>);
static_assert(Borrowable<Eigen::Ref<MatrixXd>> && Borrowable<Eigen::Ref<const MatrixXd>&>);
static_assert(!Borrowable<MatrixXd> && !Borrowable<const MatrixXd> && !Borrowable<Eigen::Array3d>);
static_assert(!Borrowable<Csc> && !Borrowable<Eigen::SparseVector<double>>);
static_assert(!Borrowable<Eigen::Ref<const MatrixXd>> && !Borrowable<Eigen::Ref<const Csc>>);
static_assert(!Borrowable<EigenOperator<double>>);
static_assert(!Borrowable<decltype(MatrixXd() * 2)> && !Borrowable<decltype(Csc() * 2)>);

template <class T>
concept Viewable = requires(T&& source) {
  eigen_view<MatrixXd>(std::forward<T>(source));
};
static_assert(Viewable<Tensor&> && Viewable<const Tensor&> && !Viewable<Tensor>);

MatrixXd counting() { return MatrixXd{{1, 2, 3}, {4, 5, 6}}; }

// [[1, _, 2], [_, 3, _]], inserted out of order and left uncompressed.
template <class E>
E loose() {
  E a(2, 3);
  a.insert(1, 1) = 3;
  a.insert(0, 2) = 2;
  a.insert(0, 0) = 1;
  return a;
}

void expect_example(const CsrTensor& a, Where where = Where()) {
  expect(a.shape() == Shape{2, 3}, text("the shape is ", a.shape()), where);
  expect_indices(a.row_offsets(), {0, 2, 3}, where);
  expect_indices(a.col_indices(), {0, 2, 1}, where);
  expect_values(a.values(), {1, 2, 3}, where);
}

template <class T>
void expect_round_trip(DType dtype) {
  const Tensor original = reals({1, 2, 3}).to(dtype);
  const auto vector = to_eigen<Eigen::Matrix<T, Eigen::Dynamic, 1>>(original);
  expect(vector[1] == T(2), text("a wrong element in ", dtype));
  expect_equal(from_eigen(vector), original);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(eigen_dense)

BOOST_AUTO_TEST_CASE(from_eigen_copies_any_expression) {
  MatrixXd m = counting();
  const Tensor copy = from_eigen(m);
  expect_tensor(from_eigen(m.transpose()), {3, 2}, {1, 4, 2, 5, 3, 6});
  expect_tensor(from_eigen(m.array() + 1), {2, 3}, {2, 3, 4, 5, 6, 7});
  expect_tensor(from_eigen(m.lazyProduct(VectorXd::Ones(3))), {2}, {6, 15});
  expect_tensor(from_eigen(m.row(1)), {3}, {4, 5, 6});
  expect_tensor(from_eigen(m.leftCols(1)), {2, 1}, {1, 4});
  expect_tensor(from_eigen(m.triangularView<Eigen::Upper>()), {2, 3}, {1, 2, 3, 0, 5, 6});
  expect_tensor(from_eigen(m.col(0).asDiagonal()), {2, 2}, {1, 0, 0, 4});
  expect_tensor(from_eigen(MatrixXd(0, 3)), {0, 3}, {});
  m.setZero();
  expect_tensor(copy, {2, 3}, {1, 2, 3, 4, 5, 6});
  BOOST_CHECK(copy.is_contiguous());
}

BOOST_AUTO_TEST_CASE(every_dtype_has_a_scalar) {
  expect_round_trip<Eigen::half>(DType::float16);
  expect_round_trip<Eigen::bfloat16>(DType::bfloat16);
  expect_round_trip<float>(DType::float32);
  expect_round_trip<double>(DType::float64);
  expect_round_trip<std::complex<float>>(DType::complex64);
  expect_round_trip<Complex>(DType::complex128);
  expect_round_trip<std::int32_t>(DType::int32);
  expect_round_trip<std::int64_t>(DType::int64);
}

BOOST_AUTO_TEST_CASE(borrow_shares_memory_at_any_strides) {
  MatrixXd m = counting();
  const Tensor whole = borrow(m);
  BOOST_CHECK(whole.strides() == Shape({1, 2}));
  expect_tensor(borrow(m.row(1).tail(2)), {2}, {5, 6});
  expect_tensor(borrow(m.diagonal()), {2}, {1, 5});
  expect_tensor(borrow(m.transpose().array()), {3, 2}, {1, 4, 2, 5, 3, 6});
  expect_tensor(borrow(EigenView<ByRows>(&m(1, 2), 2, 2, {-1, -4})), {2, 2}, {6, 4, 3, 1});
  borrow(m.block(0, 1, 1, 2)).fill_(9);
  m(1, 0) = 7;
  expect_tensor(whole, {2, 3}, {1, 9, 9, 7, 5, 6});

  EXPECT_ERROR(AutogradError, "fill_", borrow(std::as_const(m)).fill_(0));
  EXPECT_ERROR(AutogradError, "fill_", borrow(std::as_const(m).col(0)).fill_(0));
  EXPECT_ERROR(AutogradError, "fill_", borrow(Eigen::Map<const VectorXd>(m.data(), 2)).fill_(0));
}

BOOST_AUTO_TEST_CASE(copies_and_views_take_any_strides_in_any_mode) {
  Restrider restrider;
  for (const Strides strides : all_strides) {
    Tensor t = restrider.copy(from_eigen(counting()), strides).requires_grad_();
    for (const Mode mode : all_modes) {
      subcase(text(strides, ", ", mode), [&] {
        const ScopedMode scope(mode);
        const Tensor row = t.select(0, 1);
        BOOST_CHECK(to_eigen<MatrixXd>(t) == counting());
        BOOST_CHECK(to_eigen<ByRows>(t) == counting());
        BOOST_CHECK(eigen_view<MatrixXd>(t) == counting());
        BOOST_CHECK(eigen_view<ByRows>(t) == counting());
        expect_tensor(from_eigen(to_eigen<Eigen::RowVector3d>(row)), {3}, {4, 5, 6});
        expect_tensor(from_eigen(to_eigen<MatrixXd>(row)), {3, 1}, {4, 5, 6});
        expect_tensor(from_eigen(eigen_view<Eigen::RowVectorXd>(row)), {3}, {4, 5, 6});
        expect_tensor(from_eigen(eigen_view<Eigen::ArrayXd>(row)), {3}, {4, 5, 6});
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(a_view_follows_its_tensor) {
  Tensor t = reals({1, 2});
  const Tensor repeated = t.expand({2, 2});
  const auto view = eigen_view<MatrixXd>(repeated);
  t.mul_(2);
  BOOST_CHECK(view == MatrixXd({{2, 4}, {2, 4}}));
  const Tensor none = reals({}, {0, 3});
  BOOST_CHECK(eigen_view<MatrixXd>(none).cols() == 3 && to_eigen<MatrixXd>(none).cols() == 3);
}

BOOST_AUTO_TEST_CASE(mismatches_are_typed_errors) {
  using AtMostTwo = Eigen::Matrix<double, Eigen::Dynamic, 1, Eigen::ColMajor, 2>;
  const Tensor t = from_eigen(counting());
  const Tensor meta = t.to(Device::meta());
  expect_mentions(EXPECT_ERROR(DTypeError, "to_eigen", to_eigen<Eigen::MatrixXf>(t)),
                  {"float64", "float32"});
  expect_mentions(EXPECT_ERROR(ShapeError, "to_eigen", to_eigen<VectorXd>(t)),
                  {"[2, 3]", "3 columns"});
  expect_mentions(EXPECT_ERROR(ShapeError, "to_eigen", to_eigen<AtMostTwo>(t.select(0, 0))),
                  {"3 rows", "at most 2"});
  EXPECT_ERROR(ShapeError, "to_eigen", to_eigen<Eigen::RowVector3d>(reals({1, 2})));
  EXPECT_ERROR(ShapeError, "to_eigen", to_eigen<MatrixXd>(t.unsqueeze(0)));
  EXPECT_ERROR(ShapeError, "to_eigen", to_eigen<MatrixXd>(sum(t)));
  EXPECT_ERROR(DeviceError, "to_eigen", to_eigen<MatrixXd>(meta));
  EXPECT_ERROR(DeviceError, "eigen_view", eigen_view<MatrixXd>(meta));
  EXPECT_ERROR(DTypeError, "eigen_view", eigen_view<Eigen::MatrixXf>(t));
  EXPECT_ERROR(ShapeError, "eigen_view", eigen_view<Eigen::ArrayXd>(t));

  const RestoreRuntime restore;
  set_allocation_limit(8);
  EXPECT_ERROR(MemoryError, "from_eigen", from_eigen(counting()));
}

BOOST_AUTO_TEST_CASE(to_eigen_reads_a_gpu) {
  if (!cuda_available()) return;
  BOOST_CHECK(to_eigen<MatrixXd>(from_eigen(counting()).to(Device::cuda())) == counting());
  expect_example(from_eigen(to_eigen<Csc>(example_coo(reals({1, 2, 3})).to(Device::cuda()))));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(eigen_sparse)

BOOST_AUTO_TEST_CASE(from_eigen_takes_any_storage) {
  Csc a = loose<Csc>();
  expect_example(from_eigen(a));
  expect_example(from_eigen(loose<Csr>()));
  expect_example(from_eigen(loose<TinyCsr>()));
  a.makeCompressed();
  const CsrTensor copy = from_eigen(Eigen::Ref<const Csc>(a));
  a.coeffRef(0, 0) = 0;
  expect_example(copy);
  expect_values(from_eigen(a).values(), {0, 2, 3});
  BOOST_CHECK(from_eigen(Csc()).shape() == Shape({0, 0}));
}

BOOST_AUTO_TEST_CASE(from_eigen_takes_expressions) {
  const Csc a = loose<Csc>();
  expect_tensor(from_eigen(a.transpose()).to_dense(), {3, 2}, {1, 0, 0, 3, 2, 0});
  expect_tensor(from_eigen(a.rightCols(2)).to_dense(), {2, 2}, {0, 2, 3, 0});
  expect_tensor(from_eigen(a.block(0, 1, 1, 2)).to_dense(), {1, 2}, {0, 2});
  expect_tensor(from_eigen(a.row(0)).to_dense(), {1, 3}, {1, 0, 2});
  expect_tensor(from_eigen(a + 2 * a).to_dense(), {2, 3}, {3, 0, 6, 0, 9, 0});
  expect_tensor(from_eigen(a * Csc(a.transpose())).to_dense(), {2, 2}, {5, 0, 0, 9});
  const Csc square = a.rightCols(2);
  expect_tensor(from_eigen(square.selfadjointView<Eigen::Lower>()).to_dense(), {2, 2},
                {0, 3, 3, 0});
}

BOOST_AUTO_TEST_CASE(a_map_may_be_unsorted_but_not_invalid) {
  using Wide = Eigen::Map<const Eigen::SparseMatrix<double, Eigen::RowMajor, std::int64_t>>;
  std::vector<std::int64_t> offsets{0, 3, 4};
  std::vector<std::int64_t> cols{2, 0, 2, 1};
  const std::vector<double> values{0.5, 1, 1.5, 3};
  const Wide map(2, 3, 4, offsets.data(), cols.data(), values.data());
  expect_example(from_eigen(map));
  expect_mentions(EXPECT_ERROR(IndexError, "borrow", borrow(map)), {"row 0", "from_eigen"});
  expect_values(borrow(map.transpose()).to_dense(), {1, 0, 0, 3, 2, 0});

  cols[1] = std::int64_t{1} << 32;  // 0, if it were narrowed
  EXPECT_ERROR(IndexError, "from_eigen", from_eigen(map));
  EXPECT_ERROR(IndexError, "borrow", borrow(map.transpose()));
  offsets[1] = 5;
  EXPECT_ERROR(IndexError, "borrow", borrow(map));
}

BOOST_AUTO_TEST_CASE(sparse_vectors_are_columns) {
  using Vector = Eigen::SparseVector<double, Eigen::ColMajor, std::int64_t>;
  auto v = to_eigen<Vector>(reals({0, 5, 0, 6}));
  BOOST_CHECK(v.size() == 4 && v.nonZeros() == 2 && v.coeff(3) == 6);
  expect_tensor(from_eigen(v).to_dense(), {4, 1}, {0, 5, 0, 6});
  expect_tensor(borrow(v).to_dense(), {4, 1}, {0, 5, 0, 6});
  expect_tensor(borrow(v.transpose()).to_dense(), {1, 4}, {0, 5, 0, 6});
  EXPECT_ERROR(ShapeError, "to_eigen", to_eigen<Vector>(example_csr(reals({1, 2, 3}))));
  EXPECT_ERROR(ShapeError, "from_eigen", from_eigen(Vector(std::int64_t{1} << 31)));
}

BOOST_AUTO_TEST_CASE(borrow_shares_the_values_of_compressed_rows) {
  Csr a = loose<Csr>();
  expect_mentions(EXPECT_ERROR(ShapeError, "borrow", borrow(a)), {"makeCompressed"});
  a.makeCompressed();
  const CsrTensor shared = borrow(a);
  expect_example(shared);
  const CsrTensor last_row = borrow(a.bottomRows(1));
  expect_indices(last_row.row_offsets(), {0, 1});
  last_row.values().fill_(8);
  a.coeffRef(0, 0) = 7;
  expect_values(shared.values(), {7, 2, 8});
  EXPECT_ERROR(AutogradError, "fill_", borrow(std::as_const(a)).values().fill_(0));
  EXPECT_ERROR(AutogradError, "fill_", borrow(std::as_const(a).transpose()).values().fill_(0));

  const Csr none(2, 3);
  expect_indices(borrow(none).row_offsets(), {0, 0, 0});
  auto tiny = loose<TinyCsr>();
  tiny.makeCompressed();
  expect_example(borrow(tiny));
}

BOOST_AUTO_TEST_CASE(a_gradient_lines_up_with_compressed_columns) {
  Csc a = loose<Csc>();
  a.makeCompressed();
  const CooTensor shared = borrow(a).requires_grad_();
  const Tensor values = shared.values();
  BOOST_CHECK(values.data<double>().data() == a.valuePtr());
  expect_values(values, {1, 3, 2});
  sum(matmul(shared, reals({10, 20, 30}))).backward();
  expect_grad(values, {10, 20, 30});
  expect_tensor(borrow(a.rightCols(2)).to_dense(), {2, 2}, {0, 2, 3, 0});
}

BOOST_AUTO_TEST_CASE(to_eigen_sorts_and_sums) {
  const CooTensor listed = coo({1, 0, 0, 0}, {1, 2, 0, 2}, leaf({3, 0.5, 1, 1.5}), {2, 3});
  const CsrTensor strided = example_csr(reals({1, 0, 2, 0, 3}).slice(0, 0, 5, 2));
  for (const Mode mode : all_modes) {
    const ScopedMode scope(mode);
    const auto by_rows = to_eigen<Csr>(listed);
    expect_example(borrow(by_rows));  // which refuses all but sorted, compressed rows
    const auto by_columns = to_eigen<Csc>(strided);
    expect_values(borrow(by_columns).values(), {1, 3, 2});
    expect_example(from_eigen(by_columns));
    expect_example(from_eigen(to_eigen<Csc>(listed)));
    expect_example(from_eigen(to_eigen<TinyCsr>(strided)));
    expect_example(from_eigen(to_eigen<Csr>(listed.to_dense())));
    BOOST_CHECK(to_eigen<MatrixXd>(listed) == MatrixXd({{1, 0, 2}, {0, 3, 0}}));
  }
  BOOST_CHECK(to_eigen<Csc>(example_csr(reals({0, 0, 0}))).nonZeros() == 3);
  BOOST_CHECK(to_eigen<Csc>(reals({}, {0, 3})).cols() == 3);
}

BOOST_AUTO_TEST_CASE(mismatches_are_typed_errors) {
  const CsrTensor a = example_csr(reals({1, 2, 3}));
  EXPECT_ERROR(DTypeError, "to_eigen", to_eigen<Csc>(a.to(DType::float32)));
  EXPECT_ERROR(ShapeError, "to_eigen", to_eigen<Csc>(example_csr(reals({1, 2, 3}, {1, 3}))));
  EXPECT_ERROR(DeviceError, "to_eigen", to_eigen<Csc>(a.to(Device::meta())));

  const auto filled = [](const Shape& shape) {
    return to_eigen<TinyCsr>(ones(shape, {.dtype = DType::float64}));
  };
  BOOST_CHECK(filled({127, 1}).nonZeros() == 127);
  expect_mentions(EXPECT_ERROR(IndexError, "to_eigen", filled({128, 1})), {"128 rows", "127"});
  expect_mentions(EXPECT_ERROR(IndexError, "to_eigen", filled({1, 128})), {"128 columns"});
  expect_mentions(EXPECT_ERROR(IndexError, "to_eigen", filled({16, 8})), {"128 entries"});
}

BOOST_AUTO_TEST_CASE(a_handle_of_either_layout_converts) {
  const CooTensor listed = coo({1, 0, 1}, {0, 1, 0}, tensor<double>({3, 4, 5}), {2, 2});
  for (const AnySparse& a : std::vector<AnySparse>{listed, listed.to_csr()}) {
    const auto converted = to_eigen<Eigen::SparseMatrix<double>>(a);
    BOOST_TEST(converted.coeff(1, 0) == 8);
    BOOST_TEST(converted.coeff(0, 1) == 4);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
