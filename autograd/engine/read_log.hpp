#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// The memory that some ops have read, each block with its version at the time. It keeps none alive.
class ReadLog {
 public:
  struct Entry {
    std::weak_ptr<Storage> storage;
    std::uint64_t version;
    Shape shape;  // of the tensor that was read, for errors
    DType dtype;
  };

  // While it lives, this thread's differentiable ops note their inputs in `log`, recorded or not.
  class Open {
   public:
    explicit Open(ReadLog& log) : log_(log), outer_(std::exchange(innermost_, this)) {}
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;
    ~Open() { innermost_ = outer_; }

   private:
    friend ReadLog;
    ReadLog& log_;
    const Open* outer_;
  };

  static bool is_open() { return innermost_ != nullptr; }
  static void note(const Tensor& tensor);

  bool is_all_on_cpu() const { return is_all_on_cpu_; }

  // Forgets the memory that has been freed, and all but the first read of the rest.
  void compact();
  // An AutogradError if `later` found a block at another version. Both must be compact.
  void check_same_versions(const ReadLog& later) const;

 private:
  static inline thread_local constinit const Open* innermost_ = nullptr;

  std::vector<Entry> entries_;
  bool is_all_on_cpu_ = true;
};

}  // namespace spgrad::detail
