// What the stand-ins for cuSPARSE and cuBLAS have in common.
#pragma once

#include <library_types.h>

#include <complex>
#include <cstdint>
#include <map>
#include <memory>

#include "cuda/stand_in/memory.hpp"
#include "cuda/stand_in/rules.hpp"

namespace spgrad::stand_in {

constexpr std::int64_t max_batch = 65'535;

// A library's handles. Each serves the device that it was created on, and one thread until that
// thread ends.
template <class Handle>
class Handles {
 public:
  Handle create() {
    auto state = std::make_unique<State>(State{current_device, this_thread(), nullptr});
    const auto handle = reinterpret_cast<Handle>(state.get());
    states_.emplace(handle, std::move(state));
    return handle;
  }

  void destroy(Handle handle) { require(states_.erase(handle) == 1, "the handle doesn't exist"); }
  void set_stream(Handle handle, cudaStream_t stream) { use(handle).stream = stream; }
  Stream& stream_of(Handle handle) { return Stream::of(use(handle).stream); }

 private:
  struct State {
    int device;
    std::weak_ptr<void> thread;
    cudaStream_t stream;
  };

  // Unlike a thread's id, this tells when the thread has ended.
  static const std::shared_ptr<void>& this_thread() {
    thread_local const std::shared_ptr<void> token = std::make_shared<char>();
    return token;
  }

  State& use(Handle handle) {
    const auto found = states_.find(handle);
    require(found != states_.end(), "the handle doesn't exist");
    State& state = *found->second;
    require(state.device == current_device, "the handle is of another device");
    if (state.thread.expired()) state.thread = this_thread();
    require(state.thread.lock() == this_thread(), "the handle is another thread's");
    return state;
  }

  std::map<Handle, std::unique_ptr<State>> states_;
};

// Calls visit(T{}) for the four types that the vendor's routines are trusted with.
template <class Visit>
auto visit_type(cudaDataType type, const Visit& visit) {
  if (type == CUDA_R_32F) return visit(float{});
  if (type == CUDA_R_64F) return visit(double{});
  if (type == CUDA_C_32F) return visit(std::complex<float>{});
  require(type == CUDA_C_64F, "data type {} is unsupported or inaccurate", static_cast<int>(type));
  return visit(std::complex<double>{});
}

inline std::int64_t size_of(cudaDataType type) {
  return visit_type(type, [](auto element) { return std::int64_t{sizeof(element)}; });
}

// Alpha and beta are read during the call.
template <class T>
T host_scalar(const void* scalar) {
  require(scalar != nullptr, "a scalar is null");
  return *static_cast<const T*>(scalar);
}

// A batch of dense matrices, after any transposition. Strides count elements.
struct Strided {
  void* data;
  std::int64_t rows, cols;
  std::int64_t row_stride, col_stride, batch_stride;

  template <class T>
  T& at(std::int64_t item, std::int64_t row, std::int64_t col) const {
    return static_cast<T*>(data)[item * batch_stride + row * row_stride + col * col_stride];
  }
  Strided transposed() const { return {data, cols, rows, col_stride, row_stride, batch_stride}; }
};

template <class T>
T dot(const Strided& a, const Strided& b, std::int64_t item, std::int64_t row, std::int64_t col) {
  T total{};
  for (std::int64_t k = 0; k < a.cols; ++k) total += a.at<T>(item, row, k) * b.at<T>(item, k, col);
  return total;
}

}  // namespace spgrad::stand_in
