// Device memory of any element type, which the host reads and writes as complex doubles.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "bench/support/cuda_handles.hpp"

namespace spgrad::vendor_checks {

using cuda_handles::allocate;
using cuda_handles::check;
using cuda_handles::make;
using cuda_handles::Owned;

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
