// What the C API promises whatever the call: refusals, messages, struct sizes and allocations.
#include <boost/test/unit_test.hpp>
#include <functional>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>

#include "calls.hpp"
#include "serving/watched_heap.hpp"

namespace spgrad::test {
namespace {

constexpr std::int32_t absent_device = 1000;

struct Operands {
  CsrTensor source = to_csr(reals({2, 0, 0, 4}, {2, 2}));
  Matrix a{source};
  Matrix frozen{source, SPGRAD_FROZEN};
  Arg x{reals({2, 4})};
  Arg out = sevens({2});
};

// Calls `function` with each pointer among `arguments` made null in turn. A null one is optional.
template <class... Parameters>
void expect_nulls_refused(spgrad_status (*function)(Parameters...),
                          std::type_identity_t<Parameters>... arguments) {
  for (std::size_t chosen = 0; chosen < sizeof...(Parameters); ++chosen) {
    std::size_t index = 0;
    bool changed = false;
    const auto vary = [&]<class T>(T argument) {
      const bool is_chosen = index++ == chosen;
      if constexpr (std::is_pointer_v<T>) {
        if (is_chosen) changed = std::exchange(argument, nullptr) != nullptr;
      }
      return argument;
    };
    const std::tuple<Parameters...> varied{vary(arguments)...};
    if (changed) expect_status(std::apply(function, varied), SPGRAD_INVALID_ARGUMENT, "is null");
  }
}

// A struct as a later header would declare it.
template <class T>
struct Grown {
  Grown() { known.struct_size = sizeof *this; }

