#include <boost/test/unit_test.hpp>
#include <cstring>
#include <functional>
#include <optional>
#include <spgrad/dlpack.hpp>
#include <tuple>

#include "bindings/c/dlpack_versioned.hpp"
#include "calls.hpp"
#include "serving/watched_heap.hpp"

namespace spgrad::test {
namespace {

using BothStructs = std::tuple<DLManagedTensor, DLManagedTensorVersioned>;

// Another library's tensor: [[1, 2, 3], [4, 5, 6]], after one element that it skips.
template <class Managed>
struct Producer {
  Producer() {
    if constexpr (requires { managed.version; }) managed.version = {1, 99};
    managed.dl_tensor = {elements.data(), {kDLCPU, 0},   2, {kDLFloat, 64, 1}, shape.data(),
                         nullptr,         sizeof(double)};
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) { ++static_cast<Producer*>(self->manager_ctx)->deletions; };
  }

  std::array<double, 7> elements{0, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 3};
  Managed managed{};
  int deletions = 0;
};

spgrad_status take(DLManagedTensor* managed, spgrad_tensor** out) {
  return spgrad_tensor_from_dlpack(managed, out);
}
spgrad_status take(DLManagedTensorVersioned* managed, spgrad_tensor** out) {
  return spgrad_tensor_from_dlpack_versioned(managed, out);
}
spgrad_status lend(const spgrad_tensor* dense, DLManagedTensor** out) {
  return spgrad_tensor_to_dlpack(dense, out);
}
spgrad_status lend(const spgrad_tensor* dense, DLManagedTensorVersioned** out) {
  return spgrad_tensor_to_dlpack_versioned(dense, out);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(dlpack)

BOOST_AUTO_TEST_CASE_TEMPLATE(the_last_view_calls_the_deleter, Managed, BothStructs) {
  Producer<Managed> producer;
  std::optional<Tensor> whole = from_dlpack(&producer.managed);
  expect_tensor(*whole, {2, 3}, {1, 2, 3, 4, 5, 6});
  std::optional<Tensor> row = whole->select(0, 1);
  whole.reset();
  row->fill_(9);
  BOOST_TEST(producer.elements[4] == 9);
  BOOST_TEST(producer.deletions == 0);
  row.reset();
  BOOST_TEST(producer.deletions == 1);
}

BOOST_AUTO_TEST_CASE(strides_pinned_memory_and_no_deleter) {
  Producer<DLManagedTensor> producer;
  std::array<std::int64_t, 2> strides{-1, 2};
  producer.managed.dl_tensor.strides = strides.data();
  producer.managed.dl_tensor.device.device_type = kDLCUDAHost;
  producer.managed.deleter = nullptr;
  expect_tensor(from_dlpack(&producer.managed), {2, 3}, {1, 3, 5, 0, 2, 4});
}

BOOST_AUTO_TEST_CASE_TEMPLATE(every_dtype_goes_out_and_back, Managed, BothStructs) {
  // In the order of all_dtypes.
  const std::array codes{kDLFloat,   kDLBfloat,  kDLFloat, kDLFloat,
                         kDLComplex, kDLComplex, kDLInt,   kDLInt};
  const std::array bits{16, 16, 32, 64, 64, 128, 32, 64};
  for (std::size_t i = 0; i < all_dtypes.size(); ++i) {
    std::optional<Tensor> source = reals({1, 2, 3, 4, 5, 6}, {2, 3}).to(all_dtypes[i]).transpose();
    const void* address = Arg(*source).view.data;
    auto* managed = to_dlpack<Managed>(*source);
    source.reset();
    const DLTensor& lent = managed->dl_tensor;
    BOOST_TEST(lent.data == address);
    BOOST_TEST(lent.device.device_type == kDLCPU);
    BOOST_TEST((lent.dtype.code == codes[i] && lent.dtype.bits == bits[i]));
    const Tensor back = from_dlpack(managed);
    BOOST_TEST(back.dtype() == all_dtypes[i]);
    expect_tensor(back, {3, 2}, {1, 4, 2, 5, 3, 6});
  }
  expect_tensor(from_dlpack(to_dlpack<Managed>(full({}, 3))), {}, {3});
  expect_tensor(from_dlpack(to_dlpack<Managed>(empty({0, 2}))), {0, 2}, {});
}

BOOST_AUTO_TEST_CASE(read_only_needs_the_versioned_struct) {
  const double constant = 1;
  const Tensor source = borrow(&constant, {1});
  EXPECT_ERROR(AutogradError, "to_dlpack", to_dlpack(source));
  auto* managed = to_dlpack<DLManagedTensorVersioned>(source);
  BOOST_TEST(managed->version.major == 1U);
  BOOST_TEST(managed->flags == 1U);
  Tensor back = from_dlpack(managed);
  EXPECT_ERROR(AutogradError, "fill_", back.fill_(2));

  TensorHandle handle;
  DLManagedTensor* plain = nullptr;
  expect_ok(take(to_dlpack<DLManagedTensorVersioned>(source), handle.out()));
  expect_status(lend(handle, &plain), SPGRAD_AUTOGRAD_ERROR, "read-only");
  BOOST_TEST(plain == nullptr);
}

BOOST_AUTO_TEST_CASE(only_plain_memory_goes_out) {
  EXPECT_ERROR(AutogradError, "to_dlpack", to_dlpack(leaf({1})));
  EXPECT_ERROR(DeviceError, "to_dlpack", to_dlpack(empty({1}, {DType::float32, Device::meta()})));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_refused_tensor_stays_the_callers, Managed, BothStructs) {
  const auto refuses = [](spgrad_status status, const std::function<void(DLTensor&)>& damage) {
    Producer<Managed> producer;
    damage(producer.managed.dl_tensor);
    TensorHandle handle;
    expect_status(take(&producer.managed, handle.out()), status, "");
    BOOST_CHECK_THROW(from_dlpack(&producer.managed), Error);
    BOOST_TEST(*handle.out() == nullptr);
    BOOST_TEST(producer.deletions == 0);
  };
  refuses(SPGRAD_DTYPE_ERROR, [](DLTensor& t) { t.dtype.code = kDLUInt; });
  refuses(SPGRAD_DTYPE_ERROR, [](DLTensor& t) { t.dtype.bits = 8; });
  refuses(SPGRAD_DTYPE_ERROR, [](DLTensor& t) { t.dtype.lanes = 4; });
  refuses(SPGRAD_DEVICE_ERROR, [](DLTensor& t) { t.device = {kDLCUDA, 1000}; });
  refuses(SPGRAD_DEVICE_ERROR, [](DLTensor& t) { std::memset(&t.device, 1, sizeof t.device); });
  refuses(SPGRAD_SHAPE_ERROR, [](DLTensor& t) { t.ndim = -1; });
  refuses(SPGRAD_SHAPE_ERROR, [](DLTensor& t) { t.shape = nullptr; });
  refuses(SPGRAD_SHAPE_ERROR, [](DLTensor& t) { t.shape[0] = -1; });
  refuses(SPGRAD_SHAPE_ERROR, [](DLTensor& t) { t.data = nullptr; });
  refuses(SPGRAD_SHAPE_ERROR, [](DLTensor& t) { t.byte_offset = 1; });

  Producer<Managed> producer;
  TensorHandle handle;
  expect_status(take(&producer.managed, nullptr), SPGRAD_INVALID_ARGUMENT, "out is null");
  expect_status(take(static_cast<Managed*>(nullptr), handle.out()), SPGRAD_INVALID_ARGUMENT,
                "null");
  BOOST_TEST(producer.deletions == 0);
}

BOOST_AUTO_TEST_CASE(another_major_version_is_refused) {
  Producer<DLManagedTensorVersioned> producer;
  producer.managed.version.major = 2;
  expect_mentions(EXPECT_ERROR(Error, "from_dlpack", from_dlpack(&producer.managed)), {"2.x"});
  BOOST_TEST(producer.deletions == 0);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(no_failed_allocation_runs_the_deleter, Managed, BothStructs) {
  Producer<Managed> producer;
  TensorHandle handle;
  std::int64_t at = 0;
  const auto attempt = [&] {
    const HeapWatch watch({at, true});
    return take(&producer.managed, handle.out());
  };
  while (attempt() == SPGRAD_MEMORY_ERROR) ++at;
  BOOST_TEST(at > 1);
  BOOST_TEST(producer.deletions == 0);
  handle.reset();
  BOOST_TEST(producer.deletions == 1);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(c_handles_share_the_memory, Managed, BothStructs) {
  Producer<Managed> producer;
  TensorHandle values;
  MatrixHandle a;
  Managed* again = nullptr;
  expect_ok(take(&producer.managed, values.out()));
  expect_ok(spgrad_matrix_with_values(Matrix(example_csr(reals({0, 0, 0}))), values, a.out()));
  BOOST_TEST_REQUIRE(lend(values, &again) == SPGRAD_OK);
  BOOST_TEST(again->dl_tensor.data == &producer.elements[1]);
  values.reset();
  again->deleter(again);

  producer.elements[6] = 60;
  const Arg out = sevens({2, 2});
  expect_ok(spgrad_matmul(a, Arg(reals({1, 1, 1})), out));
  expect_values(out.tensor, {3, 3, 9, 60});
  BOOST_TEST(producer.deletions == 0);
  a.reset();
  BOOST_TEST(producer.deletions == 1);
}

BOOST_AUTO_TEST_CASE(a_write_through_a_loan_never_reaches_a_gradient) {
  const Tensor w = leaf({1, 1});
  Tensor x = reals({2, 3});
  const Tensor before_loan = sum(w * x);
  const Tensor untouched = sum(w * x);
  const Factorization factors = factorize(csr({0, 1, 2}, {0, 1}, x, {2, 2}));
  {
    Tensor alias = from_dlpack(to_dlpack(x));
    expect_values(grad(untouched, {w})[0], {2, 3});
    const Tensor during_loan = sum(w * x);
    alias.fill_(7);
    expect_values(grad(during_loan, {w})[0], {2, 3});
  }
  EXPECT_ERROR(AutogradError, "backward", before_loan.backward());
  EXPECT_ERROR(AutogradError, "solve", factors.solve(x));
  expect_values(grad(sum(w * x), {w})[0], {7, 7});

  const Tensor result = w * 2;
  from_dlpack(to_dlpack(result.detach())).fill_(0);
  EXPECT_ERROR(AutogradError, "sum", sum(result));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
