// The stand-in itself: passing on it means something only if it refuses what it should.
#include <cusparse.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "cuda/own_stream.hpp"
#include "cuda/stand_in/stand_in.hpp"
#include "src/cuda/kernels.hpp"
#include "support/checks.hpp"

namespace spgrad::test {
namespace {

void expect_violation(const std::string& fragment, Where where = Where()) {
  const std::vector<std::string> violations = stand_in::take_violations();
  expect_mentions(violations.empty() ? "no violation" : violations.front(), {fragment}, where);
}

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& elements) {
    cudaMalloc(&data_, elements.size() * sizeof(T));
    cudaMemcpy(data_, elements.data(), elements.size() * sizeof(T), cudaMemcpyHostToDevice);
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* data() const { return static_cast<T*>(data_); }
  T at(std::size_t i) const {
    T element{};
    cudaMemcpy(&element, data() + i, sizeof(T), cudaMemcpyDeviceToHost);
    return element;
  }

 private:
  void* data_ = nullptr;
};

// A correct call of SpMM, for a test to spoil: [[2, 3]] times two [2, 3] matrices of ones.
struct Spmm {
  std::vector<std::int32_t> columns = {0, 1};
  int batch = 2;
  int sparse_batch = 2;
  std::int64_t ld = 4;
  std::int64_t batch_stride = 8;
  std::int64_t b_offset = 0;
  float old_output = 0;
  std::size_t workspace_shortfall = 0;
  // Either makes it run a second time, with that changed.
  std::optional<void*> second_workspace = {};
  std::optional<cudaStream_t> second_stream = {};

