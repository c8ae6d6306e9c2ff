#include "arrays.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace spgrad::cuda_handles {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorName(status));
}

void check(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_SUCCESS) throw std::runtime_error(cusparseGetErrorName(status));
}

}  // namespace spgrad::cuda_handles

namespace spgrad::vendor_checks {
namespace {

constexpr std::size_t guard_size = 1024;
constexpr std::byte guard{0xa5};

// An element is one `Part`, or two if it is complex.
template <class Part, std::size_t Count = 1>
constexpr Type type_of(const char* name, cudaDataType id) {
  using Wide = std::conditional_t<std::is_arithmetic_v<Part>, double, float>;
  constexpr std::size_t size = Count * sizeof(Part);
  const auto store = [](std::byte* to, Value value) {
    const std::array parts{static_cast<Part>(static_cast<Wide>(value.real())),
                           static_cast<Part>(static_cast<Wide>(value.imag()))};
    std::memcpy(to, parts.data(), size);
  };
  const auto load = [](const std::byte* from) {
    std::array<Part, 2> parts{};
    std::memcpy(static_cast<void*>(parts.data()), from, size);
    return Value(static_cast<Wide>(parts[0]), static_cast<Wide>(parts[1]));
  };
  return {name, id, size, store, load};
}

}  // namespace

constinit const Type f16 = type_of<__half>("float16", CUDA_R_16F);
constinit const Type bf16 = type_of<__nv_bfloat16>("bfloat16", CUDA_R_16BF);
constinit const Type f32 = type_of<float>("float32", CUDA_R_32F);
constinit const Type f64 = type_of<double>("float64", CUDA_R_64F);
constinit const Type c32 = type_of<__half, 2>("complex float16", CUDA_C_16F);
constinit const Type cb32 = type_of<__nv_bfloat16, 2>("complex bfloat16", CUDA_C_16BF);
constinit const Type c64 = type_of<float, 2>("complex64", CUDA_C_32F);
constinit const Type c128 = type_of<double, 2>("complex128", CUDA_C_64F);
constinit const Type i8 = type_of<std::int8_t>("int8", CUDA_R_8I);
constinit const Type i32 = type_of<std::int32_t>("int32", CUDA_R_32I);
constinit const Type i64 = type_of<std::int64_t>("int64", CUDA_R_64I);

Array::Array(const Type& type, std::int64_t size, int shift)
    : type_(type),
      size_(size),
      begin_(guard_size + shift * type.size),
      end_(begin_ + size * type.size),
      memory_(allocate(end_ + guard_size)) {}

void Array::write(Values values) {
  std::vector<std::byte> bytes(end_ + guard_size, guard);
  for (std::int64_t i = 0; i < size_; ++i) {
    std::byte* element = &bytes[begin_ + i * type_.size];
    type_.store(element, values.at(i));
    values[i] = type_.load(element);
  }
  check(cudaMemcpy(memory_.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
  check(cudaDeviceSynchronize());  // the copy may return before the bytes have arrived
  written_ = std::move(values);
}

Values Array::read() const {
  std::vector<std::byte> bytes(end_ + guard_size);
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(bytes.data(), memory_.get(), bytes.size(), cudaMemcpyDeviceToHost));
  const auto intact = [](std::byte byte) { return byte == guard; };
  if (!std::all_of(bytes.begin(), bytes.begin() + begin_, intact) ||
      !std::all_of(bytes.begin() + end_, bytes.end(), intact)) {
    throw std::runtime_error("wrote outside the output");
  }
  Values values(size_);
  for (std::int64_t i = 0; i < size_; ++i) values[i] = type_.load(&bytes[begin_ + i * type_.size]);
  return values;
}

}  // namespace spgrad::vendor_checks
