// Device memory of any element type, which the host reads and writes as complex doubles.
#pragma once

#include <cuda_runtime_api.h>
#include <cusparse.h>

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

namespace spgrad::vendor_checks {

// Both throw a std::runtime_error with the name of any status but success.
void check(cudaError_t status);
void check(cusparseStatus_t status);

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// For the libraries' `create(&handle, arguments...)` and `destroy(handle)`.
template <class Handle, class Status, class... Parameters, class Destroy>
Owned<Handle> make(Status (*create)(Handle*, Parameters...), Destroy destroy,
                   std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...));
  return Owned<Handle>(handle, destroy);
}

Owned<void*> allocate(std::size_t bytes);

using Value = std::complex<double>;
using Values = std::vector<Value>;

struct Type {
  const char* name;
  cudaDataType id;
  std::size_t size;
  void (*store)(std::byte* to, Value value);
  Value (*load)(const std::byte* from);
};

extern const Type f16, bf16, f32, f64, c32, cb32, c64, c128, i8, i32, i64;

// The elements lie between guard bytes, which show a stray write.
class Array {
 public:
  // It starts `shift` elements past a well-aligned address.
  Array(const Type& type, std::int64_t size, int shift);

  void* data() const { return static_cast<std::byte*>(memory_.get()) + begin_; }
  std::int64_t size() const { return size_; }

  void write(Values values);
  // What was last written, as the type holds it.
  const Values& written() const { return written_; }
  // Throws if a guard has changed.
  Values read() const;

 private:
  Type type_;
  std::int64_t size_;
  std::size_t begin_;  // of the elements, in bytes
  std::size_t end_;
  Owned<void*> memory_;
  Values written_;
};

}  // namespace spgrad::vendor_checks