  // The first row of the output, with its padding.
  std::array<float, 4> run() const {
    const DeviceArray<std::int32_t> offsets({0, 2});
    const DeviceArray<std::int32_t> indices(columns);
    const DeviceArray<float> values({2, 3});
    const DeviceArray<float> b_values(std::vector<float>(24, 1));
    const DeviceArray<float> c_values(std::vector<float>(24, old_output));
    cusparseHandle_t handle = nullptr;
    cusparseSpMatDescr_t a = nullptr;
    cusparseDnMatDescr_t b = nullptr;
    cusparseDnMatDescr_t c = nullptr;
    cusparseCreate(&handle);
    cusparseCreateCsr(&a, 1, 2, 2, offsets.data(), indices.data(), values.data(),
                      CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
    cusparseCreateDnMat(&b, 2, 3, ld, b_values.data() + b_offset, CUDA_R_32F, CUSPARSE_ORDER_ROW);
    cusparseCreateDnMat(&c, 1, 3, 4, c_values.data(), CUDA_R_32F, CUSPARSE_ORDER_ROW);
    cusparseCsrSetStridedBatch(a, sparse_batch, 0, 0);
    cusparseDnMatSetStridedBatch(b, batch, batch_stride);
    cusparseDnMatSetStridedBatch(c, batch, 4);

    const auto invoke = [&](auto routine, auto last) {
      const float one = 1;
      const float zero = 0;
      routine(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a,
              b, &zero, c, CUDA_R_32F, CUSPARSE_SPMM_CSR_ALG2, last);
    };
    std::size_t size = 1;
    invoke(cusparseSpMM_bufferSize, &size);
    const DeviceArray<char> memory(std::vector<char>(size - workspace_shortfall));
    invoke(cusparseSpMM, memory.data());
    if (second_workspace || second_stream) {
      cusparseSetStream(handle, second_stream.value_or(nullptr));
      invoke(cusparseSpMM, second_workspace.value_or(memory.data()));
    }
    cusparseDestroySpMat(a);
    cusparseDestroyDnMat(b);
    cusparseDestroyDnMat(c);
    return {c_values.at(0), c_values.at(1), c_values.at(2), c_values.at(3)};
  }
};

void expect_refused(const Spmm& call, const std::string& fragment, Where where = Where()) {
  call.run();
  expect_violation(fragment, where);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(the_stand_in)

BOOST_AUTO_TEST_CASE(does_the_worst_that_a_correct_call_allows) {
  const auto row = Spmm{}.run();
  expect(row[0] == 5 && row[1] == 5 && row[2] == 5, "the product is wrong");
  expect(std::isnan(row[3]), "the padding was spared");
  expect(std::isnan(Spmm{.old_output = NAN}.run()[0]), "beta = 0 removed a NaN");
}

BOOST_AUTO_TEST_CASE(refuses_a_bad_leading_dimension) {
  expect_refused({.ld = 2}, "cusparseCreateDnMat: the real cuSPARSE reports");
  expect_refused({.ld = 3}, "leading dimension is not a multiple of 16");
}

BOOST_AUTO_TEST_CASE(refuses_a_bad_batch) {
  expect_refused({.batch_stride = 4}, "cusparseDnMatSetStridedBatch: the real cuSPARSE reports");
  expect_refused({.batch_stride = 9}, "batch stride is not a multiple of 16");
  expect_refused({.batch_stride = 20}, "B ends 16 bytes past its allocation");
  expect_refused({.sparse_batch = 1}, "the batch counts differ");
  expect_refused({.batch = 65'536, .sparse_batch = 65'536}, "a batch of 65536 is too large");
}

BOOST_AUTO_TEST_CASE(refuses_a_pointer_that_is_not_aligned) {
  expect_refused({.b_offset = 1}, "B is not aligned to 16 bytes");
}

BOOST_AUTO_TEST_CASE(refuses_bad_indices) {
  for (const auto& columns : {std::vector{1, 0}, {1, 1}, {0, 2}}) {
    expect_refused({.columns = columns}, "unsorted, repeated or out of range");
  }
}

BOOST_AUTO_TEST_CASE(refuses_a_bad_workspace) {
  const DeviceArray<char> another(std::vector<char>(1000));
  const OwnStream stream;
  expect_refused({.workspace_shortfall = 4}, "the workspace ends 4 bytes past");
  expect_refused({.second_workspace = nullptr}, "the workspace is null");
  expect_refused({.second_workspace = another.data()}, "not this descriptor's own");
  expect_refused({.second_stream = stream.get()}, "another stream may be using the workspace");
}

BOOST_AUTO_TEST_CASE(refuses_a_handle_of_another_thread_or_device) {
  cusparseHandle_t handle = nullptr;
  cusparseCreate(&handle);
  std::thread([&] { cusparseSetStream(handle, nullptr); }).join();
  expect_violation("another thread's");
  cudaSetDevice(1);
  cusparseSetStream(handle, nullptr);
  cudaSetDevice(0);
  expect_violation("another device");
}

BOOST_AUTO_TEST_CASE(refuses_memory_of_the_host_or_another_device) {
  const DeviceArray<float> on_first({1});
  float on_host = 0;
  cudaMemsetAsync(&on_host, 0, sizeof(float), nullptr);
  expect_violation("not in live device memory");
  cudaSetDevice(1);
  cudaMemsetAsync(on_first.data(), 0, sizeof(float), nullptr);
  cudaSetDevice(0);
  expect_violation("on another device");
}

BOOST_AUTO_TEST_CASE(refuses_a_free_that_is_not_after_every_use) {
  const OwnStream stream;
  const DeviceArray<float> x({1});
  cudaMemsetAsync(x.data(), 0, sizeof(float), stream.get());
  cudaFreeAsync(x.data(), nullptr);
  expect_violation("freed while another stream may be using it");
}

BOOST_AUTO_TEST_CASE(runs_only_the_work_that_is_waited_for) {
  const OwnStream stream;
  const DeviceArray<float> x({1});
  cudaMemsetAsync(x.data(), 0, sizeof(float), stream.get());
  expect(x.at(0) == 1, "another stream's work ran early");
  cudaStreamSynchronize(stream.get());
  expect(x.at(0) == 0, "it never ran");
}

BOOST_AUTO_TEST_CASE(catches_a_kernel_that_writes_past_an_allocation) {
  const DeviceArray<float> out({0, 0});
  const DeviceArray<float> x({1});
  const DeviceArray<std::int32_t> places({2});
  const auto lines = [](const DeviceArray<float>& array, std::int64_t length) {
    return detail::Lines{reinterpret_cast<std::byte*>(array.data()), DType::float32, 1, length, 1};
  };
  detail::cuda::kernels::scatter(nullptr, lines(out, 2), lines(x, 1), {places.data(), false},
                                 false);
  expect_violation("a write went outside an allocation");
}

BOOST_AUTO_TEST_CASE(new_memory_holds_nan) {
  void* data = nullptr;
  cudaMalloc(&data, sizeof(double));
  double element = 0;
  cudaMemcpy(&element, data, sizeof(double), cudaMemcpyDeviceToHost);
  cudaFree(data);
  expect(std::isnan(element), text("it holds ", element));
}

BOOST_AUTO_TEST_CASE(host_code_that_reads_device_memory_faults) {
  constexpr int faulted = 3;
  const DeviceArray<int> x({0});
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGSEGV, [](int) { _exit(faulted); });
    _exit(*static_cast<const volatile int*>(x.data()));
  }
  int status = 0;
  waitpid(child, &status, 0);
  expect(WIFEXITED(status) && WEXITSTATUS(status) == faulted, text("the status is ", status));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
