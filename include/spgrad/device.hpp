#pragma once

#include <iosfwd>
#include <spgrad/dtype.hpp>
#include <spgrad/export.hpp>

namespace spgrad {

/// Where a tensor's elements live and its ops run.
class Device {
 public:
  /// The sorts of device.
  enum class Kind {
    cpu,   ///< The host.
    cuda,  ///< An NVIDIA GPU.
    meta   ///< No memory, and ops that only check their arguments.
  };

  /// The host's memory and cores.
  static constexpr Device cpu() { return {Kind::cpu, 0}; }
  /// A GPU, by CUDA's numbering. One that isn't there is a DeviceError once it is used.
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  /// Shapes, dtypes and errors, without data.
  static constexpr Device meta() { return {Kind::meta, 0}; }

  /// Which sort of device this is.
  constexpr Kind kind() const { return kind_; }
  /// Which GPU; 0 for the other kinds.
  constexpr int index() const { return index_; }
  /// Whether kind and index agree.
  bool operator==(const Device&) const = default;

 private:
  constexpr Device(Kind kind, int index) : kind_(kind), index_(index) {}

  Kind kind_;
  int index_;
};

/// Prints "cpu", "cuda:0" or "meta".
SPGRAD_API std::ostream& operator<<(std::ostream& out, Device device);

/// Whether `Device::cuda()` can be used.
SPGRAD_API bool cuda_available() noexcept;

/// The dtype and device of a new tensor.
struct Options {
  DType dtype = DType::float32;   ///< The type of its elements.
  Device device = Device::cpu();  ///< Where they live.
};

}  // namespace spgrad
