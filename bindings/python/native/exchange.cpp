#include "bindings/python/native/exchange.hpp"

#include <spgrad/dlpack.hpp>

// The declarations in this file are DLPack's ABI, which older headers lack.
#ifndef DLPACK_MAJOR_VERSION
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace spgrad::python {

// DLPackExchangeAPI. Its functions return 0, or else set Python's error.
struct Exchange::Api {
  std::uint32_t major, minor;
  const void* previous_version;
  void (*allocate)();
  void (*managed_tensor_from_object)();
  int (*managed_tensor_to_object)(DLManagedTensorVersioned* taken, void** object);
  int (*tensor_from_object)(void* object, DLTensor* borrowed);  // may be null
};

const Exchange::Api* Exchange::api_of(nb::handle operand) {
  constexpr const char* capsule_name = "dlpack_exchange_api";
  static PyObject* const attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(operand.type(), attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), capsule_name) == 0) return nullptr;
  const auto* api = static_cast<const Api*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  const bool serves =
      api->major == detail::dlpack::major_version && api->tensor_from_object != nullptr;
  return serves ? api : nullptr;
}

std::optional<Exchange> Exchange::of(const char* op, const nb::tuple& operands) {
  Exchange exchange;
  exchange.api_ = operands.size() > 0 ? api_of(operands[0]) : nullptr;
  if (exchange.api_ == nullptr) return std::nullopt;
  exchange.operands_.reserve(operands.size());
  for (const nb::handle operand : operands) {
    if (api_of(operand) != exchange.api_) return std::nullopt;
    DLTensor source{};
    if (exchange.api_->tensor_from_object(operand.ptr(), &source) != 0) {
      PyErr_Clear();
      return std::nullopt;
    }
    // A tensor that only stands for data, such as a tracer's, has no address.
    if (source.data == nullptr) return std::nullopt;
    try {
      detail::Memory memory = detail::dlpack::decode(op, source);
      if (memory.options.device != Device::cpu()) return std::nullopt;
      memory.read_only = true;
      exchange.operands_.push_back(detail::adopt(op, memory));
    } catch (const Error&) {
      return std::nullopt;
    }
  }
  return exchange;
}

nb::object Exchange::lend(const Tensor& result) const {
  void* object = nullptr;
  if (api_->managed_tensor_to_object(to_dlpack<DLManagedTensorVersioned>(result), &object) != 0) {
    throw nb::python_error();
  }
  return nb::steal(static_cast<PyObject*>(object));
}

nb::object call_on(const char* op, Launch launch, const nb::tuple& operands, Kernel work) {
  const std::optional<Exchange> exchange = Exchange::of(op, operands);
  if (!exchange) return nb::none();
  const std::vector<Tensor> results = call(op, launch, Device::cpu(), [&] {
    std::vector<Tensor> found = work(exchange->operands());
    for (Tensor& result : found) result = result.contiguous();
    return found;
  });
  nb::list lent;
  for (const Tensor& result : results) lent.append(exchange->lend(result));
  return lent;
}

}  // namespace spgrad::python
