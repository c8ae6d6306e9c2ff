#include <boost/test/unit_test.hpp>
#include <fstream>
#include <span>
#include <tuple>

#include "calls.hpp"
#include "io/scratch_folder.hpp"

namespace spgrad::test {

BOOST_AUTO_TEST_SUITE(matrices)

BOOST_AUTO_TEST_CASE(each_layout_describes_itself) {
  for (const spgrad_layout layout : all_c_layouts) {
    const Matrix a(example_csr(ones({4, 3}, {DType::bfloat16})), layout);
    const spgrad_matrix_info info = info_of(a);
    BOOST_TEST(info.layout == layout);
    BOOST_TEST(info.dtype == SPGRAD_BFLOAT16);
    BOOST_TEST(info.device == 0);
    BOOST_TEST(Shape(std::span(info.shape, info.ndim)) == Shape({4, 2, 3}));
    BOOST_TEST(Shape({info.rows, info.cols, info.nnz}) == Shape({2, 3, 3}));
    BOOST_TEST((info.row_offsets != nullptr) == (layout == SPGRAD_CSR));
    BOOST_TEST((info.row_indices != nullptr) == (layout == SPGRAD_COO));
    BOOST_TEST((info.col_indices != nullptr) == (layout != SPGRAD_FROZEN));
    if (layout == SPGRAD_CSR) expect_indices(std::span(info.row_offsets, 3), {0, 2, 3});
    if (layout == SPGRAD_COO) expect_indices(std::span(info.row_indices, 3), {0, 0, 1});
    if (layout != SPGRAD_FROZEN) expect_indices(std::span(info.col_indices, 3), {0, 2, 1});
  }
}

// The inputs are sorted and full, where sharing them would be possible.
BOOST_AUTO_TEST_CASE(every_builder_copies_its_inputs) {
  Arg offsets(integers({0, 2}));
  Arg rows(integers({0, 0}));
  Arg cols(integers({0, 1}));
  Arg values(reals({3, 4}));
  std::array<MatrixHandle, 4> built;
  expect_ok(spgrad_matrix_csr(1, 2, offsets, cols, values, built[0].out()));
  expect_ok(spgrad_matrix_csr_from_unsorted(1, 2, offsets, cols, values, built[1].out()));
  expect_ok(spgrad_matrix_coo(1, 2, rows, cols, values, built[2].out()));
  expect_ok(spgrad_matrix_from_dense(Arg(values.tensor.unsqueeze(0)), built[3].out()));
  for (Arg* input : {&offsets, &rows, &cols, &values}) input->tensor.fill_(-1);
  for (const MatrixHandle& a : built) expect_values(dense_of(a), {3, 4});
}

BOOST_AUTO_TEST_CASE(only_plain_csr_needs_sorted_columns) {
  const Arg offsets(integers({0, 3}));
  const Arg cols(integers({2, 0, 2}));
  const Arg values(reals({1, 2, 4}));
  MatrixHandle a;
  expect_status(spgrad_matrix_csr(1, 3, offsets, cols, values, a.out()), SPGRAD_INDEX_ERROR,
                "csr_from_unsorted");
  expect_status(spgrad_matrix_coo(1, 2, Arg(integers({0, 0, 0})), cols, values, a.out()),
                SPGRAD_INDEX_ERROR, "out of range");
  expect_status(spgrad_matrix_csr(2, 3, offsets, cols, values, a.out()), SPGRAD_SHAPE_ERROR,
                "2 row offsets for 2 rows");
  expect_status(spgrad_matrix_csr(1, 3, offsets, values, values, a.out()), SPGRAD_DTYPE_ERROR,
                "int32 or int64");
  BOOST_TEST(*a.out() == nullptr);
  expect_ok(spgrad_matrix_csr_from_unsorted(1, 3, offsets, cols, values, a.out()));
  expect_values(dense_of(a), {2, 0, 5});
}

BOOST_AUTO_TEST_CASE(an_empty_array_needs_no_data) {
  const std::int64_t none = 0;
  const spgrad_view indices{nullptr, SPGRAD_INT32, 1, &none, nullptr, 0};
  const spgrad_view values{nullptr, SPGRAD_FLOAT64, 1, &none, nullptr, 0};
  MatrixHandle a;
  expect_ok(spgrad_matrix_coo(1, 2, &indices, &indices, &values, a.out()));
  expect_values(dense_of(a), {0, 0});
}

BOOST_AUTO_TEST_CASE(values_are_shared_but_not_with_a_snapshot) {
  Matrix a(example_csr(reals({1, 2, 3})));
  TensorHandle values;
  MatrixHandle frozen;
  MatrixHandle refrozen;
  MatrixHandle twin;
  MatrixHandle moved;
  expect_ok(spgrad_matrix_values(a, values.out()));
  expect_ok(spgrad_matrix_freeze(a, frozen.out()));
  expect_ok(spgrad_matrix_freeze(frozen, refrozen.out()));
  expect_ok(spgrad_matrix_with_values(a, values, twin.out()));
  expect_ok(spgrad_matrix_to_device(a, 0, moved.out()));
  static_cast<double*>(view_of(values).data)[0] = 9;
  a.reset();
  values.reset();
  frozen.reset();
  expect_values(dense_of(twin), {9, 0, 2, 0, 3, 0});
  expect_values(dense_of(moved), {9, 0, 2, 0, 3, 0});
  expect_values(dense_of(refrozen), {1, 0, 2, 0, 3, 0});
}

BOOST_AUTO_TEST_CASE(values_from_a_view_are_copied_and_the_pattern_is_shared) {
  for (const spgrad_layout layout : {SPGRAD_CSR, SPGRAD_COO}) {
    const Matrix a(example_csr(reals({1, 2, 3}).to(DType::float32)), layout);
    Arg values(reals({4, 0, 5, 0, 6, 0}).slice(0, 0, 6, 2));
    MatrixHandle changed;
    expect_ok(spgrad_matrix_with_values_copy(a, values, changed.out()));
    values.tensor.fill_(0);
    expect_values(dense_of(changed), {4, 0, 5, 0, 6, 0});
    BOOST_TEST(info_of(changed).layout == layout);
    BOOST_TEST(info_of(changed).col_indices == info_of(a).col_indices);
    expect_status(spgrad_matrix_with_values_copy(a, sevens({4}), MatrixHandle().out()),
                  SPGRAD_SHAPE_ERROR, "for 3 entries");
  }
}

BOOST_AUTO_TEST_CASE(a_frozen_matrix_hides_its_values) {
  const Matrix frozen(example_csr(reals({1, 2, 3})), SPGRAD_FROZEN);
  const Arg x(reals({1, 1, 1}));
  const Arg y(reals({1, 1}));
  const Arg out = sevens({3});
  TensorHandle values;
  MatrixHandle moved;
  const auto refused = [](spgrad_status status) {
    expect_status(status, SPGRAD_INVALID_ARGUMENT, "frozen");
  };
  refused(spgrad_matrix_values(frozen, values.out()));
  refused(spgrad_matrix_to_device(frozen, 0, moved.out()));
  refused(spgrad_matrix_with_values_copy(frozen, x, moved.out()));
  refused(spgrad_sddmm(frozen, sevens({2, 1}), sevens({1, 3}), out));
  refused(spgrad_matrix_save(frozen, "unwritten.mtx"));
  refused(spgrad_solve(frozen, y, nullptr, out, nullptr));
  refused(spgrad_matmul_backward(frozen, x, y, nullptr, out));
  expect_untouched(out);
}

BOOST_AUTO_TEST_CASE(a_copied_tensor_is_row_major_and_its_own) {
  Arg source(reals({1, 2, 3, 4, 5, 6}, {2, 3}).transpose());
  TensorHandle copy;
  expect_ok(spgrad_tensor_copy(source, 0, copy.out()));
  source.tensor.fill_(0);
  const spgrad_view view = view_of(copy);
  BOOST_TEST(Shape(std::span(view.shape, view.ndim)) == Shape({3, 2}));
  BOOST_TEST(Shape(std::span(view.strides, view.ndim)) == Shape({2, 1}));
  expect_values(borrow(static_cast<double*>(view.data), {6}), {1, 4, 2, 5, 3, 6});

  MatrixHandle misfit;
  expect_status(
      spgrad_matrix_with_values(Matrix(example_csr(reals({1, 2, 3}))), copy, misfit.out()),
      SPGRAD_SHAPE_ERROR, "for 3 entries");
}

BOOST_AUTO_TEST_SUITE_END()

namespace {

// A safetensors file of small int32 values, whose header is under 256 bytes.
void write_checkpoint(const std::string& path, const std::string& header,
                      std::initializer_list<char> values) {
  std::ofstream file(path, std::ios::binary);
  file << static_cast<char>(header.size()) << std::string(7, '\0') << header;
  for (const char value : values) file << value << std::string(3, '\0');
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(files, io_test::ScratchFolder)

BOOST_AUTO_TEST_CASE(a_matrix_comes_back_in_the_dtype_asked_for) {
  for (const spgrad_layout layout : {SPGRAD_CSR, SPGRAD_COO}) {
    for (const char* name : {"a.mtx", "a.npz"}) {
      const std::string path = folder() / name;
      expect_ok(spgrad_matrix_save(Matrix(example_csr(integers({1, 2, 3})), layout), path.c_str()));
      MatrixHandle stored;
      MatrixHandle converted;
      expect_ok(spgrad_matrix_load(path.c_str(), SPGRAD_AS_STORED, stored.out()));
      expect_ok(spgrad_matrix_load(path.c_str(), SPGRAD_FLOAT64, converted.out()));
      BOOST_TEST(info_of(stored).dtype == SPGRAD_INT64);
      expect_values(dense_of(converted), {1, 0, 2, 0, 3, 0});
    }
  }
}

BOOST_AUTO_TEST_CASE(a_tensor_comes_back) {
  const std::string path = folder() / "bias.npy";
  TensorHandle saved;
  TensorHandle loaded;
  expect_ok(spgrad_tensor_copy(Arg(reals({1, 2})), 0, saved.out()));
  expect_ok(spgrad_tensor_save(saved, path.c_str()));
  expect_ok(spgrad_tensor_load(path.c_str(), SPGRAD_FLOAT32, loaded.out()));
  const spgrad_view view = view_of(loaded);
  BOOST_TEST_REQUIRE(view.dtype == SPGRAD_FLOAT32);
  expect_values(borrow(static_cast<float*>(view.data), {view.shape[0]}), {1, 2});
}

BOOST_AUTO_TEST_CASE(a_checkpoint_is_read_by_name) {
  const std::string header = R"({"w":{"dtype":"I32","shape":[1,2],"data_offsets":[0,8]},)"
                             R"("b":{"dtype":"I32","shape":[1],"data_offsets":[8,12]}})";
  const std::string path = folder() / "model.safetensors";
  write_checkpoint(path, header, {0, 5, 6});
  MatrixHandle weight;
  TensorHandle bias;
  expect_status(
      spgrad_matrix_load_with(path.c_str(), "absent", SPGRAD_FLOAT64, nullptr, weight.out()),
      SPGRAD_FILE_ERROR, "absent");
  expect_ok(spgrad_matrix_load_with(path.c_str(), "w", SPGRAD_FLOAT64, nullptr, weight.out()));
  expect_ok(spgrad_tensor_load_with(path.c_str(), "b", SPGRAD_AS_STORED, nullptr, bias.out()));
  expect_values(dense_of(weight), {0, 5});
  BOOST_TEST(info_of(weight).nnz == 1);
  BOOST_TEST(*static_cast<std::int32_t*>(view_of(bias).data) == 6);

  std::string names;
  const auto append = [](const char* name, void* list) {
    *static_cast<std::string*>(list) += name;
  };
  expect_ok(spgrad_tensor_names(path.c_str(), nullptr, append, &names));
  auto limits = sized<spgrad_file_limits>();
  limits.header_bytes = header.size() - 1;
  expect_status(spgrad_tensor_names(path.c_str(), &limits, append, &names), SPGRAD_FILE_ERROR,
                "header_bytes");
  BOOST_TEST(names == "bw");
}

BOOST_AUTO_TEST_CASE(each_limit_can_be_lowered_or_lifted) {
  const std::string text = folder() / "a.mtx";
  const std::string packed = folder() / "a.mtx.gz";
  const std::string checkpoint = folder() / "a.safetensors";
  std::ofstream(text) << "%%MatrixMarket matrix coordinate real general\n% c\n1 2 1\n1 2 5\n";
  save(packed, load_coo(text));
  write_checkpoint(checkpoint, R"({"w":{"dtype":"I32","shape":[1,2],"data_offsets":[0,8]}})",
                   {0, 5});

  using Limits = spgrad_file_limits;
  for (const auto& [field, name, path] :
       {std::tuple{&Limits::line_bytes, "line_bytes", text.c_str()},
        {&Limits::comment_bytes, "comment_bytes", text.c_str()},
        {&Limits::shape_bytes, "shape_bytes", text.c_str()},
        {&Limits::extent, "extent", text.c_str()},
        {&Limits::rank, "rank", checkpoint.c_str()},
        {&Limits::header_bytes, "header_bytes", checkpoint.c_str()},
        {&Limits::nesting, "nesting", checkpoint.c_str()},
        {&Limits::decompressed_bytes, "decompressed_bytes", packed.c_str()}}) {
    auto limits = sized<Limits>();
    limits.*field = 1;
    MatrixHandle a;
    TensorHandle x;
    expect_status(spgrad_matrix_load_with(path, nullptr, SPGRAD_FLOAT64, &limits, a.out()),
                  SPGRAD_FILE_ERROR, std::string("FileLimits::") + name);
    expect_status(spgrad_tensor_load_with(path, nullptr, SPGRAD_FLOAT64, &limits, x.out()),
                  SPGRAD_FILE_ERROR, std::string("FileLimits::") + name);
    limits.*field = UINT64_MAX;
    expect_ok(spgrad_matrix_load_with(path, nullptr, SPGRAD_FLOAT64, &limits, a.out()));
    expect_ok(spgrad_tensor_load_with(path, nullptr, SPGRAD_FLOAT64, &limits, x.out()));
    expect_values(dense_of(a), {0, 5});
    BOOST_TEST(static_cast<const double*>(view_of(x).data)[1] == 5);
  }
}

BOOST_AUTO_TEST_CASE(a_bad_file_is_a_status) {
  const std::string path = folder() / "a.mtx";
  std::ofstream(path) << "no matrix\n";
  MatrixHandle a;
  expect_status(spgrad_matrix_load(path.c_str(), SPGRAD_FLOAT32, a.out()), SPGRAD_FILE_ERROR, path);
  BOOST_TEST(*a.out() == nullptr);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
