// DLPack's C exchange API, through which a framework's own tensors cross the border. A capsule and
// its wrappers cost more than a small product does.
#pragma once

#include <optional>
#include <vector>

#include "bindings/python/native/call.hpp"

namespace spgrad::python {

// Operands that are borrowed from a framework, and the way to give it results. It needs the GIL.
class Exchange {
 public:
  // Nothing unless all are tensors on the CPU, of one framework that has the API. The caller then
  // takes the general path, which also says what is wrong with an operand.
  static std::optional<Exchange> of(const char* op, const nb::tuple& operands);

  const std::vector<Tensor>& operands() const { return operands_; }
  // The framework's tensor on the memory of a contiguous result.
  nb::object lend(const Tensor& result) const;

 private:
  struct Api;
  static const Api* api_of(nb::handle operand);

  const Api* api_ = nullptr;
  std::vector<Tensor> operands_;
};

// As for capsules, but it returns a list of the framework's tensors, or None without an Exchange.
nb::object call_on(const char* op, Launch launch, const nb::tuple& operands, Kernel work);

}  // namespace spgrad::python
