// DLPack's C exchange API, through which a framework's own tensors cross the border. A capsule and
// its wrappers cost more than a small product does.
#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/dlpack.hpp>
#include <vector>

#include "bindings/python/native/call.hpp"

namespace spgrad::python {

// Operands that are borrowed from a framework, and the way to give it results. It needs the GIL.
class Exchange {
 public:
  struct Api;
  // That of a type of tensor, or null.
  static const Api* api_of(nb::handle type);
  // Of a tensor's first element, or 0 if the API refuses it.
  static std::uintptr_t address_of(const Api& api, nb::handle tensor);

  // For tensors whose types have this API. Nothing unless all are on the CPU and accepted. The
  // caller then takes the general path, which also says what is wrong with an operand.
  using Check = detail::FunctionRef<bool(nb::handle, const detail::Memory&)>;
  static std::optional<Exchange> of(const Api& api, const nb::tuple& operands, Check accepts);

  const std::vector<Tensor>& operands() const { return operands_; }
  // The framework's tensor on the memory of a contiguous result.
  nb::object lend(const Tensor& result) const;

 private:
  const Api* api_ = nullptr;
  std::vector<Tensor> operands_;
};

// As for capsules, but it returns the framework's tensors.
nb::tuple call_on(const char* op, Launch launch, const Exchange& exchange, Kernel work);

}  // namespace spgrad::python