  T known{};
  std::int64_t added = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(refusals, Operands)

BOOST_AUTO_TEST_CASE(null_pointers) {
  const Arg offsets(integers({0, 1, 2}));
  const Arg indices(integers({0, 1}));
  TensorHandle values;
  FactorizationHandle factors;
  expect_ok(spgrad_matrix_values(a, values.out()));
  expect_ok(spgrad_factorize(a, nullptr, factors.out()));
  const Arg square(source.to_dense());
  const Arg entries = sevens({source.nnz()});
  spgrad_matrix* matrix = nullptr;
  spgrad_tensor* dense = nullptr;
  spgrad_factorization* factored = nullptr;
  DLManagedTensor* managed = nullptr;
  DLManagedTensorVersioned* versioned = nullptr;
  auto info = sized<spgrad_matrix_info>();
  spgrad_view view{};
  std::int32_t count = 0;
  std::size_t bytes = 0;
  const auto none = SPGRAD_ACTIVATION_NONE;
  const auto ignore_name = [](const char* /*name*/, void* /*context*/) {};

  expect_nulls_refused(spgrad_matrix_load, "a.mtx", SPGRAD_FLOAT32, &matrix);
  expect_nulls_refused(spgrad_matrix_load_with, "a.npz", nullptr, SPGRAD_FLOAT32, nullptr, &matrix);
  expect_nulls_refused(spgrad_matrix_csr, 2, 2, offsets, indices, x, &matrix);
  expect_nulls_refused(spgrad_matrix_csr_from_unsorted, 2, 2, offsets, indices, x, &matrix);
  expect_nulls_refused(spgrad_matrix_coo, 2, 2, indices, indices, x, &matrix);
  expect_nulls_refused(spgrad_matrix_from_dense, x, &matrix);
  expect_nulls_refused(spgrad_matrix_freeze, a, &matrix);
  expect_nulls_refused(spgrad_matrix_to_device, a, 0, &matrix);
  expect_nulls_refused(spgrad_matrix_with_values, a, values, &matrix);
  expect_nulls_refused(spgrad_matrix_with_values_copy, a, entries, &matrix);
  expect_nulls_refused(spgrad_matrix_describe, a, &info);
  expect_nulls_refused(spgrad_matrix_values, a, &dense);
  expect_nulls_refused(spgrad_matrix_save, a, "unwritten.mtx");
  for (const spgrad_matrix* each : std::array<const spgrad_matrix*, 2>{a, frozen}) {
    expect_nulls_refused(spgrad_matmul, each, x, out);
    expect_nulls_refused(spgrad_linear, x, each, nullptr, none, out);
    expect_nulls_refused(spgrad_matmul_backward, each, x, x, out, nullptr);
    expect_nulls_refused(spgrad_linear_backward, x, each, x, none, x, nullptr, nullptr, out);
  }
  expect_nulls_refused(spgrad_sddmm, a, square, square, entries);
  expect_nulls_refused(spgrad_solve, a, x, nullptr, out, nullptr);
  expect_nulls_refused(spgrad_solve_triangular, a, x, 0, out);
  expect_nulls_refused(spgrad_factorize, a, nullptr, &factored);
  expect_nulls_refused(spgrad_factorization_solve, factors, x, out);
  expect_nulls_refused(spgrad_tensor_empty, SPGRAD_FLOAT32, 1, x.view.shape, 0, &dense);
  expect_nulls_refused(spgrad_tensor_copy, x, 0, &dense);
  expect_nulls_refused(spgrad_tensor_load, "a.npy", SPGRAD_FLOAT32, &dense);
  expect_nulls_refused(spgrad_tensor_load_with, "a.npz", nullptr, SPGRAD_FLOAT32, nullptr, &dense);
  expect_nulls_refused(spgrad_tensor_names, "a.npz", nullptr, ignore_name, nullptr);
  expect_nulls_refused(spgrad_tensor_save, values, "unwritten.npy");
  expect_nulls_refused(spgrad_tensor_view, values, &view);
  expect_nulls_refused(spgrad_tensor_to_dlpack, values, &managed);
  expect_nulls_refused(spgrad_tensor_to_dlpack_versioned, values, &versioned);
  expect_nulls_refused(spgrad_num_threads, &count);
  expect_nulls_refused(spgrad_allocation_limit, &bytes);

  BOOST_TEST((!matrix && !dense && !factored && !managed && !versioned));
  expect_untouched(out);
}

BOOST_AUTO_TEST_CASE(faulty_views) {
  struct Fault {
    std::function<void(spgrad_view&)> apply;
    spgrad_status status;
    const char* fragment;
  };
  const std::int64_t three = 3;
  const std::int64_t negative = -2;
  const std::int64_t huge = INT64_MIN;
  using V = spgrad_view;
  const std::vector<Fault> faults{
      {[](V& v) { v.data = nullptr; }, SPGRAD_INVALID_ARGUMENT, "is null"},
      {[](V& v) { v.data = static_cast<char*>(v.data) + 1; }, SPGRAD_SHAPE_ERROR, "misaligned"},
      {[](V& v) { v.dtype = spgrad_dtype{8}; }, SPGRAD_INVALID_ARGUMENT, "spgrad_dtype"},
      {[](V& v) { v.dtype = spgrad_dtype{-1}; }, SPGRAD_INVALID_ARGUMENT, "spgrad_dtype"},
      {[](V& v) { v.dtype = SPGRAD_AS_STORED; }, SPGRAD_INVALID_ARGUMENT, "spgrad_dtype"},
      {[](V& v) { v.dtype = SPGRAD_FLOAT32; }, SPGRAD_DTYPE_ERROR, "float32"},
      {[](V& v) { v.ndim = -1; }, SPGRAD_INVALID_ARGUMENT, "ndim"},
      {[](V& v) { v.ndim = 17; }, SPGRAD_INVALID_ARGUMENT, "ndim"},
      {[](V& v) { v.ndim = 0; }, SPGRAD_SHAPE_ERROR, "[]"},
      {[](V& v) { v.shape = nullptr; }, SPGRAD_INVALID_ARGUMENT, "is null"},
      {[&](V& v) { v.shape = &three; }, SPGRAD_SHAPE_ERROR, "[3]"},
      {[&](V& v) { v.shape = &negative; }, SPGRAD_SHAPE_ERROR, "negative"},
      {[&](V& v) { v.strides = &huge; }, SPGRAD_SHAPE_ERROR, "beyond any memory"},
      {[](V& v) { v.device = -1; }, SPGRAD_INVALID_ARGUMENT, "device is -1"},
      {[](V& v) { v.device = absent_device; }, SPGRAD_DEVICE_ERROR, ""}};
  const auto relu = SPGRAD_ACTIVATION_RELU;
  const std::vector<std::function<spgrad_status(const V*, const V*)>> calls{
      [&](const V* in, const V* to) { return spgrad_matmul(a, in, to); },
      [&](const V* in, const V* to) { return spgrad_matmul(frozen, in, to); },
      [&](const V* in, const V* to) { return spgrad_linear(in, a, x, relu, to); },
      [&](const V* in, const V* to) { return spgrad_linear(in, frozen, x, relu, to); },
      [&](const V* in, const V* to) { return spgrad_matmul_backward(a, x, in, nullptr, to); },
      [&](const V* in, const V* to) { return spgrad_solve(a, in, nullptr, to, nullptr); }};

  for (std::size_t c = 0; c < calls.size(); ++c) {
    for (std::size_t f = 0; f < faults.size(); ++f) {
      subcase(text("call ", c, ", fault ", f), [&] {
        V bad_input = x.view;
        V bad_output = out.view;
        faults[f].apply(bad_input);
        faults[f].apply(bad_output);
        expect_status(calls[c](&bad_input, out), faults[f].status, faults[f].fragment);
        expect_status(calls[c](x, &bad_output), faults[f].status, faults[f].fragment);
      });
    }
    expect_status(calls[c](x, Arg(out.tensor.slice(0, 0, 1).expand({2}))), SPGRAD_INVALID_ARGUMENT,
                  "share memory");
  }
  expect_untouched(out);
}

BOOST_AUTO_TEST_CASE(unknown_enumerators_and_devices) {
  const auto invalid = SPGRAD_INVALID_ARGUMENT;
  MatrixHandle matrix;
  TensorHandle dense;
  expect_status(spgrad_matrix_load("a.mtx", spgrad_dtype{99}, matrix.out()), invalid, "99");
  expect_status(spgrad_linear(x, frozen, nullptr, spgrad_activation{4}, out), invalid,
                "activation");
  auto options = sized<spgrad_solve_options>();
  options.method = spgrad_method{8};
  expect_status(spgrad_solve(a, x, &options, out, nullptr), invalid, "method");
  options.method = SPGRAD_METHOD_CG;
  options.preconditioner = spgrad_preconditioner{-1};
  expect_status(spgrad_solve(a, x, &options, out, nullptr), invalid, "preconditioner");

  for (const std::int32_t device : {INT32_MIN, absent_device, INT32_MAX}) {
    const spgrad_status status = device < 0 ? invalid : SPGRAD_DEVICE_ERROR;
    expect_status(spgrad_matrix_to_device(a, device, matrix.out()), status, "");
    expect_status(spgrad_tensor_copy(x, device, dense.out()), status, "");
    expect_status(spgrad_tensor_empty(SPGRAD_INT32, 0, nullptr, device, dense.out()), status, "");
    expect_status(spgrad_set_cuda_stream(device, nullptr), status, "");
    expect_status(spgrad_synchronize(device), status, "");
  }
  expect_status(spgrad_set_cuda_stream(0, nullptr), SPGRAD_DEVICE_ERROR, "");
  BOOST_TEST((*matrix.out() == nullptr && *dense.out() == nullptr));
  expect_untouched(out);
}

BOOST_AUTO_TEST_CASE(struct_sizes) {
  const auto invalid = SPGRAD_INVALID_ARGUMENT;
  for (const std::size_t size : {std::size_t{0}, sizeof(std::size_t), SIZE_MAX}) {
    spgrad_solve_options options{};
    spgrad_solve_report report{};
    spgrad_matrix_info info{};
    options.struct_size = report.struct_size = info.struct_size = size;
    expect_status(spgrad_solve(a, x, &options, out, nullptr), invalid, "options->struct_size");
    expect_status(spgrad_solve(a, x, nullptr, out, &report), invalid, "report->struct_size");
    expect_status(spgrad_matrix_describe(a, &info), invalid, "info->struct_size");
  }

  Grown<spgrad_solve_options> options;
  Grown<spgrad_solve_report> report;
  options.added = report.added = 1;
  expect_status(spgrad_solve(a, x, &options.known, out, &report.known), invalid, "newer library");
  expect_untouched(out);
  options.added = 0;
  expect_ok(spgrad_solve(a, x, &options.known, out, &report.known));
  expect_close(out.tensor, reals({1, 1}));
  BOOST_TEST(report.added == 0);
  BOOST_TEST(report.known.struct_size == sizeof report);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(messages, Operands)

BOOST_AUTO_TEST_CASE(each_thread_keeps_its_last_failure) {
  expect_status(spgrad_matmul(a, nullptr, out), SPGRAD_INVALID_ARGUMENT, "x is null");
  std::string before;
  std::string after;
  std::thread([&] {
    before = spgrad_last_error();
    spgrad_set_num_threads(0);
    after = spgrad_last_error();
  }).join();
  expect_ok(spgrad_matmul(a, x, out));
  BOOST_TEST(before == "");
  BOOST_TEST(after == "spgrad_set_num_threads: the count is 0; pass 1 or more");
  BOOST_TEST(spgrad_last_error() == "spgrad_matmul: x is null; pass a valid pointer");
}

BOOST_AUTO_TEST_CASE(a_long_one_keeps_both_ends_and_whole_characters) {
  for (std::string path : {"a", "ab"}) {
    for (int i = 0; i < 1000; ++i) path += "é";
    const std::string whole = EXPECT_ERROR(FileError, "load_csr", load_csr(path));
    MatrixHandle matrix;
    expect_status(spgrad_matrix_load(path.c_str(), SPGRAD_FLOAT32, matrix.out()), SPGRAD_FILE_ERROR,
                  "é...é");
    BOOST_TEST(std::string(spgrad_last_error()).ends_with(whole.substr(whole.size() - 200)));
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(settings, RestoreRuntime)

BOOST_AUTO_TEST_CASE(the_version_is_the_projects) {
  const std::int32_t version = spgrad_version();
  BOOST_TEST(text(version / 1000000, '.', version / 1000 % 1000, '.', version % 1000) ==
             SPGRAD_PROJECT_VERSION);
}

BOOST_AUTO_TEST_CASE(a_thread_has_its_own_limit) {
  std::int32_t here = 0;
  std::int32_t elsewhere = 0;
  expect_ok(spgrad_set_num_threads(3));
  expect_ok(spgrad_set_thread_limit(1));
  expect_status(spgrad_set_thread_limit(-1), SPGRAD_INVALID_ARGUMENT, "-1");
  expect_ok(spgrad_num_threads(&here));
  std::thread([&] { spgrad_num_threads(&elsewhere); }).join();
  expect_ok(spgrad_set_thread_limit(0));
  BOOST_TEST(here == 1);
  BOOST_TEST(elsewhere == 3);
  BOOST_TEST(num_threads() == 3);
}

BOOST_AUTO_TEST_CASE(the_allocation_limit_is_a_status) {
  std::size_t limit = 0;
  const std::int64_t count = 1025;
  TensorHandle dense;
  expect_ok(spgrad_set_allocation_limit(4096));
  expect_ok(spgrad_allocation_limit(&limit));
  BOOST_TEST(limit == 4096U);
  expect_status(spgrad_tensor_empty(SPGRAD_FLOAT32, 1, &count, 0, dense.out()), SPGRAD_MEMORY_ERROR,
                "limit");
}

BOOST_AUTO_TEST_CASE(scratch_is_released) {
  // Half types are computed in scratch memory.
  const Matrix a(example_csr(ones({3}, {DType::float16})));
  expect_ok(spgrad_matmul(a, Arg(ones({3, 5}, {DType::float16})), sevens({2, 5}, DType::float16)));
  std::size_t bytes = 0;
  expect_ok(spgrad_release_scratch(&bytes));
  BOOST_TEST(bytes > 0U);
  expect_ok(spgrad_release_scratch(nullptr));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(resources, Operands)

BOOST_AUTO_TEST_CASE(a_warm_product_allocates_nothing) {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const spgrad_layout layout : all_c_layouts) {
      const Matrix weight(source.to(dtype), layout);
      const Arg batch(ones({4, 2, 2}, {dtype}));
      const Arg bias(ones({2}, {dtype}));
      const Arg result = sevens({4, 2, 2}, dtype);
      const auto allocations = [&] {
        const HeapWatch watch;
        const bool ran = spgrad_matmul(weight, batch, result) == SPGRAD_OK &&
                         (layout != SPGRAD_FROZEN ||
                          spgrad_linear(batch, weight, bias, SPGRAD_ACTIVATION_RELU, result) == 0);
        return ran ? watch.allocations() : -1;
      };
      allocations();
      BOOST_TEST(allocations() == 0);
    }
  }
}

// Once one fails, all do: so even the message must be recorded without any.
BOOST_AUTO_TEST_CASE(each_allocation_may_fail) {
  const Arg other = sevens({2});
  const Arg square(source.to_dense());
  const Arg entries = sevens({source.nnz()});
  const auto relu = SPGRAD_ACTIVATION_RELU;
  const std::vector<std::function<spgrad_status()>> calls{
      [&] { return spgrad_matrix_from_dense(square, MatrixHandle().out()); },
      [&] { return spgrad_matrix_freeze(a, MatrixHandle().out()); },
      [&] { return spgrad_matrix_with_values_copy(a, entries, MatrixHandle().out()); },
      [&] { return spgrad_sddmm(a, square, square, entries); },
      [&] { return spgrad_linear(x, a, x, relu, out); },
      [&] { return spgrad_matmul_backward(a, x, x, out, other); },
      [&] { return spgrad_linear_backward(x, frozen, x, relu, x, out, nullptr, other); },
      [&] { return spgrad_solve_triangular(a, x, 0, out); }};
  for (const auto& call : calls) {
    expect_ok(call());  // builds the plans, which stay
    out.tensor.fill_(7);
    Tensor(other.tensor).fill_(7);
    for (std::int64_t at = 0;; ++at) {
      const std::int64_t live = live_allocations();
      const spgrad_status status = [&] {
        const HeapWatch watch({at, true});
        return call();
      }();
      const std::int64_t leaked = live_allocations() - live;
      BOOST_TEST(leaked == 0);
      if (status == SPGRAD_OK) {
        BOOST_TEST(at > 0);
        break;
      }
      BOOST_TEST_REQUIRE(status == SPGRAD_MEMORY_ERROR);
      expect_status(status, SPGRAD_MEMORY_ERROR, "out of memory");
      expect_untouched(out);
      expect_untouched(other);
    }
  }
}

BOOST_AUTO_TEST_CASE(threads_share_handles_from_their_first_use) {
  const std::array<std::array<Arg, 3>, 2> results{
      {{sevens({2}), sevens({2}), sevens({2})}, {sevens({2}), sevens({2}), sevens({2})}}};
  const auto work = [&](const std::array<Arg, 3>& mine) {
    for (int i = 0; i < 200; ++i) {
      spgrad_matmul(frozen, x, mine[0]);
      spgrad_matmul_backward(a, x, x, mine[1], mine[2]);
    }
  };
  std::thread second(work, std::cref(results[1]));
  work(results[0]);
  second.join();
  for (const auto& [y, grad_x, grad_values] : results) {
    expect_values(y.tensor, {4, 16});
    expect_values(grad_x.tensor, {4, 16});
    expect_values(grad_values.tensor, {4, 16});
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
